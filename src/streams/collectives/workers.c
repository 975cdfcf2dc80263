#include "streams/collectives/workers.h"

#include <pthread.h>
#include <string.h>

struct xg_workers {
  pthread_mutex_t lock;
  pthread_cond_t job_posted, job_done;
  int64_t job;           // Counts them.
  xg_member_work *work;  // NULL tells the threads to end.
  void *state;
  int count, numbered, unfinished;
  xg_status status;
  pthread_t threads[];
};

static void *serve(void *argument) {
  xg_workers *workers = argument;
  pthread_mutex_lock(&workers->lock);
  int index = workers->numbered++;
  for (int64_t done = 0;; done++) {
    while (workers->job == done) pthread_cond_wait(&workers->job_posted, &workers->lock);
    if (!workers->work) break;
    pthread_mutex_unlock(&workers->lock);
    xg_status status = workers->work(index, workers->state);
    pthread_mutex_lock(&workers->lock);
    workers->status = xg_status_first(workers->status, status);
    if (--workers->unfinished == 0) pthread_cond_signal(&workers->job_done);
  }
  pthread_mutex_unlock(&workers->lock);
  return NULL;
}

xg_status xg_workers_start(int count, xg_workers **out_workers) {
  xg_workers *workers = calloc(1, sizeof *workers + sizeof(pthread_t) * (size_t)count);
  if (!workers) abort();
  pthread_mutex_init(&workers->lock, NULL);
  pthread_cond_init(&workers->job_posted, NULL);
  pthread_cond_init(&workers->job_done, NULL);
  for (; workers->count < count; workers->count++) {
    int error = pthread_create(&workers->threads[workers->count], NULL, serve, workers);
    if (!error) continue;
    xg_workers_stop(workers);
    return xg_fail(XG_CAUSE_MEMORY, "cannot start a thread for each device: %s", strerror(error));
  }
  *out_workers = workers;
  return XG_OK;
}

xg_status xg_workers_run(xg_workers *workers, xg_member_work *work, void *state) {
  pthread_mutex_lock(&workers->lock);
  workers->work = work;
  workers->state = state;
  workers->unfinished = work ? workers->count : 0;
  workers->job++;
  pthread_cond_broadcast(&workers->job_posted);
  while (workers->unfinished > 0) pthread_cond_wait(&workers->job_done, &workers->lock);
  xg_status status = workers->status;
  workers->status = XG_OK;
  pthread_mutex_unlock(&workers->lock);
  return status;
}

void xg_workers_stop(xg_workers *workers) {
  if (!workers) return;
  xg_status_free(xg_workers_run(workers, NULL, NULL));
  for (int i = 0; i < workers->count; i++) pthread_join(workers->threads[i], NULL);
  pthread_cond_destroy(&workers->job_posted);
  pthread_cond_destroy(&workers->job_done);
  pthread_mutex_destroy(&workers->lock);
  free(workers);
}
