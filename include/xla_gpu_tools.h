// For testing and benchmarking tools, such as xla-gpu-run: array files, the reference evaluator,
// the compiler's stages, and profiles. A server needs none of it, and libxlagpu-runtime has none.
// The conventions of xla_gpu.h hold, except that only one thread may use a handle at a time.
#ifndef XLA_GPU_TOOLS_H
#define XLA_GPU_TOOLS_H

#include "xla_gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

// These return NULL past the last one. `out_required` may be NULL.
XG_API const char *xg_pass_name(int index, bool *out_required);
XG_API const char *xg_fusion_name(int index);

// Fails as compiling would if an option is wrong, but needs no module.
XG_API xg_status xg_check_compile_options(const xg_compile_options *options);

// Replaces the file whole or not at all.
XG_API xg_status xg_write_file(const char *path, const void *bytes, size_t size);

// Times the device with small kernels for a few seconds, and writes a file for the compiler's cost
// model and the simulator's clock (docs/calibration.md). With a NULL path, the file goes where
// compilations for this device find it. `out_text` and `out_path` get what was written and where,
// to free with xg_free; either may be NULL. The simulator needs its clock and sampling.
XG_API xg_status xg_calibrate(xg_device *device, const char *path, char **out_text,
                              char **out_path);

// ---- Sources: a file of HLO text, StableHLO or a saved executable, read once

typedef struct xg_source xg_source;

// "-" is standard input. Of `flags`, XG_COMPILE_FILL_ELIDED and XG_COMPILE_DROP_CALLBACKS matter.
XG_API xg_status xg_source_open(const char *path, uint64_t flags, xg_source **out_source);
XG_API void xg_source_close(xg_source *source);  // Accepts NULL.
XG_API bool xg_source_is_saved(const xg_source *source);

// A saved executable is loaded as it is, unless `options` is set, which compiles it again.
XG_API xg_status xg_source_compile(xg_source *source, const xg_compile_options *options,
                                   xg_executable **out_executable);

// The stages are "hlo", "dot", "llvm", "ptx", "plan" and "graph", which is the final module as JSON
// that is safe in a script element. Any release may change what they print. Free it with xg_free.
// `out_executable` may be NULL. Otherwise it gets an executable to describe, which cannot be run.
XG_API xg_status xg_source_emit(xg_source *source, const xg_compile_options *options,
                                const char *stage, char **out_text, xg_executable **out_executable);
// A stage of the module that an executable holds, compiled again as xg_compile does a saved one.
XG_API xg_status xg_executable_emit(const xg_executable *executable,
                                    const xg_compile_options *options, const char *stage,
                                    char **out_text);
// The "graph" stage of an executable that was compiled with XG_COMPILE_KEEP_GRAPH; else NULL.
XG_API const char *xg_executable_graph(const xg_executable *executable);

// ---- Lists of arrays on the host

typedef struct xg_arrays xg_arrays;

XG_API void xg_arrays_destroy(xg_arrays *arrays);  // Accepts NULL.
XG_API int xg_arrays_count(const xg_arrays *arrays);
// For an index below the count. What they return lives as long as the list.
XG_API xg_array_type xg_arrays_type(const xg_arrays *arrays, int index);
XG_API const void *xg_arrays_data(const xg_arrays *arrays, int index);

// Reads an .npy, .npz or .safetensors file, mapped where it can be, or the shards of a safetensors
// index or folder. NumPy's raw items become u8 or u16, and its text is left out. Finding gives the
// index of the array that has this name in the file, or -1.
XG_API xg_status xg_arrays_read(const char *path, xg_arrays **out_arrays);
XG_API int xg_arrays_find(const xg_arrays *arrays, const char *name);
// Reads such files for a module. An array goes to the parameter that has its name; where no name
// matches, or an array has none, it goes by its order. Types of 64 bits are converted for those
// of 32.
XG_API xg_status xg_arrays_read_arguments(xg_source *source, const char *const *paths, int count,
                                          xg_arrays **out_arguments);
XG_API xg_status xg_arrays_read_results(xg_source *source, const char *path,
                                        xg_arrays **out_results);
// Lines for the user on what those two converted or had to guess, or NULL. They live as long as the
// list. `out_is_ambiguous`, which may be NULL, says whether an array may be in the wrong place.
XG_API const char *xg_arrays_notes(const xg_arrays *arrays, bool *out_is_ambiguous);
// Values that keep the module's promises, such as unique indices, and keep its results meaningful.
XG_API xg_status xg_arrays_random(xg_source *source, uint64_t seed, xg_arrays **out_arguments);
// The same for a sampling simulator, which needs real indices but few other values. Some large
// arrays have NULL for data, so the list serves only to create buffers.
XG_API xg_status xg_arrays_random_for_sampling(xg_source *source, uint64_t seed,
                                               xg_arrays **out_arguments);
// The results of the reference evaluator.
XG_API xg_status xg_arrays_evaluate(xg_source *source, const xg_arrays *arguments,
                                    xg_arrays **out_results);
