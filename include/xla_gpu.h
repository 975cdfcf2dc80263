// xla-gpu: compiles XLA's HLO for NVIDIA GPUs, and runs it.
//
// Link with -lxlagpu, or with -lxlagpu-runtime, which has everything here but the two xg_compile
// functions and needs no LLVM. What this header declares keeps working in every later release.
//
// Errors    A function that can fail returns an xg_status, and then leaves its outputs NULL or
//           untouched. The library never prints or exits because of a caller's input. Running out
//           of memory for an array is an error; running out for its own small records aborts.
// Pointers  are never NULL, and are not kept after the call, unless a comment says so.
// Structs   that begin with `struct_size` may grow. Zero them and set that field to their sizeof:
//           a field that is zero takes its default, and a NULL pointer means all defaults.
// Enums     may gain values, and those that they have never change.
// Threads   Every function may be called from any thread, on any handle at once, except that
//           nothing may use a handle while or after it is destroyed.
// Streams   A function that takes a stream queues its work there and returns, unless it says that
//           it waits. Work on different streams is ordered only by events, as in CUDA.
#ifndef XLA_GPU_H
#define XLA_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XG_VERSION "1.1.0"
#define XG_VERSION_NUMBER 10100  // major * 10000 + minor * 100 + patch, for #if.
#define XG_API __attribute__((visibility("default")))

XG_API const char *xg_version(void);  // Of the library, which may be newer than XG_VERSION.
XG_API void xg_free(void *memory);    // For memory that the library returned. Accepts NULL.

// ---- Errors

typedef struct xg_error *xg_status;  // Whoever receives an error frees it.
#define XG_OK ((xg_status)NULL)

typedef enum {
  XG_CODE_OK = 0,
  XG_CODE_INVALID = 1,      // The input is malformed.
  XG_CODE_UNSUPPORTED = 2,  // The input is valid, but is outside what runs, or past a limit.
  XG_CODE_MEMORY = 3,       // The host or the device has too little.
  XG_CODE_DEVICE = 4,       // The driver or one of its libraries failed, or there is no device.
  XG_CODE_CANCELLED = 5,
  XG_CODE_INTERNAL = 6,  // A bug in the library.
} xg_code;

// All three accept XG_OK. The message lives as long as the status.
XG_API xg_code xg_status_code(xg_status status);
XG_API const char *xg_status_message(xg_status status);
XG_API void xg_status_free(xg_status status);
// For a custom call to return. XG_CODE_OK gives XG_OK, and an unknown code XG_CODE_INTERNAL.
XG_API xg_status xg_status_create(xg_code code, const char *message);

// ---- Arrays

// clang-format off
typedef enum {
  XG_ELEMENT_PRED = 1,
  XG_ELEMENT_S2, XG_ELEMENT_S4, XG_ELEMENT_S8, XG_ELEMENT_S16, XG_ELEMENT_S32, XG_ELEMENT_S64,
  XG_ELEMENT_U2, XG_ELEMENT_U4, XG_ELEMENT_U8, XG_ELEMENT_U16, XG_ELEMENT_U32, XG_ELEMENT_U64,
  XG_ELEMENT_F16, XG_ELEMENT_BF16, XG_ELEMENT_F32, XG_ELEMENT_F64, XG_ELEMENT_C64, XG_ELEMENT_C128,
  XG_ELEMENT_F4E2M1FN, XG_ELEMENT_F8E3M4, XG_ELEMENT_F8E4M3, XG_ELEMENT_F8E4M3FN,
  XG_ELEMENT_F8E4M3FNUZ, XG_ELEMENT_F8E4M3B11FNUZ, XG_ELEMENT_F8E5M2, XG_ELEMENT_F8E5M2FNUZ,
  XG_ELEMENT_F8E8M0FNU,
} xg_element_type;
// clang-format on

// Arrays are dense and row-major, whatever layouts the module gives. An element narrower than a
// byte takes a byte, in its low bits. A token is a pred[0].
typedef struct {
  xg_element_type element;
  int rank;
  const int64_t *dimensions;  // One that the library returns lives as long as what it describes.
} xg_array_type;

XG_API const char *xg_element_type_name(xg_element_type element);  // "f32"; NULL if unknown.
XG_API int64_t xg_array_bytes(xg_array_type type);                 // -1 if the type is invalid.

// ---- Devices

typedef struct xg_device xg_device;

typedef enum {
  // CUDA where that works, and otherwise the simulator. A server should ask for CUDA, so that a
  // broken driver is an error. It always is in a process that was forked after CUDA had been used.
  XG_BACKEND_AUTO = 0,
  XG_BACKEND_CUDA = 1,
  XG_BACKEND_SIMULATOR = 2,
} xg_backend;

