// Every speed and latency that the cost model knows, in one table for each device.
//
// A row's source is one of:
//  - "sheet": NVIDIA's data sheet for the device;
//  - "H200": a probe or a kernel timed on an H200, taken to hold for other devices too;
//  - "fit": what makes the estimates of the kernels that an H200 ran agree with their times;
//  - "guess": chosen so that the right kernels win, and never measured on its own.
#ifndef XG_GPU_COST_TABLE_H
#define XG_GPU_COST_TABLE_H

#include "gpu/target/target.h"

// What a row is proportional to, between two devices of one architecture.
typedef enum { XG_SCALES_NOT, XG_SCALES_WITH_MEMORY, XG_SCALES_WITH_MULTIPROCESSORS } xg_scaling;

// X(name, scaling, value). A name ends in its unit. A value may use the data sheet's `memory`
// (bytes a second), `instructions` (f32, a second) and `tensor` (16-bit operations a second).
// clang-format off
#define XG_COSTS(X, memory, instructions, tensor)                                                  \
  /* Sheet: the memory's peak. */                                                                  \
  X(bytes_per_second, WITH_MEMORY, memory)                                                         \
  /* H200: large reads reach 4,640 of 4,800 GB/s, and copies 4,120. */                             \
  X(memory_share, NOT, 0.93)                                                                       \
  /* Sheet: f32 instructions, over all threads. */                                                 \
  X(operations_per_second, WITH_MULTIPROCESSORS, instructions)                                     \
  /* H200: independent multiply-adds reach 30.1 of 33.5 T a second. */                             \
  X(issue_share, NOT, 0.9)                                                                         \
  /* Sheet: 16-bit multiplies and adds, counted apart. */                                          \
  X(tensor_operations_per_second, WITH_MULTIPROCESSORS, tensor)                                    \
  /* H200: mma.sync peaks at 560 of 989 TFLOP/s. */                                                \
  X(mma_share, NOT, 0.57)                                                                          \
  /* H200: the median convolution on mma.sync, over what its busiest unit alone would take. */     \
  X(warp_step_factor, NOT, 1.3)                                                                    \
  /* H200: wgmma reaches 805 of 989 TFLOP/s. */                                                    \
  X(wgmma_share, NOT, 0.81)                                                                        \
  /* H200: TMA brings 105 GB/s from L2 to each multiprocessor, with tiles too small for wgmma. */  \
  X(tile_copy_bytes_per_second, WITH_MULTIPROCESSORS, 0.41 * (instructions))                       \
  /* H200: in its im2col mode, it brings 128 pixels of up to 128 bytes in 0.28 us. */              \
  X(im2col_pixels_per_second, WITH_MULTIPROCESSORS, 0.0018 * (instructions))                       \
  /* H200: a ring of two refills a stage of 48 KiB in 1.1 us. This is the part before it flows. */ \
  X(tile_copy_seconds, NOT, 0.65e-6)                                                               \
  /* Guess, from predicted epilogues: the share of a scheduler's issue slots one warp fills. */    \
  X(lone_warp_share, NOT, 0.2)                                                                     \
  /* H200: cuBLAS's large products reach 790 of 989 TFLOP/s. */                                    \
  X(library_share, NOT, 0.8)                                                                       \
  /* Guess: cuBLAS's kernels for sizes that are not in whole vectors. */                           \
  X(unaligned_product_factor, NOT, 2.5)                                                            \
  /* Sheet: L1 and shared memory move 128 bytes a clock, one for each f32 lane. */                 \
  X(l1_bytes_per_second, WITH_MULTIPROCESSORS, instructions)                                       \
  /* H200: 6.4 TB/s beside 33.5 T instructions a second. */                                        \
  X(l2_bytes_per_second, WITH_MULTIPROCESSORS, 0.19 * (instructions))                              \
  /* H200: L2 applies atomics to 105 G sectors a second, whole or not. */                          \
  X(atomic_sectors_per_second, WITH_MULTIPROCESSORS, 0.0031 * (instructions))                      \
  /* H200: one multiprocessor alone draws 85 GB/s, so many times its even share. */                \
  X(lone_bandwidth_factor, NOT, 2.5)                                                               \
  /* Fit: the part of the shorter of arithmetic and memory that the longer does not hide. */       \
  X(unhidden_share, NOT, 0.5)                                                                      \
  /* Fit: with fewer threads than this, a multiprocessor waits for its own results. */             \
  X(saturating_threads, NOT, 768)                                                                  \
  /* H200: a dependent kernel in a graph takes 1.1 us, its first load included. */                 \
  X(launch_seconds, NOT, 0.8e-6)                                                                   \
  /* H200: an empty cooperative kernel takes 0.90 us, and an ordinary one 0.51. */                 \
  X(cooperative_launch_seconds, NOT, 0.4e-6)                                                       \
  /* H200: the whole device starts 1,640 blocks a microsecond. */                                  \
  X(block_start_seconds, NOT, 0.61e-9)                                                             \
  /* H200: a trip of a WHILE node with one kernel takes 4.4 us. */                                 \
  X(while_trip_seconds, NOT, 3.3e-6)                                                               \
  /* H200: a dependent load from memory takes 362 ns. */                                           \
  X(memory_latency_seconds, NOT, 0.4e-6)                                                           \
  /* H200: for the last block of several to see their results. */                                  \
  X(block_wait_seconds, NOT, 1.2e-6)                                                               \
  /* H200: between two atomic additions to one address. */                                         \
  X(collision_seconds, NOT, 5e-9)                                                                  \
  /* H200: the same for 16-bit floats, which retry as a compare-and-swap loop does. */             \
  X(retried_collision_seconds, NOT, 2e-6)                                                          \
  /* Guess: to fill and drain a pipeline of tiles, which nothing overlaps. */                      \
  X(pipeline_seconds, NOT, 0.5e-6)                                                                 \
  /* H200: a resident loop's work between two barriers, on shared memory. */                       \
  X(block_phase_seconds, NOT, 0.17e-6)                                                             \
  /* Guess, from predicted loops: a store to shared memory, a barrier and a load. */               \
  X(block_barrier_seconds, NOT, 0.06e-6)                                                           \
  /* H200: a store, a barrier among 132 blocks and a load. */                                      \
  X(grid_barrier_seconds, NOT, 1.13e-6)                                                            \
  /* Guess: the same within a cluster, whose bare barrier takes 0.23 us on an H200. */             \
  X(cluster_barrier_seconds, NOT, 0.7e-6)                                                          \
  /* H200: the kernels of a loop's body, with a product or a reduction, took 2 to 4 us each. */    \
  X(small_kernel_seconds, NOT, 2.2e-6)                                                             \
  /* H200: a dependent load from L2 takes 147 ns. */                                               \
  X(cache_latency_seconds, NOT, 0.15e-6)                                                           \
  /* H200: what cuBLAS's 16-bit products take beyond a launch and their full rate. */              \
  X(library_start_seconds, NOT, 2e-6)                                                              \
  /* Fit: cuBLAS's f32 products take so long for each 128 bytes of a contraction left whole. */    \
  X(library_wide_step_seconds, NOT, 0.3e-6)                                                        \
  /* Fit: what splitting such a contraction adds, and the share of their rate that is left. */     \
  X(library_split_seconds, NOT, 3.3e-6)                                                            \
  X(library_split_share, NOT, 0.35)                                                                \
  /* Guess: the least that a matrix of a batch keeps one of cuBLAS's blocks. */                    \
  X(library_block_seconds, NOT, 2e-6)                                                              \
  /* Guess: the share of the peak that the products inside cuSOLVER's factorizations reach. */     \
  X(solver_share, NOT, 0.37)                                                                       \
  /* Guess: what each column takes beyond that, in potrf, getrf, geqrf, orgqr, syevd, gesvd. */    \
  X(cholesky_column_seconds, NOT, 0.45e-6)                                                         \
  X(lu_column_seconds, NOT, 2.5e-6)                                                                \
  X(qr_column_seconds, NOT, 4e-6)                                                                  \
  X(q_column_seconds, NOT, 1e-6)                                                                   \
  X(eigh_column_seconds, NOT, 14e-6)                                                               \
  X(svd_column_seconds, NOT, 120e-6)                                                               \
  /* Guess: what the host's LAPACK does on one core. */                                            \
  X(host_operations_per_second, NOT, 5e9)                                                          \
  /* Sheet: NVLink 4 has 450 GB/s each way. That four fifths of it carry data is a guess. */       \
  X(link_bytes_per_second, NOT, 360e9)                                                             \
  /* Guess: the least collective, with its reports to the watchdog. */                             \
  X(collective_seconds, NOT, 10e-6)                                                                \
  /* Guess: from one device of a ring to the next. */                                              \
  X(hop_seconds, NOT, 1e-6)                                                                        \
  /* Guess: what one more kernel costs the compiler and the host. It decides near ties. */         \
  X(extra_kernel_seconds, NOT, 0.6e-6)                                                             \
  /* Guess: what compile time and the instruction cache make one more instruction worth. */        \
  X(duplicated_instruction_seconds, NOT, 4e-9)
// clang-format on

#define XG_AS_COST_FIELD(name, scaling, value) double name;
struct xg_cost_table {
  XG_COSTS(XG_AS_COST_FIELD, , , )
};

// Describes the best-known device of an architecture, with default options.
xg_status xg_target_describe(int architecture, xg_target *out_target);
// Makes the target that of another device of its architecture, and scales its table to suit.
void xg_resize_target(xg_arena *arena, xg_target *target, int multiprocessors,
                      double bytes_per_second, int64_t cache_bytes);
// Of its size and its whole table, for the key of a cache.
uint64_t xg_hash_device(const xg_target *target);

#endif
