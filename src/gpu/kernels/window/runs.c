#include "gpu/kernels/window/runs.h"

#include "core/ir/builder.h"
#include "gpu/kernels/elemental/folds.h"

// More taps than XG_UNROLLED_FOLD go in a loop, this many on each trip. Whole vectors keep every
// trip aligned.
enum { TRIP_TAPS = 4 * XG_WINDOW_VECTOR };

// Evenly spaced elements of shared memory, each loaded when it is first needed.
typedef struct {
  xg_kernel *kernel;
  xg_pointer start;
  int64_t shift, pitch;
  int width;  // Of a load. More than one only with a pitch of one.
  xg_map loaded;
} line;

static xg_value element_at(line *self, int64_t position) {
  xg_arena *arena = xg_kernel_arena(self->kernel);
  int64_t offset = position * self->pitch + self->shift, first = offset & -(int64_t)self->width;
  void **slot = xg_map_slot(arena, &self->loaded, &first, sizeof first);
  if (!*slot) {
    *slot = XG_NEW_ARRAY(arena, xg_value, self->width);
    xg_load_vector(self->kernel, self->start, xg_s32(self->kernel, first), self->width, *slot);
  }
  return ((const xg_value *)*slot)[offset - first];
}

// The same line from a later position on, with nothing loaded.
static line advanced(const line *self, xg_value trip, int64_t positions_per_trip) {
  xg_value offset = xg_multiply_integer(self->kernel, trip, positions_per_trip * self->pitch);
  return (line){self->kernel, xg_advance(self->kernel, self->start, offset), self->shift,
                self->pitch, .width = self->width};
}

static const xg_tile_axis *axis_of(const xg_window_run *run) {
  return &run->tiling->axes[run->tiling->run_axis];
}

static xg_value combine(const xg_window_run *run, xg_value left, xg_value right) {
  return xg_emit_binary(run->kernel, xg_combiner_opcode(run->tiling->fold->called[0]), left, right);
}

static void fold_into(const xg_window_run *run, xg_variable result, xg_value value) {
  xg_write(run->kernel, result, combine(run, xg_read(run->kernel, result), value));
}

static void fold_taps(const xg_window_run *run, line *inputs, line *weights, int64_t begin,
                      int64_t end) {
  xg_kernel *kernel = run->kernel;
  const xg_tile_axis *axis = axis_of(run);
  for (int64_t tap = begin; tap < end; tap++) {
    for (int64_t place = 0; place < axis->run; place++) {
      xg_value input = element_at(inputs, place * axis->stride + tap * axis->dilation);
      xg_variable result = run->results[place];
      if (run->tiling->step_weights == 0) {
        fold_into(run, result, input);
        continue;
      }
      xg_value weight = element_at(weights, tap);
      xg_write(kernel, result, xg_add_product(kernel, input, weight, xg_read(kernel, result)));
    }
  }
}

static int64_t count_trips(int64_t taps) { return taps > XG_UNROLLED_FOLD ? taps / TRIP_TAPS : 0; }

static void fold_each_window(const xg_window_run *run, line *inputs, line *weights) {
  xg_kernel *kernel = run->kernel;
  const xg_tile_axis *axis = axis_of(run);
  int64_t trips = count_trips(axis->taps);
  if (trips > 0) {
    XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, trips), 1) {
      xg_keep_rolled(kernel);
      line later_inputs = advanced(inputs, trip, TRIP_TAPS * axis->dilation);
      line later_weights = advanced(weights, trip, TRIP_TAPS);
      fold_taps(run, &later_inputs, &later_weights, 0, TRIP_TAPS);
    }
  }
  fold_taps(run, inputs, weights, trips * TRIP_TAPS, axis->taps);
}

// As a tree, so that its operations need not wait for one another.
static xg_value fold_few(const xg_window_run *run, line *inputs, int64_t first, int64_t count) {
  if (count == 1) return element_at(inputs, first);
  xg_value left = fold_few(run, inputs, first, count / 2);
  return combine(run, left, fold_few(run, inputs, first + count / 2, count - count / 2));
}

static xg_value fold_range(const xg_window_run *run, line *inputs, int64_t first, int64_t count) {
  xg_kernel *kernel = run->kernel;
  int64_t trips = count_trips(count - 1), looped = trips * TRIP_TAPS;
  xg_value rest = fold_few(run, inputs, first + looped, count - looped);
  if (trips == 0) return rest;
  xg_variable total = xg_declare(kernel, rest);
  XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, trips), 1) {
    xg_keep_rolled(kernel);
    line later = advanced(inputs, trip, TRIP_TAPS);
    fold_into(run, total, fold_few(run, &later, first, TRIP_TAPS));
  }
  return xg_read(kernel, total);
}

// The windows of `count` neighbours, no more than there are taps, share their middle. Each adds a
// suffix of what lies before that, and a prefix of what lies after: van Herk's method. Nothing is
// subtracted, so it serves a maximum, and a sum meets no element that its window lacks.
static void fold_neighbours(const xg_window_run *run, line *inputs, int64_t first, int64_t count) {
  int64_t taps = axis_of(run)->taps, last = first + count - 1;
  xg_value suffix = fold_range(run, inputs, last, taps - count + 1), prefix = {0};
  for (int64_t place = last; place >= first; place--) {
    if (place < last) suffix = combine(run, element_at(inputs, place), suffix);
    fold_into(run, run->results[place], suffix);
  }
  for (int64_t place = first + 1; place <= last; place++) {
    xg_value input = element_at(inputs, place + taps - 1);
    prefix = prefix.handle ? combine(run, prefix, input) : input;
    fold_into(run, run->results[place], prefix);
  }
}

void xg_fold_line(const xg_window_run *run, xg_pointer start, xg_pointer weights) {
  const xg_window_tiling *tiling = run->tiling;
  const xg_tile_axis *axis = axis_of(run);
  line inputs = {run->kernel, start, tiling->shift, .pitch = 1,
                 .width = tiling->run_axis == tiling->rank - 1 ? XG_WINDOW_VECTOR : 1};
  for (int i = tiling->run_axis + 1; i < tiling->rank; i++) inputs.pitch *= tiling->axes[i].box;
  if (!xg_shares_taps(tiling)) {
    fold_each_window(run, &inputs,
                     &(line){run->kernel, weights, .pitch = 1, .width = XG_WINDOW_VECTOR});
    return;
  }
  for (int64_t first = 0; first < axis->run; first += axis->taps)
    fold_neighbours(run, &inputs, first, xg_min(axis->taps, axis->run - first));
}
