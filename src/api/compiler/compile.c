// Compiling to an executable, through the cache.
#include "api/compiler/compile.h"

#include <string.h>

#include "api/compiler/cache.h"
#include "api/compiler/tuning.h"
#include "core/base/monotonic.h"
#include "core/files/file.h"
#include "core/ir/lapack_call.h"
#include "core/ir/sharding.h"
#include "core/passes/callbacks.h"
#include "core/passes/toolkit.h"
#include "core/stablehlo/stablehlo.h"
#include "core/text/printer.h"
#include "streams/custom_call.h"

typedef struct {
  const char *directory;
  int count;
} dumper;

static xg_status dump_module(void *observer, const char *pass_name, const xg_module *module) {
  dumper *state = observer;
  xg_text text = {0}, path = {0};
  xg_module_print(&text, module);
  xg_text_printf(&path, "%s/%02d-%s.hlo", state->directory, state->count++, pass_name);
  xg_status status = xg_file_replace(path.data, text.data, text.length);
  xg_text_release(&text);
  xg_text_release(&path);
  return status;
}

static const char *file_name_of(const xg_compile_job *job) {
  return job->options.file_name ? job->options.file_name : "module";
}

static xg_status check_target(const xg_compile_job *job, const char *target) {
  if (job->options.flags & XG_COMPILE_ANY_CUSTOM_CALL || xg_host_function_find(target, NULL))
    return XG_OK;
  if (xg_is_callback_target(target))
    return xg_unsupported(
        "unknown custom call \"%s\": a callback, which runs only under JAX (docs/jax.md). %s",
        target,
        job->options.flags & XG_COMPILE_DROP_CALLBACKS
            ? "This one computes a result, so it cannot be dropped"
            : "--drop-callbacks, or XG_COMPILE_DROP_CALLBACKS, leaves out those that debug or "
              "assert");
  return xg_unsupported(
      "unknown custom call \"%s\". Export the module without it (Pallas "
      "kernels become such calls; docs/support.md lists the known ones), or run it from a "
      "program that provides it with xg_register_custom_call",
      target);
}

// Unlike its plan, a module knows where the text has each call.
static xg_status check_module_calls(const xg_compile_job *job, const xg_module *module) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(call, computations.items[i]) {
      if (call->opcode != XG_OPCODE_CUSTOM_CALL || xg_is_lapack_call(call)) continue;
      xg_status status = xg_blame(call, check_target(job, call->attributes.custom_call->target));
      XG_TRY(xg_status_annotate(status, "%s", file_name_of(job)));
    }
  }
  return XG_OK;
}

static xg_status settle_count(const char *noun, int wanted, int *stated) {
  if (*stated == 1 && wanted) *stated = wanted;
  if (!wanted || *stated == wanted) return XG_OK;
  return xg_invalid("the module is for %d %s, but %d were asked for", *stated, noun, wanted);
}

static xg_status settle_device_counts(xg_parse_options wanted, xg_module *module) {
  if (!module->distribution && wanted.replica_count <= 1 && wanted.partition_count <= 1)
    return XG_OK;
  xg_distribution *distribution = xg_distribute(module);
  XG_TRY(settle_count("replicas", wanted.replica_count, &distribution->replica_count));
  XG_TRY(settle_count("partitions", wanted.partition_count, &distribution->partition_count));
  if ((int64_t)distribution->replica_count * distribution->partition_count <= XG_MAX_DEVICES)
    return XG_OK;
  return xg_unsupported("the module exceeds the limit of 2^20 devices");
}

static xg_status check_device_counts(const xg_compile_options *options) {
  if (options->replica_count < 0 || options->partition_count < 0)
    return xg_invalid("replica_count and partition_count cannot be negative");
  if (xg_max(options->replica_count, 1) > XG_MAX_DEVICES / xg_max(options->partition_count, 1))
    return xg_unsupported("replica_count times partition_count exceeds the limit of 2^20 devices");
  return XG_OK;
}

xg_status xg_read_source(xg_arena *arena, const char *bytes, size_t size,
                         const xg_compile_options *options, xg_module **out_module) {
  XG_TRY(check_device_counts(options));
  xg_parse_options parsing = {.file_name = options->file_name,
                              .fill_elided = options->flags & XG_COMPILE_FILL_ELIDED,
                              .replica_count = (int)options->replica_count,
                              .partition_count = (int)options->partition_count};
  XG_TRY(xg_module_read(arena, bytes, size, parsing, out_module));
  if (options->flags & XG_COMPILE_DROP_CALLBACKS) xg_drop_callbacks(*out_module);
  return settle_device_counts(parsing, *out_module);
}

xg_status xg_compile_job_run(xg_arena *arena, const xg_compile_job *job, xg_module **out_module,
                             xg_compilation *out_compilation) {
  XG_TRY(xg_read_source(arena, job->original ? job->original : job->text,
                        job->original ? job->original_size : job->size, &job->options, out_module));
  xg_compiler_options options = job->compiler;
  dumper dumps = {.directory = job->options.dump_directory};
  if (dumps.directory) {
    XG_TRY(xg_make_directories(dumps.directory, 0777));
    XG_TRY(dump_module(&dumps, "parsed", *out_module));
    options.passes.observe = dump_module;
    options.passes.observer = &dumps;
  }
  *out_compilation = (xg_compilation){0};
  XG_TRY(xg_compile_module(*out_module, &options, out_compilation));
  return check_module_calls(job, *out_module);
}

