// Library steps as planning and the runtime see them.
#include <math.h>

#include "core/ir/lapack_call.h"
#include "core/passes/toolkit.h"
#include "gpu/cost/factorization.h"
#include "gpu/kernels/library/library.h"

static bool is_gemm(const xg_instruction *step) {
  return step->opcode == XG_OPCODE_DOT || xg_has_family(step, XG_GEMM_FAMILY);
}

static bool is_fft(const xg_instruction *step) {
  return step->opcode == XG_OPCODE_FFT || xg_has_family(step, XG_FFT_FAMILY);
}

static bool is_solve(const xg_instruction *step) {
  return step->opcode == XG_OPCODE_TRIANGULAR_SOLVE;
}

static bool is_custom_call(const xg_instruction *step) {
  return step->opcode == XG_OPCODE_CUSTOM_CALL;
}

static xg_plan_fft describe_fft(const xg_instruction *step) {
  const xg_instruction *fft = step;
  if (step->opcode == XG_OPCODE_FUSION) {
    XG_EACH(instruction, step->called[0]) {
      if (instruction->opcode == XG_OPCODE_FFT) fft = instruction;
    }
  }
  xg_plan_fft transform = {.type = fft->attributes.fft_type,
                           .is_double = xg_component_type(xg_type_of(fft)) == XG_F64,
                           .rank = fft->dimensions.count};
  for (int i = 0; i < transform.rank; i++) transform.lengths[i] = fft->dimensions.items[i];
  transform.batch =
      xg_list_product((xg_list){fft->shape->rank - transform.rank, fft->shape->dimensions});
  return transform;
}

// A row-major matrix is its own transpose to cuBLAS. Transposing op(A) X = B gives
// X' op(A') = B', so the side and the triangle flip, and the operation stays.
static xg_plan_solve describe_solve(const xg_instruction *solve) {
  const xg_shape *shape = solve->shape;
  xg_plan_solve call = {.type = shape->type,
                        .m = shape->dimensions[shape->rank - 1],
                        .n = shape->dimensions[shape->rank - 2],
                        .batch = xg_list_product((xg_list){shape->rank - 2, shape->dimensions}),
                        .attributes = solve->attributes.triangular};
  call.attributes.left_side = !call.attributes.left_side;
  call.attributes.lower = !call.attributes.lower;
  return call;
}

// How these calls use the device is the library's secret, so they are taken to fill it.
static xg_step_facts estimate(const xg_target *target, const xg_instruction *step,
                              double operations) {
  xg_step_cost cost = {
      .bytes = (double)xg_shape_bytes(step->shape), .operations = operations, .utilization = 1};
  for (int i = 0; i < step->operand_count; i++)
    cost.bytes += (double)xg_shape_bytes(step->operands[i]->shape);
  cost.seconds =
      target->costs->launch_seconds + fmax(cost.bytes / target->costs->bytes_per_second,
                                           operations / target->costs->operations_per_second);
  return (xg_step_facts){.cost = cost, .destroyed_operand = -1};
}

static xg_step_facts fft_facts(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step) {
  (void)arena;
  xg_plan_fft fft = describe_fft(step);
  double points = (double)xg_list_product((xg_list){fft.rank, fft.lengths});
  xg_step_facts facts = estimate(target, step, 5 * (double)fft.batch * points * log2(points));
  if (fft.type == XG_IRFFT) facts.destroyed_operand = 0;
  return facts;
}

static xg_step_facts solve_facts(xg_arena *arena, const xg_target *target,
                                 const xg_instruction *solve) {
  const xg_shape *matrix = solve->operands[0]->shape;
  double order = (double)matrix->dimensions[matrix->rank - 1];
  xg_step_facts facts = estimate(target, solve, order * (double)xg_element_count(solve->shape));
  XG_PUSH(arena, &facts.sharing, (xg_sharing_rule){0, 1, XG_SHARING_REQUIRED});
  return facts;
}

static xg_step_facts custom_call_facts(xg_arena *arena, const xg_target *target,
                                       const xg_instruction *call) {
  xg_step_facts facts = estimate(target, call, 0);
  xg_list aliases = call->attributes.custom_call->aliases;
  for (int i = 0; i < aliases.count; i++)
    if (aliases.items[i] >= 0)
      XG_PUSH(arena, &facts.sharing,
              (xg_sharing_rule){i, (int)aliases.items[i], XG_SHARING_REQUIRED});
  return facts;
}

static void set_buffers(xg_arena *arena, xg_step *step, const xg_step_buffers *buffers,
                        int operand_count, int output_count) {
  step->buffer_count = operand_count + output_count;
  step->buffers = XG_NEW_ARRAY(arena, xg_slice, step->buffer_count);
  for (int i = 0; i < operand_count; i++) step->buffers[i] = buffers->operands[i];
  for (int i = 0; i < output_count; i++) step->buffers[operand_count + i] = buffers->outputs[i];
}

