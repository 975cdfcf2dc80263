#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pjrt/framework.h"

enum { THREADS = 4, STEPS = 100 };

typedef struct {
  PJRT_Client *client;
  PJRT_LoadedExecutable *executable;
  PJRT_Buffer *increment;
} shared_work;

static void post(PJRT_Error *error, void *semaphore) {
  assert_success(error);
  sem_post(semaphore);
}

// Each read may still be pending when its array is donated to the next step.
static void *count_up(void *argument) {
  const shared_work *work = argument;
  PJRT_Buffer *total = make_vector(work->client, 0, 0, 0);
  float seen[STEPS][4];
  sem_t reads;
  sem_init(&reads, false, 0);
  for (int step = 0; step < STEPS; step++) {
    PJRT_Buffer *next = NULL;
    PJRT_Event *read =
        CALL(Buffer_ToHostBuffer, .src = total, .dst = seen[step], .dst_size = sizeof *seen).event;
    CALL(Event_OnReady, .event = read, .callback = post, .user_arg = &reads);
    CALL(Event_Destroy, .event = read);
    assert_success(
        try_execute(work->executable, (PJRT_Buffer *[]){total, work->increment}, 2, &next));
    destroy_buffer(total);
    total = next;
  }
  for (int step = 0; step < STEPS; step++) sem_wait(&reads);
  for (int step = 0; step < STEPS; step++) ck_assert_float_eq(seen[step][3], (float)(4 * step));
  destroy_buffer(total);
  return NULL;
}

START_TEST(threads_share_a_device_and_an_executable) {
  PJRT_Client *client = create_client();
  shared_work work = {
      client,
      compile(client,
              "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
              "ENTRY main { x = f32[4] parameter(0) y = f32[4] parameter(1) ROOT z = add(x, y) }"),
      make_vector(client, 0, 1, 1)};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    ck_assert_int_eq(pthread_create(&threads[i], NULL, count_up, &work), 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  destroy_buffer(work.increment);
  destroy_executable(work.executable);
  destroy_client(client);
}
END_TEST

// By the time of the fork, the device's thread has been started, and waits for more to do.
START_TEST(a_forked_process_can_destroy_the_client) {
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable =
      compile(client, "HloModule m\nENTRY main { x = f32[4] parameter(0) ROOT y = add(x, x) }");
  PJRT_Buffer *x = make_vector(client, 0, 1, 1), *y = NULL;
  PJRT_Event *finished = NULL;
  CALL(LoadedExecutable_Execute, .executable = executable,
       .argument_lists = (PJRT_Buffer *const *[]){&x}, .num_devices = 1, .num_args = 1,
       .output_lists = (PJRT_Buffer * *[]){&y}, .device_complete_events = &finished);
  sem_t told;
  sem_init(&told, false, 0);
  CALL(Event_OnReady, .event = finished, .callback = post, .user_arg = &told);
  CALL(Event_Destroy, .event = finished);
  sem_wait(&told);
  destroy_buffer(x);
  destroy_buffer(y);
  destroy_executable(executable);
  pid_t child = fork();
  if (child == 0) _exit(TRY_CALL(Client_Destroy, .client = client) != NULL);
  int status = -1;
  ck_assert_int_eq(waitpid(child, &status, 0), child);
  ck_assert_int_eq(status, 0);
  destroy_client(client);
}
END_TEST

XG_TEST_SUITE(pjrt_threads, cases) {
  tcase_add_test(cases, threads_share_a_device_and_an_executable);
  tcase_add_test(cases, a_forked_process_can_destroy_the_client);
}
