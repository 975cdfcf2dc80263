// A node's sums lie in the slot of its first leaf, as [vector][thread], so that each thread reads
// what the same thread of another block wrote, and all accesses are coalesced.
#include "gpu/kernels/convolution/splits.h"

#include <math.h>

#include "gpu/kernels/reduction/handover.h"

enum { MOST_CHILDREN = 8 };

typedef struct {
  int64_t levels, children;
  int64_t counters_per_level;
} tree;

static tree shape_tree(int64_t leaves) {
  tree shape = {.levels = 1};
  for (int64_t reach = MOST_CHILDREN; reach < leaves; reach *= MOST_CHILDREN) shape.levels++;
  shape.children = 2;
  while (pow((double)shape.children, (double)shape.levels) < (double)leaves) shape.children++;
  shape.counters_per_level = xg_ceil_divide(leaves, shape.children);
  return shape;
}

static int64_t slot_bytes(xg_split_sums split, int64_t threads) {
  return threads * split.sums * xg_type_bytes(split.type);
}

double xg_joining_seconds(const xg_target *target, xg_split_sums split, int64_t threads) {
  if (split.splits == 1) return 0;
  tree shape = shape_tree(split.splits);
  double lone_bandwidth = target->costs->lone_bandwidth_factor * target->costs->bytes_per_second /
                          target->multiprocessors;
  double child =
      target->costs->memory_latency_seconds + (double)slot_bytes(split, threads) / lone_bandwidth;
  double all_leaves = (double)(split.tiles * split.splits) * (double)slot_bytes(split, threads);
  return (double)shape.levels *
             (target->costs->block_wait_seconds + (double)shape.children * child) +
         all_leaves / target->costs->bytes_per_second;
}

void xg_plan_splits(xg_section *section, xg_split_sums *split) {
  const int64_t counter_bytes = sizeof(uint32_t);
  section->blocks = split->tiles * split->splits;
  if (split->splits == 1) return;
  tree shape = shape_tree(split->splits);
  split->first_scratch_byte = xg_round_up(section->scratch_bytes, XG_BUFFER_ALIGNMENT);
  split->first_counter = section->counter_bytes / counter_bytes;
  section->scratch_bytes =
      split->first_scratch_byte + section->blocks * slot_bytes(*split, section->threads);
  section->counter_bytes += split->tiles * shape.levels * shape.counters_per_level * counter_bytes;
  section->extra_seconds += xg_joining_seconds(section->target, *split, section->threads);
}

typedef struct {
  xg_elemental *emitter;
  xg_split_sums split;
  xg_expression tile;
  const xg_variable *sums;
  int lanes;
} joiner;

// This thread's first vector in the slot of a leaf.
static xg_pointer slot_of(const joiner *join, xg_value leaf) {
  xg_elemental *emitter = join->emitter;
  xg_algebra *algebra = emitter->algebra;
  xg_expression slot = xg_scale_add(algebra, join->tile, join->split.splits,
                                    xg_bind(emitter, leaf, join->split.splits));
  int64_t first = join->split.first_scratch_byte / xg_type_bytes(join->split.type);
  xg_expression offset = xg_scale_add(algebra, slot, emitter->section->threads * join->split.sums,
                                      xg_affine(algebra, emitter->thread, join->lanes, first));
  return xg_advance(emitter->kernel, xg_retype(emitter->scratch, join->split.type),
                    xg_materialize(emitter, offset, 0, xg_index_type(offset->high)));
}

static void move_to_slot(const joiner *join, xg_value leaf) {
  xg_kernel *kernel = join->emitter->kernel;
  xg_pointer slot = slot_of(join, leaf);
  for (int first = 0; first < join->split.sums; first += join->lanes) {
    xg_value values[XG_MAX_LANES];
    for (int i = 0; i < join->lanes; i++) {
      values[i] = xg_read(kernel, join->sums[first + i]);
      xg_write(kernel, join->sums[first + i], xg_float(kernel, join->split.type, 0));
    }
    xg_store_vector(kernel, slot, xg_s32(kernel, first * xg_kernel_threads(kernel)), join->lanes,
                    values);
  }
}

