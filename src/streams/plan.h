// The plan: everything the runtime needs to run a compiled module, as plain data in one arena.
// The compiler writes it and the runtime reads it; neither knows anything else of the other.
#ifndef XG_STREAMS_PLAN_H
#define XG_STREAMS_PLAN_H

#include "core/ir/attributes.h"
#include "core/lapack/routines.h"

enum { XG_BUFFER_ALIGNMENT = 256 };   // Of every slice that the plan places.
enum { XG_ARGUMENT_ALIGNMENT = 16 };  // What kernels assume of any array, a caller's too.

typedef enum {
  XG_SPACE_NONE,          // An absent optional operand, or an empty array.
  XG_SPACE_ARGUMENT,      // `index` says which. Never written.
  XG_SPACE_RESULT,        // `index` says which. A donated argument is addressed as its result.
  XG_SPACE_TEMPORARY,     // One block for each run in flight; undefined when a run starts.
  XG_SPACE_CONSTANT,      // One block, uploaded once.
  XG_SPACE_COUNTER,       // Zero when first used. Every kernel leaves its part zero again.
  XG_SPACE_CANCELLATION,  // A u32 in the host's memory, not zero once the device is cancelled.
} xg_space;

typedef struct {
  xg_space space;
  int index;
  int64_t offset, size;
} xg_slice;

// Kernels are split over several modules so that they can be lowered and assembled in parallel.
typedef struct {
  const char *ptx;
  const void *machine_code;  // A cubin, or NULL.
  int64_t machine_code_size;
} xg_plan_module;

enum { XG_MAX_TENSOR_MAP_RANK = 5 };

typedef enum { XG_TENSOR_MAP_TILED, XG_TENSOR_MAP_IM2COL } xg_tensor_map_mode;

// How TMA sees one of a step's buffers: the arguments of cuTensorMapEncodeTiled or
// cuTensorMapEncodeIm2col, under their rules. Dimension 0 is the contiguous one. Nothing is
// interleaved, and elements out of bounds read as zero.
typedef struct {
  xg_tensor_map_mode mode;
  int buffer;      // Among the step's.
  int64_t offset;  // Of the first element in that buffer, in bytes.
  xg_type type;    // Of 8 to 64 bits.
  bool tf32;       // An f32 is rounded to TF32 as it is loaded.
  int rank;
  int64_t dimensions[XG_MAX_TENSOR_MAP_RANK];
  int64_t byte_strides[XG_MAX_TENSOR_MAP_RANK];  // That of dimension 0 is not read.
  int element_strides[XG_MAX_TENSOR_MAP_RANK];   // 1 takes every element.
  // What one instruction moves. For im2col, the channels of a pixel and then the number of pixels.
  int box[XG_MAX_TENSOR_MAP_RANK];
  // For im2col: how far the corners of the pixels' bounding box lie from those of the image, in
  // dimensions 1 to rank - 2.
  int lower_corner[XG_MAX_TENSOR_MAP_RANK - 2], upper_corner[XG_MAX_TENSOR_MAP_RANK - 2];
  int swizzle_bytes;       // 0, 32, 64 or 128.
  int l2_promotion_bytes;  // 0, 64, 128 or 256.
} xg_plan_tensor_map;

typedef enum {
  XG_PARAMETER_BUFFER_TABLE,  // The addresses of the step's buffers, 8 bytes each.
  XG_PARAMETER_TENSOR_MAP,    // A CUtensorMap by value: 128 bytes, aligned to 64.
} xg_parameter_kind;

typedef struct {
  xg_parameter_kind kind;
  xg_plan_tensor_map tensor_map;
} xg_plan_parameter;

enum { XG_PORTABLE_CLUSTER_BLOCKS = 8 };  // The most that every GPU with clusters takes.

// All zero for an ordinary launch. Clusters and dependent launch need sm_90.
typedef struct {
  // 0 for none. It divides the blocks, and is portable unless the plan is architecture-specific.
  int cluster_blocks;
  bool cooperative;  // All blocks are resident at once, so they may wait for one another.
  // The kernel may start before the one before it on its stream has ended. It runs
  // griddepcontrol.wait before it touches memory that earlier steps write, or writes any.
  bool dependent;
} xg_launch_attributes;

typedef struct {
  const char *name;
  int module;
  int64_t blocks, threads;  // Both one-dimensional.
  int64_t dynamic_shared_bytes;
  xg_plan_parameter *parameters;  // In the order of the kernel's signature.
  int parameter_count;
  xg_launch_attributes attributes;
} xg_plan_kernel;