typedef struct {
  size_t struct_size;
  char name[128];
  int64_t backend;             // An xg_backend, never XG_BACKEND_AUTO.
  int64_t ordinal;             // As CUDA numbers devices.
  int64_t compute_capability;  // 90 means sm_90.
  int64_t driver_version;      // 12040 means CUDA 12.4.
  int64_t multiprocessors;
  int64_t memory_bytes;
  double bytes_per_second;  // The memory's peak.
  char modelled_name[64];   // Of the GPU whose times the simulator's events predict, or empty.
} xg_device_info;

// These create no CUDA context. Where a backend cannot be loaded they fail, and say why.
XG_API xg_status xg_device_count(xg_backend backend, int *out_count);
XG_API xg_status xg_device_describe(xg_backend backend, int ordinal, xg_device_info *out_info);

// Works in the device's primary context, so that addresses, streams and events can be exchanged
// with the CUDA runtime. No call changes the caller's current context. Each opening of a GPU has a
// stream, a memory pool and buffers of its own, and is cancelled on its own.
XG_API xg_status xg_device_open(xg_backend backend, int ordinal, xg_device **out_device);
// The device stays open for the buffers and executables that still use it. Accepts NULL.
XG_API void xg_device_close(xg_device *device);
// What could be allocated now, the idle part of the device's pool included.
XG_API xg_status xg_device_available_bytes(xg_device *device, int64_t *out_bytes);

// Ends the device's loops soon, with undefined results. Runs and waits then fail with
// XG_CODE_CANCELLED until xg_device_resume. Safe in a signal handler.
XG_API void xg_device_cancel(xg_device *device);
XG_API void xg_device_resume(xg_device *device);  // Wait for the cancelled runs first.

// ---- Streams and events

// These are CUDA's own handles, so a caller's cudaStream_t and cudaEvent_t serve as well.
// A NULL stream is the xg_device's own, which does not synchronize with CUDA's default stream: for
// that one, pass cudaStreamLegacy. A run, a transfer or a wait on a stream that is being captured
// into a graph is refused, and changes nothing.
typedef struct CUstream_st *xg_stream;
typedef struct CUevent_st *xg_event;

// The caller destroys what it creates, before it closes the device.
XG_API xg_status xg_stream_create(xg_device *device, xg_stream *out_stream);
XG_API void xg_stream_destroy(xg_device *device, xg_stream stream);  // Accepts a NULL stream.
// Waits for the stream's work, and reports any fault in it.
XG_API xg_status xg_stream_synchronize(xg_device *device, xg_stream stream);
// Makes later work on the stream wait for the event. The host does not wait.
XG_API xg_status xg_stream_wait_event(xg_device *device, xg_stream stream, xg_event event);

XG_API xg_status xg_event_create(xg_device *device, xg_event *out_event);
XG_API void xg_event_destroy(xg_device *device, xg_event event);  // Accepts a NULL event.
XG_API xg_status xg_event_record(xg_device *device, xg_event event, xg_stream stream);
XG_API xg_status xg_event_query(xg_device *device, xg_event event, bool *out_done);
XG_API xg_status xg_event_synchronize(xg_device *device, xg_event event);  // Waits.
// Between two events that are done. On the simulator this is not a measurement.
XG_API xg_status xg_event_elapsed(xg_device *device, xg_event start, xg_event end,
                                  double *out_seconds);

// ---- Buffers: arrays that stay on a device

typedef struct xg_buffer xg_buffer;

// Takes memory from the device's pool, in the stream's order. With `data`, which is
// xg_array_bytes(type) long, it also does xg_buffer_write; with NULL the contents are undefined.
XG_API xg_status xg_buffer_create(xg_device *device, xg_array_type type, const void *data,
                                  xg_stream stream, xg_buffer **out_buffer);

// Uses device memory that the caller owns, aligned to 16 bytes. Once the library is done with it,
// it calls `release`, unless that is NULL. On failure it does not.
XG_API xg_status xg_buffer_wrap(xg_device *device, xg_array_type type, void *address,
                                void (*release)(void *user_data), void *user_data,
                                xg_buffer **out_buffer);

// Gives the memory up in the stream's order, so all work that uses the buffer must be on that
// stream, or ordered before it, or done. It waits only for a wrapped buffer that has a `release`,
// or a buffer that DLPack shares. Accepts a NULL buffer. On a stream that is being captured it does
// nothing, and the buffer is still yours to destroy.
XG_API void xg_buffer_destroy(xg_buffer *buffer, xg_stream stream);