static void add_slot(const joiner *join, xg_value leaf) {
  xg_kernel *kernel = join->emitter->kernel;
  xg_pointer slot = slot_of(join, leaf);
  for (int first = 0; first < join->split.sums; first += join->lanes) {
    xg_value values[XG_MAX_LANES];
    xg_load_vector(kernel, slot, xg_s32(kernel, first * xg_kernel_threads(kernel)), join->lanes,
                   values);
    for (int i = 0; i < join->lanes; i++)
      xg_write(kernel, join->sums[first + i],
               xg_add(kernel, xg_read(kernel, join->sums[first + i]), values[i]));
  }
}

// A block's place in the tree: a node, how many its level has, and how many leaves each covers.
typedef struct {
  xg_variable node, nodes, leaves;
} position;

static void climb(const joiner *join, tree shape, xg_value level, position at) {
  xg_elemental *emitter = join->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_value node = xg_read(kernel, at.node), nodes = xg_read(kernel, at.nodes);
  xg_value leaves = xg_read(kernel, at.leaves);
  xg_value parent = xg_divide_integer(kernel, node, shape.children);
  xg_value first = xg_multiply_integer(kernel, parent, shape.children);
  xg_value count = xg_minimum_integer(kernel, xg_subtract(kernel, nodes, first), shape.children);
  move_to_slot(join, xg_multiply(kernel, node, leaves));
  xg_expression counter = xg_scale_add(emitter->algebra, join->tile, shape.levels,
                                       xg_bind(emitter, level, shape.levels));
  counter = xg_scale_add(emitter->algebra, counter, shape.counters_per_level,
                         xg_bind(emitter, parent, shape.counters_per_level));
  counter = xg_affine(emitter->algebra, counter, 1, join->split.first_counter);
  // A branch around the rest would cost a copy of every sum.
  XG_IF(kernel, xg_not(kernel, xg_draws_last_ticket(emitter, counter, count))) {
    xg_emit_assembly(kernel, (xg_assembly){.text = "exit;", .has_side_effects = true}, NULL);
  }
  XG_FOR(kernel, child, xg_s32(kernel, 0), xg_s32(kernel, shape.children), 1) {
    xg_keep_rolled(kernel);
    XG_IF(kernel, xg_compare(kernel, XG_LT, child, count)) {
      add_slot(join, xg_multiply(kernel, xg_add(kernel, first, child), leaves));
    }
  }
  xg_write(kernel, at.node, parent);
  xg_write(
      kernel, at.nodes,
      xg_divide_integer(kernel, xg_add_integer(kernel, nodes, shape.children - 1), shape.children));
  xg_write(kernel, at.leaves, xg_multiply_integer(kernel, leaves, shape.children));
}

void xg_join_splits(xg_elemental *emitter, xg_split_sums split, xg_expression tile,
                    xg_expression number, const xg_variable *sums) {
  xg_kernel *kernel = emitter->kernel;
  if (split.splits == 1) return;
  tree shape = shape_tree(split.splits);
  joiner join = {emitter, split, tile, sums,
                 (int)xg_gcd(split.sums, XG_VECTOR_BYTES / xg_type_bytes(split.type))};
  position at = {.node = xg_declare(kernel, xg_materialize(emitter, number, 0, XG_S32))};
  at.nodes = xg_declare(kernel, xg_s32(kernel, split.splits));
  at.leaves = xg_declare(kernel, xg_s32(kernel, 1));
  XG_FOR(kernel, level, xg_s32(kernel, 0), xg_s32(kernel, shape.levels), 1) {
    xg_keep_rolled(kernel);
    climb(&join, shape, level, at);
  }
}