// One operand of a matrix product as cuBLAS sees it: column-major, in elements.
typedef struct {
  xg_type type;
  bool transposed;
  int64_t leading_dimension, batch_stride;
} xg_plan_matrix;

typedef enum { XG_ACTIVATION_NONE, XG_ACTIVATION_RELU, XG_ACTIVATION_GELU } xg_activation;

// Buffers of a product step, in order. Those of XG_SPACE_NONE are absent.
enum { XG_GEMM_A, XG_GEMM_B, XG_GEMM_C, XG_GEMM_BIAS, XG_GEMM_D, XG_GEMM_BUFFERS };

// D = activation(alpha * op(A) op(B) + beta * C + bias). C is laid out as D is, and may be D.
typedef struct {
  int64_t m, n, k, batch;
  xg_plan_matrix a, b, d;
  double alpha, beta;
  xg_activation activation;
  bool allow_tf32;
} xg_plan_gemm;

// What NVIDIA advises giving cuBLAS for each stream.
static inline int64_t xg_blas_workspace_bytes(int architecture) {
  return architecture >= 90 ? 32 << 20 : 4 << 20;
}

// Solves in place on column-major matrices that lie one after another. Buffers: A, then B.
typedef struct {
  xg_type type;
  int64_t m, n, batch;
  xg_triangular_attributes attributes;
} xg_plan_solve;

// An unnormalized transform of the last `rank` dimensions. Buffers: input, then output.
// XG_IRFFT destroys its input.
typedef struct {
  xg_fft_type type;
  bool is_double;
  int rank;
  int64_t lengths[3], batch;
} xg_plan_fft;

// On the device, or on the host. Buffers: by xg_lapack_array.
typedef xg_factorization xg_plan_cusolver, xg_plan_lapack;

// The calls of NVIDIA's libraries. A row makes a kind of step, XG_STEP_GEMM, whose details are the
// xg_plan_gemm in the step's field `gemm`. All else that the runtime knows of it is in one
// descriptor, xg_gemm_call (libraries/library.h).
#define XG_LIBRARY_CALLS(X) /* kind, name */ \
  X(GEMM, gemm)                              \
  X(SOLVE, solve)                            \
  X(CUSOLVER, cusolver)                      \
  X(LAPACK, lapack)                          \
  X(FFT, fft)

// Calls a function that the host program registered. Buffers: operands, then results.
typedef struct {
  const char *target, *backend_config;
  int operand_count;
  const xg_shape *const *shapes;  // One for each buffer.
} xg_plan_custom_call;

typedef enum {
  XG_COLLECTIVE_ALL_REDUCE,
  XG_COLLECTIVE_REDUCE_SCATTER,
  XG_COLLECTIVE_ALL_GATHER,
  XG_COLLECTIVE_ALL_TO_ALL,
  XG_COLLECTIVE_RAGGED_ALL_TO_ALL,
  XG_COLLECTIVE_PERMUTE,    // Each group is a source and its target. Who is no target gets zeros.
  XG_COLLECTIVE_BROADCAST,  // From the first of each group. Who is in none gets zeros.
} xg_collective_kind;

typedef enum { XG_BY_SUM, XG_BY_PRODUCT, XG_BY_MAXIMUM, XG_BY_MINIMUM } xg_collective_reduction;

// Buffers of a ragged all-to-all, in order. Offsets and sizes are s64, and count rows. The scratch
// is as large as two such arrays.
enum {
  XG_RAGGED_INPUT,
  XG_RAGGED_OUTPUT,
  XG_RAGGED_INPUT_OFFSETS,
  XG_RAGGED_SEND_SIZES,
  XG_RAGGED_OUTPUT_OFFSETS,
  XG_RAGGED_SCRATCH,
  XG_RAGGED_BUFFERS,
};

// One launch of NCCL. Its buffers are inputs and then as many outputs, in which the parts of a
// group's ranks lie one after another. Every device must capture a collective at the same time, so
// their addresses may never change: none is an argument or a result. The exception is a ragged
// all-to-all, whose sizes the host must read, and which is never captured.
typedef struct {
  xg_collective_kind kind;
  int grouping;  // Among the plan's.
  xg_type type;  // This and the next are those of a reduction. Other collectives move bytes.
  xg_collective_reduction reduction;
  int64_t row_bytes;  // Of a ragged all-to-all.
} xg_plan_collective;

static inline bool xg_collective_reduces(xg_collective_kind kind) {
  return kind == XG_COLLECTIVE_ALL_REDUCE || kind == XG_COLLECTIVE_REDUCE_SCATTER;
}

