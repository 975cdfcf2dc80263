// The splits are the leaves of the tree, and a node's result lies in the slot of its first leaf.
#include "gpu/kernels/splits/splits.h"

#include <math.h>

#include "gpu/kernels/scalar/atomics.h"

enum { COUNTER_BYTES = sizeof(uint32_t) };

xg_merge_tree xg_merge_tree_of(const xg_splits *splits) {
  assert(splits->count > 1 && splits->max_fan_in > 1);
  xg_merge_tree tree = {.levels = 1, .fan_in = splits->count};
  for (int64_t reach = splits->max_fan_in; reach < splits->count; reach *= splits->max_fan_in)
    tree.levels++;
  if (tree.levels == 1) return tree;
  tree.fan_in = 2;
  while (pow((double)tree.fan_in, (double)tree.levels) < (double)splits->count) tree.fan_in++;
  return tree;
}

// Every level has as many as the lowest needs.
static int64_t counters_per_tile(const xg_splits *splits) {
  xg_merge_tree tree = xg_merge_tree_of(splits);
  return tree.levels * xg_ceil_divide(splits->count, tree.fan_in);
}

static int64_t scratch_bytes(const xg_splits *splits) {
  return splits->tiles * splits->count * splits->slot_bytes;
}

static double ticket_seconds(const xg_target *target, const xg_splits *splits) {
  return (double)xg_merge_tree_of(splits).levels * target->costs->block_wait_seconds;
}

double xg_split_seconds(const xg_target *target, const xg_splits *splits) {
  if (splits->count == 1) return 0;
  return ticket_seconds(target, splits) +
         (double)scratch_bytes(splits) / target->costs->bytes_per_second;
}

void xg_reserve_splits(xg_section *section, xg_splits *splits) {
  if (splits->count == 1) return;
  splits->first_byte = xg_round_up(section->scratch_bytes, XG_BUFFER_ALIGNMENT);
  splits->first_counter = section->counter_bytes / COUNTER_BYTES;
  section->scratch_bytes = splits->first_byte + scratch_bytes(splits);
  section->counter_bytes += splits->tiles * counters_per_tile(splits) * COUNTER_BYTES;
  section->extra_bytes += (double)scratch_bytes(splits);
  section->extra_seconds += ticket_seconds(section->target, splits);
}

void xg_print_splits(xg_text *text, const xg_splits *splits) {
  if (splits->count > 1) xg_text_printf(text, ",\"splits\":%d", (int)splits->count);
}

xg_pointer xg_slot_of(xg_elemental *emitter, xg_split split, xg_expression number, xg_type type) {
  const xg_splits *splits = split.splits;
  assert(splits->first_byte + scratch_bytes(splits) <= emitter->section->scratch_bytes);
  assert(splits->slot_bytes % xg_type_bytes(type) == 0);
  xg_expression slot = xg_scale_add(emitter->algebra, split.tile, splits->count, number);
  xg_expression start = xg_affine(emitter->algebra, slot, splits->slot_bytes, splits->first_byte);
  xg_value offset = xg_materialize(emitter, start, 0, xg_index_type(start->high));
  return xg_retype(xg_advance(emitter->kernel, emitter->scratch, offset), type);
}

xg_pointer xg_merged_slot(xg_elemental *emitter, const xg_merge *merge, xg_value position,
                          xg_type type) {
  xg_kernel *kernel = emitter->kernel;
  xg_value number = xg_add(kernel, merge->first, xg_multiply(kernel, position, merge->stride));
  return xg_slot_of(emitter, merge->split, xg_bind(emitter, number, merge->split.splits->count),
                    type);
}

static xg_value counter_address(xg_elemental *emitter, xg_expression counter) {
  return xg_address(emitter->kernel, emitter->counters,
                    xg_materialize(emitter, counter, 0, XG_S32));
}

static void exit_unless(xg_kernel *kernel, xg_value condition) {
  XG_IF(kernel, xg_not(kernel, condition)) {
    xg_emit_assembly(kernel, (xg_assembly){.text = "exit;", .has_side_effects = true}, NULL);
  }
}

// The barriers and the one thread's fence and atomic order every thread's stores before the ticket,
// and the last block's loads after it. The counter wraps to zero with the last ticket.
static xg_value takes_last_ticket(xg_elemental *emitter, xg_expression counter, xg_value count) {
  xg_kernel *kernel = emitter->kernel;
  xg_pointer is_last = xg_shared_array(kernel, XG_PRED, 1);
  xg_barrier(kernel);
  XG_IF(kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    xg_value address = counter_address(emitter, counter);
    xg_fence(kernel);
    xg_value taken =
        xg_add_integer(kernel, xg_count_arrival_and_acquire(kernel, address, count), 1);
    xg_store(kernel, is_last, xg_s32(kernel, 0), xg_compare(kernel, XG_EQ, taken, count));
  }
  xg_barrier(kernel);
  return xg_load(kernel, is_last, xg_s32(kernel, 0));
}

