// What the plugin takes from a serialized CompileOptionsProto.
#ifndef XG_PJRT_EXECUTABLES_SETTINGS_H
#define XG_PJRT_EXECUTABLES_SETTINGS_H

#include "pjrt/client/client.h"

typedef struct {
  pjrt_message serialized;
  pjrt_options options;
  int replica_count, partition_count;
  // The id of the device of each rank, which is replica * partition_count + partition. NULL for a
  // portable executable, whose every run names its device.
  int *assignment;
  char *host_results;  // The indices of those that go to the host's memory, as "0,2". May be NULL.
} pjrt_settings;

// The caller releases the settings, after a failure too.
PJRT_Error *pjrt_settings_read(const PJRT_Client *client, pjrt_span serialized,
                               pjrt_settings *out_settings);
void pjrt_settings_release(pjrt_settings *settings);

static inline int pjrt_rank_count(const pjrt_settings *settings) {
  return settings->replica_count * settings->partition_count;
}

pjrt_message pjrt_serialize_assignment(const pjrt_settings *settings);  // A DeviceAssignmentProto.

#endif
