// Chooses the axes of an operation's factors. Each operand suggests those that it has, and each
// result those that propagation expects it to be wanted with. Suggestions are merged in every order
// of precedence, and the candidate wins that costs least to fetch, compute and deliver.
#include <math.h>

#include "core/sharding/rewriting/rewriter.h"

// An H100 does 33e12 multiplications a second in f32, and NVLink carries 450e9 bytes each way.
static const double multiplications_per_byte = 64;
// Other operations mostly fuse, so their work only breaks ties, in favour of smaller shards.
static const double elements_per_byte = 64;

// A product and its result are three. More come only from unusual variadic operations.
enum { MAX_SUGGESTIONS = 4 };

typedef struct {
  const xg_shard_rewriter *rewriter;
  const xg_mesh *mesh;
  const xg_instruction *instruction;
  const xg_sharding_rule *rule;
  const xg_graph_array *results;
  xg_axis_set partial, operand_axes;
  int suggestion_count, tried_count;
  xg_mesh_sharding suggestions[MAX_SUGGESTIONS];
  xg_mesh_sharding tried[4 * MAX_SUGGESTIONS * MAX_SUGGESTIONS];
} chooser;

static bool is_product(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DOT || instruction->opcode == XG_OPCODE_RAGGED_DOT ||
         instruction->opcode == XG_OPCODE_CONVOLUTION;
}

double xg_count_multiplications(const xg_instruction *instruction) {
  if (!is_product(instruction)) return 0;
  const xg_shape *left = instruction->operands[0]->shape, *right = instruction->operands[1]->shape;
  double count = (double)xg_element_count(instruction->shape);
  if (instruction->opcode == XG_OPCODE_CONVOLUTION) {
    int64_t features =
        right->dimensions[instruction->attributes.convolution->kernel_output_feature];
    return count * (double)xg_element_count(right) / (double)xg_max(features, 1);
  }
  xg_list contracting = instruction->opcode == XG_OPCODE_DOT
                            ? instruction->attributes.dot->lhs_contracting
                            : instruction->attributes.ragged_dot->dot.lhs_contracting;
  for (int i = 0; i < contracting.count; i++)
    count *= (double)left->dimensions[contracting.items[i]];
  return count;
}

// In bytes of communication that would take as long.
static double computing_cost(const xg_instruction *instruction) {
  if (is_product(instruction))
    return xg_count_multiplications(instruction) / multiplications_per_byte;
  if (instruction->operand_count == 0) return 0;
  int64_t elements = xg_max(xg_element_count(instruction->shape),
                            xg_element_count(instruction->operands[0]->shape));
  return (double)elements / elements_per_byte;
}

// ---- Partial sums

// With several users, an array is better reduced once than after each of them.
static xg_axis_set deferrable_axes(const xg_shard_rewriter *rewriter, const xg_instruction *operand,
                                   xg_axis_set wanted) {
  xg_axis_set partial = xg_computed_sharding(rewriter, operand).partial;
  return operand->use_count == 1 ? partial : partial & wanted;
}

// The axes along which a linear operation can work on each term of its operands' sums. Those that
// would round each term, flip the sign of a zero or make more data do so only where the result is
// stated to be unreduced.
static xg_axis_set passing_axes(const xg_shard_rewriter *rewriter,
                                const xg_instruction *instruction, xg_axis_set wanted) {
  xg_instruction *const *operands = instruction->operands;
  if (instruction->operand_count == 0 || xg_type_of(operands[0]) == XG_PRED) return 0;
  xg_axis_set first = deferrable_axes(rewriter, operands[0], wanted);
  switch (instruction->opcode) {
    case XG_OPCODE_NEGATE:
    case XG_OPCODE_SUBTRACT:
      first &= xg_is_integer(xg_type_of(instruction)) ? first : wanted;
      break;
    case XG_OPCODE_ADD:
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_TRANSPOSE: break;
    case XG_OPCODE_REDUCE:
      return xg_combiner_opcode(instruction->called[0]) == XG_OPCODE_ADD ? first : 0;
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_DYNAMIC_SLICE:
    case XG_OPCODE_SLICE: return first & wanted;
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
      return (first | deferrable_axes(rewriter, operands[1], wanted)) & wanted;
    case XG_OPCODE_CONVERT: return xg_is_inexact(xg_type_of(instruction)) ? first & wanted : 0;
    default: return 0;
  }
  return instruction->operand_count == 1 ? first
                                         : first & deferrable_axes(rewriter, operands[1], wanted);
}

