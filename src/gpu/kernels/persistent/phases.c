// Gives each stored value a partition and a phase. Readers go first, so that their demands can
// choose the partition. The state is read before it is written, and goes by its sizes.
#include "core/passes/control/control.h"
#include "gpu/kernels/analysis/demand.h"
#include "gpu/kernels/persistent/schedule.h"
#include "gpu/kernels/reduction/domain.h"

typedef struct {
  xg_loop_schedule *schedule;
  int *seen;  // By id: the last phase, counted from one, that has it as a member.
  const bool *writable;
} builder;

static xg_cut cut_of_dimension(xg_list sizes, int dimension, int64_t blocks) {
  xg_list inner = {sizes.count - dimension - 1, sizes.items + dimension + 1};
  return (xg_cut){xg_list_product(inner), sizes.items[dimension], blocks};
}

// The dimension that an axis cuts where nothing speaks for another, or -1. It is one of the lead's
// size, or else one that is long enough. The first axis looks from the front, and the second from
// the back.
static int usual_dimension(const xg_loop_grid *grid, int axis, xg_list sizes, xg_cut other) {
  int found = -1;
  for (int i = 0; i < sizes.count && grid->blocks[axis] > 1; i++) {
    int dimension = axis == 0 ? i : sizes.count - 1 - i;
    if (!xg_are_disjoint_cuts(cut_of_dimension(sizes, dimension, 1), other)) continue;
    int64_t size = sizes.items[dimension];
    if (size == grid->sizes[axis]) return dimension;
    bool suits_other_axis = grid->blocks[!axis] > 1 && size == grid->sizes[!axis] && !other.size;
    if (found < 0 && size >= grid->blocks[axis] && !suits_other_axis) found = dimension;
  }
  return found;
}

// In a multiple of the lead's size, the first axis cuts the high part and the second the low one.
// That suits a flattened array, and gates.
static xg_cut usual_cut(const xg_loop_grid *grid, int axis, xg_list sizes, xg_cut other) {
  int dimension = usual_dimension(grid, axis, sizes, other);
  if (dimension < 0) return (xg_cut){0};
  xg_cut cut = cut_of_dimension(sizes, dimension, grid->blocks[axis]);
  if (cut.size % grid->sizes[axis] != 0) return cut;
  return (xg_cut){cut.stride * (axis == 0 ? cut.size / grid->sizes[axis] : 1), grid->sizes[axis],
                  cut.blocks};
}

static xg_partition usual_partition(const xg_loop_grid *grid, xg_list sizes) {
  xg_partition partition = {xg_list_product(sizes), {{0}}};
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    partition.cuts[axis] = usual_cut(grid, axis, sizes, partition.cuts[!axis]);
  return partition;
}

static bool suits_reader(xg_reader reader, int axis, xg_cut cut) {
  const xg_node *input = reader.input;
  for (int i = 0; i < input->demands.count; i++) {
    xg_expression offset = xg_wrapped_offset(
        reader.phase->place.algebra, input->demands.items[i].index, input->instruction->shape);
    if (!xg_is_in_tile(&reader.phase->place, axis, cut, offset)) return false;
  }
  return input->demands.count > 0;
}

// The reader's own digit may be a dimension here, or the low or the high part of one.
static xg_cut cut_for_reader(xg_reader reader, int axis, xg_cut other) {
  const xg_phase *phase = reader.phase;
  xg_cut own = phase->partition.cuts[axis];
  if (!own.size && phase->kind == XG_PHASE_FOLD) own = phase->fold.positions.cuts[axis];
  xg_list sizes = xg_sizes_of(reader.input->instruction);
  for (int i = 0; i < sizes.count && own.size; i++) {
    xg_cut whole = cut_of_dimension(sizes, i, own.blocks);
    xg_cut cuts[] = {whole,
                     {whole.stride, own.size, own.blocks},
                     {whole.stride * (whole.size / own.size), own.size, own.blocks}};
    for (int j = 0; j < (whole.size % own.size == 0 ? XG_LENGTH(cuts) : 1); j++)
      if (whole.size >= own.blocks && xg_are_disjoint_cuts(cuts[j], other) &&
          suits_reader(reader, axis, cuts[j]))
        return cuts[j];
  }
  return (xg_cut){0};
}

