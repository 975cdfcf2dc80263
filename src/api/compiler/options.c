// Checks the public options, fills in their defaults, and describes the result.
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "api/compiler/cache.h"
#include "api/compiler/calibration.h"
#include "core/assembler/assembler.h"
#include "core/base/data_sheets.h"
#include "core/stablehlo/stablehlo.h"
#include "core/text/printer.h"

enum {
  DEFAULT_ARCHITECTURE = 90,
  MOST_STREAMS = 64,
  KNOWN_FLAGS = 2 * XG_COMPILE_DROP_CALLBACKS - 1,  // Every bit up to the newest flag.
};

static xg_status check_ranges(const xg_compile_options *options) {
  if (options->flags & ~(uint64_t)KNOWN_FLAGS)
    return xg_unsupported("a compile flag is set that is newer than this library, " XG_VERSION);
  if (options->flags & XG_COMPILE_PTX_ONLY && options->flags & XG_COMPILE_MACHINE_CODE)
    return xg_invalid("XG_COMPILE_PTX_ONLY and XG_COMPILE_MACHINE_CODE exclude each other");
  if (options->stream_limit < 0 || options->memory_limit < 0 || options->cache_bytes < 0)
    return xg_invalid("stream_limit, memory_limit and cache_bytes cannot be negative");
  return XG_OK;
}

static xg_status check_fusion(xg_arena *arena, const char *fusion) {
  const char *known = "";
  for (int i = 0; xg_fusion_strategy_name(i); i++) {
    if (strcmp(fusion, xg_fusion_strategy_name(i)) == 0) return XG_OK;
    known = xg_arena_printf(arena, "%s%s%s", known, i ? ", " : "", xg_fusion_strategy_name(i));
  }
  return xg_invalid("there is no fusion strategy '%s'; choose one of %s", fusion, known);
}

static xg_status check_disabled_pass(const char *name) {
  bool required = false;
  for (int i = 0; xg_compiler_pass_name(i, &required); i++) {
    if (strcmp(name, xg_compiler_pass_name(i, &required)) != 0) continue;
    if (!required) return XG_OK;
    return xg_invalid("pass '%s' cannot be disabled: later stages depend on it", name);
  }
  return xg_invalid("there is no pass '%s'; xla-gpu-run --list-passes names them", name);
}

int xg_architecture_for_device(int capability) {
  const xg_data_sheet *sheet = xg_nearest_data_sheet(capability);
  return sheet ? sheet->compute_capability : capability;
}

// The device that the options name, or the first GPU if they name no architecture either.
static bool find_hardware(const xg_compile_options *options, xg_hardware *out_hardware) {
  if (options->device) *out_hardware = *xg_executor_hardware(options->device->executor);
  if (options->device || options->compute_capability) return options->device != NULL;
  xg_status missing = xg_platform_describe(XG_PLATFORM_CUDA, 0, out_hardware);
  bool is_found = !missing;
  xg_status_free(missing);
  return is_found;
}

// Devices of one architecture differ severalfold in size: an L4 is no L40S. Some that share the
// host's memory do not report its speed.
static void adopt_hardware(xg_arena *arena, const xg_hardware *hardware, xg_target *target) {
  if (xg_architecture_for_device(hardware->architecture) != target->architecture) return;
  double bytes_per_second =
      hardware->bytes_per_second > 0 ? hardware->bytes_per_second : target->costs->bytes_per_second;
  xg_resize_target(arena, target, hardware->multiprocessors, bytes_per_second,
                   hardware->cache_bytes);
  target->model = xg_arena_printf(arena, "%s", hardware->name);
}

static xg_status choose_target(xg_arena *arena, const xg_compile_options *options, bool has_module,
                               xg_target *target) {
  xg_hardware hardware;
  bool has_hardware = find_hardware(options, &hardware);
  int architecture = (int)xg_clamp(options->compute_capability, INT32_MIN, INT32_MAX);
  if (!architecture)
    architecture =
        has_hardware ? xg_architecture_for_device(hardware.architecture) : DEFAULT_ARCHITECTURE;
  XG_TRY(xg_target_describe(architecture, target));
  if (has_hardware) adopt_hardware(arena, &hardware, target);
  if (has_module) XG_TRY(xg_apply_calibration(arena, has_hardware ? &hardware : NULL, target));
  target->deterministic = options->flags & XG_COMPILE_DETERMINISTIC;
  target->highest_precision = options->flags & XG_COMPILE_HIGHEST_PRECISION;
  target->memory_limit = options->memory_limit;
  if (options->stream_limit)
    target->stream_limit = (int)xg_min(options->stream_limit, MOST_STREAMS);
  return XG_OK;
}

// Its size tells one release of ptxas from another. Zero if there is none.
static int64_t measure_assembler(xg_arena *arena) {
  const char *path = NULL;
  struct stat facts;
  xg_status missing = xg_find_assembler(arena, &path);
  int64_t bytes = !missing && stat(path, &facts) == 0 ? facts.st_size : 0;
  xg_status_free(missing);
  return bytes;
}

static xg_stage choose_stage(xg_arena *arena, uint64_t flags) {
  if (flags & XG_COMPILE_PTX_ONLY) return XG_STAGE_PTX;
  const char *assembler;
  xg_status missing =
      flags & XG_COMPILE_MACHINE_CODE ? XG_OK : xg_find_assembler(arena, &assembler);
  xg_stage stage = missing ? XG_STAGE_PTX : XG_STAGE_MACHINE_CODE;
  xg_status_free(missing);
  return stage;
}

