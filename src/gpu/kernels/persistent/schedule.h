// What one trip of a persistent loop does, and where its values live. Private to this folder.
//
//  1. values.c picks the instructions that are *stored*: the state, products, long reductions and
//     whatever would cost too much to compute again. Each is the root of a *phase*, which is a
//     section over the rest.
//  2. For a grid, phases.c partitions each stored value so that its readers find it in their own
//     block, if they can. That is a heuristic, on which nothing but speed depends.
//  3. schedule.c proves from the phases' demands which reads stay within a thread or a block. All
//     others go through global memory. It then orders the phases, with barriers between.
//  4. estimate.c times that, and grids.c keeps the best of a few grids.
#ifndef XG_GPU_KERNELS_PERSISTENT_SCHEDULE_H
#define XG_GPU_KERNELS_PERSISTENT_SCHEDULE_H

#include "gpu/kernels/persistent/partition.h"
#include "gpu/kernels/persistent/persistent.h"

enum {
  XG_NO_ELEMENT = -1,
  // A value in global memory has so many copies, which trips use in turn. A whole trip, and so a
  // barrier, then lies between a copy's last reader and its next writer.
  XG_GLOBAL_COPIES = 3,
  XG_CHUNK_BYTES = 64,  // Of a product's depth: one vector for each thread of a quad, and two mmas.
};

// What holds for any grid.
typedef struct {
  xg_persistent_loop loop;
  bool *is_stored, *is_invariant;  // These three are by id.
  bool *is_uniform;                // It depends on no large array that the loop changes.
  const xg_shape *lead;            // The largest array that the loop changes in full.
  int64_t largest_count;           // Of a stored value.
  bool has_products;
} xg_loop_body;

// The way from a value's writer to one of its readers.
typedef enum {
  XG_PATH_FORWARDED,  // Both are in one loop over the tile.
  XG_PATH_REGISTERS,
  XG_PATH_SHARED,
  XG_PATH_GLOBAL,
  XG_PATH_OPERAND,  // The loop only reads it, or only writes it.
} xg_path;

// How threads visit the elements of a tile. Equal partitions have equal walks.
typedef struct {
  int number, lanes;
  int first_thread;  // Short walks start in different warps, so that they run side by side.
  int64_t vectors;
} xg_tile_walk;

typedef struct xg_phase xg_phase;

typedef struct {
  xg_phase *phase;
  const xg_node *input;
} xg_reader;

// A stored instruction, or an element of the state. Reads of the latter see the last trip's value.
typedef struct {
  int number, element;
  const xg_shape *shape;
  bool is_in_memory;  // It is an invariant array or a stack, and so an operand of the kernel.
  xg_partition partition;
  xg_tile_walk walk;
  xg_phase *writer;  // NULL if it is invariant.
  XG_VECTOR(xg_reader) readers;
  bool in_registers, in_shared, in_global;
  int planes;  // A product's depth may be split, and readers then add up so many tiles.
  int64_t scratch_offset;
} xg_stored_array;

typedef struct {
  xg_partition positions;  // If this has a cut, the results are partial, and a merge follows.
  int lanes;
  int64_t width;        // Threads for each result.
  int64_t length;       // Positions in the tile. For a merge, the blocks that have partial results.
  xg_node_vector held;  // Invariant factors, which the block keeps in shared memory.
  int64_t scratch_offset;
} xg_fold_phase;

// Three numbers: for the weights' free axis, the vectors', and the depth.
typedef struct {
  int weights, vectors, depth;
} xg_product_axes;

typedef struct {
  int side;               // The operand that is the weights, which fill the 16 rows of an mma.
  int64_t extents[2];     // Of the tile, by operand.
  xg_product_axes warps;  // That share each axis.
  xg_product_axes each;   // What one of them has: fragments, fragments and chunks.
  xg_path weights_path;   // Registers, shared memory, or the operand itself on every trip.
} xg_product_phase;

typedef enum { XG_PHASE_ELEMENTS, XG_PHASE_FOLD, XG_PHASE_MERGE, XG_PHASE_PRODUCT } xg_phase_kind;

