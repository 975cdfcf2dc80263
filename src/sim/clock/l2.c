// A launch is taken to sweep all its buffers side by side, from start to end. A byte is still in L2
// if few other bytes were used since its last use. Stores reach memory only when their lines are
// evicted, so it is the launch that evicts them which pays.
#include "sim/clock/l2.h"

#include <math.h>
#include <string.h>

static double bytes_of(const xg_sim_visit *visit) {
  return fmax(visit->read_bytes, visit->written_bytes);
}

// The share of a resident that is found, with `later` bytes between its launch and this one.
static double surviving_share(const xg_device_parameters *device, const xg_sim_resident *resident,
                              double later, double launch_bytes) {
  enum { POINTS = 8 };
  double sum = 0;
  for (int i = 0; i < POINTS; i++) {
    double place = (i + 0.5) / POINTS;
    double distance = (1 - place) * resident->launch_bytes + later + place * launch_bytes;
    double kept =
        (device->l2_lost_bytes - distance) / (device->l2_lost_bytes - device->l2_kept_bytes);
    sum += fmin(fmax(kept, 0), 1);
  }
  return sum / POINTS;
}

// Extents come from samples, so two that begin together are taken to be the same. But where two
// kernels each use only a part of one, the parts are taken to be unrelated.
static double common_bytes(const xg_sim_resident *resident, const xg_sim_visit *visit) {
  if (resident->address == visit->address) {
    double density = fmax(resident->density, bytes_of(visit) / visit->extent);
    return fmin(resident->bytes, bytes_of(visit)) *
           (resident->user == visit->user ? 1 : fmin(density, 1));
  }
  double offset = (double)(int64_t)(visit->address - resident->address);
  double overlap = fmin(resident->extent, offset + visit->extent) - fmax(offset, 0);
  if (overlap <= 0) return 0;
  return overlap * fmin(resident->bytes / resident->extent, bytes_of(visit) / visit->extent);
}

// Takes what is found out of the residents, since it is about to join them as the latest.
static void look_for(xg_sim_l2 *l2, const xg_device_parameters *device, const double *later,
                     double launch_bytes, xg_sim_visit *visit) {
  double wanted = bytes_of(visit), found = 0;
  for (int i = l2->count - 1; i >= 0 && wanted > 0; i--) {
    xg_sim_resident *resident = &l2->residents[i];
    double common = fmin(common_bytes(resident, visit), wanted);
    if (common <= 0) continue;
    found += common * surviving_share(device, resident, later[i], launch_bytes);
    wanted -= common;
    resident->bytes -= common;
  }
  visit->missed_share = found > 0 ? fmax(1 - found / bytes_of(visit), 0) : 1;
}

// For each resident, the bytes of later launches.
static void measure_depths(const xg_sim_l2 *l2, double *out_later) {
  double later = 0, total = 0;
  for (int i = l2->count - 1; i >= 0; i--) {
    if (i + 1 < l2->count && l2->residents[i].launch != l2->residents[i + 1].launch) later = total;
    out_later[i] = later;
    total += l2->residents[i].bytes;
  }
}

static void admit(xg_sim_l2 *l2, const xg_device_parameters *device, const double *later,
                  double launch_bytes, const xg_sim_visit *visits, int count) {
  int kept = 0;
  count = (int)xg_min(count, XG_SIM_MOST_RESIDENTS);
  for (int i = (int)xg_max(l2->count + count - XG_SIM_MOST_RESIDENTS, 0); i < l2->count; i++)
    if (l2->residents[i].bytes >= 1 && later[i] < device->l2_lost_bytes)
      l2->residents[kept++] = l2->residents[i];
  l2->launches++;
  for (int i = 0; i < count; i++)
    l2->residents[kept++] =
        (xg_sim_resident){visits[i].address,    visits[i].extent,
                          bytes_of(&visits[i]), bytes_of(&visits[i]) / fmax(visits[i].extent, 1),
                          launch_bytes,         l2->launches,
                          visits[i].user};
  l2->count = kept;
}

xg_sim_memory_traffic xg_sim_visit_l2(xg_sim_l2 *l2, const xg_device_parameters *device,
                                      xg_sim_visit *visits, int count) {
  double later[XG_SIM_MOST_RESIDENTS], launch_bytes = 0, written = 0, evicted = 0;
  measure_depths(l2, later);
  for (int i = 0; i < count; i++) launch_bytes += bytes_of(&visits[i]);
  xg_sim_memory_traffic traffic = {0};
  for (int i = 0; i < count; i++) {
    look_for(l2, device, later, launch_bytes, &visits[i]);
    traffic.read_bytes += visits[i].missed_share * visits[i].read_bytes;
    evicted += visits[i].missed_share * bytes_of(&visits[i]);
    written += visits[i].written_bytes;
  }
  admit(l2, device, later, launch_bytes, visits, count);
  // Earlier launches' lines go first, and then this one's own.
  double capacity = device->l2_kept_bytes, own_share = written / fmax(launch_bytes, 1);
  double old = fmin(evicted, capacity);
  traffic.written_bytes = old * l2->dirty_share + (evicted - old) * own_share;
  l2->dirty_share += fmin(launch_bytes / capacity, 1) * (own_share - l2->dirty_share);
  return traffic;
}

double xg_sim_memory_time(const xg_device_parameters *device, xg_sim_memory_traffic traffic) {
  double bytes = traffic.read_bytes + traffic.written_bytes;
  double mixed = 4 * traffic.read_bytes * traffic.written_bytes / fmax(bytes, 1);
  return (bytes + device->turnaround_share * mixed) / device->memory_bandwidth;
}
