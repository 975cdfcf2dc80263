// A factorization is a chain of dependent columns. Until matrices have thousands of them, that
// chain takes longer than the arithmetic, and leaves most of the device idle.
#include "gpu/cost/factorization.h"

#include <math.h>

static bool iterates(const xg_factorization *problem) {
  return problem->routine == XG_LAPACK_EIGH || problem->routine == XG_LAPACK_SVD;
}

static double order_of(const xg_factorization *problem) {
  return (double)xg_min(problem->rows, problem->columns);
}

static double column_seconds(const xg_cost_table *costs, xg_lapack_routine routine) {
  switch (routine) {
    case XG_LAPACK_CHOLESKY: return costs->cholesky_column_seconds;
    case XG_LAPACK_LU: return costs->lu_column_seconds;
    case XG_LAPACK_QR: return costs->qr_column_seconds;
    case XG_LAPACK_Q: return costs->q_column_seconds;
    case XG_LAPACK_EIGH: return costs->eigh_column_seconds;
    default: return costs->svd_column_seconds;
  }
}

xg_step_cost xg_factorization_cost(const xg_target *target, const xg_factorization *problem) {
  const xg_cost_table *costs = target->costs;
  double batch = (double)problem->batch;
  xg_step_cost cost = {.operations = batch * xg_factorization_operations(problem),
                       .utilization = 1};
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_array_use use = xg_array_use_of(problem, i);
    cost.bytes += batch * (double)use.bytes * (use.is_read + use.is_written);
  }
  if (!xg_lapack_routines[problem->routine].is_on_device) {
    cost.seconds = cost.operations / costs->host_operations_per_second;
    return cost;
  }
  double busy = cost.bytes / xg_memory_rate(costs) +
                cost.operations / (2 * costs->operations_per_second * costs->solver_share);
  cost.seconds = busy + batch * order_of(problem) * column_seconds(costs, problem->routine);
  if (!iterates(problem)) cost.utilization = busy / cost.seconds;
  return cost;
}

// The host waits for an iteration, so those cannot overlap.
int xg_factorization_parts(const xg_target *target, const xg_factorization *problem) {
  double fitting = floor(1 / xg_factorization_cost(target, problem).utilization);
  return (int)fmin(fitting, (double)xg_min(problem->batch, target->stream_limit));
}

// Each trip of a loop takes a few launches, and reads and writes the whole batch. Jacobi's take
// about ten sweeps, over rows with an identity matrix beside them. Cholesky's is blocked, and
// a column of it is predicted to take about as long as one launch.
static double loop_seconds(const xg_target *target, const xg_factorization *problem) {
  enum { LAUNCHES_PER_TRIP = 3, SWEEPS = 10 };
  double bytes = 2 * (double)problem->batch * (double)xg_array_use_of(problem, 0).bytes;
  double launches = LAUNCHES_PER_TRIP * xg_streaming_seconds(target, 0);
  double pass = bytes / xg_memory_rate(target->costs), order = order_of(problem);
  if (problem->routine == XG_LAPACK_CHOLESKY)
    return order * xg_streaming_seconds(target, 0) + log2(order) * LAUNCHES_PER_TRIP * pass +
           xg_factorization_cost(target, problem).operations / target->costs->operations_per_second;
  return iterates(problem) ? SWEEPS * order * (launches + 2 * pass) : order * (launches + pass);
}

// The loop for a small matrix stays in one block's shared memory, and is part of a graph.
bool xg_prefers_cusolver(const xg_target *target, const xg_factorization *problem) {
  enum { LARGEST_RESIDENT_ORDER = 32 };
  if (order_of(problem) <= LARGEST_RESIDENT_ORDER) return false;
  return xg_factorization_cost(target, problem).seconds / xg_factorization_parts(target, problem) <
         loop_seconds(target, problem);
}