xg_status xg_check_custom_calls(const xg_compile_job *job, const xg_sequence *sequence) {
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    if (step->kind == XG_STEP_CUSTOM_CALL)
      XG_TRY(xg_status_annotate(check_target(job, step->custom_call.target), "%s: %s",
                                file_name_of(job), step->name));
    for (int k = 0; k < step->sequence_count; k++)
      XG_TRY(xg_check_custom_calls(job, &step->sequences[k]));
  }
  return XG_OK;
}

// A ptxas that is too old for the target is as good as none, since the driver can compile the PTX.
// That is the only failure of a compilation whose cause is the device's tools.
static xg_status compile_to_plan(xg_arena *arena, const xg_compile_job *job, xg_module **out_module,
                                 xg_compilation *out_compilation) {
  xg_status status = xg_compile_job_run(arena, job, out_module, out_compilation);
  if (xg_status_cause(status) != XG_CAUSE_DEVICE || job->options.flags & XG_COMPILE_MACHINE_CODE)
    return status;
  xg_status_free(status);
  xg_compile_job unassembled = *job;
  unassembled.compiler.stage = XG_STAGE_PTX;
  return xg_compile_job_run(arena, &unassembled, out_module, out_compilation);
}

static void keep_graph(xg_executable *executable, const xg_compile_job *job,
                       const xg_module *module) {
  xg_text graph = {0};
  xg_print_graph(&graph, module, &job->compiler.target);
  executable->graph = xg_arena_printf(&executable->arena, "%s", xg_text_string(&graph));
  xg_text_release(&graph);
}

// The executable is made from its own saved form. That leaves the compiler's memory behind, and
// makes one that was just compiled the same as one that was loaded.
xg_status xg_compile_afresh(xg_arena *arena, const xg_compile_job *job, bool caches,
                            xg_executable **out_executable) {
  xg_module *module;
  xg_compilation compilation;
  XG_TRY(compile_to_plan(arena, job, &module, &compilation));
  xg_saved saved = {compilation.plan, job->text, job->size, job->description,
                    strlen(job->description)};
  xg_text bytes = {0};
  xg_saved_encode(&saved, &bytes);
  xg_status fault = xg_executable_deserialize(bytes.data, bytes.length, out_executable);
  xg_status status =
      fault ? xg_internal("the compiler made an invalid plan: %s", xg_status_message(fault))
            : XG_OK;
  if (!fault && caches) xg_cache_store(job, &bytes);
  if (!fault && job->options.flags & XG_COMPILE_KEEP_GRAPH)
    keep_graph(*out_executable, job, module);
  xg_status_free(fault);
  xg_text_release(&bytes);
  return status;
}

static xg_status compile(xg_arena *arena, const void *text, size_t size,
                         const xg_compile_options *options, xg_executable **out_executable) {
  xg_compile_job job;
  XG_TRY(xg_compile_job_create(arena, text, size, options, &job));
  XG_TRY(xg_tune_job(arena, &job, NULL));
  bool caches = job.options.flags & XG_COMPILE_CACHE && !job.options.dump_directory &&
                !(job.options.flags & XG_COMPILE_KEEP_GRAPH);
  if (caches) *out_executable = xg_cache_find(&job);
  XG_TRY(*out_executable ? xg_check_custom_calls(&job, &(*out_executable)->contents.plan->main)
                         : xg_compile_afresh(arena, &job, caches, out_executable));
  xg_promise_portable_plan(*out_executable, &job);
  return XG_OK;
}

xg_status xg_compile(const void *text, size_t size, const xg_compile_options *options,
                     xg_executable **out_executable) {
  XG_REQUIRE(out_executable);
  *out_executable = NULL;
  if (size) XG_REQUIRE(text);
  double start = xg_monotonic_seconds();
  xg_arena arena = {0};
  xg_executable *executable = NULL;
  xg_status status = compile(&arena, text, size, options, &executable);
  xg_arena_release(&arena);
  if (status || !executable) {
    xg_executable_destroy(executable);
    return status;
  }
  executable->compile_seconds = xg_monotonic_seconds() - start;
  *out_executable = executable;
  return XG_OK;
}

xg_status xg_compile_file(const char *path, const xg_compile_options *options,
                          xg_executable **out_executable) {
  XG_REQUIRE(out_executable);
  *out_executable = NULL;
  XG_REQUIRE(path);
  xg_compile_options named;
  XG_TRY(xg_read_versioned(options, &named, sizeof named));
  named.struct_size = sizeof named;
  if (!named.file_name) named.file_name = path;
  xg_file file;
  XG_TRY(xg_file_open(path, XG_TEXT_LIMIT, &file));
  xg_status status = xg_compile(file.data, file.size, &named, out_executable);
  xg_file_close(&file);
  return status;
}
