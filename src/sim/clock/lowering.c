// Most PTX instructions become one machine instruction. The decoder's weights say which become
// several, and the rules here which are folded into their only user. Both were checked against
// Nsight Compute's counts of executed instructions.
#include "sim/clock/lowering.h"

#include <math.h>

#include "sim/clock/asynchronous.h"

#define OP(name) XG_SIM_OP_##name

// ptxas turns a branch over so few instructions into guards.
enum { MOST_GUARDED_INSTRUCTIONS = 16 };
// And it unrolls a loop of so few, unless it is told not to.
enum { MOST_UNROLLED_INSTRUCTIONS = 100 };

static double pipe_lanes(const xg_device_parameters *device, xg_sim_pipe pipe) {
  switch (pipe) {
    case XG_SIM_LOGIC_PIPE: return device->logic_lanes;
    case XG_SIM_SPECIAL_PIPE: return device->special_lanes;
    case XG_SIM_DOUBLE_PIPE: return device->double_lanes;
    default: return device->fma_lanes;
  }
}

// `uses` of the instruction's `issues` go to the pipe, and they form one chain.
static void use_pipe(const xg_device_parameters *device, xg_sim_lowered *lowered, xg_sim_pipe pipe,
                     double issues, double uses) {
  lowered->pipe = (uint8_t)pipe;
  lowered->issues = (float)issues;
  lowered->cycles = (float)(uses * XG_SIM_LANES * XG_SIM_QUARTERS / pipe_lanes(device, pipe));
  bool is_slow = pipe == XG_SIM_SPECIAL_PIPE || pipe == XG_SIM_DOUBLE_PIPE;
  lowered->latency = (float)(is_slow * device->special_latency +
                             fmax(issues - is_slow, 0) * device->arithmetic_latency);
}

static void lower_conversion(const xg_device_parameters *device, xg_sim_form form, double weight,
                             xg_sim_lowered *lowered) {
  bool to_float = xg_sim_is_float(form.type), from_float = xg_sim_is_float(form.source_type);
  int to_bits = xg_sim_bits(form.type), from_bits = xg_sim_bits(form.source_type);
  if (!to_float && !from_float)  // Narrowing is only a choice of register.
    use_pipe(device, lowered, XG_SIM_LOGIC_PIPE, to_bits > from_bits, to_bits > from_bits);
  else if (!to_float || to_bits == 64 || from_bits == 64 || form.flags & XG_SIM_INTEGRAL ||
           (!from_float && from_bits != 32))
    use_pipe(device, lowered, XG_SIM_SPECIAL_PIPE, 1, 1);
  else if (from_float && to_bits >= from_bits)
    use_pipe(device, lowered, XG_SIM_FMA_PIPE, weight, weight);
  else
    use_pipe(device, lowered, XG_SIM_LOGIC_PIPE, 1, 1);
}

// Without .ftz, the special unit's operand and result are scaled in case they are subnormal.
static void lower_approximation(const xg_device_parameters *device,
                                const xg_sim_instruction *instruction, xg_sim_lowered *lowered) {
  int operation = instruction->operation, values = xg_sim_is_pair(instruction->form.type) ? 2 : 1;
  bool divides = operation == OP(approximate_divide);
  bool scales = instruction->form.type == XG_SIM_F32 && !(instruction->form.flags & XG_SIM_FTZ) &&
                operation != OP(approximate_tanh);
  use_pipe(device, lowered, XG_SIM_SPECIAL_PIPE, values + divides + 3 * scales, values);
}

static void lower_operation(const xg_device_parameters *device,
                            const xg_sim_instruction *instruction, xg_sim_lowered *lowered) {
  xg_sim_form form = instruction->form;
  double weight = instruction->weight;
  switch (instruction->operation) {
    case OP(move):
    case OP(float_negate):
    case OP(float_absolute): return;
    case OP(pack): {
      int merges = xg_sim_bits(form.source_type) >= 32 ? 0 : 32 / xg_sim_bits(form.source_type) - 1;
      use_pipe(device, lowered, XG_SIM_LOGIC_PIPE, merges, merges);
      return;
    }
    case OP(convert): lower_conversion(device, form, weight, lowered); return;
    case OP(multiply):
    case OP(multiply_wide):
    case OP(multiply_add):
    case OP(multiply_add_wide):  // Only half of the pipe multiplies integers.
      use_pipe(device, lowered, XG_SIM_FMA_PIPE, weight, 2 * weight);
      return;
    case OP(add):
    case OP(subtract):
    case OP(shift_left):  // ptxas gives these to whichever pipe has less to do.
      use_pipe(device, lowered, XG_SIM_LOGIC_PIPE, weight, weight / 2);
      return;
    case OP(divide):
    case OP(divide_remainder): use_pipe(device, lowered, XG_SIM_SPECIAL_PIPE, weight, 3); return;
    default: break;
  }
  int operation = instruction->operation;
  if (operation >= OP(approximate_divide))
    lower_approximation(device, instruction, lowered);
  else if (form.type == XG_SIM_F64 && operation != OP(choose))
    use_pipe(device, lowered, XG_SIM_DOUBLE_PIPE, ceil(weight / 2), ceil(weight / 2));
  else if (operation >= OP(float_divide) && operation <= OP(float_root))
    use_pipe(device, lowered, XG_SIM_SPECIAL_PIPE, weight, 1);
  else if (operation >= OP(float_add) && operation <= OP(float_multiply_add_pair))
    use_pipe(device, lowered, XG_SIM_FMA_PIPE, weight, weight);
  else
    use_pipe(device, lowered, XG_SIM_LOGIC_PIPE, weight, weight);
}

