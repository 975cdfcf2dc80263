#include "core/ir/lapack_call.h"

#include <string.h>

#include "core/ir/builder.h"

#define PREFIX "__lapack$"

// By whether it has vectors, plus two if it has left ones.
static const char *const configurations[] = {"", "{vectors = true}", "{left_vectors = true}",
                                             "{left_vectors = true, vectors = true}"};

xg_factorization xg_sized_factorization(xg_factorization problem, const xg_shape *matrices,
                                        const xg_shape *scales) {
  problem.is_complex = xg_is_complex(matrices->type);
  problem.is_double = xg_component_type(matrices->type) == XG_F64;
  problem.batch = matrices->dimensions[0];
  problem.columns = matrices->dimensions[1];
  problem.rows = matrices->dimensions[2];
  problem.reflections = problem.routine == XG_LAPACK_Q ? scales->dimensions[1] : 0;
  return problem;
}

const xg_shape *xg_lapack_array_shape(xg_arena *arena, const xg_factorization *problem,
                                      xg_lapack_array array) {
  static const xg_type types[2][2] = {{XG_F32, XG_F64}, {XG_C64, XG_C128}};
  xg_array_use use = xg_array_use_of(problem, array);
  int64_t sizes[] = {problem->batch, use.sizes[0], use.sizes[1]};
  return xg_array_shape(arena, use.is_integer ? XG_S32 : types[use.is_complex][problem->is_double],
                        (xg_list){1 + use.rank, sizes});
}

static bool is_among(const xg_factorization *problem, xg_lapack_array array, bool results) {
  xg_array_use use = xg_array_use_of(problem, array);
  return results ? use.is_written : use.is_read;
}

static int count_before(const xg_factorization *problem, xg_lapack_array array, bool results) {
  int count = 0;
  for (int i = 0; i < (int)array; i++) count += is_among(problem, i, results);
  return count;
}

int xg_lapack_operand(const xg_factorization *problem, xg_lapack_array array) {
  return is_among(problem, array, false) ? count_before(problem, array, false) : -1;
}

int xg_lapack_result(const xg_factorization *problem, xg_lapack_array array) {
  return is_among(problem, array, true) ? count_before(problem, array, true) : -1;
}

xg_instruction *xg_build_lapack_call(xg_computation *computation, const xg_factorization *problem,
                                     xg_lapack_arrays operands) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *taken[XG_ARRAY_COUNT];
  const xg_shape **shapes = XG_NEW_ARRAY(arena, const xg_shape *, XG_ARRAY_COUNT);
  int64_t *aliases = XG_NEW_ARRAY(arena, int64_t, XG_ARRAY_COUNT);
  int operand_count = 0, result_count = 0;
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    if (is_among(problem, i, false)) taken[operand_count++] = operands.at[i];
    if (!is_among(problem, i, true)) continue;
    aliases[result_count] = xg_lapack_operand(problem, i);
    shapes[result_count++] = xg_lapack_array_shape(arena, problem, i);
  }
  xg_custom_call_attributes attributes = {
      .target = xg_arena_printf(arena, PREFIX "%s", xg_lapack_routines[problem->routine].name),
      .backend_config = configurations[problem->has_vectors + 2 * problem->has_left_vectors],
      .aliases = {result_count, aliases}};
  xg_instruction *call =
      xg_append(computation, XG_OPCODE_CUSTOM_CALL, xg_tuple_shape(arena, result_count, shapes),
                operand_count, taken);
  call->attributes.custom_call = xg_arena_copy(arena, &attributes, sizeof attributes);
  return call;
}

static bool has_shapes_of(const xg_instruction *call, const xg_factorization *problem) {
  if (call->operand_count != count_before(problem, XG_ARRAY_COUNT, false) ||
      call->shape->tuple_count != count_before(problem, XG_ARRAY_COUNT, true))
    return false;
  xg_arena scratch = {0};
  bool agrees = true;
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    const xg_shape *shape = xg_lapack_array_shape(&scratch, problem, i);
    int operand = xg_lapack_operand(problem, i), result = xg_lapack_result(problem, i);
    agrees &= operand < 0 || xg_shape_equal(call->operands[operand]->shape, shape);
    agrees &= result < 0 || xg_shape_equal(call->shape->tuple[result], shape);
  }
  xg_arena_release(&scratch);
  return agrees;
}

bool xg_match_lapack_call(const xg_instruction *instruction, xg_factorization *out_problem) {
  if (instruction->opcode != XG_OPCODE_CUSTOM_CALL || instruction->operand_count == 0) return false;
  const xg_custom_call_attributes *attributes = instruction->attributes.custom_call;
  if (strncmp(attributes->target, PREFIX, strlen(PREFIX)) != 0) return false;
  int routine = 0, vectors = 0;
  while (strcmp(attributes->target + strlen(PREFIX), xg_lapack_routines[routine].name) != 0)
    if (++routine == XG_LAPACK_ROUTINE_COUNT) return false;
  while (strcmp(attributes->backend_config, configurations[vectors]) != 0)
    if (++vectors == XG_LENGTH(configurations)) return false;
  const xg_shape *matrices = instruction->operands[0]->shape;
  const xg_shape *last = instruction->operands[instruction->operand_count - 1]->shape;
  if (matrices->rank != 3 || last->rank < 2) return false;
  *out_problem = xg_sized_factorization(
      (xg_factorization){routine, .has_vectors = vectors & 1, .has_left_vectors = vectors & 2},
      matrices, last);
  return xg_is_valid_factorization(out_problem) && has_shapes_of(instruction, out_problem);
}

xg_lapack_arrays xg_lapack_operands(const xg_factorization *problem, const xg_instruction *call) {
  xg_lapack_arrays operands = {0};
  for (int i = 0; i < XG_ARRAY_COUNT; i++)
    if (is_among(problem, i, false)) operands.at[i] = call->operands[xg_lapack_operand(problem, i)];
  return operands;
}

xg_lapack_arrays xg_build_lapack_results(xg_computation *computation,
                                         const xg_factorization *problem, xg_instruction *call) {
  xg_lapack_arrays results = {0};
  for (int i = 0; i < XG_ARRAY_COUNT; i++)
    if (is_among(problem, i, true))
      results.at[i] = xg_build_get_tuple_element(computation, call, xg_lapack_result(problem, i));
  return results;
}

xg_instruction *xg_build_lapack_tuple(xg_computation *computation, const xg_factorization *problem,
                                      xg_lapack_arrays results) {
  int count = 0;
  for (int i = 0; i < XG_ARRAY_COUNT; i++)
    if (is_among(problem, i, true)) results.at[count++] = results.at[i];
  return xg_build_tuple(computation, count, results.at);
}
