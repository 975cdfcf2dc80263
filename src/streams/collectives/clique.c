#include "streams/collectives/clique.h"

#include <string.h>

#include "streams/collectives/member.h"
#include "streams/collectives/workers.h"

static_assert(sizeof(ncclUniqueId) == XG_CLIQUE_ID_BYTES, "an id is NCCL's own");

static xg_status create_id(const xg_nccl *nccl, char *out_id) {
  ncclUniqueId id;
  XG_TRY(xg_nccl_check(nccl, nccl->ncclGetUniqueId(&id)));
  memcpy(out_id, &id, sizeof id);
  return XG_OK;
}

xg_status xg_clique_create_id(xg_executor *executor, char out_id[XG_CLIQUE_ID_BYTES]) {
  const xg_nccl *nccl = NULL;
  XG_TRY(xg_nccl_load(executor, &nccl));
  XG_RETURN_IN_SCOPE(executor, scope, create_id(nccl, out_id));
}

static xg_status equip_in_scope(xg_scope *scope, xg_clique_member *member) {
  void *word = NULL;
  XG_TRY(XG_CUDA(scope, cuEventCreate, &member->last_run, CU_EVENT_DISABLE_TIMING));
  XG_TRY(XG_CUDA(scope, cuMemHostAlloc, &word, sizeof(atomic_uint), CU_MEMHOSTALLOC_DEVICEMAP));
  member->progress = word;
  atomic_init(member->progress, XG_NO_NEWS);
  return XG_CUDA(scope, cuMemHostGetDevicePointer, &member->progress_on_device, word, 0);
}

static xg_status equip(xg_clique_member *member) {
  XG_RETURN_IN_SCOPE(member->executor, scope, equip_in_scope(&scope, member));
}

typedef struct {
  xg_clique *clique;
  const char *id;
} joining;

static xg_status join_in_context(xg_clique_member *member, const char *id) {
  XG_RETURN_IN_SCOPE(member->executor, scope, xg_member_join(member, id));
}

static xg_status join(int index, void *state) {
  const joining *job = state;
  xg_clique_member *member = &job->clique->members[index];
  xg_status status =
      xg_status_annotate(join_in_context(member, job->id), "joining as rank %d of %d", member->rank,
                         job->clique->rank_count);
  if (status) xg_clique_abort(job->clique, status);
  return status;
}

static xg_status start(xg_clique *clique, const char *id) {
  for (int i = 0; i < clique->member_count; i++) XG_TRY(equip(&clique->members[i]));
  XG_TRY(xg_workers_start(clique->member_count, &clique->workers));
  XG_TRY(xg_clique_run_on_each(clique, join, &(joining){clique, id}));
  return xg_watchdog_start(clique);
}

static xg_clique *allocate_clique(const xg_clique_options *options, const xg_nccl *nccl) {
  xg_clique *clique = calloc(1, sizeof *clique);
  xg_clique_member *members = calloc((size_t)options->member_count, sizeof *members);
  if (!clique || !members) abort();
  *clique = (xg_clique){.nccl = nccl,
                        .members = members,
                        .member_count = options->member_count,
                        .rank_count = options->rank_count,
                        .timeout_seconds = options->timeout_seconds};
  pthread_mutex_init(&clique->lock, NULL);
  pthread_cond_init(&clique->closing, NULL);
  for (int i = 0; i < clique->member_count; i++) {
    members[i] = (xg_clique_member){
        .clique = clique, .executor = options->executors[i], .rank = options->ranks[i]};
    pthread_mutex_init(&members[i].lock, NULL);
  }
  return clique;
}

xg_status xg_clique_create(const xg_clique_options *options, xg_clique **out_clique) {
  const xg_nccl *nccl = NULL;
  XG_TRY(xg_nccl_load(options->executors[0], &nccl));
  xg_clique *clique = allocate_clique(options, nccl);
  xg_status status = start(clique, options->id);
  if (status)
    xg_clique_destroy(clique);
  else
    *out_clique = clique;
  return status;
}

static xg_status release_in_scope(xg_scope *scope, xg_clique_member *member) {
  XG_RELEASE(scope, cuEventDestroy, member->last_run);
  xg_lock_out_captures();
  XG_RELEASE(scope, cuMemFreeHost, (void *)member->progress);
  xg_unlock_captures();
  return XG_OK;
}

static xg_status release_member(xg_clique_member *member) {
  xg_arena_release(&member->arena);
  pthread_mutex_destroy(&member->lock);
  XG_RETURN_IN_SCOPE(member->executor, scope, release_in_scope(&scope, member));
}

// If a thread is stuck inside NCCL, the clique is left to it.
void xg_clique_destroy(xg_clique *clique) {
  if (!clique) return;
  xg_watchdog_stop(clique);
  bool has_ended = true;
  for (int i = 0; i < clique->member_count; i++) xg_member_retire(&clique->members[i]);
  for (int i = 0; i < clique->member_count; i++)
    has_ended &= xg_member_await_retirement(&clique->members[i]);
  if (!has_ended) return;
  xg_workers_stop(clique->workers);
  for (int i = 0; i < clique->member_count; i++)
    xg_status_free(release_member(&clique->members[i]));
  xg_status_free(clique->failure);
  pthread_cond_destroy(&clique->closing);
  pthread_mutex_destroy(&clique->lock);
  free(clique->members);
  free(clique);
}

xg_clique_member *xg_clique_member_at(xg_clique *clique, int index) {
  return &clique->members[index];
}

xg_status xg_clique_run_on_each(xg_clique *clique, xg_member_work *work, void *state) {
  return xg_workers_run(clique->workers, work, state);
}

// The devices learn of it first, so that no wait takes an aborted collective for a finished one.
// Until the watchdog starts, they have been given no work.
void xg_clique_abort(xg_clique *clique, xg_status cause) {
  xg_status none = XG_OK,
            failure = xg_status_annotate(xg_status_copy(cause), "the communicator was aborted");
  if (!atomic_compare_exchange_strong(&clique->failure, &none, failure)) {
    xg_status_free(failure);
    return;
  }
  for (int i = 0; clique->has_watchdog && i < clique->member_count; i++)
    xg_executor_fail(clique->members[i].executor, xg_status_copy(failure));
  for (int i = 0; i < clique->member_count; i++) xg_member_retire(&clique->members[i]);
}

xg_status xg_clique_check(xg_clique *clique) {
  return xg_status_copy(atomic_load(&clique->failure));
}