XG_API xg_device *xg_buffer_device(const xg_buffer *buffer);  // Borrowed: do not close it.
XG_API xg_array_type xg_buffer_type(const xg_buffer *buffer);
XG_API void *xg_buffer_address(const xg_buffer *buffer);  // On the device. NULL if it is empty.

// `size` must be that of the whole array. Writing returns as soon as `data` may be reused; reading
// waits for the stream.
XG_API xg_status xg_buffer_write(xg_buffer *buffer, const void *data, size_t size,
                                 xg_stream stream);
XG_API xg_status xg_buffer_read(const xg_buffer *buffer, void *out_data, size_t size,
                                xg_stream stream);

// Between two buffers of equal size, on one device or two. The copy comes after the work on both
// streams, and their later work comes after it. The host does not wait.
XG_API xg_status xg_buffer_copy(xg_buffer *destination, xg_stream destination_stream,
                                const xg_buffer *source, xg_stream source_stream);

// DLPack shares memory without a copy, and orders nothing: use events, or wait, before the other
// side touches it. The tensor must be dense, row-major, and on this device or in managed memory.
struct DLManagedTensor;
struct DLManagedTensorVersioned;
// On success the buffer owns the tensor, and calls its deleter.
XG_API xg_status xg_buffer_from_dlpack(xg_device *device, struct DLManagedTensor *tensor,
                                       xg_buffer **out_buffer);
// The same for DLPack 1.x. A read-only tensor gives a buffer that can only be read or be an
// argument.
XG_API xg_status xg_buffer_from_dlpack_versioned(xg_device *device,
                                                 struct DLManagedTensorVersioned *tensor,
                                                 xg_buffer **out_buffer);
// The memory lives until the buffer is destroyed and the tensor's deleter is called, in any order.
// The other side's work on it must be done when it calls the deleter.
XG_API xg_status xg_buffer_to_dlpack(xg_buffer *buffer, struct DLManagedTensor **out_tensor);

// ---- Executables: compiled modules, which belong to no device

typedef struct xg_executable xg_executable;

enum {
  XG_COMPILE_HIGHEST_PRECISION = 1 << 0,  // No TF32 in f32 products.
  XG_COMPILE_DETERMINISTIC = 1 << 1,      // The same bits on every run.
  XG_COMPILE_FILL_ELIDED = 1 << 2,        // Make up values for constants printed as {...}.
  // Machine code is made where ptxas is found; otherwise the driver compiles the PTX on loading.
  XG_COMPILE_PTX_ONLY = 1 << 3,      // Never run ptxas.
  XG_COMPILE_MACHINE_CODE = 1 << 4,  // Fail if ptxas is missing, or too old.
  XG_COMPILE_CACHE = 1 << 5,         // Use the disk cache.
  // Accept custom calls that are not registered yet, such as those of another program.
  XG_COMPILE_ANY_CUSTOM_CALL = 1 << 6,
  // Choose among kernels and tile sizes by running the module on a GPU, with random arguments. It
  // fails without one. With XG_COMPILE_CACHE the winners are kept.
  XG_COMPILE_AUTOTUNE = 1 << 7,
  // Run, under any strategy, the passes that otherwise only "stitch" has, such as attention.
  XG_COMPILE_ALL_PASSES = 1 << 8,
  XG_COMPILE_KEEP_GRAPH = 1 << 9,  // For xg_executable_graph. Bypasses the cache.
  // As sm_90a: leave out the second plan that lets an executable run on later GPUs too.
  XG_COMPILE_ARCHITECTURE_SPECIFIC = 1 << 10,
  // Leave out JAX's callbacks that return nothing, such as jax.debug's, and Equinox's assertions.
  XG_COMPILE_DROP_CALLBACKS = 1 << 11,
};

typedef struct {
  size_t struct_size;
  uint64_t flags;              // XG_COMPILE_ values.
  int64_t compute_capability;  // 90 means sm_90. Default: the device's, or 90 without a GPU.
  const char *fusion;          // "none", "greedy", "priority" or, by default, "stitch".
  int64_t stream_limit;        // A run uses at most so many streams. Default: 8.
  // Bytes for a run, apart from constants and one cuBLAS workspace. Default: no limit.
  int64_t memory_limit;
  const char *const *disabled_passes;  // Names, ended by NULL.
  const char *file_name;               // What messages call the text.
  const char *dump_directory;          // Gets the module after each pass. Bypasses the cache.
  // Default: $XLA_GPU_CACHE_DIR, or else xla-gpu in $XDG_CACHE_HOME or ~/.cache.
  const char *cache_directory;
  int64_t cache_bytes;  // The entries least recently used go first. Default: 1 GiB.
  // What to compile for, by its size and speed, and to tune on. The executable is not tied to it.
  // Default: the first GPU, or with a compute capability, the best-known device that has it.
  xg_device *device;
  // For a module that does not state its own. One that states others is refused. Default: 1.
  int64_t replica_count, partition_count;
} xg_compile_options;

