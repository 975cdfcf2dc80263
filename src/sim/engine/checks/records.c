#include "sim/engine/checks/records.h"

#include <inttypes.h>
#include <stdio.h>

xg_sim_place_name xg_sim_name_place(const xg_sim_warp *warp, const xg_sim_access *access,
                                    uint64_t address) {
  xg_sim_place_name name;
  const xg_sim_allocation *allocation = access->allocation;
  if (allocation) {
    snprintf(name.text, sizeof name.text,
             "offset %" PRIu64 " of a global allocation of %" PRIu64 " bytes",
             address - allocation->range.begin, allocation->range.end - allocation->range.begin);
    return name;
  }
  xg_sim_variable variable = xg_sim_variable_near(warp->machine, XG_SIM_SHARED, address);
  char owner[48] = "";
  if (access->owner != warp->block)
    snprintf(owner, sizeof owner, " (of the block of rank %u)", access->owner->rank);
  snprintf(name.text, sizeof name.text, "offset %" PRIu64 " of %.48s%s%s",
           address - variable.range.begin, variable.name,
           variable.range.begin == XG_SIM_DYNAMIC_SHARED_BASE ? "" : " in shared memory", owner);
  return name;
}

void xg_sim_blame_race(const xg_sim_warp *warp, uint32_t lane, const char *verb,
                       xg_sim_place_name place, const char *earlier_verb, uint64_t earlier) {
  static const char *const company[] = {"", " and other lanes of that warp",
                                        " and other warps of that block", " and other blocks"};
  xg_sim_moment moment = moment_of(earlier);
  if (moment.block & XG_SIM_COPYING_BLOCK)
    xg_sim_raise(
        warp, lane, XG_SIM_FAULT_RACE,
        "data race: it %s %s, which an asynchronous copy reads, and no wait orders the two", verb,
        place.text);
  xg_sim_thread_name other = xg_sim_name_thread(warp->machine, moment.block, moment.thread);
  if (moment.time == XG_SIM_IN_FLIGHT)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
                 "data race: it %s %s before %s has waited for the bulk copy that writes it", verb,
                 place.text, other.text);
  xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
               "data race: it %s %s, which was %s by %s%s, and nothing orders the two", verb,
               place.text, earlier_verb, other.text, company[moment.spread]);
}
