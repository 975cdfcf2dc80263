// PJRT's buffers: a handle that may be deleted or donated, on an array that others may share.
#ifndef XG_PJRT_BUFFERS_BUFFER_H
#define XG_PJRT_BUFFERS_BUFFER_H

#include "pjrt/client/client.h"

struct PJRT_Buffer {
  pjrt_memory *memory;
  xg_array_type type;
  pjrt_ticket ready;
  pthread_mutex_t lock;  // Guards what follows.
  pjrt_array *array;     // NULL once it is deleted.
  pjrt_array *shared;    // The same, while there are external references.
  int external_references;
  int64_t dimensions[];
};

// Takes the reference to the array.
PJRT_Buffer *pjrt_buffer_create(pjrt_memory *memory, xg_array_type type, pjrt_array *array,
                                pjrt_ticket ready);
// Returns a new reference, or NULL if the buffer was deleted.
pjrt_array *pjrt_buffer_hold(PJRT_Buffer *buffer);
PJRT_Error *pjrt_buffer_require(PJRT_Buffer *buffer, pjrt_array **out_array);  // Or an error.
void pjrt_buffer_delete(PJRT_Buffer *buffer);

// The memory that a request names, or else its device's own. It opens the device.
PJRT_Error *pjrt_open_memory(PJRT_Memory *memory, PJRT_Device *device, pjrt_memory **out_memory);

// Queues a copy of dense data into a new array, and returns when the data may be reused.
PJRT_Error *pjrt_upload(PJRT_Device *device, xg_array_type type, const void *data,
                        pjrt_array **out_array);
// Waits for the ticket, and copies an array of the device into a new one on the host.
PJRT_Error *pjrt_download(PJRT_Device *device, const pjrt_array *array, pjrt_ticket ready,
                          pjrt_array **out_array);

void pjrt_bind_buffers(PJRT_Api *api);
void pjrt_bind_transfers(PJRT_Api *api);
// Returns the extension for streams.
PJRT_Extension_Base *pjrt_bind_sharing(PJRT_Api *api);

#endif