static xg_cut cut_for_readers(const xg_loop_schedule *schedule, xg_instruction_vector roots,
                              int axis, xg_cut other) {
  for (int i = 0; i < roots.count; i++) {
    const xg_stored_array *array = schedule->array_of[roots.items[i]->id];
    for (int j = 0; j < array->readers.count; j++) {
      xg_cut cut = cut_for_reader(array->readers.items[j], axis, other);
      if (cut.size) return cut;
    }
  }
  return (xg_cut){0};
}

// What readers need all of is shared out anyway, unless each block can compute it by itself.
static xg_partition choose_partition(const xg_loop_schedule *schedule, const xg_instruction *anchor,
                                     xg_instruction_vector roots) {
  const xg_stored_array *first = schedule->array_of[roots.items[0]->id];
  if (first->element != XG_NO_ELEMENT) return first->partition;
  xg_list sizes = xg_index_space(anchor);
  xg_partition partition = {xg_list_product(sizes), {{0}}};
  xg_cut *cuts = partition.cuts;
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    cuts[axis] = cut_for_readers(schedule, roots, axis, cuts[!axis]);
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    if (!cuts[axis].size && !schedule->body->is_uniform[anchor->id])
      cuts[axis] = usual_cut(&schedule->grid, axis, sizes, cuts[!axis]);
  return partition;
}

// An axis that cuts no result may cut what is folded.
static xg_partition partition_positions(const xg_loop_schedule *schedule, const xg_phase *phase) {
  const xg_instruction *reduce = phase->anchor;
  xg_list sizes = xg_sizes_of(reduce->operands[0]);
  xg_list kept = xg_list_complement(schedule->arena, reduce->dimensions, sizes.count);
  xg_list folded = xg_list_gather(schedule->arena, sizes.items,
                                  xg_list_complement(schedule->arena, kept, sizes.count));
  xg_partition positions = {xg_fold_length(reduce), {{0}}};
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    if (!phase->partition.cuts[axis].size && !schedule->body->is_uniform[reduce->operands[0]->id])
      positions.cuts[axis] = usual_cut(&schedule->grid, axis, folded, positions.cuts[!axis]);
  return positions;
}

static xg_instruction_vector find_members(builder *self, xg_instruction *anchor,
                                          xg_instruction_vector roots) {
  xg_loop_schedule *schedule = self->schedule;
  int number = schedule->phases.count + 1;
  xg_instruction_vector members = {0};
  XG_PUSH(schedule->arena, &members, anchor);
  for (int i = 0; i < members.count; i++) {
    for (int j = 0; j < members.items[i]->operand_count; j++) {
      xg_instruction *operand = members.items[i]->operands[j];
      if (schedule->array_of[operand->id] || self->seen[operand->id] == number) continue;
      self->seen[operand->id] = number;
      XG_PUSH(schedule->arena, &members, operand);
    }
  }
  for (int i = 0; i < roots.count; i++)
    if (roots.items[i] != anchor) XG_PUSH(schedule->arena, &members, roots.items[i]);
  xg_sort_by_id(members);
  return members;
}

static void demand_elements(const xg_loop_schedule *schedule, xg_phase *phase) {
  xg_node *root = phase->section->roots.items[0];
  if (xg_array_at(schedule, root)->is_in_memory)
    root->updates = xg_operand_node(phase->section, root, 0);
  xg_demand_root(phase->section, root, phase->offset);
}

static void demand_folded(const xg_loop_schedule *schedule, xg_phase *phase) {
  phase->fold.positions = partition_positions(schedule, phase);
  xg_expression local = xg_fast_variable(phase->section, xg_tile_elements(&phase->fold.positions));
  xg_demand_folded(phase->section, phase->anchor, phase->offset,
                   xg_whole_offset(&phase->place, &phase->fold.positions, local));
}

static void demand_factors(xg_phase *phase) {
  xg_section *section = phase->section;
  xg_index at = xg_delinearize(&section->algebra, phase->offset, xg_sizes_of(phase->anchor));
  for (int side = 0; side < 2; side++) {
    const xg_instruction *factor = phase->anchor->operands[side];
    xg_index index = xg_new_index(&section->algebra, 2);
    index.at[0] = at.at[side];
    index.at[1] = xg_fast_variable(section, factor->shape->dimensions[1]);
    xg_demand_at(section, factor, index, 1);
  }
}

static bool claim_hero(xg_section *section, xg_node *node) {
  (void)section;
  return node->instruction->opcode == XG_OPCODE_DOT || xg_is_long_reduce(node->instruction);
}

