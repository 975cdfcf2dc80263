// PJRT's events. One either follows a ticket, or is a promise that the host fulfils.
#ifndef XG_PJRT_CLIENT_EVENT_H
#define XG_PJRT_CLIENT_EVENT_H

#include "pjrt/client/timeline.h"

// It is urgent if whoever asks for it is likely to wait for it.
PJRT_Event *pjrt_event_of_ticket(pjrt_timeline *timeline, pjrt_ticket ticket, bool is_urgent);
PJRT_Event *pjrt_event_finished(PJRT_Error *error);  // Takes the error, which may be NULL.

// A promise lives until it has been both destroyed and fulfilled. Fulfilling takes the error.
PJRT_Event *pjrt_event_promised(void);
void pjrt_event_fulfil(PJRT_Event *event, PJRT_Error *error);

void pjrt_bind_events(PJRT_Api *api);

#endif