// The leading operands are terms. The rest are positions, or an initial value.
static int count_linear_operands(xg_opcode opcode) {
  bool has_two = opcode == XG_OPCODE_ADD || opcode == XG_OPCODE_SUBTRACT ||
                 opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE;
  return has_two ? 2 : 1;
}

xg_mesh_sharding xg_array_sharding(const xg_shard_rewriter *rewriter,
                                   const xg_instruction *instruction, int array,
                                   const xg_mesh_sharding *factors) {
  const xg_sharding_rule *rule = xg_rule_of(rewriter, instruction);
  xg_mesh_sharding sharding = xg_project_to_array(rewriter->builder.mesh, rule, array, factors);
  bool is_result = array >= rule->operand_count;
  if (is_result || array < count_linear_operands(instruction->opcode))
    sharding.partial = factors->partial;
  bool is_added_to = array == 0 && instruction->opcode == XG_OPCODE_SCATTER &&
                     xg_combiner_opcode(instruction->called[0]) == XG_OPCODE_ADD;
  if (is_result || is_added_to) sharding.partial |= xg_reduced_axes(rule, factors);
  return sharding;
}

// ---- Candidates

static bool is_among(const xg_mesh_sharding *list, int count, const xg_mesh_sharding *sharding) {
  for (int i = 0; i < count; i++)
    if (xg_same_sharding(&list[i], sharding)) return true;
  return false;
}

// Extends each factor that agrees with the other's so far, by axes that are still unused.
static xg_mesh_sharding merge(const chooser *state, xg_mesh_sharding merged,
                              const xg_mesh_sharding *other, bool takes_reduced) {
  for (int i = 0; i < state->rule->factors.count; i++) {
    xg_mesh_axes held = xg_get_axes(&merged, i), offered = xg_get_axes(other, i);
    if (xg_common_prefix(held, offered) < held.count ||
        (!takes_reduced && state->rule->factors.items[i].kind == XG_FACTOR_REDUCED))
      continue;
    offered = xg_axes_before(xg_axes_from(offered, held.count),
                             xg_cutting_axes(&merged) | state->partial);
    xg_put_axes(&merged, i, xg_axes_joined(held, offered));
  }
  return merged;
}

static void suggest(chooser *state, int array, xg_mesh_sharding sharding) {
  xg_mesh_sharding factors = xg_project_to_factors(state->mesh, state->rule, array, &sharding);
  factors = merge(state, state->rule->fixed, &factors, true);
  xg_make_feasible(state->mesh, state->rule, &factors);
  if (state->suggestion_count < MAX_SUGGESTIONS &&
      !is_among(state->suggestions, state->suggestion_count, &factors))
    state->suggestions[state->suggestion_count++] = factors;
}

static void suggest_from_operands(chooser *state) {
  for (int i = 0; i < state->instruction->operand_count; i++) {
    const xg_instruction *operand = state->instruction->operands[i];
    xg_mesh_sharding computed = xg_computed_sharding(state->rewriter, operand);
    state->operand_axes |= xg_cutting_axes(&computed);
    if (operand->shape->rank > 0) suggest(state, i, computed);
  }
}

static void add_candidate(chooser *state, xg_mesh_sharding factors) {
  xg_make_feasible(state->mesh, state->rule, &factors);
  factors.partial = state->partial;
  if (state->tried_count < XG_LENGTH(state->tried) &&
      !is_among(state->tried, state->tried_count, &factors))
    state->tried[state->tried_count++] = factors;
}

