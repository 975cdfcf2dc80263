// Two processes of two simulated devices each train one model, and one of them comes to grief.
#include <dirent.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/client.h"
#include "support/devices.h"

enum { LOCAL = 2, RANKS = 4, ARGUMENTS = 4, RESULTS = 3, WEIGHTS = 2, STEPS = 4 };

// The example's step, with its batch split over the devices.
static const char *read_step(void) {
  const char *text = read_whole_file("examples/train.hlo", NULL);
  const char *x = strstr(text, "parameter(2)") + strlen("parameter(2)");
  const char *y = strstr(text, "parameter(3)") + strlen("parameter(3)");
  return xg_arena_printf(&test_arena,
                         "%.*s, sharding={devices=[4,1]<=[4]}%.*s, sharding={devices=[4]<=[4]}%s",
                         (int)(x - text), text, (int)(y - x), x, y);
}

typedef struct {
  xg_executable *executable;
  test_devices local;
  xg_buffer *arguments[LOCAL][ARGUMENTS], *results[LOCAL][RESULTS];
} trainer;

// Every array is split by rows if at all, so a shard is a run of the whole.
static xg_buffer *make_shard(const trainer *self, int device, int rank, int index) {
  xg_array_info info = {.struct_size = sizeof info};
  int64_t starts[2] = {0};
  XG_ASSERT_OK(xg_executable_argument(self->executable, index, &info));
  XG_ASSERT_OK(xg_executable_argument_shard(self->executable, index, rank, starts));
  float whole[128];
  for (int i = 0; i < XG_LENGTH(whole); i++) whole[i] = sinf((float)(i * (index + 2))) / 2;
  int64_t first = starts[0] * (info.type.rank == 2 ? info.type.dimensions[1] : 1);
  xg_buffer *buffer = NULL;
  XG_ASSERT_OK(
      xg_buffer_create(self->local.devices[device], info.type, whole + first, NULL, &buffer));
  return buffer;
}

static trainer make_trainer(int device_count, int first_rank) {
  xg_compile_options options = plain_options();
  options.flags |= XG_COMPILE_HIGHEST_PRECISION;
  options.partition_count = device_count > 1 ? RANKS : 1;
  trainer self = {compile_with(read_step(), options), .local.count = device_count};
  for (int device = 0; device < device_count; device++) {
    XG_ASSERT_OK(xg_device_open(XG_BACKEND_SIMULATOR, device, &self.local.devices[device]));
    for (int i = 0; i < ARGUMENTS; i++)
      self.arguments[device][i] = make_shard(&self, device, first_rank + device, i);
    for (int i = 0; i < WEIGHTS; i++) self.results[device][i] = self.arguments[device][i];
  }
  return self;
}

static xg_status join(trainer *self, const xg_communicator_id *id, int first_rank,
                      double timeout_seconds) {
  xg_communicator_options options = {sizeof options, timeout_seconds, id, RANKS,
                                     (int[]){first_rank, first_rank + 1}};
  return xg_communicator_create(self->local.devices, LOCAL, &options, &self->local.communicator);
}

static xg_status take_step(trainer *self, float *out_loss) {
  xg_buffer **arguments = (xg_buffer **)self->arguments, **results = (xg_buffer **)self->results;
  XG_TRY(self->local.communicator ? xg_execute_on_all(self->executable, self->local.communicator,
                                                      arguments, ARGUMENTS, results, RESULTS, NULL)
                                  : xg_execute(self->executable, self->local.devices[0], arguments,
                                               ARGUMENTS, results, RESULTS, NULL));
  return out_loss ? xg_buffer_read(self->results[0][WEIGHTS], out_loss, sizeof *out_loss, NULL)
                  : XG_OK;
}

static void release_trainer(const trainer *self) {
  for (int device = 0; device < self->local.count; device++) {
    for (int i = 0; i < ARGUMENTS; i++) xg_buffer_destroy(self->arguments[device][i], NULL);
    xg_buffer_destroy(self->results[device][WEIGHTS], NULL);
  }
  xg_executable_destroy(self->executable);
  close_devices(&self->local);
}