static const char *describe_job(xg_arena *arena, const xg_compile_job *job) {
  const xg_compiler_options *compiler = &job->compiler;
  const char *description =
      xg_arena_printf(arena,
                      "flags=%" PRIu64 "\narchitecture=%d\nfusion=%s\nstreams=%d\nmemory=%" PRId64
                      "\nmachine_code=%d\ncompiler=" XG_VERSION " %s\n",
                      job->options.flags & XG_KEPT_FLAGS, compiler->target.architecture,
                      compiler->fusion ? compiler->fusion : "", compiler->target.stream_limit,
                      compiler->target.memory_limit, compiler->stage == XG_STAGE_MACHINE_CODE,
                      xg_build_identity(arena));
  description = xg_arena_printf(arena, "%sdevice=%016" PRIx64 "\n", description,
                                xg_hash_device(&compiler->target));
  if (job->options.replica_count || job->options.partition_count)
    description =
        xg_arena_printf(arena, "%sreplicas=%" PRId64 "\npartitions=%" PRId64 "\n", description,
                        job->options.replica_count, job->options.partition_count);
  if (compiler->stage == XG_STAGE_MACHINE_CODE)
    description =
        xg_arena_printf(arena, "%sassembler=%" PRId64 "\n", description, measure_assembler(arena));
  for (int i = 0; i < compiler->passes.disabled_count; i++)
    description =
        xg_arena_printf(arena, "%sdisabled=%s\n", description, compiler->passes.disabled[i]);
  return description;
}

static xg_status unpack_saved(xg_arena *arena, xg_compile_job *job) {
  xg_saved saved;
  xg_status status = xg_saved_decode_source(arena, job->text, job->size, &saved);
  if (status && job->options.file_name)
    return xg_status_annotate(status, "%s", job->options.file_name);
  XG_TRY(status);
  job->text = saved.source;
  job->size = saved.source_size;
  xg_compile_options *options = &job->options;
  const char *fusion = xg_saved_setting(arena, &saved, "fusion");
  options->flags |= xg_saved_number(&saved, "flags") & XG_KEPT_FLAGS;
  if (!options->compute_capability)
    options->compute_capability = xg_saved_number(&saved, "architecture");
  if (!options->fusion && *fusion) options->fusion = fusion;
  if (!options->stream_limit) options->stream_limit = xg_saved_number(&saved, "streams");
  if (!options->memory_limit) options->memory_limit = xg_saved_number(&saved, "memory");
  if (!options->replica_count) options->replica_count = xg_saved_number(&saved, "replicas");
  if (!options->partition_count) options->partition_count = xg_saved_number(&saved, "partitions");
  return XG_OK;
}

static int64_t count_constant_elements(xg_arena *scratch, const xg_module *module) {
  xg_computation_vector computations = xg_module_computations(scratch, module);
  int64_t count = 0;
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (instruction->opcode == XG_OPCODE_CONSTANT) count += xg_element_count(instruction->shape);
    }
  }
  return count;
}

// What is saved and cached is HLO text, which stays the same when a line of the user's moves. But
// each element of a constant takes microseconds to print, so a module with many stays as it is.
static xg_status convert_to_text(xg_arena *arena, xg_compile_job *job) {
  enum { MOST_PRINTED_ELEMENTS = 1 << 14 };
  xg_arena scratch = {0};
  xg_module *module = NULL;
  xg_status status = xg_read_source(&scratch, job->text, job->size, &job->options, &module);
  if (!status && count_constant_elements(&scratch, module) <= MOST_PRINTED_ELEMENTS) {
    xg_text text = {0};
    xg_module_print(&text, module);
    job->original = job->text;
    job->original_size = job->size;
    job->text = xg_arena_copy(arena, text.data, text.length);
    job->size = text.length;
    xg_text_release(&text);
  }
  xg_arena_release(&scratch);
  return status;
}

xg_status xg_compile_job_create(xg_arena *arena, const void *contents, size_t size,
                                const xg_compile_options *options, xg_compile_job *out_job) {
  xg_compile_job job = {.text = size ? contents : "", .size = size};
  XG_TRY(xg_read_versioned(options, &job.options, sizeof job.options));
  if (!job.options.compute_capability && job.options.device)
    job.options.compute_capability = xg_architecture_for_device(
        xg_executor_hardware(job.options.device->executor)->architecture);
  if (xg_saved_recognize(job.text, size)) XG_TRY(unpack_saved(arena, &job));
  if (xg_is_stablehlo(job.text, job.size)) XG_TRY(convert_to_text(arena, &job));
  XG_TRY(check_ranges(&job.options));
  XG_TRY(choose_target(arena, &job.options, size > 0, &job.compiler.target));
  job.compiler.fusion = job.options.fusion;
  job.compiler.runs_all_passes = job.options.flags & XG_COMPILE_ALL_PASSES;
  if (job.options.fusion) XG_TRY(check_fusion(arena, job.options.fusion));
  xg_pass_options *passes = &job.compiler.passes;
  passes->disabled = job.options.disabled_passes;
  for (; passes->disabled && passes->disabled[passes->disabled_count]; passes->disabled_count++)
    XG_TRY(check_disabled_pass(passes->disabled[passes->disabled_count]));
  job.compiler.stage = choose_stage(arena, job.options.flags);
  job.description = describe_job(arena, &job);
  *out_job = job;
  return XG_OK;
}
