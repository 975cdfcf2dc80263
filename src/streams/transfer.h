// The transfer manager. Host memory is pageable, so data passes in chunks through a ring of pinned
// staging buffers: the host fills or drains one while the device copies another.
// Thread-safe. A NULL stream means the executor's own.
#ifndef XG_STREAMS_TRANSFER_H
#define XG_STREAMS_TRANSFER_H

#include "streams/executor.h"

// Returns once `source` may be reused. The data arrives in the order of `stream`.
xg_status xg_transfer_to_device(xg_executor *executor, xg_device_address destination,
                                const void *source, int64_t bytes, xg_cuda_stream stream);
// Reads after the work that is already on `stream`, and returns when the data is in place.
xg_status xg_transfer_to_host(xg_executor *executor, void *destination, xg_device_address source,
                              int64_t bytes, xg_cuda_stream stream);

// Only queues work.
xg_status xg_transfer_on_device(xg_executor *executor, xg_device_address destination,
                                xg_device_address source, int64_t bytes, xg_cuda_stream stream);

typedef struct {
  xg_executor *executor;
  xg_device_address address;
  xg_cuda_stream stream;
} xg_transfer_end;

// Queues a copy on one device or between two, after the work on both streams and before their next.
xg_status xg_transfer_between(xg_transfer_end destination, xg_transfer_end source, int64_t bytes);

#endif
