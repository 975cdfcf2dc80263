// An executable runs on later GPUs than its target, even where there is no compiler. Kernels for
// sm_90a do not, nor do those that need more shared memory or more resident blocks than some later
// GPUs have. So such an executable gets a second plan without them. That takes a second
// compilation, which waits until the executable is saved or meets such a GPU.
#include "api/compiler/compile.h"
#include "gpu/target/techniques.h"

// What every GPU from sm_80 on has for one block: sm_86, sm_89 and sm_120 have no more.
enum { PORTABLE_SHARED_BYTES = 99 << 10 };

static bool is_portable(const xg_plan *plan) {
  for (int i = 0; i < plan->kernel_count; i++)
    if (plan->kernels[i].dynamic_shared_bytes > PORTABLE_SHARED_BYTES ||
        plan->kernels[i].attributes.cooperative)
      return false;
  return !plan->architecture_specific;
}

static xg_status compile_portable_plan(xg_arena *scratch, xg_executable *executable,
                                       xg_plan **out_plan) {
  xg_compile_job job;
  XG_TRY(xg_compile_job_create(scratch, executable->contents.source,
                               executable->contents.source_size, &executable->portable_options,
                               &job));
  job.compiler.target.shared_bytes_per_block = PORTABLE_SHARED_BYTES;
  xg_module *module;
  xg_compilation compilation;
  XG_TRY(xg_compile_job_run(scratch, &job, &module, &compilation));
  // Through its saved form, which leaves the compiler's memory behind.
  xg_text bytes = {0};
  xg_saved copy;
  xg_saved_encode(&(xg_saved){compilation.plan, "", 0, "", 0}, &bytes);
  xg_status status = xg_saved_decode(&executable->arena, bytes.data, bytes.length, &copy);
  xg_text_release(&bytes);
  if (status == XG_OK) *out_plan = xg_arena_copy(&executable->arena, copy.plan, sizeof(xg_plan));
  return status;
}

static xg_status make_portable_plan(xg_executable *executable, xg_plan **out_plan) {
  xg_arena scratch = {0};
  xg_status status = compile_portable_plan(&scratch, executable, out_plan);
  xg_arena_release(&scratch);
  return xg_status_annotate(status, "compiling the plan for later GPUs");
}

static const char *copy_text(xg_arena *arena, const char *text) {
  return text ? xg_arena_printf(arena, "%s", text) : NULL;
}

// Machine code would serve only the target itself, which has the first plan.
void xg_promise_portable_plan(xg_executable *executable, const xg_compile_job *job) {
  if (job->options.flags & XG_COMPILE_ARCHITECTURE_SPECIFIC ||
      is_portable(executable->contents.plan))
    return;
  xg_arena *arena = &executable->arena;
  const xg_pass_options *passes = &job->compiler.passes;
  const char **disabled = XG_NEW_ARRAY(arena, const char *, passes->disabled_count + 3);
  disabled[0] = XG_HOPPER_PASS;
  disabled[1] = XG_COOPERATIVE_LOOPS;
  for (int i = 0; i < passes->disabled_count; i++)
    disabled[2 + i] = copy_text(arena, passes->disabled[i]);
  executable->portable_options =
      (xg_compile_options){.struct_size = sizeof(xg_compile_options),
                           .flags = (job->options.flags & XG_KEPT_FLAGS) | XG_COMPILE_PTX_ONLY |
                                    XG_COMPILE_ANY_CUSTOM_CALL,
                           .compute_capability = job->compiler.target.architecture,
                           .fusion = copy_text(arena, job->options.fusion),
                           .stream_limit = job->options.stream_limit,
                           .memory_limit = job->options.memory_limit,
                           .replica_count = job->options.replica_count,
                           .partition_count = job->options.partition_count,
                           .disabled_passes = disabled,
                           .file_name = copy_text(arena, job->options.file_name)};
  executable->make_portable_plan = make_portable_plan;
}
