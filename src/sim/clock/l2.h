// What L2 holds between launches, a buffer at a time, and so what each launch asks of memory.
#ifndef XG_SIM_CLOCK_L2_H
#define XG_SIM_CLOCK_L2_H

#include "core/base/device_parameters.h"

// One launch's use of one buffer.
typedef struct {
  uint64_t address;
  double extent;
  double read_bytes, written_bytes;  // Distinct ones.
  double missed_share;               // Of those, the part that L2 lacked. An output.
  uint64_t user;                     // Tells kernels apart.
} xg_sim_visit;

typedef struct {
  uint64_t address;
  double extent, bytes;  // The bytes that no later launch has used.
  double density;        // Of all that its launch used, in the extent.
  double launch_bytes;   // All that its launch used.
  uint64_t launch, user;
} xg_sim_resident;

enum { XG_SIM_MOST_RESIDENTS = 1024 };

// Zeroed, it is empty.
typedef struct {
  xg_sim_resident residents[XG_SIM_MOST_RESIDENTS];  // The latest last.
  int count;
  uint64_t launches;
  double dirty_share;
} xg_sim_l2;

typedef struct {
  double read_bytes, written_bytes;
} xg_sim_memory_traffic;

xg_sim_memory_traffic xg_sim_visit_l2(xg_sim_l2 *l2, const xg_device_parameters *device,
                                      xg_sim_visit *visits, int count);
// In nanoseconds.
double xg_sim_memory_time(const xg_device_parameters *device, xg_sim_memory_traffic traffic);

#endif