// Returns whether this block was the last to reach the node, and so has merged it.
static xg_value merge_if_last(xg_elemental *emitter, const xg_merge *merge, xg_expression node,
                              xg_merger *merger, void *state) {
  xg_kernel *kernel = emitter->kernel;
  const xg_splits *splits = merge->split.splits;
  xg_expression counter =
      xg_scale_add(emitter->algebra, merge->split.tile, counters_per_tile(splits),
                   xg_affine(emitter->algebra, node, 1, splits->first_counter));
  xg_value is_last = takes_last_ticket(emitter, counter, merge->count);
  if (splits->others_exit) {
    exit_unless(kernel, is_last);
    is_last = xg_integer(kernel, XG_PRED, true);
  }
  XG_IF(kernel, is_last) {
    merger(emitter, merge, state);
  }
  return is_last;
}

// A block's place in the tree: a node, how many its level has, and how many leaves each covers.
typedef struct {
  xg_variable node, nodes, leaves;
} tree_position;

// Moves to the parent, and returns the merge that makes it.
static xg_merge climb(xg_kernel *kernel, xg_split split, int64_t fan_in, tree_position at) {
  xg_value nodes = xg_read(kernel, at.nodes);
  xg_value parent = xg_divide_integer(kernel, xg_read(kernel, at.node), fan_in);
  xg_value first_child = xg_multiply_integer(kernel, parent, fan_in);
  xg_merge merge = {split, .stride = xg_read(kernel, at.leaves)};
  merge.first = xg_multiply(kernel, first_child, merge.stride);
  merge.count = xg_minimum_integer(kernel, xg_subtract(kernel, nodes, first_child), fan_in);
  xg_write(kernel, at.node, parent);
  xg_write(kernel, at.nodes,
           xg_divide_integer(kernel, xg_add_integer(kernel, nodes, fan_in - 1), fan_in));
  xg_write(kernel, at.leaves, xg_multiply_integer(kernel, merge.stride, fan_in));
  return merge;
}

static void merge_in_levels(xg_elemental *emitter, xg_split split, xg_merger *merger, void *state) {
  xg_kernel *kernel = emitter->kernel;
  xg_merge_tree tree = xg_merge_tree_of(split.splits);
  tree_position at = {.node = xg_declare(kernel, xg_materialize(emitter, split.number, 0, XG_S32))};
  at.nodes = xg_declare(kernel, xg_s32(kernel, split.splits->count));
  at.leaves = xg_declare(kernel, xg_s32(kernel, 1));
  xg_variable has_merged = xg_declare(kernel, xg_integer(kernel, XG_PRED, true));
  XG_FOR(kernel, level, xg_s32(kernel, 0), xg_s32(kernel, tree.levels), 1) {
    xg_keep_rolled(kernel);
    XG_IF(kernel, split.splits->others_exit ? xg_integer(kernel, XG_PRED, true)
                                            : xg_read(kernel, has_merged)) {
      xg_merge merge = climb(kernel, split, tree.fan_in, at);
      merge.is_final = xg_compare_integer(kernel, XG_EQ, level, tree.levels - 1);
      int64_t counters = counters_per_tile(split.splits);
      xg_value earlier = xg_multiply_integer(kernel, level, counters / tree.levels);
      xg_value node = xg_add(kernel, earlier, xg_read(kernel, at.node));
      xg_write(kernel, has_merged,
               merge_if_last(emitter, &merge, xg_bind(emitter, node, counters), merger, state));
    }
  }
}

void xg_merge_splits(xg_elemental *emitter, xg_split split, xg_merger *merger, void *state) {
  xg_kernel *kernel = emitter->kernel;
  if (xg_merge_tree_of(split.splits).levels > 1) {
    merge_in_levels(emitter, split, merger, state);
    return;
  }
  xg_merge all = {split, xg_s32(kernel, 0), xg_s32(kernel, 1), xg_s32(kernel, split.splits->count),
                  xg_integer(kernel, XG_PRED, true)};
  merge_if_last(emitter, &all, xg_number(emitter->algebra, 0), merger, state);
}

static xg_value read_counter(xg_kernel *kernel, xg_value address) {
  xg_value count;
  xg_emit_assembly(kernel,
                   (xg_assembly){"ld.acquire.gpu.global.u32 $0, [$1];", 1, (xg_type[]){XG_S32}, 1,
                                 &address, true},
                   &count);
  return count;
}

// Each split counts once when it arrives, and a merger again when it has seen all arrive. So the
// counter cannot wrap while one still waits.
void xg_await_splits(xg_elemental *emitter, xg_split split, int64_t mergers) {
  xg_kernel *kernel = emitter->kernel;
  const xg_splits *splits = split.splits;
  assert(counters_per_tile(splits) == 1 && mergers <= splits->count);
  xg_value merges = xg_emit_is_within(emitter, split.number, mergers).values[0];
  xg_barrier(kernel);
  XG_IF(kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    xg_value address =
        counter_address(emitter, xg_affine(emitter->algebra, split.tile, 1, splits->first_counter));
    xg_value total = xg_s32(kernel, splits->count + mergers);
    xg_fence(kernel);
    xg_count_arrival_at(kernel, address, total);
    XG_IF(kernel, merges) {
      XG_WHILE(kernel,
               xg_compare_integer(kernel, XG_LT, read_counter(kernel, address), splits->count)) {
      }
      xg_count_arrival_at(kernel, address, total);
    }
  }
  xg_barrier(kernel);
  exit_unless(kernel, merges);
}