// Waits for the stream.
XG_API xg_status xg_arrays_download(xg_buffer *const *buffers, int count, xg_stream stream,
                                    xg_arrays **out_arrays);

// For a module of several devices, all of the above are whole arrays. Where each device has an
// array of its own, they are stacked along a new first dimension. These give one rank's arguments,
// and the whole results from those of every rank in turn.
XG_API xg_status xg_arrays_shard(const xg_executable *executable, const xg_arrays *arguments,
                                 int rank, xg_arrays **out_shards);
XG_API xg_status xg_arrays_join(const xg_executable *executable, const xg_arrays *shards,
                                xg_arrays **out_results);

// As an .npz, or as an .npy if the path says so and there is one array.
XG_API xg_status xg_arrays_write(const xg_arrays *arrays, const char *path);
XG_API char *xg_arrays_summarize(const xg_arrays *arrays);  // A line each. Free it with xg_free.

// Unless `relative` or `absolute` is set, two elements may differ by what rounding explains.
typedef struct {
  size_t struct_size;
  // |actual - expected| <= absolute + relative * |expected|. Integers must then be equal, and NaNs
  // and infinities in the same places.
  const double *relative, *absolute;
  const xg_executable *executable;  // What made the results, if it may have used TF32.
  // What the module ran on. Each element's limit is then found by running the reference evaluator a
  // few times, with its roundings perturbed. Without them, errors are measured against |expected|
  // plus the array's typical magnitude, and may reach what the narrowest arithmetic behind that
  // result explains.
  const xg_arrays *arguments;
  // If set, it gets NULL, or lines to free with xg_free: what an agreement rests on, and warnings,
  // as of results that are all NaN.
  char **out_remarks;
} xg_compare_options;

// `out_difference` is NULL if they agree, and otherwise text to free with xg_free.
XG_API xg_status xg_arrays_compare(xg_source *source, const xg_arrays *actual,
                                   const xg_arrays *expected, const xg_compare_options *options,
                                   char **out_difference);

// ---- Profiles: the time of each step of a run

typedef struct xg_profile xg_profile;

// The executable must outlive its profiles.
XG_API xg_status xg_profile_estimate(const xg_executable *executable, xg_profile **out_profile);
// Runs as xg_execute does, with no result NULL, and waits. A GPU measures the steps, each alone if
// `serial`. The simulator counts what the kernels do, and `seconds` stay estimates.
XG_API xg_status xg_profile_run(xg_executable *executable, xg_device *device,
                                xg_buffer *const *arguments, int argument_count,
                                xg_buffer **results, int result_count, bool serial,
                                xg_profile **out_profile);
// The same as xg_execute_on_all runs, without graphs. The times are those of the first device.
XG_API xg_status xg_profile_run_on_all(xg_executable *executable, xg_communicator *communicator,
                                       xg_buffer *const *arguments, int argument_count,
                                       xg_buffer **results, int result_count, bool serial,
                                       xg_profile **out_profile);
XG_API void xg_profile_destroy(xg_profile *profile);  // Accepts NULL.

XG_API bool xg_profile_is_measured(const xg_profile *profile);
XG_API int xg_profile_step_count(const xg_profile *profile);

// Figures are for one run of the step.
typedef struct {
  size_t struct_size;
  const char *name, *kind;  // The second is a word such as "kernel", "copy", "gemm" or "nccl".
  const char *source;       // The front end's name for the operation, or empty.
  int64_t runs, stream;
  int64_t blocks, threads;  // Of a kernel.
  double seconds;
  double bytes, operations, recomputed_operations;  // The cost model's.
  // The simulator's, as the mean of all launches of the step's kernel. Otherwise zero.
  double warp_instructions;  // Each weighted by its cost in machine code.
  double sector_bytes;       // Of the 32-byte sectors that global accesses touched.
  double requested_bytes;    // What the threads asked for of those.
  int64_t worst_bank_conflict;
  double arithmetic;        // Floating-point operations, those of tensor cores included.
  int64_t kernel_launches;  // How many launches those are the mean of.
  const char *kernel;       // Its name in the PTX, which steps may share. Empty for other kinds.
  // `sector_bytes` and `requested_bytes` without a block's repeats. Only from a sampling simulator.
  double fetched_bytes, used_bytes;
  // From the simulator's clock (docs/clock.md), and otherwise zero or empty.
  double predicted_seconds;
  double floor_seconds;                // That the step's busiest resource needs.
  const char *bound;                   // What most limits it, in a word.
  double memory_bytes, l2_bytes;       // That pass between L2 and memory, and between L1 and L2.
  double machine_instructions;         // Once for each warp.
  int64_t registers, resident_blocks;  // For a thread, and on a multiprocessor.
} xg_step_info;

XG_API xg_status xg_profile_step(const xg_profile *profile, int index, xg_step_info *out_info);
XG_API char *xg_profile_trace(const xg_profile *profile);  // For Perfetto. Free it with xg_free.

#ifdef __cplusplus
}
#endif

#endif
