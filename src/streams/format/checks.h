// What the checks of a plan share. A plan may come from a damaged file, so no size is trusted.
#ifndef XG_STREAMS_FORMAT_CHECKS_H
#define XG_STREAMS_FORMAT_CHECKS_H

#include "core/base/status.h"
#include "streams/plan.h"

#define XG_VALIDATE(condition, ...)                   \
  do {                                                \
    if (!(condition)) return xg_invalid(__VA_ARGS__); \
  } while (0)

static inline bool xg_within(int64_t value, int64_t low, int64_t high) {
  return low <= value && value <= high;
}

// For non-negative numbers. Whatever overflows stays larger than any buffer.
static inline int64_t xg_saturating_multiply(int64_t left, int64_t right) {
  int64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? INT64_MAX : product;
}

static inline int64_t xg_saturating_add(int64_t left, int64_t right) {
  return left > INT64_MAX - right ? INT64_MAX : left + right;
}

static inline xg_status xg_check_holds(const xg_step *step, int buffer, int64_t bytes) {
  XG_VALIDATE(bytes <= step->buffers[buffer].size, "buffer %d is too small", buffer);
  return XG_OK;
}

static inline xg_status xg_check_written(const xg_step *step, int buffer, int64_t bytes) {
  xg_space space = step->buffers[buffer].space;
  XG_VALIDATE(
      space != XG_SPACE_ARGUMENT && space != XG_SPACE_CONSTANT && space != XG_SPACE_CANCELLATION,
      "buffer %d is read-only", buffer);
  return xg_check_holds(step, buffer, bytes);
}

// In launch_validation.c.
xg_status xg_check_kernel(const xg_plan *plan, const xg_plan_kernel *kernel);
xg_status xg_check_kernel_step(const xg_plan *plan, const xg_step *step);

// In collective_validation.c.
xg_status xg_check_ranks(const xg_plan *plan);  // Of one that has a distribution.
xg_status xg_check_collective_step(const xg_plan *plan, const xg_step *step);

#endif
