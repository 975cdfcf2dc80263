// The factorizations that cuSOLVER lacks. The host waits for the stream, fetches the matrices, has
// its own LAPACK factor them, and sends the results back.
#include "core/lapack/host.h"
#include "streams/libraries/factorization.h"
#include "streams/transfer.h"

// NOLINTBEGIN(readability-non-const-parameter): the descriptor fixes the signature.
static xg_status prepare_lapack(xg_scope *scope, xg_program *program, const xg_step *step,
                                int64_t *out_scratch_bytes) {
  (void)scope, (void)program, (void)step, (void)out_scratch_bytes;
  return xg_require_lapack();
}
// NOLINTEND(readability-non-const-parameter)

static xg_status factor_through(xg_run *run, const xg_placed_step *placed, void **arrays) {
  const xg_factorization *problem = &placed->step->lapack;
  xg_executor *executor = run->program->executor;
  CUstream stream = xg_run_stream(run, placed->stream);
  xg_device_address *addresses = xg_run_buffer_table(run, placed->step);
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_array_use use = xg_array_use_of(problem, i);
    if (use.bytes == 0) continue;
    arrays[i] = malloc((size_t)(use.bytes * problem->batch));
    if (!arrays[i]) return xg_fail(XG_CAUSE_MEMORY, "the host has no memory for the matrices");
    if (use.is_read)
      XG_TRY(xg_transfer_to_host(executor, arrays[i], addresses[i], use.bytes * problem->batch,
                                 stream));
  }
  XG_TRY(xg_factor_on_host(problem, arrays));
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_array_use use = xg_array_use_of(problem, i);
    if (use.is_written)
      XG_TRY(xg_transfer_to_device(executor, addresses[i], arrays[i], use.bytes * problem->batch,
                                   stream));
  }
  return XG_OK;
}

static xg_status issue_lapack(xg_run *run, const xg_placed_step *placed) {
  void *arrays[XG_ARRAY_COUNT] = {0};
  xg_status status = factor_through(run, placed, arrays);
  for (int i = 0; i < XG_ARRAY_COUNT; i++) free(arrays[i]);
  return status;
}

const xg_library_call xg_lapack_call = {
    .library = XG_NO_LIBRARY,
    .buffer_count = XG_ARRAY_COUNT,
    .is_never_captured = true,
    .code = xg_code_factorization,
    .check = xg_check_factorization,
    .print = xg_print_factorization,
    .prepare = prepare_lapack,
    .issue = issue_lapack,
};
