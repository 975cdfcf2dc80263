#include "sim/libraries/nccl/mail.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "sim/driver/queues/queue.h"

#define FOLDER_PREFIX "/xla-gpu-sim-"
#define LOCK_PREFIX "rank-"

enum { LONGEST_PARENT = 64, PATH_BYTES = 512 };

typedef struct {
  bool is_local;
  int references, device;
  FILE *lock;
  xg_sim_message *inbox;
} member;

struct xg_sim_world {
  xg_sim_world *next;
  char folder[NCCL_UNIQUE_ID_BYTES];
  bool uses_files;
  int references, rank_count;
  member members[];
};

static xg_sim_world *worlds;
static bool has_proxy;

// An id is the path of the folder, which is made only if a rank turns out to be elsewhere.
CUresult xg_sim_invent_id(ncclUniqueId *out_id) {
  const char *parent = secure_getenv("TMPDIR");
  if (!parent || *parent != '/' || strlen(parent) > LONGEST_PARENT) parent = "/tmp";
  uint64_t bits[2];
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OPERATING_SYSTEM, getrandom(bits, sizeof bits, 0) == sizeof bits,
                    "the system gave no random bits");
  *out_id = (ncclUniqueId){0};
  snprintf(out_id->internal, sizeof out_id->internal,
           "%s" FOLDER_PREFIX "%016" PRIx64 "%016" PRIx64, parent, bits[0], bits[1]);
  return CUDA_SUCCESS;
}

static bool is_our_id(const ncclUniqueId *id) {
  const char *path = id->internal;
  return path[0] == '/' && path[sizeof id->internal - 1] == '\0' &&
         strncmp(strrchr(path, '/'), FOLDER_PREFIX, strlen(FOLDER_PREFIX)) == 0;
}

static xg_sim_world *find_or_add_world(const char *folder, int rank_count) {
  for (xg_sim_world *world = worlds; world; world = world->next)
    if (strcmp(world->folder, folder) == 0) return world;
  xg_sim_world *world = xg_sim_new(sizeof *world + sizeof(member) * (size_t)rank_count);
  *world = (xg_sim_world){.next = worlds, .rank_count = rank_count};
  snprintf(world->folder, sizeof world->folder, "%s", folder);
  return worlds = world;
}

static bool spans_processes(void) {
  for (const xg_sim_world *world = worlds; world; world = world->next)
    if (world->uses_files) return true;
  return false;
}

// Queued work otherwise runs only when this process waits for it. But another process may need it
// sooner, and a collective that was left half done would look stalled.
static void *run_proxy(void *unused) {
  enum { MILLISECOND = 1000000 };
  xg_sim_lock();
  while (worlds) {
    struct timespec pause = {.tv_nsec = spans_processes() ? 2L * MILLISECOND : 20L * MILLISECOND};
    bool has_run = xg_sim_run_ahead();
    xg_sim_unlock();
    if (!has_run) nanosleep(&pause, NULL);
    xg_sim_lock();
  }
  has_proxy = false;
  xg_sim_unlock();
  return unused;
}

static bool start_proxy(void) {
  pthread_t thread;
  if (!has_proxy && pthread_create(&thread, NULL, run_proxy, NULL) == 0)
    has_proxy = pthread_detach(thread) == 0;
  return has_proxy;
}

CUresult xg_sim_join_world(const ncclUniqueId *id, int rank_count, int rank,
                           xg_sim_world **out_world) {
  XG_SIM_REQUIRE(is_our_id(id), "the id is not one that the simulator's ncclGetUniqueId made");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OPERATING_SYSTEM, start_proxy(), "a thread could not be started");
  xg_sim_world *world = find_or_add_world(id->internal, rank_count);
  XG_SIM_REQUIRE(world->rank_count == rank_count, "this id was given for %d ranks, and now for %d",
                 world->rank_count, rank_count);
  XG_SIM_REQUIRE(!world->members[rank].is_local, "rank %d has joined already", rank);
  int device = xg_sim_current_device();
  for (int i = 0; i < rank_count; i++)
    XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, xg_sim_device_of_rank(world, i) != device,
                      "ranks %d and %d are both device %d", i, rank, device);
  world->members[rank] = (member){.is_local = true, .device = device};
  xg_sim_rejoin_world(world, rank);
  *out_world = world;
  return CUDA_SUCCESS;
}

void xg_sim_rejoin_world(xg_sim_world *world, int rank) {
  world->members[rank].references++;
  world->references++;
}

int xg_sim_device_of_rank(const xg_sim_world *world, int rank) {
  return world->members[rank].is_local ? world->members[rank].device : -1;
}

static FILE *open_lock(const xg_sim_world *world, int rank, const char *mode) {
  char path[PATH_BYTES];
  snprintf(path, sizeof path, "%s/" LOCK_PREFIX "%d", world->folder, rank);
  return fopen(path, mode);
}

// The system lets go of a lock when its process ends, however that happens.
bool xg_sim_is_rank_gone(const xg_sim_world *world, int rank) {
  if (world->members[rank].is_local) return world->members[rank].references == 0;
  FILE *lock = open_lock(world, rank, "re");
  bool is_gone = !lock || flock(fileno(lock), LOCK_SH | LOCK_NB) == 0;
  if (lock) fclose(lock);
  return is_gone;
}

