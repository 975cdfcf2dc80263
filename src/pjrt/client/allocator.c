// An idle array is on two lists: its user's, and that of all by age. It never goes to another user
// but by way of the library's pool. Users of one type would otherwise take each other's arrays in
// every step, and their addresses would repeat only after many.
#include "pjrt/client/allocator.h"

#include <inttypes.h>
#include <pthread.h>

enum {
  BUCKET_COUNT = 2048,  // A large model's step has about so many results.
  // Idle arrays may take the device's total past its peak of use by this, and a quarter of that
  // peak. A loop of several executables needs some room, or nothing would repeat.
  SPARE_BYTES = 16 << 20,
  LEAST_IDLE_BYTES = 512,  // What a tiny array counts as, so that their number is bounded too.
};

typedef LIST_HEAD(array_list, pjrt_array) array_list;

struct pjrt_allocator {
  xg_device *device;
  pthread_mutex_t lock;  // Guards what follows.
  array_list by_user[BUCKET_COUNT];
  TAILQ_HEAD(, pjrt_array) by_age;
  pjrt_memory_statistics statistics;
};

static int64_t larger(int64_t left, int64_t right) { return left > right ? left : right; }

static array_list *list_of_user(pjrt_allocator *allocator, uint64_t user) {
  return &allocator->by_user[(user * 0x9e3779b97f4a7c15 >> 32) % BUCKET_COUNT];
}

static void add_idle(pjrt_allocator *allocator, pjrt_array *array) {
  array_list *of_user = list_of_user(allocator, array->user);
  LIST_INSERT_HEAD(of_user, array, of_user);
  TAILQ_INSERT_TAIL(&allocator->by_age, array, by_age);
  allocator->statistics.idle_bytes += larger(array->bytes, LEAST_IDLE_BYTES);
}

static pjrt_array *remove_idle(pjrt_allocator *allocator, pjrt_array *array) {
  LIST_REMOVE(array, of_user);
  TAILQ_REMOVE(&allocator->by_age, array, by_age);
  allocator->statistics.idle_bytes -= larger(array->bytes, LEAST_IDLE_BYTES);
  return array;
}

static pjrt_array *take_idle(pjrt_allocator *allocator, xg_array_type type, uint64_t user) {
  pjrt_array *array = LIST_FIRST(list_of_user(allocator, user));
  while (array && (array->user != user || !pjrt_same_type(xg_buffer_type(array->buffer), type)))
    array = LIST_NEXT(array, of_user);
  return array ? remove_idle(allocator, array) : NULL;
}

static void free_array(pjrt_array *array) {
  xg_buffer_destroy(array->buffer, NULL);
  free(array->host_data);
  free(array);
}

static void free_oldest(pjrt_allocator *allocator, int64_t kept_bytes) {
  for (pjrt_array *array = TAILQ_FIRST(&allocator->by_age), *next;
       array && allocator->statistics.idle_bytes > kept_bytes; array = next) {
    next = TAILQ_NEXT(array, by_age);
    free_array(remove_idle(allocator, array));
  }
}

static void make_room(pjrt_allocator *allocator, int64_t bytes) {
  int64_t in_use = allocator->statistics.bytes_in_use + bytes;
  int64_t peak = larger(allocator->statistics.peak_bytes_in_use, in_use);
  free_oldest(allocator, peak - in_use + peak / 4 + SPARE_BYTES);
}

static void count_use(pjrt_allocator *allocator, pjrt_array *array) {
  pjrt_memory_statistics *statistics = &allocator->statistics;
  atomic_store(&array->references, 1);
  statistics->allocations++;
  statistics->bytes_in_use += array->bytes;
  statistics->peak_bytes_in_use = larger(statistics->peak_bytes_in_use, statistics->bytes_in_use);
  statistics->largest_bytes = larger(statistics->largest_bytes, array->bytes);
}

