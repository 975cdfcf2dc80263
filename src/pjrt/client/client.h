// The client: the devices of every process, and what this process keeps for its own.
#ifndef XG_PJRT_CLIENT_CLIENT_H
#define XG_PJRT_CLIENT_CLIENT_H

#include <pthread.h>

#include "pjrt/base/options.h"
#include "pjrt/client/allocator.h"
#include "pjrt/client/event.h"
#include "pjrt/client/peers.h"

#define PJRT_PLATFORM "xlagpu"

typedef enum { PJRT_ON_DEVICE, PJRT_ON_HOST, PJRT_MEMORY_KIND_COUNT } pjrt_memory_kind;
extern const char *const pjrt_memory_kind_names[PJRT_MEMORY_KIND_COUNT];

typedef struct {
  PJRT_Memory base;
  PJRT_Device *device;
  pjrt_memory_kind kind;
  char name[64];
  struct pjrt_attachment *attachments;  // What the framework keeps with it.
} pjrt_memory;

struct PJRT_DeviceDescription {
  int id, process;
  pjrt_device_facts facts;
  char name[32], debug_name[32], compute_capability[16];
  PJRT_NamedValue attributes[5];
};

struct PJRT_Device {
  PJRT_DeviceDescription description;
  PJRT_Client *client;
  pjrt_memory memories[PJRT_MEMORY_KIND_COUNT];
  PJRT_Memory *memory_list[PJRT_MEMORY_KIND_COUNT];
  // The rest exists only once a device of this process is open.
  atomic_bool is_open;
  LIST_ENTRY(PJRT_Device) link;  // Among the open devices of all clients.
  _Atomic int64_t run_id;        // Of the latest run.
  xg_device *handle;
  pjrt_timeline *timeline;
  pjrt_allocator *allocator;
  // So that transfers neither wait for nor delay runs that they have nothing to do with.
  xg_stream upload_stream, download_stream;
  _Atomic int64_t bytes_uploaded;  // On the first of those, since the ticket below.
  _Atomic pjrt_ticket uploads_began;
};

struct PJRT_TopologyDescription {
  PJRT_Client *client;
  PJRT_DeviceDescription **descriptions;
  char *summary;  // What a compiled program depends on.
};

// An executable, as the client knows it.
typedef struct pjrt_resident {
  LIST_ENTRY(pjrt_resident) link;
  xg_executable *executable;
  atomic_bool is_prepared;  // It has its temporaries.
} pjrt_resident;

struct PJRT_Client {
  xg_backend backend;
  pjrt_options options;  // From the environment.
  pjrt_peers peers;
  char *version;
  PJRT_Device **devices;  // By id. Each process's are together.
  PJRT_Device **local_devices;
  int device_count, local_device_count;
  PJRT_Memory **memories;
  PJRT_TopologyDescription topology;
  pthread_mutex_t lock;  // Guards opening a device, and what follows.
  LIST_HEAD(, pjrt_resident) residents;
  pthread_mutex_t communicating;  // Held to queue a run on several devices. Guards what follows.
  struct pjrt_clique *cliques;
};

static inline pjrt_memory *pjrt_memory_of(PJRT_Memory *memory) { return (pjrt_memory *)memory; }

PJRT_Device *pjrt_device_create(PJRT_Client *client, int id, int process,
                                const pjrt_device_facts *facts);
void pjrt_device_destroy(PJRT_Device *device);
bool pjrt_device_is_local(const PJRT_Device *device);
// A GPU gets its context only when it is first used: JAX creates a client of every installed
// plugin.
PJRT_Error *pjrt_device_open(PJRT_Device *device);
const PJRT_Device *pjrt_device_of(const xg_device *handle);  // NULL if no client has it.

// Frees the device's idle arrays, and the temporaries of its executables.
void pjrt_device_trim(PJRT_Device *device);
// If the error is a lack of memory, frees it, trims the device and returns true.
bool pjrt_device_recover(PJRT_Device *device, PJRT_Error *error);
// pjrt_array_create, which tries again after that.
PJRT_Error *pjrt_device_allocate(PJRT_Device *device, xg_array_type type, uint64_t user,
                                 pjrt_array **out_array);

// For the devices with these ids, of which this process's are open. Hold `communicating`. The first
// call for an assignment waits for the other processes that are in it.
PJRT_Error *pjrt_find_communicator(PJRT_Client *client, const int *assignment, int rank_count,
                                   xg_communicator **out_communicator);
// After a run on that communicator has failed. If all of its devices are this process's, and none
// had other work that the failure could have spoiled, they go on with a new communicator.
void pjrt_recover_communicator(PJRT_Client *client, const xg_communicator *communicator);
void pjrt_destroy_communicators(PJRT_Client *client);

// As xg_register_custom_call, for a function whose failure the devices should survive.
xg_status pjrt_register_host_call(const char *target, xg_custom_call_function *function,
                                  void *state);
bool pjrt_is_in_host_call(void);  // Whether this thread is in a callback or a handler.

void pjrt_topology_initialize(PJRT_Client *client);
void pjrt_topology_release(PJRT_Client *client);

void pjrt_bind_client(PJRT_Api *api);
void pjrt_bind_devices(PJRT_Api *api);
void pjrt_bind_topology(PJRT_Api *api);

#endif
