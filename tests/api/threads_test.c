// Eight threads compile, run and destroy at once. `make test-threads` runs this under
// ThreadSanitizer. Check's assertions are not for other threads, so a worker returns its status.
#include <pthread.h>
#include <string.h>

#include "api/client.h"

enum { THREADS = 8, ORDER = 48, ROUNDS = 6 };

// Multiplies x by y until a counter, which starts from x's corner, is no longer positive. With the
// factor 2I and the corner 2 that gives 4x, through cuBLAS in a conditional node.
static const char module[] =
    "c { s = (f32[48,48], f32[48,48], f32[]) parameter(0) n = get-tuple-element(s), index=2\n"
    "  ROOT p = compare(n, f32[] constant(0)), direction=GT }\n"
    "b { s = (f32[48,48], f32[48,48], f32[]) parameter(0) x = get-tuple-element(s), index=0\n"
    "  y = get-tuple-element(s), index=1 n = get-tuple-element(s), index=2\n"
    "  z = f32[48,48] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "  ROOT t = tuple(z, y, subtract(n, f32[] constant(1))) }\n"
    "ENTRY main { x = f32[48,48] parameter(0) y = f32[48,48] parameter(1)\n"
    "  corner = f32[1,1] slice(y), slice={[0:1], [0:1]} n = f32[] reshape(corner)\n"
    "  w = while(tuple(x, y, n)), condition=c, body=b\n"
    "  ROOT z = get-tuple-element(w), index=0 }\n";

static const xg_array_type matrix = {XG_ELEMENT_F32, 2, (const int64_t[]){ORDER, ORDER}};
static xg_device *device;
static xg_executable *shared;
static xg_buffer *factor;
static xg_compile_options options;

typedef struct {
  pthread_t thread;
  int number;
  xg_stream stream;
  xg_executable *own;
  xg_buffer *x, *product;
} worker;

static xg_status run_round(worker *self, int round) {
  float values[ORDER * ORDER], value = (float)(self->number * ROUNDS + round);
  for (int i = 0; i < XG_LENGTH(values); i++) values[i] = value;
  xg_run_options run = {sizeof run, round % 3 == 2 ? XG_RUN_NO_GRAPHS : 0, .stream = self->stream};
  XG_TRY(xg_buffer_write(self->x, values, sizeof values, self->stream));
  XG_TRY(xg_execute(round % 2 ? self->own : shared, device, (xg_buffer *[]){self->x, factor}, 2,
                    &self->product, 1, &run));
  XG_TRY(xg_buffer_read(self->product, values, sizeof values, self->stream));
  for (int i = 0; i < XG_LENGTH(values); i++)
    if (values[i] != 4 * value) return xg_internal("got %g, not %g", values[i], 4 * value);
  return XG_OK;
}

// Half of the threads share the device's stream, and half the disk cache.
static xg_status compile_and_run(worker *self) {
  xg_compile_options own = options;
  if (self->number / 2 % 2) own.flags |= XG_COMPILE_CACHE;
  if (self->number % 2) XG_TRY(xg_stream_create(device, &self->stream));
  XG_TRY(xg_compile(module, strlen(module), &own, &self->own));
  XG_TRY(xg_buffer_create(device, matrix, NULL, self->stream, &self->x));
  for (int round = 0; round < ROUNDS; round++) XG_TRY(run_round(self, round));
  return xg_executable_describe(shared,
                                &(xg_executable_info){.struct_size = sizeof(xg_executable_info)});
}

static void *work(void *state) {
  worker *self = state;
  xg_status status = compile_and_run(self);
  xg_executable_destroy(self->own);
  xg_buffer_destroy(self->x, self->stream);
  xg_buffer_destroy(self->product, self->stream);
  xg_stream_destroy(device, self->stream);
  return status;
}

START_TEST(eight_threads_compile_and_run_at_once) {
  float twice_identity[ORDER][ORDER] = {0};
  for (int i = 0; i < ORDER; i++) twice_identity[i][i] = 2;
  options = plain_options();
  options.flags = 0;  // So that ptxas runs too, where there is one.
  options.disabled_passes = (const char *[]){"thin-products", "tiled-products", "persistent-loops",
                                             "speculate-iterations", NULL};  // For cuBLAS.
  options.cache_directory = scratch_path("cache");
  device = open_simulator();
  shared = compile_with(module, options);
  XG_ASSERT_OK(xg_buffer_create(device, matrix, twice_identity, NULL, &factor));
  XG_ASSERT_OK(xg_stream_synchronize(device, NULL));
  worker workers[THREADS] = {0};
  for (int i = 0; i < THREADS; i++) {
    workers[i].number = i;
    ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  void *statuses[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, &statuses[i]);
  for (int i = 0; i < THREADS; i++) XG_ASSERT_OK(statuses[i]);
  xg_buffer_destroy(factor, NULL);
  xg_executable_destroy(shared);
  xg_device_close(device);
  xg_sim_totals totals = simulator_totals();
  ck_assert_int_eq(totals.library_calls, (int64_t)2 * THREADS * ROUNDS);
  ck_assert_int_eq(totals.live_allocations + totals.live_handles + totals.abandoned, 0);
}
END_TEST

XG_TEST_SUITE(threads, cases) { tcase_add_test(cases, eight_threads_compile_and_run_at_once); }