pjrt_array *pjrt_array_adopt(pjrt_allocator *allocator, xg_buffer *buffer) {
  pjrt_array *array = PJRT_NEW(pjrt_array, 1);
  array->buffer = buffer;
  array->allocator = allocator;
  array->bytes = xg_array_bytes(xg_buffer_type(buffer));
  pthread_mutex_lock(&allocator->lock);
  count_use(allocator, array);
  pthread_mutex_unlock(&allocator->lock);
  return array;
}

PJRT_Error *pjrt_array_create(pjrt_allocator *allocator, xg_array_type type, uint64_t user,
                              pjrt_array **out_array) {
  pthread_mutex_lock(&allocator->lock);
  pjrt_array *array = take_idle(allocator, type, user);
  if (array)
    count_use(allocator, array);
  else
    make_room(allocator, xg_array_bytes(type));
  pthread_mutex_unlock(&allocator->lock);
  if (!array) {
    xg_buffer *buffer = NULL;
    PJRT_TRY(pjrt_from_status(xg_buffer_create(allocator->device, type, NULL, NULL, &buffer)));
    array = pjrt_array_adopt(allocator, buffer);
    array->is_reusable = true;
  }
  array->user = user;
  *out_array = array;
  return NULL;
}

PJRT_Error *pjrt_array_create_on_host(xg_array_type type, pjrt_array **out_array) {
  int64_t bytes = xg_array_bytes(type);
  void *data = malloc((size_t)larger(bytes, 1));
  if (!data)
    return pjrt_fail(PJRT_Error_Code_RESOURCE_EXHAUSTED,
                     "the host has no memory for an array of %" PRId64 " bytes", bytes);
  *out_array = PJRT_NEW(pjrt_array, 1);
  (*out_array)->host_data = data;
  (*out_array)->bytes = bytes;
  atomic_init(&(*out_array)->references, 1);
  return NULL;
}

pjrt_array *pjrt_array_retain(pjrt_array *array) {
  atomic_fetch_add(&array->references, 1);
  return array;
}

void pjrt_array_release(pjrt_array *array) {
  if (!array || atomic_fetch_sub(&array->references, 1) > 1) return;
  pjrt_allocator *allocator = array->allocator;
  bool is_kept = array->is_reusable && !array->is_shared;
  if (allocator) {
    pthread_mutex_lock(&allocator->lock);
    allocator->statistics.bytes_in_use -= array->bytes;
    if (is_kept) add_idle(allocator, array);
    pthread_mutex_unlock(&allocator->lock);
  }
  if (!is_kept) free_array(array);
}

pjrt_allocator *pjrt_allocator_create(xg_device *device) {
  pjrt_allocator *allocator = PJRT_NEW(pjrt_allocator, 1);
  allocator->device = device;
  pthread_mutex_init(&allocator->lock, NULL);
  TAILQ_INIT(&allocator->by_age);
  return allocator;
}

void pjrt_allocator_trim(pjrt_allocator *allocator) {
  pthread_mutex_lock(&allocator->lock);
  free_oldest(allocator, 0);
  pthread_mutex_unlock(&allocator->lock);
}

void pjrt_allocator_destroy(pjrt_allocator *allocator) {
  if (!allocator) return;
  pjrt_allocator_trim(allocator);
  pthread_mutex_destroy(&allocator->lock);
  free(allocator);
}

pjrt_memory_statistics pjrt_allocator_statistics(pjrt_allocator *allocator) {
  pthread_mutex_lock(&allocator->lock);
  pjrt_memory_statistics statistics = allocator->statistics;
  pthread_mutex_unlock(&allocator->lock);
  return statistics;
}

void pjrt_allocator_clear_peaks(pjrt_allocator *allocator) {
  pthread_mutex_lock(&allocator->lock);
  allocator->statistics.peak_bytes_in_use = allocator->statistics.bytes_in_use;
  allocator->statistics.largest_bytes = 0;
  pthread_mutex_unlock(&allocator->lock);
}
