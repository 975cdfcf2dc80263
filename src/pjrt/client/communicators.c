// A client has one communicator for each order of devices that a run has used.
#include <inttypes.h>

#include "pjrt/client/client.h"

typedef struct pjrt_clique {
  struct pjrt_clique *next;
  xg_communicator *communicator;
  int rank_count;
  int assignment[];
} clique;

// The process that has rank zero makes the id, and the others find it under a key of the devices.
static PJRT_Error *agree_on_id(PJRT_Client *client, const char *key, PJRT_Device *first,
                               xg_communicator_id *out_id) {
  if (pjrt_device_is_local(first)) {
    PJRT_TRY(pjrt_from_status(xg_communicator_create_id(first->handle, out_id)));
    return pjrt_peers_put(&client->peers, key, out_id, sizeof *out_id);
  }
  pjrt_message value = {0};
  PJRT_TRY(pjrt_peers_get(&client->peers, key, &value));
  if (value.size == sizeof *out_id) memcpy(out_id, value.data, sizeof *out_id);
  free(value.data);
  return value.size == sizeof *out_id ? NULL : pjrt_invalid("%s is not a communicator's id", key);
}

static PJRT_Error *join(PJRT_Client *client, clique *joined) {
  xg_device **handles = PJRT_NEW(xg_device *, joined->rank_count);
  int *ranks = PJRT_NEW(int, joined->rank_count), count = 0;
  for (int rank = 0; rank < joined->rank_count; rank++) {
    const PJRT_Device *device = client->devices[joined->assignment[rank]];
    if (!pjrt_device_is_local(device)) continue;
    handles[count] = device->handle;
    ranks[count++] = rank;
  }
  xg_communicator_id id = {0};
  xg_communicator_options options = {.struct_size = sizeof options,
                                     .timeout_seconds = (double)client->options.timeout_seconds,
                                     .id = count < joined->rank_count ? &id : NULL,
                                     .rank_count = joined->rank_count,
                                     .ranks = ranks};
  uint64_t hash = pjrt_hash(0, joined->assignment, sizeof(int) * (size_t)joined->rank_count);
  char *key = pjrt_format("communicator/%016" PRIx64, hash);
  PJRT_Error *error =
      options.id ? agree_on_id(client, key, client->devices[joined->assignment[0]], &id) : NULL;
  if (!error)
    error =
        pjrt_from_status(xg_communicator_create(handles, count, &options, &joined->communicator));
  free(key);
  free(handles);
  free(ranks);
  return error;
}

PJRT_Error *pjrt_find_communicator(PJRT_Client *client, const int *assignment, int rank_count,
                                   xg_communicator **out_communicator) {
  size_t bytes = sizeof(int) * (size_t)rank_count;
  clique *found = client->cliques;
  while (found &&
         (found->rank_count != rank_count || memcmp(found->assignment, assignment, bytes) != 0))
    found = found->next;
  if (!found) {
    found = pjrt_allocate(1, sizeof *found + bytes);
    *found = (clique){.next = client->cliques, .rank_count = rank_count};
    memcpy(found->assignment, assignment, bytes);
    client->cliques = found;
  }
  if (!found->communicator) PJRT_TRY(join(client, found));
  *out_communicator = found->communicator;
  return NULL;
}

void pjrt_recover_communicator(PJRT_Client *client, const xg_communicator *communicator) {
  clique *failed = client->cliques;
  while (failed->communicator != communicator) failed = failed->next;
  bool was_aborted = false;
  for (int rank = 0; rank < failed->rank_count; rank++) {
    const PJRT_Device *device = client->devices[failed->assignment[rank]];
    if (!pjrt_device_is_local(device) || !pjrt_timeline_is_drained(device->timeline)) return;
    xg_status status = xg_stream_synchronize(device->handle, NULL);
    was_aborted |= status != XG_OK;
    xg_status_free(status);
  }
  if (!was_aborted) return;
  for (int rank = 0; rank < failed->rank_count; rank++)
    xg_device_resume(client->devices[failed->assignment[rank]]->handle);
  xg_communicator_destroy(failed->communicator);
  failed->communicator = NULL;
}

void pjrt_destroy_communicators(PJRT_Client *client) {
  for (clique *each = client->cliques, *next; each; each = next) {
    next = each->next;
    xg_communicator_destroy(each->communicator);
    free(each);
  }
}
