// Finds the path of every read, runs each phase as early as those allow, and gives out memory.
#include "gpu/kernels/persistent/schedule.h"

#include "gpu/kernels/analysis/demand.h"
#include "gpu/target/techniques.h"

enum {
  MOST_LANES = 4,      // A vector of f32.
  CLUSTER_BLOCKS = 8,  // The most that every GPU with clusters has.
  // Of a thread's registers, a judgement of the part that weights may take for good.
  WEIGHT_REGISTER_SHARE = 2,
  MOST_REGISTERS = 256,
};

// Walks.

static void choose_walks(xg_loop_schedule *schedule) {
  xg_map known = {0};
  int count = 0, next_thread = 0;
  for (int i = 0; i < schedule->arrays.count; i++) {
    xg_stored_array *array = schedule->arrays.items[i];
    if (array->is_in_memory && !array->writer) continue;
    void **slot = xg_map_slot(schedule->arena, &known, &array->partition, sizeof array->partition);
    if (!*slot) {
      int64_t elements = xg_tile_elements(&array->partition);
      int64_t each = xg_ceil_power_of_two(xg_ceil_divide(elements, schedule->threads));
      int lanes = (int)xg_gcd(xg_min(each, MOST_LANES), xg_tile_run(&array->partition));
      array->walk = (xg_tile_walk){++count, lanes, .vectors = elements / lanes};
      if (array->partition.count == 1) array->walk.number = 0;
      if (array->walk.vectors < schedule->threads && array->partition.count > 1) {
        next_thread = (next_thread + schedule->threads -
                       (int)xg_round_up(array->walk.vectors, XG_WARP_SIZE)) %
                      schedule->threads;
        array->walk.first_thread = next_thread;
      }
      *slot = &array->walk;
    }
    array->walk = *(const xg_tile_walk *)*slot;
    if (array->writer && array->writer->kind == XG_PHASE_ELEMENTS)
      array->writer->walk = array->walk;
  }
}

// Paths and times.

static bool is_within_block(xg_reader reader, const xg_stored_array *array, int axis) {
  for (int i = 0; i < reader.input->demands.count; i++) {
    xg_expression offset = xg_wrapped_offset(reader.phase->place.algebra,
                                             reader.input->demands.items[i].index, array->shape);
    if (!xg_is_in_tile(&reader.phase->place, axis, array->partition.cuts[axis], offset))
      return false;
  }
  return true;
}

static bool is_within_thread(xg_reader reader, const xg_stored_array *array) {
  xg_phase *phase = reader.phase;
  return phase->kind == XG_PHASE_ELEMENTS && array->writer->kind == XG_PHASE_ELEMENTS &&
         phase->walk.number == array->walk.number &&
         xg_is_demanded_only_at(phase->section, reader.input, phase->offset);
}

// Every thread computes a scalar for itself.
static xg_path find_path(xg_loop_schedule *schedule, xg_reader reader,
                         const xg_stored_array *array) {
  if (array->is_in_memory) return XG_PATH_OPERAND;
  if (array->partition.count == 1 && (!array->writer || array->writer->kind != XG_PHASE_PRODUCT))
    return XG_PATH_REGISTERS;
  if (is_within_thread(reader, array)) return XG_PATH_FORWARDED;
  bool is_within_row = is_within_block(reader, array, 0);
  if (is_within_row && is_within_block(reader, array, 1)) return XG_PATH_SHARED;
  bool row_owns_it = schedule->grid.blocks[0] == 1 || xg_is_even_cut(array->partition.cuts[0]);
  if (!is_within_row || !row_owns_it) schedule->group_blocks = xg_grid_blocks(schedule);
  return XG_PATH_GLOBAL;
}

static void delay(xg_phase *phase, int epoch, int stage) {
  if (epoch < phase->epoch || (epoch == phase->epoch && stage < phase->stage)) return;
  phase->epoch = epoch;
  phase->stage = stage;
}

// The state was written on the last trip, and that ended with a barrier within the block.
static void await_input(xg_phase *phase, const xg_stored_array *array, xg_path path) {
  static const xg_phase last_trip = {.stage = -1};
  const xg_phase *writer = array->element == XG_NO_ELEMENT ? array->writer : &last_trip;
  if (path == XG_PATH_GLOBAL)
    delay(phase, writer->epoch + 1, 0);
  else
    delay(phase, writer->epoch, writer->stage + (path == XG_PATH_SHARED));
}

