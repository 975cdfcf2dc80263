#include "sim/driver/settings.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sim/clock/clock.h"
#include "sim/driver/call.h"
#include "sim/driver/device.h"
#include "sim/driver/queues/queue.h"

enum { OLDEST_DRIVER = 12040, NEWEST_DRIVER = 13000 };

static const xg_sim_settings defaults = {.compute_capability = 90, .driver_version = NEWEST_DRIVER};
static const char *bad_variable;
static char model_fault[512];

typedef struct {
  const char *text;
  int64_t factor;
} suffix;

static const suffix no_suffix[] = {{"", 1}, {0}};
static const suffix target_suffixes[] = {{"", 1}, {"a", 1}, {0}};
static const suffix byte_suffixes[] = {
    {"", 1}, {"K", 1 << 10}, {"M", 1 << 20}, {"G", 1 << 30}, {0}};
static const suffix failure_suffixes[] = {{"", 1}, {":memory", -1}, {0}};

// A number between an optional prefix and one of some suffixes, which scales it.
static int64_t read_number(const char *variable, const char *prefix, const suffix *suffixes,
                           int64_t fallback) {
  const char *text = getenv(variable);
  if (!text || !*text) return fallback;
  if (strncmp(text, prefix, strlen(prefix)) == 0) text += strlen(prefix);
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(text, &end, 10);
  for (; isdigit((unsigned char)*text) && errno == 0 && suffixes->text; suffixes++)
    if (strcmp(end, suffixes->text) == 0 &&
        !__builtin_mul_overflow(number, suffixes->factor, &number))
      return number;
  bad_variable = variable;
  return fallback;
}

static int read_version(const char *variable, const char *prefix, const suffix *suffixes,
                        int fallback) {
  return (int)xg_min(read_number(variable, prefix, suffixes, fallback), INT32_MAX);
}

bool xg_sim_apply_settings(const xg_sim_settings *settings) {
  const xg_data_sheet *model = xg_find_data_sheet(settings->compute_capability);
  if (!model || settings->driver_version < xg_max(OLDEST_DRIVER, model->first_driver) ||
      settings->driver_version > NEWEST_DRIVER || settings->sampled_blocks < 0 ||
      settings->memory_bytes < 0 || settings->device_count < 0 ||
      settings->device_count > XG_SIM_MOST_DEVICES)
    return false;
  xg_sim.settings = *settings;
  xg_sim.settings.device_count = (int)xg_max(settings->device_count, 1);
  xg_sim_seed_order(settings->seed);
  return true;
}

// Returns the architecture that the simulator plays unless it is told another.
static int start_clock(void) {
  static xg_sim_clock clocks[XG_SIM_MOST_DEVICES];
  const char *model = getenv("XLA_GPU_SIM_MODEL");
  *model_fault = '\0';
  if (!model || !*model) return defaults.compute_capability;
  memset(clocks, 0, sizeof clocks);
  xg_status status = xg_device_parameters_load(model, &clocks->device);
  for (int i = 1; i < XG_LENGTH(clocks); i++) clocks[i].device = clocks->device;
  snprintf(model_fault, sizeof model_fault, "%s", xg_status_message(status));
  xg_sim.clock = status ? NULL : clocks;
  xg_status_free(status);
  return xg_sim.clock ? (int)fmin(clocks->device.compute_capability, INT32_MAX)
                      : defaults.compute_capability;
}

static int read_device_count(void) {
  static const char variable[] = "XLA_GPU_SIM_DEVICES";
  int64_t count = read_number(variable, "", no_suffix, 1);
  if (count >= 1 && count <= XG_SIM_MOST_DEVICES) return (int)count;
  bad_variable = variable;
  return 1;
}

void xg_sim_read_environment(void) {
  bad_variable = NULL;
  int architecture = start_clock();
  xg_sim_settings settings = {
      .compute_capability = read_version("XLA_GPU_SIM_ARCH", "sm_", target_suffixes, architecture),
      .driver_version = read_version("XLA_GPU_SIM_DRIVER", "", no_suffix, defaults.driver_version),
      .seed = read_number("XLA_GPU_SIM_SEED", "", no_suffix, 0),
      .sampled_blocks = read_number("XLA_GPU_SIM_SAMPLE", "", no_suffix, 0),
      .memory_bytes = read_number("XLA_GPU_SIM_MEMORY", "", byte_suffixes, 0),
      .refuses_conditionals = read_number("XLA_GPU_SIM_REFUSE_CONDITIONALS", "", no_suffix, 0),
      .quiet = read_number("XLA_GPU_SIM_QUIET", "", no_suffix, 0),
      .device_count = read_device_count(),
  };
  if (xg_sim.clock && settings.compute_capability != architecture)
    snprintf(model_fault, sizeof model_fault,
             "the %s is an sm_%d, but the simulator is to be an sm_%d", xg_sim.clock->device.name,
             architecture, settings.compute_capability);
  if (!xg_sim_apply_settings(&settings)) {
    bool is_known = xg_find_data_sheet(settings.compute_capability);
    bad_variable = is_known ? "XLA_GPU_SIM_DRIVER" : "XLA_GPU_SIM_ARCH";
    xg_sim_apply_settings(&defaults);
  }
  int64_t ordinal = read_number("XLA_GPU_SIM_FAIL", "", failure_suffixes, 0);
  xg_sim_arm_failure(llabs(ordinal), ordinal < 0 ? XG_SIM_FAIL_MEMORY : XG_SIM_FAIL_CALL);
}

const char *xg_sim_bad_variable(void) { return bad_variable; }
const char *xg_sim_model_fault(void) { return *model_fault ? model_fault : NULL; }
