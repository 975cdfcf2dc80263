// Fourier transforms. Each step has a cuFFT plan for each run in flight, which works in its
// stream's workspace rather than in memory of its own.
#include <cufft.h>
#include <inttypes.h>
#include <stdio.h>

#include "streams/format/checks.h"
#include "streams/run/run.h"

static void code_fft(xg_codec *codec, xg_step *step) {
  static const int fft_types[] = {XG_FFT, XG_IFFT, XG_RFFT, XG_IRFFT};
  xg_plan_fft *fft = &step->fft;
  XG_CODE_CHOICE(codec, fft->type, fft_types);
  xg_code_bool(codec, &fft->is_double);
  xg_code_int32(codec, &fft->rank);
  for (int i = 0; i < XG_LENGTH(fft->lengths); i++) xg_code_int64(codec, &fft->lengths[i]);
  xg_code_int64(codec, &fft->batch);
}

static xg_status check_fft(const xg_step *step) {
  const xg_plan_fft *fft = &step->fft;
  XG_VALIDATE(xg_within(fft->rank, 1, XG_LENGTH(fft->lengths)) && fft->batch >= 0,
              "cuFFT has no such transform");
  int64_t real_bytes = xg_saturating_multiply(fft->batch, fft->is_double ? 8 : 4);
  int64_t complex_bytes = xg_saturating_multiply(real_bytes, 2);
  for (int i = 0; i < fft->rank; i++) {
    int64_t length = fft->lengths[i];
    XG_VALIDATE(length > 0, "a transform has no length");
    bool is_halved = i == fft->rank - 1 && (fft->type == XG_RFFT || fft->type == XG_IRFFT);
    real_bytes = xg_saturating_multiply(real_bytes, length);
    complex_bytes = xg_saturating_multiply(complex_bytes, is_halved ? length / 2 + 1 : length);
  }
  XG_TRY(fft->type == XG_IRFFT
             ? xg_check_written(step, 0, complex_bytes)
             : xg_check_holds(step, 0, fft->type == XG_RFFT ? real_bytes : complex_bytes));
  return xg_check_written(step, 1, fft->type == XG_IRFFT ? real_bytes : complex_bytes);
}

static void print_fft(xg_text *text, const xg_step *step) {
  const xg_plan_fft *fft = &step->fft;
  static const char *const types[] = {
      [XG_FFT] = "FFT", [XG_IFFT] = "IFFT", [XG_RFFT] = "RFFT", [XG_IRFFT] = "IRFFT"};
  xg_text_printf(text, " %s", types[fft->type]);
  for (int i = 0; i < fft->rank; i++)
    xg_text_printf(text, "%c%" PRId64, i ? 'x' : ' ', fft->lengths[i]);
  xg_text_printf(text, " batch=%" PRId64, fft->batch);
}

// These signatures are the same in CUDA 12 and 13.
// clang-format off
#define FFT_FUNCTIONS(X)                                                               \
  X(cufftCreate) X(cufftDestroy) X(cufftSetAutoAllocation) X(cufftMakePlanMany64)      \
  X(cufftSetWorkArea) X(cufftSetStream) X(cufftExecC2C) X(cufftExecZ2Z)                \
  X(cufftExecR2C) X(cufftExecD2Z) X(cufftExecC2R) X(cufftExecZ2D)
// clang-format on

typedef struct {
  FFT_FUNCTIONS(XG_AS_LIBRARY_FIELD)
} fft_library;

static xg_status check_result(xg_scope *scope, const char *function, cufftResult result) {
#define NAME(result) [result] = #result
  static const char *const names[] = {
      NAME(CUFFT_INVALID_PLAN),   NAME(CUFFT_ALLOC_FAILED),  NAME(CUFFT_INVALID_VALUE),
      NAME(CUFFT_INTERNAL_ERROR), NAME(CUFFT_EXEC_FAILED),   NAME(CUFFT_SETUP_FAILED),
      NAME(CUFFT_INVALID_SIZE),   NAME(CUFFT_NOT_SUPPORTED),
  };
  scope->counts.driver_calls++;
  if (result == CUFFT_SUCCESS) return XG_OK;
  bool out_of_memory = result == CUFFT_ALLOC_FAILED;
  scope->refused = !out_of_memory && result != CUFFT_INTERNAL_ERROR;
  char number[32];
  (void)snprintf(number, sizeof number, "error %d", result);
  bool is_named = (int)result < XG_LENGTH(names) && names[result];
  return xg_call_failure(scope, out_of_memory, function, is_named ? names[result] : number);
}

#define CUFFT(run, function, ...)        \
  check_result(&(run)->scope, #function, \
               ((const fft_library *)(run)->program->libraries[XG_CUFFT])->function(__VA_ARGS__))