static void remove_folder_if_last(const xg_sim_world *world) {
  for (int i = 0; i < world->rank_count; i++)
    if (!xg_sim_is_rank_gone(world, i)) return;
  DIR *folder = opendir(world->folder);
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));)
    unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
  rmdir(world->folder);
}

static void destroy_world(xg_sim_world *world) {
  if (world->uses_files) remove_folder_if_last(world);
  for (int i = 0; i < world->rank_count; i++) {
    for (xg_sim_message *message; (message = world->members[i].inbox); xg_sim_discard(message))
      world->members[i].inbox = message->next;
  }
  xg_sim_world **link = &worlds;
  while (*link != world) link = &(*link)->next;
  *link = world->next;
  free(world);
}

void xg_sim_leave_world(xg_sim_world *world, int rank) {
  member *leaving = &world->members[rank];
  if (--leaving->references == 0 && leaving->lock) fclose(leaving->lock);
  if (--world->references == 0) destroy_world(world);
}

static bool appear_in_folder(xg_sim_world *world, int rank) {
  member *sender = &world->members[rank];
  if (sender->lock) return true;
  world->uses_files = true;
  if (mkdir(world->folder, S_IRWXU) != 0 && errno != EEXIST) return false;
  sender->lock = open_lock(world, rank, "we");
  return sender->lock && flock(fileno(sender->lock), LOCK_EX) == 0;
}

static xg_sim_payload *allocate_payload(size_t size) {
  xg_sim_payload *payload = malloc(sizeof *payload + size);
  if (payload) *payload = (xg_sim_payload){.references = 1, .size = size};
  return payload;
}

xg_sim_payload *xg_sim_new_payload(const void *bytes, size_t size) {
  xg_sim_payload *payload = allocate_payload(size);
  if (payload) memcpy(payload->bytes, bytes, size);
  return payload;
}

void xg_sim_release_payload(xg_sim_payload *payload) {
  if (payload && --payload->references == 0) free(payload);
}

void xg_sim_discard(xg_sim_message *message) {
  if (message) xg_sim_release_payload(message->payload);
  free(message);
}

static void name_file(const xg_sim_world *world, xg_sim_route route, const char *suffix,
                      char out_path[PATH_BYTES]) {
  snprintf(out_path, PATH_BYTES, "%s/%" PRIx64 "-%d-%d-%d-%" PRIu64 "%s", world->folder,
           route.communicator, route.source, route.destination, route.lane, route.serial, suffix);
}

// A file gets its name only when it is whole.
static bool write_file(const xg_sim_world *world, const xg_sim_message *message) {
  char draft[PATH_BYTES], path[PATH_BYTES];
  name_file(world, message->route, ".draft", draft);
  name_file(world, message->route, "", path);
  FILE *file = fopen(draft, "we");
  if (!file) return false;
  const xg_sim_payload *payload = message->payload;
  bool is_whole = fwrite(&message->envelope, sizeof message->envelope, 1, file) == 1 &&
                  (!payload || fwrite(payload->bytes, 1, payload->size, file) == payload->size);
  return fclose(file) == 0 && is_whole && rename(draft, path) == 0;
}

static bool read_contents(FILE *file, xg_sim_message *out_message) {
  struct stat facts;
  if (fstat(fileno(file), &facts) != 0 ||
      fread(&out_message->envelope, sizeof out_message->envelope, 1, file) != 1)
    return false;
  size_t size = (size_t)facts.st_size - sizeof out_message->envelope;
  if (size == 0) return true;
  out_message->payload = allocate_payload(size);
  return out_message->payload && fread(out_message->payload->bytes, 1, size, file) == size;
}

static xg_sim_message *read_file(const xg_sim_world *world, xg_sim_route route) {
  char path[PATH_BYTES];
  name_file(world, route, "", path);
  FILE *file = fopen(path, "re");
  if (!file) return NULL;
  xg_sim_message *message = xg_sim_new(sizeof *message);
  message->route = route;
  bool is_whole = read_contents(file, message);
  fclose(file);
  if (is_whole && unlink(path) == 0) return message;
  xg_sim_discard(message);
  return NULL;
}

bool xg_sim_post(xg_sim_world *world, xg_sim_message message) {
  member *receiver = &world->members[message.route.destination];
  if (!receiver->is_local)
    return appear_in_folder(world, message.route.source) && write_file(world, &message);
  if (message.payload) message.payload->references++;
  message.next = receiver->inbox;
  receiver->inbox = memcpy(xg_sim_new(sizeof message), &message, sizeof message);
  return true;
}

static bool is_same_route(xg_sim_route left, xg_sim_route right) {
  return left.communicator == right.communicator && left.serial == right.serial &&
         left.source == right.source && left.lane == right.lane;
}

// A rank of this process may have written a file too, before the receiver had joined.
xg_sim_message *xg_sim_collect(xg_sim_world *world, xg_sim_route route) {
  xg_sim_message **link = &world->members[route.destination].inbox;
  while (*link && !is_same_route((*link)->route, route)) link = &(*link)->next;
  xg_sim_message *message = *link;
  if (message) *link = message->next;
  return message || !world->uses_files ? message : read_file(world, route);
}
