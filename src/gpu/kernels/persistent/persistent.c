// The persistent family: what its kernel asks for, and its loop of trips.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/loop/cancellation.h"
#include "gpu/kernels/persistent/runner.h"

static bool owns_loop(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_PERSISTENT_LOOP);
}

static bool claim_loop(xg_section *section, xg_node *node) {
  (void)section;
  return owns_loop(node->instruction);
}

static int64_t group_count(const xg_loop_schedule *schedule) {
  return xg_grid_blocks(schedule) / schedule->group_blocks;
}

bool xg_is_stack_operand(const xg_instruction *hero, int operand) {
  const xg_stored_array *array = xg_schedule_of(hero)->arrays.items[operand];
  return array->is_in_memory && array->writer &&
         !xg_schedule_of(hero)->body->loop.is_replaced[operand];
}

// Stacks are updated in place. Legalization has given each an operand of its own.
static bool configure_roots(xg_section *section, const xg_instruction *hero) {
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (root->instruction->opcode != XG_OPCODE_GET_TUPLE_ELEMENT ||
        root->instruction->operands[0] != hero)
      return false;
    int64_t element = root->instruction->attributes.number;
    if (!xg_is_stack_operand(hero, (int)element)) continue;
    root->updates = xg_input_behind_reshapes(section, hero->operands[element]);
    if (!root->updates) return false;
  }
  return true;
}

static bool demand_operands(xg_section *section, const xg_instruction *hero) {
  for (int i = 0; i < hero->operand_count; i++) {
    const xg_stored_array *array = xg_schedule_of(hero)->arrays.items[i];
    bool is_stack = array->is_in_memory && array->writer;
    bool needs_buffer = is_stack ? xg_is_stack_operand(hero, i) : array->is_in_memory;
    if (needs_buffer && !xg_input_behind_reshapes(section, hero->operands[i])) return false;
    int64_t count = xg_element_count(array->shape);
    if (!is_stack)
      xg_demand_offset(section, hero->operands[i], xg_fast_variable(section, count), (double)count);
  }
  return xg_spread_demands(section, claim_loop);
}

static bool configure_persistent(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_loop_schedule *schedule = xg_schedule_of(hero->instruction);
  if (!configure_roots(section, hero->instruction) || !demand_operands(section, hero->instruction))
    return false;
  section->blocks = xg_grid_blocks(schedule);
  section->threads = schedule->threads;
  section->shared_bytes = schedule->shared_bytes;
  section->extra_weight = 2 * schedule->weight;
  section->is_cooperative = xg_is_cooperative_loop(schedule);
  section->cluster_blocks = schedule->uses_clusters ? (int)schedule->group_blocks : 0;
  // Otherwise ptxas keeps registers free for more blocks, and spills the weights.
  section->resident_blocks = section->blocks <= section->target->multiprocessors;
  if (section->is_cooperative) section->counter_bytes = group_count(schedule) * XG_BARRIER_BYTES;
  // Behind the arrays, each group has a byte for the answer to its polls.
  if (schedule->barriers > 0)
    section->scratch_bytes = schedule->scratch_bytes + group_count(schedule);
  xg_time_trips(section, schedule->body->loop.trip_count, schedule->trip_seconds);
  return true;
}

// Returns how many phases it took.
static int emit_walk(xg_runner *runner, xg_phase *const *phases, int available) {
  int count = 1;
  while (count < available && xg_share_a_walk(phases[0], phases[count])) count++;
  for (int i = 0; i < count; i++) xg_declare_roots(runner, phases[i]);
  xg_enter_phase(runner, phases[0]);
  if (phases[0]->kind == XG_PHASE_ELEMENTS)
    xg_emit_elements(runner, phases, count);
  else if (phases[0]->kind == XG_PHASE_PRODUCT)
    xg_emit_product(runner);
  else
    xg_emit_fold(runner);
  return count;
}

static void emit_phases(xg_runner *runner) {
  const xg_loop_schedule *schedule = runner->schedule;
  bool has_arrived = schedule->barriers > 0 && schedule->arrives_early;
  if (has_arrived) xg_arrive_with_group(runner);
  int epoch = 0, stage = 0;
  for (int i = 0; i < schedule->phases.count;) {
    xg_phase *const *phases = &schedule->phases.items[i];
    if (phases[0]->epoch > epoch) {
      if (epoch > 0 || !has_arrived) xg_arrive_with_group(runner);
      xg_await_group(runner);
    } else if (phases[0]->stage > stage) {
      xg_barrier(runner->kernel);
    }
    epoch = phases[0]->epoch;
    stage = phases[0]->stage;
    i += emit_walk(runner, phases, schedule->phases.count - i);
  }
  xg_carry_registers(runner);
  // An early arrival at a grid's barrier starts with one within the block.
  if (schedule->shared_bytes > 0 && (!has_arrived || schedule->uses_clusters))
    xg_barrier(runner->kernel);
}

typedef struct {
  xg_variable number, parity, turn;
} trip_counters;

static void select_copies(xg_runner *runner, trip_counters trip) {
  xg_value parity = xg_read(runner->kernel, trip.parity);
  xg_select_copies(runner, parity, xg_read(runner->kernel, trip.turn));
}

static void emit_trip(xg_runner *runner, trip_counters trip) {
  xg_kernel *kernel = runner->kernel;
  select_copies(runner, trip);
  emit_phases(runner);
  xg_write(kernel, trip.parity, xg_xor_integer(kernel, xg_read(kernel, trip.parity), 1));
  xg_value is_last = xg_compare_integer(kernel, XG_EQ, runner->turn, XG_GLOBAL_COPIES - 1);
  xg_write(kernel, trip.turn,
           xg_select(kernel, is_last, xg_s32(kernel, 0), xg_add_integer(kernel, runner->turn, 1)));
}