// Compiles HLO text or StableHLO (text, bytecode or a file of jax.export), which need not end in
// NUL. Given a saved executable of any version instead, it compiles the module in it again, and its
// target, limits, strategy and numerics stand in for the defaults. The caller destroys the
// executable.
XG_API xg_status xg_compile(const void *text, size_t size, const xg_compile_options *options,
                            xg_executable **out_executable);
XG_API xg_status xg_compile_file(const char *path, const xg_compile_options *options,
                                 xg_executable **out_executable);

// Saving replaces the file whole or not at all. The caller frees the bytes with xg_free.
XG_API xg_status xg_executable_save(const xg_executable *executable, const char *path);
XG_API xg_status xg_executable_serialize(const xg_executable *executable, void **out_bytes,
                                         size_t *out_size);
// A damaged, truncated or newer file is refused with the cause. An executable is code: load only
// those that you trust.
XG_API xg_status xg_executable_load(const char *path, xg_executable **out_executable);
XG_API xg_status xg_executable_deserialize(const void *bytes, size_t size,
                                           xg_executable **out_executable);
// Waits for its runs. Accepts NULL.
XG_API void xg_executable_destroy(xg_executable *executable);

// Arguments and results are arrays: tuples are flattened depth first.
XG_API int xg_executable_argument_count(const xg_executable *executable);
XG_API int xg_executable_result_count(const xg_executable *executable);

typedef struct {
  size_t struct_size;
  const char *name;    // Lives as long as the executable.
  xg_array_type type;  // Of what one device holds.
  // By the module's input_output_alias: the result that may take over this argument's buffer, or
  // the argument whose buffer this result may take over. Otherwise -1.
  int64_t donation;
  xg_array_type whole_type;  // Of the array that this is a shard of. On one device it is `type`.
  // As HLO spells it, over ranks. With "{manual}" each device has an array of its own. It lives as
  // long as the executable.
  const char *sharding;
} xg_array_info;

XG_API xg_status xg_executable_argument(const xg_executable *executable, int index,
                                        xg_array_info *out_info);
XG_API xg_status xg_executable_result(const xg_executable *executable, int index,
                                      xg_array_info *out_info);
// Where the shard of the device with this rank starts, in each dimension of the whole array. What
// lies past the end of that array is padding, and may hold anything.
XG_API xg_status xg_executable_argument_shard(const xg_executable *executable, int index, int rank,
                                              int64_t *out_starts);
XG_API xg_status xg_executable_result_shard(const xg_executable *executable, int index, int rank,
                                            int64_t *out_starts);

// Totals are for one run: all trips of a counted loop, one of any other, and the costliest branch.
typedef struct {
  size_t struct_size;
  const char *name;  // The module's. Lives as long as the executable.
  int64_t compute_capability;
  int64_t kernels;   // Distinct ones.
  int64_t launches;  // Of kernels, copies and library calls.
  int64_t streams;
  int64_t temporary_bytes, workspace_bytes;  // The second is for cuBLAS.
  int64_t peak_bytes;  // Those, constants, arguments and results, with every donation taken.
  int64_t has_machine_code, from_cache;  // Zero or one.
  double compile_seconds;                // Or the time to load it.
  // The cost model's estimates.
  double bytes_moved, operations, recomputed_operations, estimated_seconds;
  // A run takes their product of devices, and the figures above are for each of them. A device's
  // rank is replica * partition_count + partition.
  int64_t replica_count, partition_count;
} xg_executable_info;

XG_API xg_status xg_executable_describe(const xg_executable *executable,
                                        xg_executable_info *out_info);

// ---- Running

enum { XG_RUN_NO_GRAPHS = 1 << 0 };  // Issue each step from the host, rather than one CUDA graph.

// What the host did for one run, apart from making result buffers and copying arguments.
typedef struct {
  size_t struct_size;
  int64_t driver_calls, host_waits, allocations;
  // Why the driver refused a graph, so that the host issued the steps; otherwise NULL. It lives as
  // long as the executable.
  const char *graph_refusal;
} xg_run_info;

