// A transfer borrows a whole ring from the executor, so threads never wait for each other's copies.
// A chunk's event follows the last copy that uses it, and is awaited before the chunk is reused.
#include "streams/transfer.h"

#include <string.h>

#include "streams/cuda/device.h"

// A chunk takes PCIe some 50 to 200 us, which dwarfs the few microseconds that a copy and its event
// cost. Two would overlap the host's copying with the device's; four also ride out a late thread.
enum { CHUNK_COUNT = 4, CHUNK_BYTES = 2 << 20 };
enum { PIECE_ALIGNMENT = 256 };  // As the device memory at the other end is.

typedef struct {
  char *memory;
  CUevent copied;
  bool in_flight;
} chunk;

typedef struct xg_staging {
  struct xg_staging *next;
  chunk chunks[CHUNK_COUNT];
  int current;
  // What is left of the current chunk for more uploads on the executor's own stream. Sharing a
  // chunk lets hundreds of small arguments go up without one wait.
  int64_t spare_bytes;
} staging;

static staging *borrow_staging(xg_executor *executor) {
  pthread_mutex_lock(&executor->lock);
  staging *ring = executor->idle_staging;
  if (ring) executor->idle_staging = ring->next;
  pthread_mutex_unlock(&executor->lock);
  if (!ring) ring = calloc(1, sizeof *ring);
  if (!ring) abort();
  return ring;
}

static xg_status return_staging(xg_scope *scope, staging *ring, CUstream stream, xg_status status) {
  // After a failure, a copy may be queued with no event behind it.
  if (status) xg_status_free(xg_scope_synchronize(scope, stream));
  pthread_mutex_lock(&scope->executor->lock);
  ring->next = scope->executor->idle_staging;
  scope->executor->idle_staging = ring;
  pthread_mutex_unlock(&scope->executor->lock);
  return status;
}

void xg_staging_release_all(xg_scope *scope) {
  for (staging *ring; (ring = scope->executor->idle_staging);) {
    scope->executor->idle_staging = ring->next;
    for (int i = 0; i < CHUNK_COUNT; i++) {
      XG_RELEASE(scope, cuEventSynchronize, ring->chunks[i].copied);
      XG_RELEASE(scope, cuEventDestroy, ring->chunks[i].copied);
      XG_RELEASE(scope, cuMemFreeHost, ring->chunks[i].memory);
    }
    free(ring);
  }
}

static xg_status await_chunk(xg_scope *scope, chunk *awaited) {
  if (awaited->in_flight) XG_TRY(XG_CUDA(scope, cuEventSynchronize, awaited->copied));
  awaited->in_flight = false;
  return XG_OK;
}

static xg_status mark_in_flight(xg_scope *scope, chunk *used, CUstream stream) {
  used->in_flight = true;
  return XG_CUDA(scope, cuEventRecord, used->copied, stream);
}

// Moves on to the next chunk, and makes sure that the device is done with it.
static xg_status advance(xg_scope *scope, staging *ring) {
  ring->current = (ring->current + 1) % CHUNK_COUNT;
  ring->spare_bytes = 0;
  chunk *next = &ring->chunks[ring->current];
  if (!next->copied) XG_TRY(XG_CUDA(scope, cuEventCreate, &next->copied, CU_EVENT_DISABLE_TIMING));
  if (!next->memory) XG_TRY(xg_scope_allocate_pinned(scope, CHUNK_BYTES, (void **)&next->memory));
  return await_chunk(scope, next);
}

static xg_status upload(xg_scope *scope, staging *ring, xg_device_address destination,
                        const char *source, int64_t bytes, CUstream stream) {
  bool shares_chunks = stream == scope->executor->stream;
  for (int64_t done = 0; done < bytes; done += CHUNK_BYTES) {
    int64_t piece = xg_min(bytes - done, CHUNK_BYTES), spare_bytes = ring->spare_bytes;
    if (!shares_chunks || piece > spare_bytes) {
      XG_TRY(advance(scope, ring));
      spare_bytes = CHUNK_BYTES;
    }
    assert(piece <= spare_bytes);
    chunk *current = &ring->chunks[ring->current];
    char *staged = current->memory + (CHUNK_BYTES - spare_bytes);
    ring->spare_bytes = shares_chunks ? spare_bytes - xg_round_up(piece, PIECE_ALIGNMENT) : 0;
    memcpy(staged, source + done, (size_t)piece);
    XG_TRY(XG_CUDA(scope, cuMemcpyHtoDAsync, destination + done, staged, (size_t)piece, stream));
    XG_TRY(mark_in_flight(scope, current, stream));
  }
  return XG_OK;
}

