// Fits the calls of LAPACK's routines to cuSOLVER, which takes one matrix at a time. A batch is cut
// into parts that can run on several streams, and vectors that nothing reads are not asked for.
#include "core/ir/lapack_call.h"
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"
#include "gpu/cost/factorization.h"
#include "gpu/passes/passes.h"

typedef struct {
  const xg_target *target;
  unsigned *read_results;  // By the id of a call: a bit for each.
} fitter;

static bool reads(unsigned read_results, const xg_factorization *problem, xg_lapack_array array) {
  int result = xg_lapack_result(problem, array);
  return result >= 0 && (read_results >> result & 1);
}

static bool reads_vectors(unsigned read_results, const xg_factorization *problem) {
  if (problem->routine == XG_LAPACK_EIGH) return reads(read_results, problem, XG_ARRAY_MATRIX);
  return reads(read_results, problem, XG_ARRAY_LEFT) ||
         reads(read_results, problem, XG_ARRAY_RIGHT);
}

// syevd and gesvd err by a rounding of the largest value, and so lose small ones that the Jacobi
// iteration keeps. Double precision makes up for that. Up to this order latency bounds them: an
// H100 took the same time for syevd in both precisions.
enum { MOST_ORDER_IN_DOUBLE = 512 };

static bool needs_double(const xg_factorization *problem) {
  return (problem->routine == XG_LAPACK_EIGH || problem->routine == XG_LAPACK_SVD) &&
         xg_max(problem->rows, problem->columns) <= MOST_ORDER_IN_DOUBLE;
}

static xg_instruction *convert_for(xg_computation *computation, xg_instruction *value,
                                   const xg_factorization *problem, xg_lapack_array array) {
  xg_type type = xg_lapack_array_shape(xg_arena_of(computation), problem, array)->type;
  return value->shape->type == type ? value : xg_build_convert(computation, value, type);
}

static xg_lapack_arrays build_part(xg_computation *computation, xg_factorization problem,
                                   xg_lapack_arrays operands, int64_t start, int64_t limit) {
  for (int i = 0; i < XG_ARRAY_COUNT; i++)
    if (operands.at[i])
      operands.at[i] = convert_for(
          computation, xg_build_slice_along(computation, operands.at[i], 0, start, limit), &problem,
          i);
  problem.batch = limit - start;
  return xg_build_lapack_results(computation, &problem,
                                 xg_build_lapack_call(computation, &problem, operands));
}

static xg_instruction *fit_call(xg_computation *computation, xg_instruction *call, void *state) {
  const fitter *self = state;
  xg_arena *arena = xg_arena_of(computation);
  xg_factorization given;
  if (!xg_match_lapack_call(call, &given) || !xg_lapack_routines[given.routine].is_on_device)
    return NULL;
  xg_factorization fitted = given;
  fitted.has_vectors &= reads_vectors(self->read_results[call->id], &given);
  fitted.is_double |= needs_double(&given);
  int count = xg_factorization_parts(self->target, &fitted);
  if (count == 1 && fitted.has_vectors == given.has_vectors && fitted.is_double == given.is_double)
    return NULL;
  xg_instruction **parts = XG_NEW_ARRAY(arena, xg_instruction *, XG_ARRAY_COUNT * count);
  for (int part = 0; part < count; part++) {
    xg_lapack_arrays results =
        build_part(computation, fitted, xg_lapack_operands(&given, call),
                   given.batch * part / count, given.batch * (part + 1) / count);
    for (int i = 0; i < XG_ARRAY_COUNT; i++) parts[i * count + part] = results.at[i];
  }
  xg_lapack_arrays joined = {0};
  for (int i = 0; i < XG_ARRAY_COUNT; i++, parts += count)
    if (xg_lapack_result(&given, i) >= 0)
      joined.at[i] =
          parts[0] ? convert_for(computation, xg_build_concatenate(computation, count, parts, 0),
                                 &given, i)
                   : xg_build_zeros(computation, xg_lapack_array_shape(arena, &given, i));
  return xg_build_lapack_tuple(computation, &given, joined);
}

xg_status xg_fit_cusolver_calls(xg_module *module, void *target) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  bool has_changed = false;
  for (int i = 0; i < computations.count; i++) {
    xg_computation *computation = computations.items[i];
    if (!xg_contains(computation, xg_is_lapack_call)) continue;
    fitter state = {target, XG_NEW_ARRAY(module->arena, unsigned, computation->instructions.count)};
    XG_EACH(reader, computation) {
      if (reader->opcode == XG_OPCODE_GET_TUPLE_ELEMENT && xg_is_lapack_call(reader->operands[0]))
        state.read_results[reader->operands[0]->id] |= 1U << reader->attributes.number;
    }
    has_changed |= xg_rewrite(computation, fit_call, &state);
  }
  if (!has_changed) return XG_OK;
  XG_TRY(xg_flatten_tuples(module, NULL));
  return xg_simplify(module, NULL);
}