// The types that every release of NCCL since CUDA 12.4 can reduce.
static inline bool xg_nccl_reduces_type(xg_type type) {
  return type == XG_S8 || type == XG_U8 || type == XG_S32 || type == XG_U32 || type == XG_S64 ||
         type == XG_U64 || type == XG_F16 || type == XG_BF16 || type == XG_F32 || type == XG_F64;
}

typedef struct xg_step xg_step;

// Steps are issued in order. A sequence starts and ends on its stream 0: other streams begin by
// waiting for an event, and their last work is awaited before the end. A nested sequence's stream
// 0 is the stream of the step that holds it; events are numbered within their sequence.
typedef struct {
  xg_step *steps;
  int step_count;
  int stream_count, event_count;
} xg_sequence;

typedef enum {
  XG_STEP_KERNEL,
  XG_STEP_COPY,  // Buffers: source, then destination.
  XG_STEP_CUSTOM_CALL,
  XG_STEP_COLLECTIVE,  // Each is ordered after the one before, so all devices run them in one
                       // order.
  XG_STEP_RECORD,      // Records `event` on the step's stream.
  XG_STEP_WAIT,        // Makes the step's stream wait for `event`.
  XG_STEP_REPEAT,      // Runs sequence 0 `trip_count` times.
  // Runs sequence 0, the condition, which leaves a pred in buffer 0; while that is true, runs
  // sequence 1 and the condition again. The condition may have no steps.
  XG_STEP_WHILE,
  // Runs the sequence that buffer 0 picks. A pred (size 1) picks 0 if true, else 1; an s32 picks by
  // index, the last if out of range.
  XG_STEP_CONDITIONAL,
#define XG_AS_STEP_KIND(kind, name) XG_STEP_##kind,
  XG_LIBRARY_CALLS(XG_AS_STEP_KIND)
} xg_step_kind;

// The cost model's view of a step, for reports and for timelines without a GPU.
typedef struct {
  double seconds;  // An estimate, alone on the device.
  double bytes, operations, recomputed_operations;
  double utilization;  // The share of the device that it occupies, in (0, 1].
} xg_step_cost;

struct xg_step {
  xg_step_kind kind;
  int stream;
  const char *name;    // Of its instruction in the final module.
  const char *source;  // The front end's name for the operation, or empty.
  xg_slice *buffers;
  int buffer_count;
  xg_sequence *sequences;
  int sequence_count;
  xg_step_cost cost;
  union {
    int kernel;
    int event;
    int64_t trip_count;
    xg_plan_custom_call custom_call;
    xg_plan_collective collective;
#define XG_AS_STEP_DETAILS(kind, name) xg_plan_##name name;
    XG_LIBRARY_CALLS(XG_AS_STEP_DETAILS)
  };
};

typedef struct {
  const char *name;
  const xg_shape *shape;
  // Of an argument: the result that takes over its buffer. Of a result: that argument. Or -1.
  // Such a result's buffer holds the argument's value when the run starts.
  int donation;
} xg_plan_array;

// The ranks of some groups of one size, one group after another.
typedef struct {
  int *ranks;
  int rank_count, group_size;
} xg_plan_grouping;

// What an argument or a result is a shard of.
typedef struct {
  const xg_shape *whole;
  const char *sharding;  // As HLO spells it.
} xg_plan_sharding;

// Of a plan that several devices run together. A rank is replica * partition_count + partition.
typedef struct {
  int replica_count, partition_count;
  xg_plan_sharding *arguments, *results;
  xg_plan_grouping *groupings;
  int grouping_count;
  xg_slice rank;  // None, or a u32 among the constants, where each device gets its own rank.
} xg_plan_distribution;

typedef struct xg_plan {
  const char *name;
  int architecture;            // 90 means sm_90.
  bool architecture_specific;  // As sm_90a is: it runs on that architecture and no later one.
  bool deterministic;
  xg_plan_array *arguments, *results;
  int argument_count, result_count;
  xg_plan_module *modules;
  int module_count;
  xg_plan_kernel *kernels;
  int kernel_count;
  const void *constants;
  int64_t constant_bytes, temporary_bytes, counter_bytes;
  xg_sequence main;
  xg_plan_distribution *distribution;  // NULL on one device.
  // NULL, or the plan for devices that cannot run this one. It has the same arguments and results,
  // is not architecture-specific, and has no portable plan of its own.
  struct xg_plan *portable;
} xg_plan;

static inline int xg_plan_rank_count(const xg_plan *plan) {
  const xg_plan_distribution *distribution = plan->distribution;
  return distribution ? distribution->replica_count * distribution->partition_count : 1;
}

#endif
