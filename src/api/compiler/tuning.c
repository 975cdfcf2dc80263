// Which choices a tuned job gets. The winners are kept in the cache as a *record* of text: all that
// they depend on, and then a line for each choice.
#include "api/compiler/tuning.h"

#include <inttypes.h>
#include <string.h>

#include "api/compiler/cache.h"
#include "api/compiler/tuning_search.h"

static const char record_end[] = "end\n";

static const char *record_heading(xg_arena *arena, const xg_compile_job *job,
                                  const xg_hardware *hardware) {
  return xg_arena_printf(arena, "%smodule=%016" PRIx64 "\ndevice=%s\nmultiprocessors=%d\n",
                         job->description, xg_hash_bytes(job->text, job->size), hardware->name,
                         (int)hardware->multiprocessors);
}

static const char *print_choices(xg_arena *arena, const xg_tuning *tuning) {
  xg_text text = {0};
  for (int i = 0; i < tuning->choices.count; i++) {
    const xg_choice *choice = tuning->choices.items[i];
    xg_text_printf(&text, "choice=%016" PRIx64 " %d\n", choice->key, choice->chosen);
  }
  const char *lines = xg_arena_printf(arena, "%s", xg_text_string(&text));
  xg_text_release(&text);
  return lines;
}

// Returns whether the record is whole.
static bool parse_choices(const char *lines, xg_tuning *tuning) {
  static const char prefix[] = "choice=";
  while (strncmp(lines, prefix, strlen(prefix)) == 0) {
    char *rest = NULL;
    uint64_t key = strtoull(lines + strlen(prefix), &rest, 16);
    long chosen = strtol(rest, &rest, 10);
    if (*rest != '\n' || chosen < 0 || chosen > INT16_MAX) return false;
    xg_find_choice(tuning, key)->chosen = (int)chosen;
    lines = rest + 1;
  }
  return strcmp(lines, record_end) == 0;
}

static xg_status check_device(const xg_compile_job *job, const xg_device *device, bool has_clock) {
  const xg_hardware *hardware = xg_executor_hardware(device->executor);
  if (xg_executor_simulator(device->executor) && !has_clock && !*hardware->modelled_name)
    return xg_unsupported(
        "autotuning needs a GPU: nothing can be timed on the simulator unless XLA_GPU_SIM_MODEL "
        "turns its clock on");
  if (job->compiler.target.architecture > hardware->architecture)
    return xg_invalid("code for sm_%d cannot be tuned on %s, which is sm_%d",
                      job->compiler.target.architecture, hardware->name, hardware->architecture);
  return XG_OK;
}

static xg_status tune_on(xg_arena *arena, xg_compile_job *job, xg_device *device,
                         xg_stand_in_clock *clock) {
  XG_TRY(check_device(job, device, clock != NULL));
  xg_tuning *tuning = job->compiler.target.tuning = XG_NEW(arena, xg_tuning);
  tuning->arena = arena;
  // A record stands for measurements, so predictions leave none.
  bool caches = job->options.flags & XG_COMPILE_CACHE &&
                !*xg_executor_hardware(device->executor)->modelled_name;
  const char *heading = record_heading(arena, job, xg_executor_hardware(device->executor));
  const char *record = caches ? xg_cache_find_record(arena, job, heading) : NULL;
  bool is_known = record && parse_choices(record, tuning);
  if (!is_known) {
    *tuning = (xg_tuning){.arena = arena};
    XG_TRY(xg_search_choices(job, device, clock));
  }
  const char *choices = print_choices(arena, tuning);
  if (caches && !is_known)
    xg_cache_store_record(job, heading, xg_arena_printf(arena, "%s%s", choices, record_end));
  job->description = xg_arena_printf(arena, "%s%s", job->description, choices);
  return XG_OK;
}

xg_status xg_tune_job(xg_arena *arena, xg_compile_job *job, xg_stand_in_clock *clock) {
  if (!(job->options.flags & XG_COMPILE_AUTOTUNE)) return XG_OK;
  if (job->options.device) return tune_on(arena, job, job->options.device, clock);
  xg_device *gpu = NULL;
  XG_TRY(xg_status_annotate(xg_device_open(XG_BACKEND_CUDA, 0, &gpu),
                            "autotuning needs a GPU, and without one nothing can be timed"));
  xg_status status = tune_on(arena, job, gpu, clock);
  xg_device_close(gpu);
  return status;
}