static void lower_custom_call(xg_arena *arena, const xg_target *target, const xg_instruction *call,
                              const xg_step_buffers *buffers, xg_step *out_step) {
  (void)target;
  xg_shape_vector shapes = {0};
  for (int i = 0; i < call->operand_count; i++)
    xg_shape_flatten(arena, call->operands[i]->shape, &shapes);
  int operand_count = shapes.count;
  xg_shape_flatten(arena, call->shape, &shapes);
  const xg_custom_call_attributes *attributes = call->attributes.custom_call;
  out_step->kind = XG_STEP_CUSTOM_CALL;
  out_step->custom_call = (xg_plan_custom_call){attributes->target, attributes->backend_config,
                                                operand_count, shapes.items};
  set_buffers(arena, out_step, buffers, operand_count, shapes.count - operand_count);
}

static void lower_fft(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                      const xg_step_buffers *buffers, xg_step *out_step) {
  (void)target;
  out_step->kind = XG_STEP_FFT;
  out_step->fft = describe_fft(step);
  set_buffers(arena, out_step, buffers, 1, 1);
}

static void lower_solve(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                        const xg_step_buffers *buffers, xg_step *out_step) {
  (void)target;
  out_step->kind = XG_STEP_SOLVE;
  out_step->solve = describe_solve(step);
  set_buffers(arena, out_step, buffers, 1, 1);
}

static xg_factorization describe_factorization(const xg_instruction *call) {
  xg_factorization problem;
  if (!xg_match_lapack_call(call, &problem)) XG_UNREACHABLE();
  return problem;
}

static xg_step_facts factorization_facts(xg_arena *arena, const xg_target *target,
                                         const xg_instruction *call) {
  xg_factorization problem = describe_factorization(call);
  xg_step_facts facts = {.cost = xg_factorization_cost(target, &problem), .destroyed_operand = -1};
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_sharing_rule rule = {xg_lapack_result(&problem, i), xg_lapack_operand(&problem, i),
                            XG_SHARING_REQUIRED};
    if (rule.output >= 0 && rule.operand >= 0) XG_PUSH(arena, &facts.sharing, rule);
  }
  return facts;
}

static void lower_factorization(xg_arena *arena, const xg_target *target,
                                const xg_instruction *call, const xg_step_buffers *buffers,
                                xg_step *out_step) {
  (void)target;
  xg_factorization problem = describe_factorization(call);
  bool is_on_device = xg_lapack_routines[problem.routine].is_on_device;
  out_step->kind = is_on_device ? XG_STEP_CUSOLVER : XG_STEP_LAPACK;
  *(is_on_device ? &out_step->cusolver : &out_step->lapack) = problem;
  out_step->buffer_count = XG_ARRAY_COUNT;
  out_step->buffers = XG_NEW_ARRAY(arena, xg_slice, XG_ARRAY_COUNT);
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    int result = xg_lapack_result(&problem, i), operand = xg_lapack_operand(&problem, i);
    if (result >= 0 || operand >= 0)
      out_step->buffers[i] = result >= 0 ? buffers->outputs[result] : buffers->operands[operand];
  }
}

// All that planning knows of one kind of call. The runtime's side of it is an xg_library_call.
typedef struct {
  bool (*matches)(const xg_instruction *step);
  __typeof__(xg_describe_library_step) *describe;
  __typeof__(xg_lower_library_step) *lower;
} call_kind;

// The first that matches is taken, so a library's custom-call target goes before the last row.
static const call_kind call_kinds[] = {
    {is_gemm, xg_describe_gemm, xg_lower_gemm},
    {is_fft, fft_facts, lower_fft},
    {is_solve, solve_facts, lower_solve},
    {xg_is_lapack_call, factorization_facts, lower_factorization},
    {xg_is_collective, xg_describe_collective, xg_lower_collective},
    {is_custom_call, custom_call_facts, lower_custom_call},
};

static const call_kind *find_call_kind(const xg_instruction *instruction) {
  for (int i = 0; i < XG_LENGTH(call_kinds); i++)
    if (call_kinds[i].matches(instruction)) return &call_kinds[i];
  return NULL;
}

bool xg_is_library_step(const xg_instruction *instruction) {
  return find_call_kind(instruction) != NULL;
}

xg_step_facts xg_describe_library_step(xg_arena *arena, const xg_target *target,
                                       const xg_instruction *step) {
  const call_kind *kind = find_call_kind(step);
  assert(kind);
  return kind->describe(arena, target, step);
}

void xg_lower_library_step(xg_arena *arena, const xg_target *target, const xg_instruction *step,
                           const xg_step_buffers *buffers, xg_step *out_step) {
  const call_kind *kind = find_call_kind(step);
  assert(kind);
  kind->lower(arena, target, step, buffers, out_step);
}
