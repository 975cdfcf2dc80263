// A kernel folds along one set of dimensions. A loss, though, takes a softmax of each row and then
// sums over everything. Here that sum is split into one along the rows and a small one after it.
//
// Arrays of one shape that elementwise operations connect form a *component*. Each notes the
// reduction with the fewest dimensions among those that fold its minor one.
#include "core/passes/toolkit.h"
#include "gpu/passes/passes.h"

// A guess: with shorter rows, their sums are too many beside the array to be worth a second launch.
enum { SHORTEST_ROW = 32 };

typedef struct {
  const xg_target *target;
  int *parents;                           // By id: a forest.
  const xg_instruction **row_reductions;  // By the root of each component.
  int *component_of_input;                // By the id of each reduction.
} aligner;

static int component_of(const aligner *self, int id) {
  while (self->parents[id] != id) id = self->parents[id] = self->parents[self->parents[id]];
  return id;
}

static void find_components(aligner *self, const xg_computation *computation) {
  XG_EACH(instruction, computation) {
    self->parents[instruction->id] = instruction->id;
    if (!xg_has_trait(instruction->opcode, XG_ELEMENTWISE)) continue;
    for (int i = 0; i < instruction->operand_count; i++)
      if (!xg_filling_of(instruction->operands[i]))
        self->parents[component_of(self, instruction->operands[i]->id)] = instruction->id;
  }
}

static bool folds_rows(const xg_instruction *reduce) {
  const xg_shape *input = reduce->operands[0]->shape;
  return xg_list_contains(reduce->dimensions, input->rank - 1) &&
         xg_element_count(input) / xg_element_count(xg_result_shape(reduce->shape, 0)) >=
             SHORTEST_ROW;
}

static void find_row_reductions(aligner *self, const xg_computation *computation) {
  XG_EACH(reduce, computation) {
    if (reduce->opcode != XG_OPCODE_REDUCE) continue;
    int component = self->component_of_input[reduce->id] =
        component_of(self, reduce->operands[0]->id);
    const xg_instruction *row_reduction = self->row_reductions[component];
    if (xg_element_count(reduce->operands[0]->shape) > 0 && folds_rows(reduce) &&
        (!row_reduction || reduce->dimensions.count < row_reduction->dimensions.count))
      self->row_reductions[component] = reduce;
  }
}

static xg_instruction *split(xg_computation *computation, xg_instruction *reduce, void *state) {
  const aligner *self = state;
  if (reduce->opcode != XG_OPCODE_REDUCE || reduce->operand_count != 2) return NULL;
  const xg_instruction *row_reduction = self->row_reductions[self->component_of_input[reduce->id]];
  const xg_shape *input = reduce->operands[0]->shape;
  double pass_seconds = (double)xg_shape_bytes(input) / self->target->costs->bytes_per_second;
  if (!row_reduction || pass_seconds < xg_streaming_seconds(self->target, 0) ||
      !xg_has_idempotent_start(reduce))
    return NULL;
  xg_list rows = row_reduction->dimensions,
          kept = xg_list_complement(xg_arena_of(computation), rows, input->rank);
  int64_t rest[XG_MAX_RANK];
  int count = 0;
  for (int i = 0; i < kept.count; i++)
    if (xg_list_contains(reduce->dimensions, kept.items[i])) rest[count++] = i;
  if (count == 0 || count + rows.count != reduce->dimensions.count) return NULL;
  xg_instruction *by_rows =
      xg_build_reduce(computation, 2, reduce->operands, rows, reduce->called[0]);
  return xg_build_reduce(computation, XG_OPERANDS(by_rows, reduce->operands[1]),
                         (xg_list){count, rest}, reduce->called[0]);
}

xg_status xg_align_reductions(xg_module *module, void *target) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) {
    int count = computations.items[i]->instructions.count;
    aligner self = {target, XG_NEW_ARRAY(&scratch, int, count),
                    XG_NEW_ARRAY(&scratch, const xg_instruction *, count),
                    XG_NEW_ARRAY(&scratch, int, count)};
    find_components(&self, computations.items[i]);
    find_row_reductions(&self, computations.items[i]);
    xg_rewrite(computations.items[i], split, &self);
  }
  xg_arena_release(&scratch);
  return XG_OK;
}
