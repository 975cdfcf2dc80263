#include "core/base/simulator_control.h"

#include <stdio.h>

#include "sim/clock/clock.h"
#include "sim/driver/context.h"
#include "sim/driver/counters.h"
#include "sim/driver/handles.h"
#include "sim/driver/queues/event.h"
#include "sim/driver/settings.h"

static void get_settings(xg_sim_settings *out_settings) {
  xg_sim_lock();
  *out_settings = xg_sim.settings;
  xg_sim_unlock();
}

static bool set_settings(const xg_sim_settings *settings) {
  xg_sim_lock();
  bool is_valid = xg_sim_apply_settings(settings);
  xg_sim_unlock();
  return is_valid;
}

static void get_counters(xg_sim_totals *out_totals) {
  xg_sim_lock();
  *out_totals = xg_sim.totals;
  xg_sim_unlock();
}

static bool get_kernel_counters(int index, xg_sim_kernel_counters *out_counters) {
  xg_sim_lock();
  const xg_sim_kernel_record *record = xg_sim_launched_kernel(index);
  if (record) {
    snprintf(out_counters->name, sizeof out_counters->name, "%s", record->name);
    out_counters->work = record->work;
  }
  xg_sim_unlock();
  return record != NULL;
}

static void clear_counters(void) {
  xg_sim_lock();
  xg_sim_clear_counters();
  xg_sim_unlock();
}

static size_t describe_fault(char *out_text, size_t capacity) {
  xg_sim_lock();
  bool is_sticky = xg_sim.sticky_error != CUDA_SUCCESS;
  int length = snprintf(out_text, capacity, "%s",
                        is_sticky ? xg_sim.sticky_fault.message : xg_sim_this_thread()->refusal);
  xg_sim_unlock();
  return length;
}

static void fail_call(int64_t ordinal, xg_sim_failure failure) {
  xg_sim_lock();
  xg_sim_arm_failure(ordinal, failure);
  xg_sim_unlock();
}

static const char *failed_call(void) {
  xg_sim_lock();
  const char *call = xg_sim_failed_call();
  xg_sim_unlock();
  return call;
}

static void reset(void) {
  xg_sim_lock();
  xg_sim_end_context();
  xg_sim_close_handles(false);
  xg_sim_release_kernel_records();
  xg_sim_forget_threads();
  xg_sim = (xg_sim_state){0};
  xg_sim_read_environment();
  xg_sim_unlock();
}

static const char *modelled_device(void) {
  xg_sim_lock();
  const char *name = xg_sim.clock ? xg_sim.clock->device.name : NULL;
  xg_sim_unlock();
  return name;
}

static bool get_prediction(void *event, xg_sim_prediction *out_prediction) {
  xg_sim_lock();
  *out_prediction = xg_sim_work_before(event);
  xg_sim_unlock();
  return out_prediction->seconds > 0;
}

const xg_sim_control_table *xg_sim_control(void) {
  static const xg_sim_control_table table = {
      .struct_size = sizeof table,
      .get_settings = get_settings,
      .set_settings = set_settings,
      .get_counters = get_counters,
      .get_kernel_counters = get_kernel_counters,
      .clear_counters = clear_counters,
      .describe_fault = describe_fault,
      .fail_call = fail_call,
      .failed_call = failed_call,
      .reset = reset,
      .modelled_device = modelled_device,
      .get_prediction = get_prediction,
  };
  return &table;
}