static xg_value emit_goes_on(xg_runner *runner, xg_value number) {
  xg_kernel *kernel = runner->kernel;
  const xg_loop_schedule *schedule = runner->schedule;
  const xg_persistent_loop *loop = &schedule->body->loop;
  xg_variable goes_on =
      xg_declare(kernel, loop->trip_count < 0
                             ? xg_read(kernel, runner->arrays[loop->verdict].first.registers[0])
                             : xg_compare_integer(kernel, XG_LT, number, loop->trip_count));
  XG_IF(kernel, xg_is_time_to_poll(kernel, number)) {
    xg_pointer answers = {0};
    if (schedule->barriers > 0)
      answers = xg_retype(xg_advance(kernel, runner->emitter.scratch,
                                     xg_integer(kernel, XG_S64, schedule->scratch_bytes)),
                          XG_PRED);
    XG_IF(kernel, xg_poll_with_group(runner, answers)) {
      xg_write(kernel, goes_on, xg_integer(kernel, XG_PRED, 0));
    }
  }
  return xg_read(kernel, goes_on);
}

// ptxas may unroll a loop that has no barriers, so that the loads of several trips overlap.
static void emit_trips(xg_runner *runner, trip_counters trip, bool is_cancellable) {
  enum { SHORT_BODY = 100 };  // Operations. A judgement of what is worth copying.
  xg_kernel *kernel = runner->kernel;
  const xg_loop_schedule *schedule = runner->schedule;
  if (is_cancellable) {
    XG_WHILE(kernel, emit_goes_on(runner, xg_read(kernel, trip.number))) {
      xg_keep_rolled(kernel);
      emit_trip(runner, trip);
      xg_write(kernel, trip.number, xg_add_integer(kernel, xg_read(kernel, trip.number), 1));
    }
    return;
  }
  XG_FOR(kernel, number, xg_read(kernel, trip.number),
         xg_integer(kernel, trip.number.type, schedule->body->loop.trip_count), 1) {
    (void)number;
    if (schedule->shared_bytes > 0 || schedule->barriers > 0 || schedule->weight > SHORT_BODY)
      xg_keep_rolled(kernel);
    emit_trip(runner, trip);
  }
}

static const xg_pointer *find_operands(xg_elemental *outer, const xg_instruction *hero) {
  xg_pointer *operands = XG_NEW_ARRAY(outer->algebra->arena, xg_pointer, hero->operand_count);
  for (int i = 0; i < hero->operand_count; i++) {
    const xg_stored_array *array = xg_schedule_of(hero)->arrays.items[i];
    const xg_pointer *result = xg_result_buffer(outer, hero, i);
    if (array->is_in_memory && result) operands[i] = *result;
    if (array->is_in_memory && !array->writer)
      operands[i] = xg_buffer_of(
          outer, xg_input_behind_reshapes(outer->section, hero->operands[i])->instruction);
  }
  return operands;
}

static void emit_start(xg_runner *runner, xg_elemental *outer, const xg_instruction *hero) {
  const xg_loop_schedule *schedule = runner->schedule;
  for (int i = 0; i < hero->operand_count; i++)
    if (!schedule->arrays.items[i]->is_in_memory)
      xg_load_state(runner, schedule->arrays.items[i], outer, hero->operands[i]);
  for (int i = 0; i < schedule->phases.count; i++) {
    xg_enter_phase(runner, schedule->phases.items[i]);
    if (runner->phase->kind == XG_PHASE_FOLD) xg_hold_factors(runner);
    if (runner->phase->kind == XG_PHASE_PRODUCT) xg_hold_weights(runner);
  }
  if (schedule->shared_bytes > 0) xg_barrier(runner->kernel);
}

static void emit_persistent(xg_elemental *outer, const xg_section *section) {
  xg_kernel *kernel = outer->kernel;
  xg_algebra *algebra = outer->algebra;
  const xg_instruction *hero = section->heroes.items[0]->instruction;
  const xg_loop_schedule *schedule = xg_schedule_of(hero);
  xg_index block = xg_delinearize(algebra, xg_bind(outer, outer->block, section->blocks),
                                  (xg_list){XG_GRID_AXES, schedule->grid.blocks});
  xg_runner runner = {
      .kernel = kernel,
      .schedule = schedule,
      .emitter = *outer,
      .place = {algebra, {block.at[0], block.at[1]}},
      .arrays = XG_NEW_ARRAY(algebra->arena, xg_array_state, schedule->arrays.count),
      .held = XG_NEW_ARRAY(algebra->arena, xg_held_weights, schedule->phases.count),
      .sense = xg_declare(kernel, xg_integer(kernel, XG_U32, 0))};
  trip_counters trip = {
      .number = xg_declare(kernel, xg_first_trip(kernel, schedule->body->loop.trip_count))};
  trip.parity = xg_declare(kernel, xg_s32(kernel, 0));
  trip.turn = xg_declare(kernel, xg_s32(kernel, 0));
  xg_place_arrays(&runner, find_operands(outer, hero));
  select_copies(&runner, trip);
  emit_start(&runner, outer, hero);
  emit_trips(&runner, trip, section->is_cancellable);
  select_copies(&runner, trip);
  for (int i = 0; i < hero->operand_count; i++) {
    const xg_pointer *result = xg_result_buffer(outer, hero, i);
    if (result && !schedule->arrays.items[i]->is_in_memory)
      xg_store_state(&runner, schedule->arrays.items[i], *result);
  }
  xg_leave_group(&runner);
}

const xg_family xg_persistent_family = {.name = "persistent",
                                        .owns = owns_loop,
                                        .configure = configure_persistent,
                                        .emit = emit_persistent,
                                        .stands_alone = true};