// What a thread wrote in another loop over its tile waits in registers, if it is one vector.
static void give_home(const xg_loop_schedule *schedule, xg_stored_array *array, xg_path *path) {
  if (*path == XG_PATH_FORWARDED)
    *path = array->walk.vectors <= schedule->threads ? XG_PATH_REGISTERS : XG_PATH_SHARED;
  array->in_registers |= *path == XG_PATH_REGISTERS;
  array->in_shared |= *path == XG_PATH_SHARED;
  array->in_global |= *path == XG_PATH_GLOBAL;
}

static void time_phase(xg_loop_schedule *schedule, xg_phase *phase) {
  xg_node_vector inputs = phase->section->inputs;
  phase->paths = XG_NEW_ARRAY(schedule->arena, xg_path, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    const xg_stored_array *array = xg_array_at(schedule, inputs.items[i]);
    phase->paths[i] = find_path(schedule, (xg_reader){phase, inputs.items[i]}, array);
    await_input(phase, array, phase->paths[i]);
  }
  for (int i = 0; i < inputs.count; i++) {
    xg_stored_array *array = xg_array_at(schedule, inputs.items[i]);
    if (phase->paths[i] != XG_PATH_FORWARDED || array->element != XG_NO_ELEMENT ||
        !xg_share_a_walk(phase, array->writer))
      give_home(schedule, array, &phase->paths[i]);
  }
}

static void add_merge(xg_loop_schedule *schedule, xg_phase *fold) {
  xg_phase *merge = xg_arena_copy(schedule->arena, fold, sizeof *fold);
  merge->kind = XG_PHASE_MERGE;
  delay(merge, fold->epoch + 1, 0);
  if (fold->fold.positions.cuts[0].size) schedule->group_blocks = xg_grid_blocks(schedule);
  for (int i = 0; i < fold->section->roots.count; i++)
    xg_array_at(schedule, fold->section->roots.items[i])->writer = merge;
  fold->fold.scratch_offset = merge->fold.scratch_offset = schedule->scratch_bytes;
  schedule->scratch_bytes += XG_GLOBAL_COPIES * xg_partials_bytes(schedule, fold);
  XG_PUSH(schedule->arena, &schedule->phases, merge);
}

// Scalars go first, since anything in the same stage may read them. Then the walks, which are
// short.
static int rank_in_stage(const xg_phase *phase) {
  return phase->partition.count == 1        ? 0
         : phase->kind == XG_PHASE_ELEMENTS ? phase->walk.number
                                            : INT32_MAX;
}

static int by_time(const void *left, const void *right) {
  const xg_phase *first = *(xg_phase *const *)left, *second = *(xg_phase *const *)right;
  if (first->epoch != second->epoch) return first->epoch - second->epoch;
  if (first->stage != second->stage) return first->stage - second->stage;
  if (rank_in_stage(first) != rank_in_stage(second))
    return rank_in_stage(first) - rank_in_stage(second);
  return first->anchor->id - second->anchor->id;
}

static bool publishes(const xg_loop_schedule *schedule, const xg_phase *phase) {
  for (int i = 0; i < phase->section->roots.count; i++) {
    const xg_stored_array *array = xg_array_at(schedule, phase->section->roots.items[i]);
    if (array->in_global && array->element == XG_NO_ELEMENT) return true;
  }
  return xg_is_partial_fold(phase);
}

// Phases were made in reverse.
static void order_phases(xg_loop_schedule *schedule) {
  schedule->group_blocks = schedule->grid.blocks[1];
  for (int i = schedule->phases.count - 1; i >= 0; i--) {
    time_phase(schedule, schedule->phases.items[i]);
    if (xg_is_partial_fold(schedule->phases.items[i]))
      add_merge(schedule, schedule->phases.items[i]);
  }
  qsort(schedule->phases.items, schedule->phases.count, sizeof(xg_phase *), by_time);
  schedule->arrives_early = true;
  for (int i = 0; i < schedule->phases.count; i++) {
    xg_phase *phase = schedule->phases.items[i];
    phase->number = i;
    schedule->barriers = phase->epoch;
    schedule->arrives_early &= phase->epoch > 0 || !publishes(schedule, phase);
  }
  schedule->uses_clusters =
      schedule->barriers > 0 && schedule->target->has_warpgroups &&
      xg_allows(schedule->target, XG_TECHNIQUE_CLUSTER_LOOPS) &&
      schedule->group_blocks <= xg_min(CLUSTER_BLOCKS, schedule->target->multiprocessors);
}