struct xg_phase {
  xg_phase_kind kind;
  const xg_instruction *anchor;  // Its root, or the reduce whose results are its roots.
  xg_section *section;
  xg_partition partition;
  xg_grid_place place;   // These two are in the section's algebra.
  xg_expression offset;  // Where the roots are computed.
  xg_path *paths;        // By input.
  int epoch, stage;      // The barriers among blocks before it, and those within one since then.
  int number;            // Its place in the order.
  union {
    xg_tile_walk walk;
    xg_fold_phase fold;
    xg_product_phase product;
  };
};

typedef struct {
  int64_t blocks[XG_GRID_AXES];
  int64_t sizes[XG_GRID_AXES];  // That the axes cut in the lead.
} xg_loop_grid;

typedef struct {
  xg_backend_config base;
  xg_arena *arena;
  const xg_target *target;
  const xg_loop_body *body;
  xg_loop_grid grid;
  int threads;
  XG_VECTOR(xg_stored_array *) arrays;  // The first are the state.
  xg_stored_array **array_of;           // By id.
  XG_VECTOR(xg_phase *) phases;

  int barriers;  // Among blocks, on each trip.
  // The blocks that meet at those: one row of the grid, or all of it.
  int64_t group_blocks;
  bool uses_clusters;
  bool arrives_early;  // The first epoch publishes nothing, so it runs within the first barrier.
  int64_t shared_bytes, scratch_bytes, weight;
  bool streams_weights;  // Some are read from global memory on every trip.
  double trip_seconds;
} xg_loop_schedule;

static inline int64_t xg_grid_blocks(const xg_loop_schedule *schedule) {
  return schedule->grid.blocks[0] * schedule->grid.blocks[1];
}
static inline bool xg_is_cooperative_loop(const xg_loop_schedule *schedule) {
  return schedule->barriers > 0 && !schedule->uses_clusters;
}
static inline xg_stored_array *xg_array_at(const xg_loop_schedule *schedule, const xg_node *node) {
  return schedule->array_of[node->instruction->id];
}
static inline bool xg_is_partial_fold(const xg_phase *phase) {
  return phase->kind == XG_PHASE_FOLD &&
         (phase->fold.positions.cuts[0].size || phase->fold.positions.cuts[1].size);
}
// Whether two phases run in one loop over their tiles.
static inline bool xg_share_a_walk(const xg_phase *left, const xg_phase *right) {
  return left->kind == XG_PHASE_ELEMENTS && right->kind == XG_PHASE_ELEMENTS &&
         left->epoch == right->epoch && left->stage == right->stage &&
         left->walk.number == right->walk.number;
}
// Of one copy in global memory.
static inline int64_t xg_copy_bytes(const xg_stored_array *array) {
  return xg_round_up(xg_shape_bytes(array->shape), XG_BUFFER_ALIGNMENT);
}

// values.c
bool xg_is_long_reduce(const xg_instruction *instruction);
// NULL if the loop changes nothing.
const xg_loop_body *xg_choose_stored_values(xg_arena *arena, xg_persistent_loop loop);

// phases.c and schedule.c: each fails if the loop does not suit the grid.
bool xg_build_phases(xg_loop_schedule *schedule);
bool xg_schedule_phases(xg_loop_schedule *schedule);

// folds.c and products.c: how threads share the work.
void xg_arrange_fold(const xg_loop_schedule *schedule, xg_phase *phase);
int64_t xg_partials_bytes(const xg_loop_schedule *schedule, const xg_phase *phase);  // One copy.
bool xg_arrange_product(const xg_loop_schedule *schedule, xg_phase *phase);
int xg_weight_words(const xg_product_phase *product);  // That one thread multiplies.

// estimate.c
double xg_persistent_trip_seconds(const xg_loop_schedule *schedule);
double xg_launched_trip_seconds(const xg_target *target, const xg_loop_body *body);

// grids.c
const xg_loop_schedule *xg_schedule_of(const xg_instruction *hero);

#endif