// A run's resources hold one for each step.
typedef struct {
  bool exists;
  cufftHandle handle;
  size_t workspace_bytes;
} fft_plan;

static cufftType transform_type(const xg_plan_fft *fft) {
  switch (fft->type) {
    case XG_RFFT: return fft->is_double ? CUFFT_D2Z : CUFFT_R2C;
    case XG_IRFFT: return fft->is_double ? CUFFT_Z2D : CUFFT_C2R;
    default: return fft->is_double ? CUFFT_Z2Z : CUFFT_C2C;
  }
}

// With no embedding given, cuFFT takes both arrays as dense and ignores strides and distances.
static xg_status make_plan(xg_run *run, const xg_plan_fft *fft, fft_plan *out_plan) {
  long long lengths[] = {fft->lengths[0], fft->lengths[1], fft->lengths[2]};
  XG_TRY(CUFFT(run, cufftCreate, &out_plan->handle));
  out_plan->exists = true;
  XG_TRY(CUFFT(run, cufftSetAutoAllocation, out_plan->handle, 0));
  return CUFFT(run, cufftMakePlanMany64, out_plan->handle, fft->rank, lengths, NULL, 1, 0, NULL, 1,
               0, transform_type(fft), fft->batch, &out_plan->workspace_bytes);
}

static xg_status make_plans(xg_run *run, int64_t *workspace_bytes, void **out_state) {
  const xg_placement *placement = &run->program->placement;
  fft_plan *plans = XG_NEW_ARRAY(&run->resources->arena, fft_plan, placement->steps.count);
  *out_state = plans;
  for (int i = 0; i < placement->steps.count; i++) {
    const xg_placed_step *placed = placement->steps.items[i];
    if (placed->step->kind != XG_STEP_FFT || placed->step->fft.batch == 0) continue;
    XG_TRY(make_plan(run, &placed->step->fft, &plans[i]));
    int64_t *bytes = &workspace_bytes[placed->stream];
    *bytes = xg_max(*bytes, (int64_t)plans[i].workspace_bytes);
  }
  return XG_OK;
}

static void destroy_plans(xg_run *run, void *state) {
  const fft_plan *plans = state;
  for (int i = 0; i < run->program->placement.steps.count; i++)
    if (plans[i].exists) xg_status_free(CUFFT(run, cufftDestroy, plans[i].handle));
}

static xg_status transform(xg_run *run, cufftHandle handle, const xg_plan_fft *fft, void *input,
                           void *output) {
  int direction = fft->type == XG_FFT ? CUFFT_FORWARD : CUFFT_INVERSE;
  switch (transform_type(fft)) {
    case CUFFT_C2C: return CUFFT(run, cufftExecC2C, handle, input, output, direction);
    case CUFFT_Z2Z: return CUFFT(run, cufftExecZ2Z, handle, input, output, direction);
    case CUFFT_R2C: return CUFFT(run, cufftExecR2C, handle, input, output);
    case CUFFT_D2Z: return CUFFT(run, cufftExecD2Z, handle, input, output);
    case CUFFT_C2R: return CUFFT(run, cufftExecC2R, handle, input, output);
    default: return CUFFT(run, cufftExecZ2D, handle, input, output);
  }
}

static xg_status issue_fft(xg_run *run, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  const fft_plan *plans = run->resources->library_states[XG_CUFFT], *plan = &plans[placed->index];
  if (!plan->exists) return XG_OK;
  XG_TRY(CUFFT(run, cufftSetStream, plan->handle, xg_run_stream(run, placed->stream)));
  if (plan->workspace_bytes > 0)
    XG_TRY(CUFFT(run, cufftSetWorkArea, plan->handle,
                 xg_as_pointer(run->resources->workspaces[placed->stream])));
  return transform(run, plan->handle, &step->fft,
                   xg_as_pointer(xg_run_address(run, &step->buffers[0])),
                   xg_as_pointer(xg_run_address(run, &step->buffers[1])));
}

#define AS_BINDING(name) XG_LIBRARY_BINDING(fft_library, name)
static const xg_binding bindings[] = {FFT_FUNCTIONS(AS_BINDING)};

const xg_library xg_cufft = {
    .name = "cuFFT",
    .python_package = "nvidia-cufft-cu12",
    .soname_for_12 = "libcufft.so.11",
    .soname_for_13 = "libcufft.so.12",
    .bindings = {bindings, XG_LENGTH(bindings)},
    .open = make_plans,
    .close = destroy_plans,
};

const xg_library_call xg_fft_call = {
    .library = XG_CUFFT,
    .buffer_count = 2,
    .code = code_fft,
    .check = check_fft,
    .print = print_fft,
    .issue = issue_fft,
};
