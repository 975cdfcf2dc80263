// Each signal is gathered into a dense complex array of the full size, transformed along each axis
// in double precision, and scattered. The whole batch is gathered first, so in place is safe.
#include "sim/libraries/transform.h"

#include <math.h>

#include "sim/driver/timing.h"
#include "sim/libraries/fourier.h"

typedef struct {
  xg_sim_task task;
  xg_sim_transform transform;
} transform_task;

static int64_t row_count(const xg_sim_region *region) {
  return region->axes[0].count * region->axes[1].count * region->axes[2].count;
}

// In bytes. A row runs along the last axis.
static int64_t offset_of(const xg_sim_region *region, int64_t row, int64_t index) {
  int64_t offset = index * region->axes[3].stride;
  for (int axis = 2; axis >= 0; row /= region->axes[axis--].count)
    offset += row % region->axes[axis].count * region->axes[axis].stride;
  return offset * region->element_bytes;
}

static void gather(const xg_sim_signal *signal, const char *bytes, int64_t row_length,
                   double complex *dense) {
  for (int64_t row = 0; row < row_count(&signal->region); row++)
    for (int64_t i = 0; i < signal->region.axes[3].count; i++)
      xg_sim_load_doubles(signal->type, bytes + offset_of(&signal->region, row, i), 1,
                          (double *)&dense[row * row_length + i]);
}

static void scatter(const xg_sim_signal *signal, const double complex *dense, int64_t row_length,
                    char *bytes) {
  for (int64_t row = 0; row < row_count(&signal->region); row++)
    for (int64_t i = 0; i < signal->region.axes[3].count; i++)
      xg_sim_store_doubles(signal->type, (const double *)&dense[row * row_length + i], 1,
                           bytes + offset_of(&signal->region, row, i));
}

// The spectrum of a real row is its own mirror image, conjugated.
static void restore_symmetry(double complex *dense, int64_t size, int64_t row_length) {
  for (double complex *row = dense; row < dense + size; row += row_length)
    for (int64_t i = row_length / 2 + 1; i < row_length; i++) row[i] = conj(row[row_length - i]);
}

static bool transform_dense(xg_arena *arena, const xg_sim_transform *transform,
                            double complex *dense, int64_t size) {
  int64_t stride = size / transform->input.region.axes[0].count;
  for (int axis = 0; axis < XG_SIM_FFT_RANK; axis++) {
    int64_t length = transform->lengths[axis];
    stride /= length;
    if (length == 1) continue;
    xg_sim_fourier fourier;
    if (!xg_sim_prepare_fourier(arena, length, transform->sign, &fourier)) return false;
    if (axis == XG_SIM_FFT_RANK - 1 && !xg_sim_is_complex_data(transform->output.type))
      restore_symmetry(dense, size, length);
    for (int64_t start = 0; start < size; start += length * stride)
      for (int64_t i = 0; i < stride; i++)
        xg_sim_apply_fourier(&fourier, dense + start + i, stride);
  }
  return true;
}

static bool compute(const xg_sim_transform *transform, const char *input, char *output) {
  int64_t row_length = transform->lengths[XG_SIM_FFT_RANK - 1],
          size = row_count(&transform->input.region) * row_length;
  xg_arena arena = {0};
  double complex *dense = xg_arena_try_allocate(&arena, size * sizeof *dense);
  if (dense) gather(&transform->input, input, row_length, dense);
  bool fits = dense && transform_dense(&arena, transform, dense, size);
  if (fits) scatter(&transform->output, dense, row_length, output);
  xg_arena_release(&arena);
  return fits;
}

static double signal_bytes(const xg_sim_region *region) {
  double bytes = (double)region->element_bytes;
  for (int i = 0; i < region->rank; i++) bytes *= (double)region->axes[i].count;
  return bytes;
}

// One pass over the data transforms as much of an axis as fits in a block's shared memory.
static xg_sim_call describe_call(const xg_sim_transform *transform) {
  enum { LONGEST_PASS = 8192 };
  const xg_sim_region *from = &transform->input.region, *to = &transform->output.region;
  double points = 1, passes = 0;
  for (int i = 0; i < XG_SIM_FFT_RANK; i++) {
    points *= (double)transform->lengths[i];
    passes += ceil(log2((double)transform->lengths[i]) / log2(LONGEST_PASS));
  }
  return (xg_sim_call){.kind = XG_SIM_TRANSFORM_CALL,
                       .operands = {xg_sim_reading(from->address, signal_bytes(from)),
                                    xg_sim_writing(to->address, signal_bytes(to))},
                       .operations = 5 * points * log2(points) * (double)from->axes[0].count,
                       .element_bytes = (int)xg_max(from->element_bytes, to->element_bytes) / 2,
                       .depth = fmax(passes, 1)};
}

static bool run_transform(const xg_sim_task *task, xg_sim_execution *execution) {
  const xg_sim_transform *transform = &((const transform_task *)task)->transform;
  const xg_sim_region *from = &transform->input.region, *to = &transform->output.region;
  bool is_in_place = from->address == to->address;
  xg_sim.totals.library_calls++;
  if (!(is_in_place || xg_sim_check_apart(execution, from, to)) ||
      !xg_sim_check_outside_workspace(execution, from, transform->work_area) ||
      !xg_sim_check_outside_workspace(execution, to, transform->work_area))
    return false;
  const char *input = xg_sim_read_region(execution, from);
  char *output = input ? xg_sim_write_region(execution, to) : NULL;
  if (!output || !xg_sim_use_workspace(execution, transform->work_area)) return false;
  xg_sim_charge_call(execution, describe_call(transform));
  if (!xg_sim_is_sampling() && !compute(transform, input, output))
    return xg_sim_lack_memory(execution);
  // As NVIDIA documents, a transform to reals destroys its input.
  return is_in_place || xg_sim_is_complex_data(transform->output.type) ||
         xg_sim_spoil_region(execution, from);
}

xg_sim_task *xg_sim_make_transform_task(const char *label, const xg_sim_transform *transform) {
  transform_task *made = xg_sim_new_library_task(sizeof *made, label, run_transform);
  made->transform = *transform;
  return &made->task;
}