static bool add_phase(builder *self, xg_instruction *anchor, xg_instruction_vector roots) {
  xg_loop_schedule *schedule = self->schedule;
  xg_phase *phase = XG_NEW(schedule->arena, xg_phase);
  xg_section *section = xg_start_section(
      schedule->arena, schedule->target,
      (xg_section_outline){find_members(self, anchor, roots), roots, self->writable});
  section->threads = schedule->threads;
  *phase = (xg_phase){.kind = anchor->opcode == XG_OPCODE_DOT ? XG_PHASE_PRODUCT
                              : xg_is_long_reduce(anchor)     ? XG_PHASE_FOLD
                                                              : XG_PHASE_ELEMENTS,
                      .anchor = anchor,
                      .section = section,
                      .partition = choose_partition(schedule, anchor, roots),
                      .place.algebra = &section->algebra};
  XG_PUSH(schedule->arena, &schedule->phases, phase);
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    phase->place.at[axis] = xg_slow_variable(section, schedule->grid.blocks[axis], 0);
  phase->offset = xg_whole_offset(&phase->place, &phase->partition,
                                  xg_fast_variable(section, xg_tile_elements(&phase->partition)));
  if (phase->kind == XG_PHASE_ELEMENTS) demand_elements(schedule, phase);
  if (phase->kind == XG_PHASE_FOLD) demand_folded(schedule, phase);
  if (phase->kind == XG_PHASE_PRODUCT) demand_factors(phase);
  if (!xg_spread_demands(section, claim_hero)) return false;
  for (int i = 0; i < roots.count; i++) {
    schedule->array_of[roots.items[i]->id]->writer = phase;
    schedule->array_of[roots.items[i]->id]->partition = phase->partition;
  }
  for (int i = 0; i < section->inputs.count; i++)
    XG_PUSH(schedule->arena, &xg_array_at(schedule, section->inputs.items[i])->readers,
            (xg_reader){phase, section->inputs.items[i]});
  return true;
}

static xg_stored_array *add_array(xg_loop_schedule *schedule, const xg_instruction *instruction,
                                  int element) {
  xg_stored_array *array = XG_NEW(schedule->arena, xg_stored_array);
  *array = (xg_stored_array){schedule->arrays.count, element, instruction->shape, .planes = 1};
  XG_PUSH(schedule->arena, &schedule->arrays, array);
  return schedule->array_of[instruction->id] = array;
}

// A stack has the partition of its slices.
static void add_arrays(xg_loop_schedule *schedule) {
  const xg_computation *body = schedule->body->loop.body;
  for (int i = 0; i < xg_output_count(body); i++) {
    const xg_instruction *next = xg_output(body, i);
    xg_stored_array *array = add_array(schedule, next, i);
    bool is_stack = next->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE;
    array->is_in_memory = is_stack || (xg_element_read(next) == i && next->shape->rank > 0);
    array->partition =
        usual_partition(&schedule->grid, xg_sizes_of(is_stack ? next->operands[1] : next));
  }
  XG_EACH(instruction, body) {
    int id = instruction->id, element = xg_element_read(instruction);
    if (element >= 0) schedule->array_of[id] = schedule->arrays.items[element];
    if (schedule->body->is_stored[id] && !schedule->array_of[id] && xg_is_array(instruction->shape))
      add_array(schedule, instruction, XG_NO_ELEMENT);
  }
}

bool xg_build_phases(xg_loop_schedule *schedule) {
  xg_arena *arena = schedule->arena;
  xg_instruction_vector all = schedule->body->loop.body->instructions;
  schedule->array_of = XG_NEW_ARRAY(arena, xg_stored_array *, all.count);
  add_arrays(schedule);
  builder self = {schedule, XG_NEW_ARRAY(arena, int, all.count),
                  XG_NEW_ARRAY(arena, bool, all.count)};
  xg_instruction_vector *roots = XG_NEW_ARRAY(arena, xg_instruction_vector, all.count);
  for (int id = all.count - 1; id >= 0; id--) {
    xg_instruction *stored = all.items[id];
    if (!schedule->body->is_stored[id]) continue;
    bool is_result =
        stored->opcode == XG_OPCODE_GET_TUPLE_ELEMENT && xg_is_long_reduce(stored->operands[0]);
    if (xg_is_array(stored->shape))
      XG_PUSH(arena, &roots[is_result ? stored->operands[0]->id : id], stored);
    if (!is_result && !add_phase(&self, stored, roots[id])) return false;
  }
  return true;
}
