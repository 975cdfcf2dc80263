// A module is a few parameters, a run of operations drawn by weight, and a tuple of all the values
// that nothing used, with some that something did.
#include "random/generator/scope.h"

static const struct {
  operation *add;
  int weight;
} operations[] = {
    {add_arithmetic, 18},
    {add_fma, 3},
    {add_special_arithmetic, 3},
    {add_exact_function, 4},
    {add_transcendental, 3},
    {add_selection, 6},
    {add_conversion, 5},
    {add_bitcast_convert, 1},
    {add_broadcast, 5},
    {add_reshape, 6},
    {add_transpose, 7},
    {add_reverse, 2},
    {add_slice, 5},
    {add_pad, 3},
    {add_concatenate, 4},
    {add_dynamic_slice, 3},
    {add_bitcast, 1},
    {add_dynamic_update_slice, 5},
    {add_chain, 4},
    {add_reduce, 10},
    {add_argmax, 2},
    {add_centering, 4},
    {add_softmax, 1},
    {add_reduce_window, 2},
    {add_pooling, 2},
    {add_long_window, 1},
    {add_select_and_scatter, 1},
    {add_scan, 3},
    {add_scan_operation, 2},
    {add_ladder, 1},
    {add_sort, 2},
    {add_long_sort, 1},
    {add_top_k, 1},
    {add_gather, 4},
    {add_scatter, 4},
    {add_row_scatter, 1},
    {add_dot, 8},
    {add_integer_dot, 2},
    {add_packed_weights, 1},
    {add_layer, 4},
    {add_wide_layer, 3},
    {add_attention, 2},
    {add_convolution, 4},
    {add_fft, 1},
    {add_linear_solve, 1},
    {add_while, 3},
    {add_recurrence, 2},
    {add_ragged_loop, 2},
    {add_cell, 1},
    {add_stencil, 1},
    {add_statistics, 1},
    {add_streamed_reductions, 1},
    {add_pairs, 2},
    {add_conditional, 1},
    {add_call, 1},
};

void add_operations(scope *self, int count) {
  int total = 0;
  for (int i = 0; i < XG_LENGTH(operations); i++) total += operations[i].weight;
  for (; count > 0; count--) {
    int chosen = 0;
    for (int64_t rest = below(self, total); rest >= operations[chosen].weight; chosen++)
      rest -= operations[chosen].weight;
    operations[chosen].add(self);
  }
}

// A third of the modules are tiny. The others have sizes on both sides of a vector, a warp, a
// tile and a block, and some have one so long that a row is split among blocks.
static void choose_sizes(scope *self) {
  static const int64_t small[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 17};
  static const int64_t medium[] = {16, 24, 31, 32, 32, 33, 40, 48, 64, 64, 65, 96, 100, 128, 130};
  static const int64_t large[] = {256, 257, 512, 768, 1000, 1024, 1025, 2048, 2052, 4096, 5003};
  static const int64_t huge[] = {8192, 9001, 16384, 20000, 33000, 70001};
  generator *owner = self->generator;
  int scale = one_in(self, 30) ? 3 : one_in(self, 6) ? 2 : !one_in(self, 3);
  owner->element_limit = (int64_t[]){400, 4200, 17000, 80000}[scale];
  for (int i = 0; i < XG_LENGTH(owner->extents); i++) owner->extents[i] = ANY_OF(self, small);
  if (scale >= 1) owner->extents[1] = ANY_OF(self, medium);
  if (scale >= 1) owner->extents[2] = scale == 1 ? ANY_OF(self, medium) : ANY_OF(self, large);
  if (scale == 3) owner->extents[3] = ANY_OF(self, huge);
}

// The largest of a few draws.
static xg_list ample_sizes(scope *self) {
  xg_list best = any_sizes(self);
  for (int64_t more = below(self, 8); more > 0; more--) {
    xg_list other = any_sizes(self);
    if (xg_list_product(other) > xg_list_product(best)) best = other;
  }
  return best;
}

static void donate_at_times(scope *self, int result, const xg_shape *shape) {
  xg_module *module = self->computation->module;
  int argument = (int)below(self, self->computation->parameters.count);
  for (int i = 0; i < module->donations.count; i++)
    if (module->donations.items[i].argument == argument) return;
  if (xg_shape_equal(self->computation->parameters.items[argument]->shape, shape))
    XG_PUSH(self->arena, &module->donations, (xg_donation){result, argument});
}

// An operation that gave up may have used a value, so only uses by what is offered count.
static void choose_results(scope *self) {
  xg_computation *entry = self->computation;
  bool *is_needed = XG_NEW_ARRAY(self->arena, bool, entry->instructions.count);
  xg_instruction_vector results = {0};
  for (int i = self->values.count - 1; i >= 0; i--) {
    value candidate = self->values.items[i];
    xg_instruction *result = candidate.instruction;
    bool is_covered = is_needed[result->id] || result->opcode == XG_OPCODE_PARAMETER;
    if (results.count > 0 && is_covered && !one_in(self, 8)) continue;
    donate_at_times(self, results.count, result->shape);
    XG_PUSH(self->arena, &results, result);
    XG_PUSH(self->arena, &self->generator->program.results, candidate.accuracy);
    is_needed[result->id] = true;
    for (int id = result->id; id >= 0; id--)
      for (int k = 0; is_needed[id] && k < entry->instructions.items[id]->operand_count; k++)
        is_needed[entry->instructions.items[id]->operands[k]->id] = true;
  }
  entry->root = xg_build_tuple(entry, results.count, results.items);
  xg_remove_dead_instructions(entry);
}

random_program generate_program(xg_arena *arena, uint64_t seed) {
  xg_module *module = xg_module_create(arena, "random");
  module->entry = xg_computation_create(module, "main");
  generator owner = {.arena = arena, .random = {seed}, .program = {.module = module}};
  scope entry = {.generator = &owner, .arena = arena, .computation = module->entry};
  choose_sizes(&entry);
  owner.usual_type = any_type(&entry);
  for (int64_t count = between(&entry, 1, 2); count > 0; count--)
    new_parameter(&entry, owner.usual_type, ample_sizes(&entry));
  add_operations(&entry, (int)between(&entry, 2, one_in(&entry, 8) ? 16 : 7));
  choose_results(&entry);
  return owner.program;
}
