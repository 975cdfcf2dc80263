#include "api/compiler/calibration.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/compiler/cache.h"
#include "core/base/device_models.h"
#include "core/files/file.h"
#include "gpu/cost/calibration.h"
#include "streams/calibration/probes.h"
#include "xla_gpu_tools.h"

static const char variable[] = "XLA_GPU_CALIBRATION";

static bool is_off(const char *setting) { return setting && strcmp(setting, "off") == 0; }

// The count tells the partitions of a GPU apart, and forms of it that share a name.
static const char *own_path(xg_arena *arena, const char *directory, const xg_hardware *hardware) {
  xg_text name = {0};
  for (const char *at = hardware->name; *at; at++) {
    bool is_kept = isascii(*at) && isalnum(*at);
    if (is_kept || (name.length && name.data[name.length - 1] != '-'))
      xg_text_append_bytes(&name, is_kept ? at : "-", 1);
  }
  if (name.length && name.data[name.length - 1] == '-') name.data[--name.length] = '\0';
  const char *path = xg_arena_printf(arena, "%s/%s-%d.calibration", directory,
                                     xg_text_string(&name), hardware->multiprocessors);
  xg_text_release(&name);
  return path;
}

// Finding one.

static xg_status apply(xg_arena *arena, xg_device_parameters *device, xg_target *target) {
  if (!device->compute_capability)
    return xg_invalid("it has no compute_capability, so it is no calibration");
  XG_TRY(xg_complete_device_model(device));
  int architecture = xg_architecture_for_device((int)device->compute_capability);
  if (architecture != target->architecture)
    return xg_invalid("it is of an sm_%d, but the target is sm_%d", architecture,
                      target->architecture);
  xg_calibrate_target(arena, target, device);
  return XG_OK;
}

static xg_status apply_file(xg_arena *arena, const char *path, xg_target *target) {
  xg_device_parameters device;
  XG_TRY(xg_device_parameters_read(path, &device));
  return xg_status_annotate(apply(arena, &device, target), "%s", path);
}

// The clock may also play a built-in model, or a file that only varies the H200.
static const char *played_calibration(const xg_hardware *hardware) {
  const char *model = xg_environment_setting("XLA_GPU_SIM_MODEL");
  if (!model || !*hardware->modelled_name || xg_is_built_in_model(model)) return NULL;
  xg_device_parameters given;
  xg_status unreadable = xg_device_parameters_read(model, &given);
  bool is_calibration = !unreadable && given.compute_capability > 0;
  xg_status_free(unreadable);
  return is_calibration ? model : NULL;
}

xg_status xg_apply_calibration(xg_arena *arena, const xg_hardware *hardware, xg_target *target) {
  const char *named = xg_environment_setting(variable);
  if (is_off(named)) return XG_OK;
  if (named) return xg_status_annotate(apply_file(arena, named, target), "%s", variable);
  if (!hardware || xg_architecture_for_device(hardware->architecture) != target->architecture)
    return XG_OK;
  const char *played = played_calibration(hardware);
  if (played) return apply_file(arena, played, target);
  const char *directory = xg_default_cache_directory(arena);
  const char *path = directory ? own_path(arena, directory, hardware) : NULL;
  if (!path || access(path, F_OK) != 0) return XG_OK;
  return xg_status_annotate(apply_file(arena, path, target),
                            "remove this calibration, or run xla-gpu-run --calibrate again");
}

// Making one.

static xg_status choose_destination(xg_arena *arena, const xg_hardware *hardware,
                                    const char **path) {
  const char *named = xg_environment_setting(variable);
  if (!*path && !is_off(named)) *path = named;
  if (*path) return XG_OK;
  const char *directory = xg_default_cache_directory(arena);
  if (!directory)
    return xg_invalid("there is no cache folder for the calibration: set HOME, or name a file");
  *path = own_path(arena, directory, hardware);
  return xg_make_directories(directory, S_IRWXU);
}

static void print_calibration(xg_text *text, const xg_hardware *hardware,
                              xg_device_parameters *found) {
  bool is_predicted = hardware->platform == XG_PLATFORM_SIMULATOR;
  if (is_predicted)
    snprintf(found->name, sizeof found->name, "%.40s (predicted)", hardware->modelled_name);
  else
    snprintf(found->name, sizeof found->name, "%.48s (calibrated)", hardware->name);
  xg_text_printf(text, "# %s by xla-gpu " XG_VERSION ", with a driver for CUDA %d.%d.\n",
                 is_predicted ? "Predicted by the simulator's clock, not measured. Calibrated"
                              : "Measured on a GPU",
                 hardware->driver_version / 1000, hardware->driver_version % 1000 / 10);
  xg_text_append(text, "# What is not listed comes from data sheets, or from an H200.\n");
  xg_device_parameters_print(text, found);
}

static xg_status calibrate(xg_arena *arena, xg_executor *executor, const char **path,
                           xg_text *text) {
  const xg_hardware *hardware = xg_executor_hardware(executor);
  xg_device_parameters found;
  XG_TRY(xg_probe_device(executor, &found));
  print_calibration(text, hardware, &found);
  XG_TRY(choose_destination(arena, hardware, path));
  return xg_file_replace(*path, text->data, text->length);
}

xg_status xg_calibrate(xg_device *device, const char *path, char **out_text, char **out_path) {
  if (out_text) *out_text = NULL;
  if (out_path) *out_path = NULL;
  XG_REQUIRE(device);
  xg_arena arena = {0};
  xg_text text = {0}, written = {0};
  xg_status status = calibrate(&arena, device->executor, &path, &text);
  if (!status) xg_text_append(&written, path);
  if (!status && out_text) *out_text = xg_hand_over_text(&text);
  if (!status && out_path) *out_path = xg_hand_over_text(&written);
  xg_text_release(&text);
  xg_text_release(&written);
  xg_arena_release(&arena);
  return status;
}
