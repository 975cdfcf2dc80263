// A gather of a few elements takes them from the operands of cheap arithmetic, not from its result,
// which then need not be stored for it.
#include "core/ir/builder.h"
#include "core/ir/rewrite.h"
#include "gpu/indexing/index.h"
#include "gpu/passes/passes.h"

enum { SEARCH_DEPTH = 4, SPARSE_GATHER = 8 };

// Multiplies stay where they are: a copy of one could be contracted unlike the original.
static bool is_cheap_to_repeat(const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  return xg_has_trait(opcode, XG_ELEMENTWISE) && !xg_has_trait(opcode, XG_EXPENSIVE) &&
         opcode != XG_OPCODE_MULTIPLY;
}

// gather(slice(x), i) => gather(x, min(i, last)), for a slice that only cuts the end off the one
// dimension that is indexed. Padded products leave those.
static void gather_before_slice(xg_computation *computation, const xg_instruction *gather,
                                xg_instruction **operands) {
  const xg_instruction *slice = operands[0];
  xg_list indexed = gather->attributes.indexed->index_map;
  if (slice->opcode != XG_OPCODE_SLICE || indexed.count != 1) return;
  int64_t last = xg_gather_start_count(gather, 0) - 1;
  if (xg_type_bits(operands[1]->shape->type) < 32 || last > INT32_MAX) return;
  for (int i = 0; i < slice->shape->rank; i++) {
    xg_slice_dimension cut = slice->attributes.slice[i];
    bool is_whole = cut.limit == slice->operands[0]->shape->dimensions[i];
    if (cut.start != 0 || cut.stride != 1 || (i != indexed.items[0] && !is_whole)) return;
  }
  operands[0] = slice->operands[0];
  operands[1] = xg_build_binary(computation, XG_OPCODE_MINIMUM, operands[1],
                                xg_build_like(computation, operands[1], (double)last));
}

static xg_instruction *pick_from(xg_computation *computation, const xg_instruction *pick,
                                 xg_instruction *source, int depth) {
  xg_instruction *result = NULL;
  if (depth > 0 && is_cheap_to_repeat(source)) {
    xg_instruction *operands[3];
    for (int i = 0; i < source->operand_count; i++)
      operands[i] = pick_from(computation, pick, source->operands[i], depth - 1);
    result = xg_append_clone(computation, source, operands);
  } else {
    xg_instruction *operands[] = {source, pick->operands[1]};
    gather_before_slice(computation, pick, operands);
    result = xg_append_clone(computation, pick, operands);
  }
  result->shape = xg_shape_with_type(xg_arena_of(computation), pick->shape, source->shape->type);
  return result;
}

static xg_instruction *hoist_gather(xg_computation *computation, xg_instruction *gather,
                                    void *state) {
  (void)state;
  if (gather->opcode != XG_OPCODE_GATHER || !is_cheap_to_repeat(gather->operands[0])) return NULL;
  if (xg_element_count(gather->shape) >
      xg_element_count(gather->operands[0]->shape) / SPARSE_GATHER)
    return NULL;
  return pick_from(computation, gather, gather->operands[0], SEARCH_DEPTH);
}

xg_status xg_hoist_gathers(xg_module *module, void *target) {
  (void)target;
  xg_rewrite_control_computations(module, hoist_gather, NULL);
  return XG_OK;
}
