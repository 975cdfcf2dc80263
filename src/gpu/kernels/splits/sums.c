// A slot holds its sums as [vector][thread], so that each thread reads what the same thread of
// another block wrote, and all accesses are coalesced.
#include "gpu/kernels/splits/sums.h"

// A guess: a block takes about as long to read eight slots, one after another, as to climb two
// more levels of the tree.
enum { MAX_FAN_IN = 8 };

xg_split_sums xg_describe_split_sums(int64_t tiles, int64_t splits, int64_t threads, int sums,
                                     xg_type type) {
  return (xg_split_sums){.splits = {.tiles = tiles,
                                    .count = splits,
                                    .slot_bytes = threads * sums * xg_type_bytes(type),
                                    .max_fan_in = MAX_FAN_IN,
                                    .others_exit = true},
                         .sums = sums,
                         .type = type};
}

// One block reads the slots of a node one after another, with only its own share of the bandwidth.
static double reading_seconds(const xg_target *target, const xg_splits *splits) {
  if (splits->count == 1) return 0;
  const xg_cost_table *costs = target->costs;
  xg_merge_tree tree = xg_merge_tree_of(splits);
  double bandwidth =
      costs->lone_bandwidth_factor * costs->bytes_per_second / target->multiprocessors;
  return (double)(tree.levels * tree.fan_in) *
         (costs->memory_latency_seconds + (double)splits->slot_bytes / bandwidth);
}

double xg_split_sums_seconds(const xg_target *target, const xg_split_sums *split) {
  return xg_split_seconds(target, &split->splits) + reading_seconds(target, &split->splits);
}

void xg_reserve_split_sums(xg_section *section, xg_split_sums *split) {
  assert(split->splits.slot_bytes == section->threads * split->sums * xg_type_bytes(split->type));
  section->blocks = split->splits.tiles * split->splits.count;
  xg_reserve_splits(section, &split->splits);
  section->extra_seconds += reading_seconds(section->target, &split->splits);
}

typedef struct {
  const xg_split_sums *split;
  const xg_variable *sums;
  int lanes;
} thread_sums;

static xg_pointer own_vectors(xg_kernel *kernel, const thread_sums *self, xg_pointer slot) {
  return xg_advance(kernel, slot,
                    xg_multiply_integer(kernel, xg_thread_index(kernel), self->lanes));
}

static void store_sums(xg_kernel *kernel, const thread_sums *self, xg_pointer slot) {
  slot = own_vectors(kernel, self, slot);
  for (int first = 0; first < self->split->sums; first += self->lanes) {
    xg_value values[XG_MAX_LANES];
    for (int i = 0; i < self->lanes; i++) values[i] = xg_read(kernel, self->sums[first + i]);
    xg_store_vector(kernel, slot, xg_s32(kernel, first * xg_kernel_threads(kernel)), self->lanes,
                    values);
  }
}

static void add_slot(xg_kernel *kernel, const thread_sums *self, xg_pointer slot) {
  slot = own_vectors(kernel, self, slot);
  for (int first = 0; first < self->split->sums; first += self->lanes) {
    xg_value values[XG_MAX_LANES];
    xg_load_vector(kernel, slot, xg_s32(kernel, first * xg_kernel_threads(kernel)), self->lanes,
                   values);
    for (int i = 0; i < self->lanes; i++)
      xg_write(kernel, self->sums[first + i],
               xg_add(kernel, xg_read(kernel, self->sums[first + i]), values[i]));
  }
}

static void add_slots(xg_elemental *emitter, const xg_merge *merge, void *state) {
  xg_kernel *kernel = emitter->kernel;
  const thread_sums *self = state;
  xg_type type = self->split->type;
  for (int i = 0; i < self->split->sums; i++)
    xg_write(kernel, self->sums[i], xg_integer(kernel, type, 0));
  int64_t fan_in = xg_merge_tree_of(&self->split->splits).fan_in;
  XG_FOR(kernel, position, xg_s32(kernel, 0), xg_s32(kernel, fan_in), 1) {
    xg_keep_rolled(kernel);
    XG_IF(kernel, xg_compare(kernel, XG_LT, position, merge->count)) {
      add_slot(kernel, self, xg_merged_slot(emitter, merge, position, type));
    }
  }
  XG_IF(kernel, xg_not(kernel, merge->is_final)) {
    store_sums(kernel, self, xg_merged_slot(emitter, merge, xg_s32(kernel, 0), type));
  }
}

void xg_add_split_sums(xg_elemental *emitter, const xg_split_sums *split, xg_expression tile,
                       xg_expression number, const xg_variable *sums) {
  if (split->splits.count == 1) return;
  xg_split own = {&split->splits, tile, number};
  thread_sums self = {split, sums,
                      (int)xg_gcd(split->sums, XG_VECTOR_BYTES / xg_type_bytes(split->type))};
  store_sums(emitter->kernel, &self, xg_slot_of(emitter, own, number, split->type));
  xg_merge_splits(emitter, own, add_slots, &self);
}