static void lower_product(const xg_device_parameters *device, xg_sim_form form,
                          xg_sim_lowered *lowered) {
  double operations = 2.0 * form.rows * 8 * form.depth;
  double rate = form.type == XG_SIM_F64
                    ? 4 * device->double_lanes
                    : device->mma_operations * 16 / xg_sim_bits(form.source_type);
  lowered->pipe = XG_SIM_TENSOR_PIPE;
  lowered->cycles = (float)(operations * XG_SIM_QUARTERS / rate);
  lowered->latency = (float)device->mma_latency;
}

static void lower_access(const xg_device_parameters *device, const xg_sim_instruction *instruction,
                         xg_sim_lowered *lowered) {
  xg_sim_form form = instruction->form;
  lowered->pipe = XG_SIM_L1_PIPE;
  lowered->latency = form.space == XG_SIM_PARAMETER ? 0 : (float)device->l1_latency;
  if (form.space == XG_SIM_PARAMETER) lowered->issues = 1;
  if (form.flags & XG_SIM_IN_CLUSTER) lowered->latency = (float)device->cluster_latency;
  if (instruction->action != XG_SIM_ATOMIC || form.space != XG_SIM_SHARED ||
      !xg_sim_is_float(form.type))
    return;
  // Shared memory adds only integers, so this is a loop of a load, a sum and a swap.
  lowered->issues = 5;
  lowered->cycles = (float)(3 / device->l1_passes);
  lowered->latency *= 3;
}

static bool polls(const xg_sim_program *program, int position) {
  const xg_sim_instruction *load = &program->instructions[position];
  if (load->action != XG_SIM_LOAD || load->form.scope != XG_SIM_GRID_SCOPE) return false;
  int end = (int)xg_min(position + MOST_GUARDED_INSTRUCTIONS, program->instruction_count);
  for (int i = position; i < end; i++)
    if (program->instructions[i].action == XG_SIM_BRANCH &&
        program->instructions[i].immediate <= position)
      return true;
  return false;
}

static xg_sim_lowered lower(const xg_device_parameters *device,
                            const xg_sim_instruction *instruction, int position) {
  xg_sim_results results = xg_sim_results_of(instruction);
  xg_sim_lowered lowered = {.operand_count = instruction->operand_count,
                            .first_result = (uint8_t)results.first,
                            .result_count = (uint8_t)results.count};
  if (instruction->action != XG_SIM_COMPUTE) lowered.issues = instruction->weight;
  lowered.is_asynchronous = xg_sim_is_asynchronous(instruction);
  int64_t skipped = instruction->immediate - position - 1;
  switch (instruction->action) {
    case XG_SIM_COMPUTE: lower_operation(device, instruction, &lowered); break;
    case XG_SIM_MULTIPLY_MATRIX: lower_product(device, instruction->form, &lowered); break;
    case XG_SIM_BRANCH:
      lowered.ends_block = skipped < 0 || skipped > MOST_GUARDED_INSTRUCTIONS;
      lowered.issues = lowered.ends_block;
      break;
    case XG_SIM_READ_SPECIAL:
      lowered.issues = 1;
      lowered.latency = (float)device->special_latency;
      break;
    case XG_SIM_LOAD:
    case XG_SIM_STORE:
    case XG_SIM_ATOMIC:
    case XG_SIM_ASYNC_COPY:
    case XG_SIM_LOAD_MATRIX:
    case XG_SIM_STORE_MATRIX: lower_access(device, instruction, &lowered); break;
    case XG_SIM_SHUFFLE:
    case XG_SIM_MATCH:
    case XG_SIM_REDUCE:
    case XG_SIM_MOVE_MATRIX:
      lower_access(device, instruction, &lowered);
      lowered.cycles = (float)(lowered.issues / device->l1_passes);
      break;
    case XG_SIM_BRANCH_INDEXED:
    case XG_SIM_BARRIER:
    case XG_SIM_FENCE:
    case XG_SIM_SET_CONDITIONAL:
    case XG_SIM_ASYNC_COMMIT:
    case XG_SIM_ASYNC_WAIT: lowered.ends_block = true; break;
    default: lowered.latency = (float)device->arithmetic_latency;
  }
  return lowered;
}

// Folding.

typedef struct {
  int definitions, uses;
  int definition;  // The position of the last.
} register_facts;

static bool is_logic(int operation) {
  return operation == OP(bit_and) || operation == OP(bit_or) || operation == OP(bit_xor) ||
         operation == OP(bit_not);
}