// It never waits for its steps, and then stalls until it is killed.
static void be_the_peer(int pipe_end) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  simulate_devices(LOCAL);
  trainer self = make_trainer(LOCAL, LOCAL);
  xg_communicator_id id;
  if (read(pipe_end, &id, sizeof id) != sizeof id || join(&self, &id, LOCAL, 60))
    _exit(EXIT_FAILURE);
  for (int i = 0; i < STEPS; i++)
    if (take_step(&self, NULL)) _exit(EXIT_FAILURE);
  for (;;) pause();
}

static int count_entries(const char *path) {
  struct dirent **entries = NULL;
  int count = scandir(path, &entries, NULL, NULL);
  for (int i = 0; i < count; i++) free(entries[i]);
  free((void *)entries);
  return count - 2;
}

START_TEST(two_processes_train_until_one_dies) {
  const char *folder = scratch_path("mail");
  int ends[2];
  ck_assert(mkdir(folder, S_IRWXU) == 0 && setenv("TMPDIR", folder, true) == 0 && pipe(ends) == 0);
  pid_t peer = fork();
  if (peer == 0) be_the_peer(ends[0]);
  simulate_devices(LOCAL);
  trainer alone = make_trainer(1, 0), self = make_trainer(LOCAL, 0);
  xg_communicator_id id;
  XG_ASSERT_OK(xg_communicator_create_id(self.local.devices[0], &id));
  ck_assert_int_eq(write(ends[1], &id, sizeof id), sizeof id);
  XG_ASSERT_OK(join(&self, &id, 0, 60));
  float first = 0, loss = 0, expected = 0;
  for (int i = 0; i < STEPS; i++) {
    XG_ASSERT_OK(take_step(&alone, &expected));
    XG_ASSERT_OK(take_step(&self, &loss));
    ck_assert_float_eq_tol(loss, expected, 1e-5 * expected);
    if (i == 0) first = loss;
  }
  ck_assert_float_lt(loss, first);
  ck_assert(kill(peer, SIGKILL) == 0 && waitpid(peer, NULL, 0) == peer);
  xg_status failure = take_step(&self, &loss);
  ck_assert_int_eq(xg_status_code(failure), XG_CODE_DEVICE);
  ck_assert_ptr_nonnull(
      strstr(xg_status_message(failure), "the communicator was aborted: all-reduce_"));
  XG_ASSERT_FAILS(failure, "has exited");
  XG_ASSERT_FAILS(take_step(&self, &loss), "the communicator was aborted");
  release_trainer(&alone);
  release_trainer(&self);
  ck_assert_int_eq(simulator_totals().live_handles + simulator_totals().abandoned, 0);
  ck_assert_int_eq(count_entries(folder), 0);
}
END_TEST

START_TEST(a_peer_that_never_joins_runs_out_of_time) {
  setenv("XLA_GPU_COLLECTIVE_TIMEOUT", "0.1", true);
  simulate_devices(LOCAL);
  trainer self = make_trainer(LOCAL, 0);
  xg_communicator_id id;
  XG_ASSERT_OK(xg_communicator_create_id(self.local.devices[0], &id));
  XG_ASSERT_FAILS(join(&self, &id, 0, 0),
                  "of 4: a peer did not answer within the time limit of 0.1 s");
  XG_ASSERT_OK(xg_stream_synchronize(self.local.devices[0], NULL));
  release_trainer(&self);
  ck_assert_int_eq(simulator_totals().live_handles + simulator_totals().abandoned, 0);
}
END_TEST

XG_TEST_SUITE(processes, cases) {
  tcase_add_test(cases, two_processes_train_until_one_dies);
  tcase_add_test(cases, a_peer_that_never_joins_runs_out_of_time);
}
