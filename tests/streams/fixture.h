// Plans built by hand over a few kernels, and a simulated device to run them on.
#ifndef XG_TESTS_STREAMS_FIXTURE_H
#define XG_TESTS_STREAMS_FIXTURE_H

#include "streams/cuda/device.h"
#include "streams/transfer.h"
#include "support/test.h"

// The kernels work on vectors of four s32.
enum { VECTOR_LENGTH = 4, VECTOR_BYTES = 16 };

static inline xg_slice argument(int index) {
  return (xg_slice){XG_SPACE_ARGUMENT, index, 0, VECTOR_BYTES};
}
static inline xg_slice result(int index) {
  return (xg_slice){XG_SPACE_RESULT, index, 0, VECTOR_BYTES};
}
static inline xg_slice temporary(int slot) {
  return (xg_slice){XG_SPACE_TEMPORARY, 0, (int64_t)slot * XG_BUFFER_ALIGNMENT, VECTOR_BYTES};
}
// A vector whose elements are all `value`, from -1 to 6.
static inline xg_slice constant(int value) {
  return (xg_slice){XG_SPACE_CONSTANT, 0, (int64_t)(value + 1) * VECTOR_BYTES, VECTOR_BYTES};
}
static inline xg_slice resized(xg_slice slice, int64_t size) {
  slice.size = size;
  return slice;
}

#define LIST(type, ...) (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define STEP(kind, ...) make_step(kind, LIST(xg_slice, __VA_ARGS__))
#define SEQUENCE(...) make_sequence(LIST(xg_step, __VA_ARGS__))
#define CONDITIONAL(selector, ...) \
  with_sequences(STEP(XG_STEP_CONDITIONAL, selector), LIST(xg_sequence, __VA_ARGS__))

xg_step make_step(xg_step_kind kind, const xg_slice *buffers, int count);
xg_step with_sequences(xg_step step, const xg_sequence *sequences, int count);
xg_sequence make_sequence(const xg_step *steps, int count);

xg_step add(xg_slice left, xg_slice right, xg_slice sum);
xg_step less(xg_slice left, xg_slice right, xg_slice predicate);  // Of the first elements.
xg_step copy(xg_slice source, xg_slice destination);
xg_step on(int stream, xg_step step);
xg_step record(int stream, int event);
xg_step await(int stream, int event);
xg_step repeat(int64_t trips, xg_sequence body);
xg_step loop_while(xg_slice predicate, xg_sequence condition, xg_sequence body);
xg_step custom_call(const char *target, xg_slice operand, xg_slice output);

// A plan from two vectors to one.
xg_plan *make_plan(xg_sequence main);
// Gives a plan arguments of these sizes, and one result.
void set_signature(xg_plan *plan, const int64_t *argument_bytes, int count, int64_t result_bytes);
// Has every kind of step, two streams and nested control flow. It computes x + 7y.
xg_plan *make_plan_of_everything(void);
// The same for sm_90a, with tensor maps of both modes, every launch attribute and a portable plan.
xg_plan *make_plan_for_hopper(void);
// Computes x + 7y too, beside calls of cuSOLVER on two streams and one of LAPACK.
xg_plan *make_plan_of_factorizations(void);
xg_plan_tensor_map map_of_vector(xg_tensor_map_mode mode, int buffer);
void register_copying_call(void);  // As "copy", which those plans call.

extern const xg_sim_control_table *simulator;
extern xg_executor *executor;

typedef struct {
  int driver_version;
  bool no_graphs, refuses_conditionals;
} setting;
enum { SETTING_COUNT = 4, DEFAULT_SETTING = 0, NO_GRAPHS = 2, NO_CONDITIONALS = 3 };
extern const setting settings[SETTING_COUNT];

// Lets a test put functions of its own into the driver's table. They may call those of `plain`.
extern const xg_driver *plain;
xg_driver *intercept_driver(void);

// Resets the simulator and opens `executor` on it.
void open_device(int setting_index);  // As an sm_90.
void open_device_as(int setting_index, int architecture);
// Closes it, and asserts that nothing is left on the device.
void close_device(void);
void assert_no_leaks(void);
xg_sim_totals device_totals(void);

xg_program *load_plan(const xg_plan *plan);
xg_device_address upload(const void *data, int64_t bytes);
void release(xg_device_address address);

// Buffers for a plan from two vectors to one.
typedef struct {
  xg_device_address arguments[2], result;
  int32_t x[VECTOR_LENGTH], y[VECTOR_LENGTH];
} vectors;

vectors make_vectors(int seed);
void release_vectors(const vectors *buffers);
xg_run_request request_for(const vectors *buffers, xg_cuda_stream stream);
// Asserts that the result is x + multiple * y.
void assert_result(const vectors *buffers, int multiple, xg_cuda_stream stream);
xg_run_counts run_and_check(xg_program *program, const vectors *buffers, int multiple);

#endif