// Memory.

static void place_array(xg_loop_schedule *schedule, xg_stored_array *array) {
  bool is_state = array->element != XG_NO_ELEMENT;
  if (is_state && !array->is_in_memory) give_home(schedule, array, &(xg_path){XG_PATH_FORWARDED});
  if (array->writer && array->writer->kind == XG_PHASE_PRODUCT) {
    array->in_shared = true;
    array->planes = array->writer->product.warps.depth;
  }
  int64_t bytes = xg_tile_elements(&array->partition) * xg_type_bytes(array->shape->type);
  if (array->in_shared)
    schedule->shared_bytes += (is_state ? 2 : array->planes) * xg_round_up(bytes, XG_VECTOR_BYTES);
  array->scratch_offset = schedule->scratch_bytes;
  if (array->in_global) schedule->scratch_bytes += XG_GLOBAL_COPIES * xg_copy_bytes(array);
}

static bool take_shared(xg_loop_schedule *schedule, int64_t bytes) {
  bool fits = schedule->shared_bytes + bytes <= schedule->target->shared_bytes_per_block;
  schedule->shared_bytes += fits ? bytes : 0;
  schedule->streams_weights |= !fits;
  return fits;
}

static void hold_weights(xg_loop_schedule *schedule, xg_phase *phase, int *free_registers) {
  xg_product_phase *product = &phase->product;
  int words = xg_weight_words(product);
  int64_t bytes = (int64_t)words * 4 * XG_WARP_SIZE * product->warps.weights * product->warps.depth;
  product->weights_path = XG_PATH_OPERAND;
  if (!schedule->body->is_invariant[phase->anchor->operands[product->side]->id]) return;
  if (words <= *free_registers) {
    product->weights_path = XG_PATH_REGISTERS;
    *free_registers -= words;
  } else if (take_shared(schedule, bytes)) {
    product->weights_path = XG_PATH_SHARED;
  }
}

static void hold_factors(xg_loop_schedule *schedule, xg_phase *phase) {
  xg_node_vector *held = &phase->fold.held;
  int64_t count = xg_tile_elements(&phase->partition) * phase->fold.length;
  int kept = 0;
  for (int i = 0; i < held->count; i++) {
    int64_t bytes = count * xg_type_bytes(held->items[i]->instruction->shape->type);
    if (take_shared(schedule, xg_round_up(bytes, XG_VECTOR_BYTES)))
      held->items[kept++] = held->items[i];
  }
  held->count = kept;
}

static bool arrange_phase(xg_loop_schedule *schedule, xg_phase *phase) {
  if (phase->kind == XG_PHASE_PRODUCT) return xg_arrange_product(schedule, phase);
  if (phase->kind == XG_PHASE_ELEMENTS) return true;
  xg_arrange_fold(schedule, phase);
  // Warps meet in shared memory, in one array for each result.
  if (phase->fold.width > XG_WARP_SIZE)
    schedule->shared_bytes +=
        (int64_t)xg_result_count(phase->anchor->shape) * schedule->threads / 32 * XG_VECTOR_BYTES;
  return true;
}

bool xg_schedule_phases(xg_loop_schedule *schedule) {
  choose_walks(schedule);
  order_phases(schedule);
  for (int i = 0; i < schedule->phases.count; i++)
    if (!arrange_phase(schedule, schedule->phases.items[i])) return false;
  for (int i = 0; i < schedule->arrays.count; i++) place_array(schedule, schedule->arrays.items[i]);
  if (schedule->shared_bytes > schedule->target->shared_bytes_per_block) return false;
  int free_registers =
      (int)xg_min(MOST_REGISTERS, XG_REGISTERS_PER_MULTIPROCESSOR / schedule->threads) /
      WEIGHT_REGISTER_SHARE;
  for (int i = 0; i < schedule->phases.count; i++) {
    xg_phase *phase = schedule->phases.items[i];
    if (phase->kind == XG_PHASE_PRODUCT) hold_weights(schedule, phase, &free_registers);
    if (phase->kind == XG_PHASE_FOLD) hold_factors(schedule, phase);
    int lanes = phase->kind == XG_PHASE_ELEMENTS ? phase->walk.lanes : MOST_LANES;
    schedule->weight += phase->section->code_size * lanes;
  }
  return true;
}
