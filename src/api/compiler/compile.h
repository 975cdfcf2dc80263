// From the public options and a file's contents to the compiler.
#ifndef XG_API_COMPILER_COMPILE_H
#define XG_API_COMPILER_COMPILE_H

#include "api/runtime/handles.h"
#include "gpu/compiler.h"

#define XG_TEXT_LIMIT ((size_t)1 << 31)

// These change what a module computes, or how, so a saved executable keeps them when rebuilt.
enum {
  XG_READING_FLAGS = XG_COMPILE_FILL_ELIDED | XG_COMPILE_DROP_CALLBACKS,
  XG_KEPT_FLAGS = XG_COMPILE_HIGHEST_PRECISION | XG_COMPILE_DETERMINISTIC | XG_READING_FLAGS |
                  XG_COMPILE_ALL_PASSES
};

// One compilation's inputs, checked and with every default filled in.
typedef struct {
  const char *text;
  size_t size;
  // The StableHLO that the text was made from, or NULL. It is what is compiled, for its locations.
  const char *original;
  size_t original_size;
  xg_compile_options options;
  xg_compiler_options compiler;
  const char *description;  // All but the text that decides the result. It is saved with it.
} xg_compile_job;

// The newest target that such a GPU runs, which may have been made after this release. For a GPU
// that is too old, its own capability, which compiling refuses by name.
int xg_architecture_for_device(int capability);

// `contents` is a module or a saved executable, and must outlive the job, as the options must.
xg_status xg_compile_job_create(xg_arena *arena, const void *contents, size_t size,
                                const xg_compile_options *options, xg_compile_job *out_job);
// Reads a module of any format, as the XG_READING_FLAGS among `flags` say. The name may be NULL.
xg_status xg_read_source(xg_arena *arena, const char *bytes, size_t size,
                         const xg_compile_options *options, xg_module **out_module);
// Parses and compiles as far as the job's stage. The module is the final one.
xg_status xg_compile_job_run(xg_arena *arena, const xg_compile_job *job, xg_module **out_module,
                             xg_compilation *out_compilation);

// The same as far as an executable, which it may put into the cache.
xg_status xg_compile_afresh(xg_arena *arena, const xg_compile_job *job, bool caches,
                            xg_executable **out_executable);

// Arranges for a plan that later GPUs can run, if the executable will need one.
void xg_promise_portable_plan(xg_executable *executable, const xg_compile_job *job);

// The final module as JSON, for the page that --report writes.
void xg_print_graph(xg_text *text, const xg_module *module, const xg_target *target);

// Refuses those that are not registered, unless the job accepts any.
xg_status xg_check_custom_calls(const xg_compile_job *job, const xg_sequence *sequence);

#endif
