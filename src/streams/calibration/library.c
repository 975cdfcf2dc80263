#include "streams/calibration/library.h"

#include "streams/libraries/library.h"

// Enough tiles for many waves on any GPU, in the least memory that a stopwatch has.
enum { SIDE = 8192, DEPTH = SIDE / 2, ELEMENT_BYTES = 2 };
enum { FACTOR_BYTES = SIDE * DEPTH * ELEMENT_BYTES, RESULT_BYTES = SIDE * SIDE * ELEMENT_BYTES };

typedef struct {
  xg_program *program;
  xg_run_request request;
} product;

static xg_status queue_product(xg_stopwatch *watch, const void *subject) {
  (void)watch;
  const product *loaded = subject;
  return xg_program_run(loaded->program, &loaded->request, NULL);
}

static xg_status time_plan(xg_stopwatch *watch, const xg_plan *plan, double *out_nanoseconds) {
  assert(2 * FACTOR_BYTES + RESULT_BYTES <= watch->memory_bytes);
  xg_device_address factors[] = {watch->memory, watch->memory + FACTOR_BYTES};
  xg_device_address result = factors[1] + FACTOR_BYTES;
  product loaded = {.request = {factors, &result, watch->stream}};
  XG_TRY(xg_program_load(watch->scope->executor, plan, NULL, &loaded.program));
  xg_status status = xg_time_whole(watch, queue_product, &loaded, out_nanoseconds);
  xg_program_unload(loaded.program);
  return status;
}

// Both factors have their depth contiguous, which is the layout that every kernel of cuBLAS's
// likes.
static xg_status time_product(xg_stopwatch *watch, double *out_nanoseconds) {
  const xg_shape factor = {.type = XG_F16, .rank = 2, .dimensions = (int64_t[]){SIDE, DEPTH}};
  const xg_shape square = {.type = XG_F16, .rank = 2, .dimensions = (int64_t[]){SIDE, SIDE}};
  xg_slice buffers[XG_GEMM_BUFFERS] = {[XG_GEMM_A] = {XG_SPACE_ARGUMENT, 0, 0, FACTOR_BYTES},
                                       [XG_GEMM_B] = {XG_SPACE_ARGUMENT, 1, 0, FACTOR_BYTES},
                                       [XG_GEMM_D] = {XG_SPACE_RESULT, 0, 0, RESULT_BYTES}};
  xg_step step = {.kind = XG_STEP_GEMM,
                  .name = "product",
                  .source = "",
                  .buffers = buffers,
                  .buffer_count = XG_GEMM_BUFFERS,
                  .gemm = {.m = SIDE,
                           .n = SIDE,
                           .k = DEPTH,
                           .batch = 1,
                           .a = {.type = XG_F16, .transposed = true, .leading_dimension = DEPTH},
                           .b = {.type = XG_F16, .leading_dimension = DEPTH},
                           .d = {.type = XG_F16, .leading_dimension = SIDE},
                           .alpha = 1}};
  xg_plan plan = {.name = "calibration",
                  .architecture = watch->scope->executor->hardware.architecture,
                  .arguments = (xg_plan_array[]){{"a", &factor, -1}, {"b", &factor, -1}},
                  .argument_count = 2,
                  .results = &(xg_plan_array){"d", &square, -1},
                  .result_count = 1,
                  .main = {.steps = &step, .step_count = 1, .stream_count = 1}};
  return time_plan(watch, &plan, out_nanoseconds);
}

xg_status xg_probe_library_rate(xg_stopwatch *watch, double *out_rate) {
  *out_rate = 0;
  const xg_executor *executor = watch->scope->executor;
  xg_status missing = xg_library_load(XG_CUBLAS, executor->driver,
                                      executor->hardware.driver_version, &(const void *){NULL});
  if (missing) {
    xg_status_free(missing);
    return XG_OK;
  }
  double time = 0;
  XG_TRY(xg_status_annotate(time_product(watch, &time), "probe of cuBLAS"));
  *out_rate = 2.0 * SIDE * SIDE * DEPTH / time;
  return XG_OK;
}