// Each piece is requested before the one ahead of it is drained.
static xg_status download(xg_scope *scope, staging *ring, char *destination,
                          xg_device_address source, int64_t bytes, CUstream stream) {
  for (int64_t requested = 0; requested < bytes + CHUNK_BYTES; requested += CHUNK_BYTES) {
    chunk *previous = &ring->chunks[ring->current];
    if (requested < bytes) {
      XG_TRY(advance(scope, ring));
      chunk *next = &ring->chunks[ring->current];
      size_t piece = (size_t)xg_min(bytes - requested, CHUNK_BYTES);
      XG_TRY(XG_CUDA(scope, cuMemcpyDtoHAsync, next->memory, source + requested, piece, stream));
      XG_TRY(mark_in_flight(scope, next, stream));
    }
    int64_t drained = requested - CHUNK_BYTES;
    if (drained < 0) continue;
    XG_TRY(await_chunk(scope, previous));
    memcpy(destination + drained, previous->memory, (size_t)xg_min(bytes - drained, CHUNK_BYTES));
  }
  return xg_scope_check_cancelled(scope);
}

xg_status xg_transfer_to_device(xg_executor *executor, xg_device_address destination,
                                const void *source, int64_t bytes, xg_cuda_stream stream) {
  if (bytes == 0) return XG_OK;
  stream = xg_stream_or_own(executor, stream);
  xg_scope scope;
  XG_TRY(xg_scope_enter(executor, stream, &scope));
  staging *ring = borrow_staging(executor);
  xg_status status = upload(&scope, ring, destination, source, bytes, stream);
  return xg_scope_leave(&scope, return_staging(&scope, ring, stream, status));
}

xg_status xg_transfer_to_host(xg_executor *executor, void *destination, xg_device_address source,
                              int64_t bytes, xg_cuda_stream stream) {
  if (bytes == 0) return XG_OK;
  stream = xg_stream_or_own(executor, stream);
  xg_scope scope;
  XG_TRY(xg_scope_enter(executor, stream, &scope));
  staging *ring = borrow_staging(executor);
  xg_status status = download(&scope, ring, destination, source, bytes, stream);
  return xg_scope_leave(&scope, return_staging(&scope, ring, stream, status));
}

xg_status xg_transfer_on_device(xg_executor *executor, xg_device_address destination,
                                xg_device_address source, int64_t bytes, xg_cuda_stream stream) {
  if (bytes == 0) return XG_OK;
  stream = xg_stream_or_own(executor, stream);
  XG_RETURN_ON_STREAM(
      executor, stream, scope,
      XG_CUDA(&scope, cuMemcpyDtoDAsync, destination, source, (size_t)bytes, stream));
}

// An event may be destroyed while a wait for it is queued.
static xg_status order_after(xg_transfer_end later, xg_transfer_end earlier) {
  if (later.executor == earlier.executor && later.stream == earlier.stream) return XG_OK;
  xg_cuda_event event = NULL;
  XG_TRY(xg_executor_create_event(earlier.executor, false, &event));
  xg_status status = xg_executor_record_event(earlier.executor, event, earlier.stream);
  if (!status) status = xg_executor_order_after(later.executor, event, later.stream);
  return xg_status_first(status, xg_executor_destroy_event(earlier.executor, event));
}

// Unlike a plain copy, this needs no access to the peer's memory or its pool.
static xg_status copy_from_peer(xg_transfer_end destination, xg_transfer_end source,
                                int64_t bytes) {
  xg_executor *executor = destination.executor;
  if (executor->context == source.executor->context)
    return xg_transfer_on_device(executor, destination.address, source.address, bytes,
                                 destination.stream);
  CUstream stream = xg_stream_or_own(executor, destination.stream);
  XG_RETURN_ON_STREAM(executor, stream, scope,
                      XG_CUDA(&scope, cuMemcpyPeerAsync, destination.address, executor->context,
                              source.address, source.executor->context, (size_t)bytes, stream));
}

xg_status xg_transfer_between(xg_transfer_end destination, xg_transfer_end source, int64_t bytes) {
  if (destination.executor->driver != source.executor->driver)
    return xg_invalid("cannot copy between a GPU and the simulator: go through the host");
  XG_TRY(xg_executor_check_stream(destination.executor, destination.stream));
  XG_TRY(xg_executor_check_stream(source.executor, source.stream));
  XG_TRY(order_after(destination, source));
  if (bytes > 0 && destination.address != source.address)
    XG_TRY(copy_from_peer(destination, source, bytes));
  return order_after(source, destination);
}
