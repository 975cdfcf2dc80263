#include "streams/libraries/library.h"

#include "streams/run/run.h"

#define AS_LIBRARY(identifier, descriptor) [identifier] = &(descriptor),
static const xg_library *const libraries[] = {XG_LIBRARIES(AS_LIBRARY)};

const xg_library_call *xg_find_library_call(xg_step_kind kind) {
#define AS_CALL(kind, name) [XG_STEP_##kind] = &xg_##name##_call,
  static const xg_library_call *const calls[] = {XG_LIBRARY_CALLS(AS_CALL)};
  return (int)kind < XG_LENGTH(calls) ? calls[kind] : NULL;
}

static xg_status open_and_bind(const xg_library *wanted, const xg_driver *driver,
                               int driver_version, void *out_table) {
  void *opened = driver->simulator ? driver->library : NULL;
  if (!opened && driver_version >= 13000) opened = xg_open_toolkit_library(wanted->soname_for_13);
  if (!opened) opened = xg_open_toolkit_library(wanted->soname_for_12);
  if (!opened)
    return xg_fail(
        XG_CAUSE_DEVICE,
        "this module needs %s (%s, or %s with a driver for CUDA 13), which was not "
        "found: set CUDA_HOME to a CUDA toolkit, or install the Python package %s%s%s",
        wanted->name, wanted->soname_for_12, wanted->soname_for_13, wanted->python_package,
        wanted->optional_pass ? ", or compile the module again with --disable-pass=" : "",
        wanted->optional_pass ? wanted->optional_pass : "");
  return xg_status_annotate(xg_bind_symbols(opened, wanted->bindings, out_table),
                            "cannot use the installed %s", wanted->name);
}

xg_status xg_library_load(xg_library_identifier library, const xg_driver *driver,
                          int driver_version, const void **out_table) {
  enum { MOST_FUNCTIONS = 64 };  // We bind 51 of cuSOLVER.
  static struct {
    bool is_bound;
    void *functions[MOST_FUNCTIONS];
  } tables[XG_LIBRARY_COUNT][XG_PLATFORM_SIMULATOR + 1];
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  assert(libraries[library]->bindings.count <= MOST_FUNCTIONS);
  void *table = (void *)tables[library][driver->platform].functions;
  bool *is_bound = &tables[library][driver->platform].is_bound;
  pthread_mutex_lock(&lock);
  xg_status status =
      *is_bound ? XG_OK : open_and_bind(libraries[library], driver, driver_version, table);
  *is_bound = status == XG_OK;
  pthread_mutex_unlock(&lock);
  *out_table = table;
  return status;
}

int64_t *xg_size_workspaces(xg_arena *arena, const xg_placement *placement, int architecture) {
  int64_t *bytes = XG_NEW_ARRAY(arena, int64_t, placement->stream_count);
  for (int i = 0; i < placement->steps.count; i++) {
    const xg_placed_step *placed = placement->steps.items[i];
    const xg_library_call *call = xg_find_library_call(placed->step->kind);
    if (!call || call->library == XG_NO_LIBRARY || !libraries[call->library]->workspace_bytes)
      continue;
    int64_t needed = libraries[call->library]->workspace_bytes(architecture);
    bytes[placed->stream] = xg_max(bytes[placed->stream], needed);
  }
  return bytes;
}

static xg_status open_library(xg_run *run, int library, int64_t *workspace_bytes) {
  xg_lock_out_captures();
  xg_status status =
      libraries[library]->open(run, workspace_bytes, &run->resources->library_states[library]);
  xg_unlock_captures();
  return status;
}

xg_status xg_open_libraries(xg_run *run) {
  const xg_program *program = run->program;
  xg_run_resources *resources = run->resources;
  int64_t *bytes =
      xg_size_workspaces(&resources->arena, &program->placement, program->plan->architecture);
  for (int i = 0; i < XG_LIBRARY_COUNT; i++)
    if (program->libraries[i]) XG_TRY(open_library(run, i, bytes));
  for (int i = 0; i < program->placement.stream_count; i++)
    XG_TRY(xg_scope_allocate(&run->scope, bytes[i], run->stream, &resources->workspaces[i]));
  return XG_OK;
}

void xg_close_libraries(xg_run *run) {
  for (int i = 0; i < XG_LIBRARY_COUNT; i++)
    if (run->resources->library_states[i])
      libraries[i]->close(run, run->resources->library_states[i]);
}
