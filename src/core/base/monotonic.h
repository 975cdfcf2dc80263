// The time for measuring intervals, which changes of the date do not affect.
#ifndef XG_CORE_BASE_MONOTONIC_H
#define XG_CORE_BASE_MONOTONIC_H

#include <time.h>

static inline double xg_monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
