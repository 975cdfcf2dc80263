// When a device's work is done. All of it is queued on the device's own stream, so one counter
// orders it: a ticket stands for everything that was queued before it was issued, and ticket zero
// is always done. A thread for each device runs the actions that wait for a ticket.
#ifndef XG_PJRT_CLIENT_TIMELINE_H
#define XG_PJRT_CLIENT_TIMELINE_H

#include "pjrt/base/error.h"

typedef struct pjrt_timeline pjrt_timeline;
typedef uint64_t pjrt_ticket;

pjrt_timeline *pjrt_timeline_create(xg_device *device);
void pjrt_timeline_destroy(pjrt_timeline *timeline);  // Waits for its actions. Accepts NULL.

// Waits only if the host is some hundred tickets ahead of the device.
PJRT_Error *pjrt_timeline_issue(pjrt_timeline *timeline, pjrt_ticket *out_ticket);

// After a fault on the device every ticket is done, and those that it may have spoiled fail.
bool pjrt_timeline_is_done(pjrt_timeline *timeline, pjrt_ticket ticket);
PJRT_Error *pjrt_timeline_await(pjrt_timeline *timeline, pjrt_ticket ticket);
void pjrt_timeline_drain(pjrt_timeline *timeline);       // Waits for every ticket so far.
bool pjrt_timeline_is_drained(pjrt_timeline *timeline);  // Every ticket is known to have succeeded.
// Makes later work on another stream wait for the ticket.
PJRT_Error *pjrt_timeline_order(pjrt_timeline *timeline, pjrt_ticket ticket, xg_stream stream);

// The action owns the error. It may run at once, or else on the timeline's thread: as soon as can
// be if it is urgent, and otherwise within about a millisecond of the ticket.
typedef void pjrt_action(PJRT_Error *error, void *state);
void pjrt_timeline_when_done(pjrt_timeline *timeline, pjrt_ticket ticket, bool is_urgent,
                             pjrt_action *action, void *state);

#endif
