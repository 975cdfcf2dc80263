// The other processes of a job, as the framework's key-value store reaches them.
#ifndef XG_PJRT_CLIENT_PEERS_H
#define XG_PJRT_CLIENT_PEERS_H

#include "pjrt/base/protobuf.h"

typedef struct {
  int process, process_count;
  int generation;  // How many clients each process has had before, whose keys are still there.
  PJRT_KeyValueGetCallback get;
  PJRT_KeyValuePutCallback put;
  void *get_state, *put_state;
  double timeout_seconds;
} pjrt_peers;

// What every process knows of a device.
typedef struct {
  char model[128];
  int ordinal, compute_capability, multiprocessors;
  int64_t memory_bytes;
} pjrt_device_facts;

PJRT_Error *pjrt_peers_put(const pjrt_peers *peers, const char *key, const void *value,
                           size_t size);
// Waits until some process has put it. The caller frees the value's data.
PJRT_Error *pjrt_peers_get(const pjrt_peers *peers, const char *key, pjrt_message *out_value);

PJRT_Error *pjrt_publish_devices(const pjrt_peers *peers, const pjrt_device_facts *devices,
                                 int count);
// The caller frees the list.
PJRT_Error *pjrt_fetch_devices(const pjrt_peers *peers, int process,
                               pjrt_device_facts **out_devices, int *out_count);

#endif
