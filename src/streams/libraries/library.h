// NVIDIA's libraries, and the calls of them that a plan may make. One descriptor holds all that the
// runtime knows of a call: its saved layout, its rules, its listing and how to issue it. Each has a
// file in this folder and a row of XG_LIBRARY_CALLS (plan.h), and no other file names it.
#ifndef XG_STREAMS_LIBRARIES_LIBRARY_H
#define XG_STREAMS_LIBRARIES_LIBRARY_H

#include "streams/cuda/driver.h"
#include "streams/format/codec.h"
#include "streams/placement.h"

typedef struct xg_run xg_run;

#define XG_LIBRARIES(X) /* identifier, descriptor */ \
  X(XG_CUBLAS, xg_cublas)                            \
  X(XG_CUSOLVER, xg_cusolver)                        \
  X(XG_NCCL, xg_nccl_library)                        \
  X(XG_CUFFT, xg_cufft)

#define XG_AS_LIBRARY_IDENTIFIER(identifier, descriptor) identifier,
typedef enum { XG_LIBRARIES(XG_AS_LIBRARY_IDENTIFIER) XG_LIBRARY_COUNT } xg_library_identifier;
#define XG_NO_LIBRARY XG_LIBRARY_COUNT  // Of a call that needs none of those.

// A library is slow to load, so it is bound when a plan first needs it, into a table of functions.
typedef struct {
  const char *name, *python_package;
  const char *soname_for_12, *soname_for_13;  // By the major version of CUDA.
  const char *optional_pass;                  // Without which no plan calls it, or NULL.
  xg_bindings bindings;
  // What it needs on each stream that calls it, as far as is known without a device. May be NULL.
  int64_t (*workspace_bytes)(int architecture);
  // Makes a run's handles, and raises each stream's `workspace_bytes` if they need more. It sets
  // `out_state` first, so that `close` can undo what a failure leaves.
  xg_status (*open)(xg_run *run, int64_t *workspace_bytes, void **out_state);
  void (*close)(xg_run *run, void *state);
} xg_library;

// For a table whose fields are the library's functions. Headers rename some to `_v2` symbols, so a
// name is expanded before it is quoted.
#define XG_AS_LIBRARY_FIELD(name) __typeof__(name) *(name);
#define XG_LIBRARY_BINDING(table, name) {XG_STRINGIFY(name), offsetof(table, name)},

typedef struct {
  xg_library_identifier library;
  int buffer_count;
  bool is_never_captured;                        // The host issues the sequence that holds it.
  void (*code)(xg_codec *codec, xg_step *step);  // Reads or writes its details in a saved file.
  xg_status (*check)(const xg_step *step);       // Its buffers are known to be in range.
  void (*print)(xg_text *text, const xg_step *step);
  // When a program loads: loads any helper kernel, and asks for the step's own scratch memory for
  // each run in flight. May be NULL.
  xg_status (*prepare)(xg_scope *scope, xg_program *program, const xg_step *step,
                       int64_t *out_scratch_bytes);
  xg_status (*issue)(xg_run *run, const xg_placed_step *placed);  // The stream may be captured.
} xg_library_call;

#define XG_DECLARE_LIBRARY(identifier, descriptor) extern const xg_library descriptor;
#define XG_DECLARE_LIBRARY_CALL(kind, name) extern const xg_library_call xg_##name##_call;
XG_LIBRARIES(XG_DECLARE_LIBRARY)
XG_LIBRARY_CALLS(XG_DECLARE_LIBRARY_CALL)

const xg_library_call *xg_find_library_call(xg_step_kind kind);  // NULL for any other step.

// The table lives as long as the process. CUDA 13's library is chosen if the driver can run it.
xg_status xg_library_load(xg_library_identifier library, const xg_driver *driver,
                          int driver_version, const void **out_table);

// For each stream, the workspace that its calls share, as far as is known without a device.
int64_t *xg_size_workspaces(xg_arena *arena, const xg_placement *placement, int architecture);

// Gives the run's resources the handles and workspaces of the libraries that its program loaded.
xg_status xg_open_libraries(xg_run *run);
void xg_close_libraries(xg_run *run);  // The handles alone. Call with captures locked out.

#endif
