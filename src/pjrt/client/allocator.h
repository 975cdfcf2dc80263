// A device's arrays. One that is released stays idle for a while, to be handed out again.
//
// That spares the driver's allocator, and above all it makes addresses repeat: a run on addresses
// that it has had before is one graph launch, while new ones mean updating the graph's nodes.
// All of an array's uses are queued on the device's own stream or done before it is released, so
// the next user needs no wait.
#ifndef XG_PJRT_CLIENT_ALLOCATOR_H
#define XG_PJRT_CLIENT_ALLOCATOR_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "pjrt/base/types.h"

typedef struct pjrt_allocator pjrt_allocator;

typedef struct pjrt_array {
  atomic_int references;
  xg_buffer *buffer;
  void *host_data;        // In place of `buffer`, for an array in the host's memory.
  atomic_bool is_shared;  // With another library, so that it is never overwritten or reused.
  // The rest is the allocator's.
  pjrt_allocator *allocator;
  bool is_reusable;
  uint64_t user;
  int64_t bytes;
  LIST_ENTRY(pjrt_array) of_user;
  TAILQ_ENTRY(pjrt_array) by_age;
} pjrt_array;

typedef struct {
  int64_t bytes_in_use, peak_bytes_in_use, idle_bytes, allocations, largest_bytes;
} pjrt_memory_statistics;

pjrt_allocator *pjrt_allocator_create(xg_device *device);
void pjrt_allocator_destroy(pjrt_allocator *allocator);  // Accepts NULL.
pjrt_memory_statistics pjrt_allocator_statistics(pjrt_allocator *allocator);
void pjrt_allocator_clear_peaks(pjrt_allocator *allocator);
void pjrt_allocator_trim(pjrt_allocator *allocator);  // Frees every idle array.

// `user` is any number that stands for one purpose, such as one result of one executable. It gets
// back the array that it had last, if that is idle.
PJRT_Error *pjrt_array_create(pjrt_allocator *allocator, xg_array_type type, uint64_t user,
                              pjrt_array **out_array);
// Takes a buffer that was made elsewhere. It is destroyed when it is released.
pjrt_array *pjrt_array_adopt(pjrt_allocator *allocator, xg_buffer *buffer);
PJRT_Error *pjrt_array_create_on_host(xg_array_type type, pjrt_array **out_array);

pjrt_array *pjrt_array_retain(pjrt_array *array);
void pjrt_array_release(pjrt_array *array);  // Accepts NULL.

#endif