static bool is_sum(int operation) { return operation == OP(add) || operation == OP(subtract); }

// Machine instructions take three operands, and a sum may scale one of them.
static bool can_absorb(const xg_sim_instruction *user, const xg_sim_instruction *source) {
  int operation = source->operation;
  if (is_logic(user->operation))
    return is_logic(operation) || (user->form.type == XG_SIM_PRED && operation == OP(compare));
  if (user->operation == OP(convert) && xg_sim_bits(user->form.source_type) <= 16)
    return operation == OP(shift_right);
  if (user->operation == OP(compare)) return operation == OP(bit_and);
  return is_sum(user->operation) && (is_sum(operation) || operation == OP(shift_left) ||
                                     operation == OP(multiply) || operation == OP(multiply_wide));
}

static const register_facts *count_uses(xg_arena *arena, const xg_sim_program *program,
                                        const xg_sim_lowered *lowered) {
  register_facts *facts =
      XG_NEW_ARRAY(arena, register_facts, program->register_bytes / XG_SIM_ROW_BYTES);
  for (int position = 0; position < program->instruction_count; position++) {
    const xg_sim_instruction *instruction = &program->instructions[position];
    facts[instruction->guard / XG_SIM_ROW_BYTES].uses += xg_sim_is_register(instruction->guard);
    for (int i = 0; i < lowered[position].operand_count; i++) {
      if (!xg_sim_is_register(instruction->operands[i])) continue;
      register_facts *row = &facts[instruction->operands[i] / XG_SIM_ROW_BYTES];
      bool is_result =
          (unsigned)(i - lowered[position].first_result) < lowered[position].result_count;
      row->uses += !is_result;
      row->definitions += is_result;
      if (is_result) row->definition = position;
    }
  }
  return facts;
}

static void fold(const xg_sim_program *program, const register_facts *facts, bool *has_absorbed,
                 xg_sim_lowered *lowered, int position) {
  const xg_sim_instruction *user = &program->instructions[position];
  for (int i = 1; i <= 2 && user->action == XG_SIM_COMPUTE; i++) {
    if (!xg_sim_is_register(user->operands[i])) continue;
    register_facts row = facts[user->operands[i] / XG_SIM_ROW_BYTES];
    const xg_sim_instruction *source = &program->instructions[row.definition];
    if (row.definitions != 1 || row.uses != 1 || row.definition == position ||
        has_absorbed[row.definition] || source->action != XG_SIM_COMPUTE ||
        !can_absorb(user, source))
      continue;
    xg_sim_lowered *absorbed = &lowered[row.definition];
    if (absorbed->pipe == XG_SIM_FMA_PIPE) lowered[position] = *absorbed;  // A multiply-add.
    absorbed->issues = absorbed->cycles = absorbed->latency = 0;
    has_absorbed[position] = true;
    return;
  }
}

// Arithmetic may be done before its branch is decided, but an access may not.
static void guard_skipped_accesses(const xg_sim_instruction *branch, int position,
                                   xg_sim_lowered *lowered) {
  if (branch->action != XG_SIM_BRANCH || lowered[position].ends_block) return;
  for (int64_t i = position + 1; i < branch->immediate; i++)
    if (lowered[i].pipe == XG_SIM_L1_PIPE) lowered[i].branch_guard = branch->guard;
}

static bool closes_unrolled_loop(const xg_sim_program *program, const xg_sim_lowered *lowered,
                                 int position) {
  const xg_sim_instruction *branch = &program->instructions[position];
  if (branch->action != XG_SIM_BRANCH || branch->immediate > position ||
      position - branch->immediate > MOST_UNROLLED_INSTRUCTIONS)
    return false;
  for (int64_t i = branch->immediate; i < position; i++)
    if (program->instructions[i].heads_rolled_loop || lowered[i].ends_block || lowered[i].polls ||
        lowered[i].is_asynchronous)
      return false;
  return true;
}

const xg_sim_lowered *xg_sim_lower(xg_arena *arena, const xg_sim_program *program,
                                   const xg_device_parameters *device) {
  int count = program->instruction_count;
  xg_sim_lowered *lowered = XG_NEW_ARRAY(arena, xg_sim_lowered, count);
  for (int i = 0; i < count; i++) lowered[i] = lower(device, &program->instructions[i], i);
  const register_facts *facts = count_uses(arena, program, lowered);
  bool *has_absorbed = XG_NEW_ARRAY(arena, bool, count);
  for (int i = 0; i < count; i++) fold(program, facts, has_absorbed, lowered, i);
  for (int i = 0; i < count; i++) {
    guard_skipped_accesses(&program->instructions[i], i, lowered);
    lowered[i].is_unrolled = closes_unrolled_loop(program, lowered, i);
    lowered[i].polls = polls(program, i);
    lowered[i].issue_cycles =
        (float)(lowered[i].pipe == XG_SIM_TENSOR_PIPE
                    ? device->mma_issue_cycles
                    : lowered[i].issues * XG_SIM_QUARTERS / device->issue_rate);
  }
  return lowered;
}
