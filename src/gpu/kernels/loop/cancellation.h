// A loop inside one kernel that may run for long asks now and then whether it has been cancelled.
#ifndef XG_GPU_KERNELS_LOOP_CANCELLATION_H
#define XG_GPU_KERNELS_LOOP_CANCELLATION_H

#include "gpu/kernels/elemental/elemental.h"

// Adds the loop's time to the section, and decides whether it must ask. A loop that depends on its
// data has a count of -1. One trip of it counts, as outside a kernel, so that estimates compare.
static inline void xg_time_trips(xg_section *section, int64_t trip_count, double trip_seconds) {
  // About the longest wait that a person does not notice.
  const double longest_uncancellable_seconds = 0.05;
  section->extra_seconds = (double)(trip_count < 0 ? 1 : trip_count) * trip_seconds;
  section->is_cancellable =
      trip_count < 0 || section->extra_seconds > longest_uncancellable_seconds;
}

// Without a count, the number of a trip only paces the polls, and may wrap.
static inline xg_value xg_first_trip(xg_kernel *kernel, int64_t trip_count) {
  return xg_integer(kernel, trip_count < 0 ? XG_U32 : xg_index_type(trip_count), 0);
}

// An answer comes from the host's memory, in about the time of a few trips, so this costs under 1%.
static inline xg_value xg_is_time_to_poll(xg_kernel *kernel, xg_value trip) {
  enum { TRIPS_PER_POLL = 1024 };
  return xg_compare_integer(kernel, XG_EQ, xg_and_integer(kernel, trip, TRIPS_PER_POLL - 1),
                            TRIPS_PER_POLL - 1);
}

#endif