// An operand's axis that no factor has would be gathered. An all-to-all that moves it to a parallel
// factor carries less, and keeps the work divided.
static void add_with_stranded_axes(chooser *state, xg_mesh_sharding factors) {
  xg_axis_set stranded =
      state->operand_axes & ~(xg_cutting_axes(&factors) | state->partial | state->rule->manual);
  for (int i = 0; stranded && i < state->rule->factors.count; i++) {
    const xg_factor *factor = &state->rule->factors.items[i];
    xg_mesh_axes axes = xg_axes_joined(xg_get_axes(&factors, i), xg_axes_in_set(stranded));
    if (factor->kind != XG_FACTOR_PARALLEL || factor->size % xg_axes_size(state->mesh, axes) != 0)
      continue;
    xg_put_axes(&factors, i, axes);
    add_candidate(state, factors);
    return;
  }
}

static void add_merged(chooser *state, int first, int second, bool takes_reduced) {
  xg_mesh_sharding merged = state->rule->fixed;
  for (int i = -2; i < state->suggestion_count; i++)
    merged = merge(state, merged,
                   &state->suggestions[i == -2   ? first
                                       : i == -1 ? second
                                                 : i],
                   takes_reduced);
  add_candidate(state, merged);
}

static bool contracts_along_shared_axis(const chooser *state) {
  xg_axis_set shared = xg_all_axes(state->mesh);
  for (int i = 0; i < 2; i++) {
    xg_mesh_sharding computed =
        xg_computed_sharding(state->rewriter, state->instruction->operands[i]);
    xg_mesh_sharding factors = xg_project_to_factors(state->mesh, state->rule, i, &computed);
    shared &= xg_reduced_axes(state->rule, &factors);
  }
  return shared != 0;
}

// A product is repeated along an axis only to save summing over a dimension that just one of its
// operands has cut.
static void list_candidates(chooser *state) {
  int count = state->suggestion_count;
  for (int i = 0; i < count && !is_product(state->instruction); i++)
    add_candidate(state, state->suggestions[i]);
  for (int i = 0; i < count * count; i++) add_merged(state, i / count, i % count, true);
  if (is_product(state->instruction) && !contracts_along_shared_axis(state))
    for (int i = 0; i < count; i++) add_merged(state, i, i, false);
  for (int i = state->tried_count - 1; i >= 0; i--) add_with_stranded_axes(state, state->tried[i]);
}

static double cost_of(const chooser *state, const xg_mesh_sharding *factors) {
  const xg_instruction *instruction = state->instruction;
  double cost = computing_cost(instruction) /
                (double)xg_axes_size(state->mesh, xg_axes_in_set(xg_cutting_axes(factors)));
  for (int i = 0; i < state->rule->array_count; i++) {
    xg_mesh_sharding sharding = xg_array_sharding(state->rewriter, instruction, i, factors);
    int result = i - instruction->operand_count;
    cost += result < 0 ? xg_fetching_cost(state->rewriter, instruction->operands[i], &sharding)
                       : xg_resharding_cost(state->mesh, state->rule->shapes[i], &sharding,
                                            &state->results[result].sharding);
  }
  return cost;
}

xg_mesh_sharding xg_choose_factor_axes(const xg_shard_rewriter *rewriter,
                                       const xg_instruction *instruction) {
  chooser state = {.rewriter = rewriter,
                   .mesh = rewriter->builder.mesh,
                   .instruction = instruction,
                   .rule = xg_rule_of(rewriter, instruction)};
  if (state.rule->array_count == instruction->operand_count) return (xg_mesh_sharding){0};
  state.results = xg_array_of(rewriter->graph, rewriter->original, instruction);
  state.partial = passing_axes(rewriter, instruction, state.results->sharding.partial);
  // Ties go to the first. With one user, resharding can wait, and may then not be needed. Several
  // users would each do it.
  if (instruction->use_count == 1) suggest_from_operands(&state);
  for (int i = instruction->operand_count; i < state.rule->array_count; i++)
    suggest(&state, i, state.results[i - instruction->operand_count].sharding);
  if (instruction->use_count != 1) suggest_from_operands(&state);
  list_candidates(&state);
  int best = 0;
  double least = INFINITY;
  for (int i = 0; i < state.tried_count && state.tried_count > 1; i++) {
    double cost = cost_of(&state, &state.tried[i]);
    if (cost < least) best = i, least = cost;
  }
  return state.tried[best];
}