typedef struct {
  size_t struct_size;
  uint64_t flags;  // XG_RUN_ values.
  xg_stream stream;
  xg_run_info *out_info;  // If set, it is filled in.
  // For xg_execute_on_all, in place of `stream`: one for each of the communicator's devices.
  const xg_stream *streams;
} xg_run_options;

// Queues one run, and waits only where the host must decide a branch or a loop.
//
// Each of `results` is a buffer to write to, or NULL, which is replaced by a new buffer that the
// caller destroys; after a failure it is NULL again. Arguments are never changed, with one
// exception. To donate an argument, pass its buffer also as the result that xg_array_info names,
// and it is updated in place. No other result may overlap an argument or a result. After a failure
// the contents of the results, donated arguments among them, are undefined.
//
// The first run on a device loads the code there, and keeps the device open until the executable
// is destroyed. Runs on different streams may overlap, and each has temporaries of its own.
XG_API xg_status xg_execute(xg_executable *executable, xg_device *device,
                            xg_buffer *const *arguments, int argument_count, xg_buffer **results,
                            int result_count, const xg_run_options *options);
// Loads the code and takes the temporaries now, so that the first run with these options need not.
XG_API xg_status xg_executable_prepare(xg_executable *executable, xg_device *device,
                                       const xg_run_options *options);
// Runs leave their temporaries and graphs for the next. This waits for those that are queued on the
// device, and gives that memory back to its pool. An executable with collectives keeps its own.
XG_API void xg_executable_trim(xg_executable *executable, xg_device *device);

// ---- Several devices, in one process or many. They communicate through NCCL.

typedef struct xg_communicator xg_communicator;

// One process makes it, and gives its bytes to the others by any means. It serves only once.
typedef struct {
  char bytes[128];
} xg_communicator_id;
XG_API xg_status xg_communicator_create_id(xg_device *device, xg_communicator_id *out_id);

typedef struct {
  size_t struct_size;
  // For joining, and for any one collective. Default: $XLA_GPU_COLLECTIVE_TIMEOUT, or else 600.
  double timeout_seconds;
  const xg_communicator_id *id;  // Needed only if other processes take part.
  int64_t rank_count;            // The devices of all processes. Default: those given here.
  const int *ranks;              // Of each device given here. Default: 0, 1 and so on.
} xg_communicator_options;

// Joins this process's devices, which it keeps open, and waits until every rank has joined.
//
// If a peer dies or stalls, or a run with collectives fails, the communicator is aborted for good.
// Runs and waits on its devices then fail with the cause, until xg_device_resume.
XG_API xg_status xg_communicator_create(xg_device *const *devices, int device_count,
                                        const xg_communicator_options *options,
                                        xg_communicator **out_communicator);
// It stays alive for the executables that have run on it. Accepts NULL.
XG_API void xg_communicator_destroy(xg_communicator *communicator);

// xg_execute on each of the communicator's devices, which must be as many, with those of other
// processes, as the executable is for. Argument i of device d is arguments[d * argument_count + i],
// and results are laid out likewise. The run's info is that of the first device.
//
// Every process must run the same executables with the same flags in the same order. A first run
// waits for the other processes. Each device has a thread of its own, where its custom calls run;
// those may not use the communicator.
XG_API xg_status xg_execute_on_all(xg_executable *executable, xg_communicator *communicator,
                                   xg_buffer *const *arguments, int argument_count,
                                   xg_buffer **results, int result_count,
                                   const xg_run_options *options);

// ---- Custom calls

// All of it is lent for the length of the call: its buffers cannot be destroyed or exported.
typedef struct {
  size_t struct_size;
  const char *target, *backend_config;
  xg_buffer *const *operands, *const *results;  // Tuples are flattened. Only results are written.
  int64_t operand_count, result_count;
  xg_device *device;
  xg_stream stream;  // Never NULL, and never being captured.
} xg_custom_call_frame;

// Runs on the thread that called xg_execute, with the device's primary context current, and queues
// its work on the frame's stream. An error ends the run, and xg_execute returns it. It may call
// the library, but not run or destroy the executable that called it.
typedef xg_status xg_custom_call_function(const xg_custom_call_frame *frame, void *user_data);

// Names the function for custom_call_target="TARGET", in the whole process. It replaces any earlier
// one, and a NULL function removes that. `user_data` must outlive every run that may call it.
XG_API xg_status xg_register_custom_call(const char *target, xg_custom_call_function *function,
                                         void *user_data);

#ifdef __cplusplus
}
#endif

#endif
