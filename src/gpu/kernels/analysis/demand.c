// Spreads demands from the roots to the inputs. The emitter writes one piece of code for each
// demand, so their number is what a section's budget of code bounds.
#include "gpu/kernels/analysis/demand.h"

#include <math.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/analysis/scopes.h"
#include "gpu/kernels/analysis/variables.h"

enum {
  // For one member. A 7 x 7 stencil fits; without a bound, diamonds would grow exponentially.
  MAX_DEMANDS = 64,
  // The budget, in operations and index atoms for one lane. It is a judgement of how long ptxas,
  // whose time grows faster than the code, may take over one kernel.
  MAX_CODE_SIZE = 6000,
  // Branches may double a section's code, and add this much: a load in each of the 128 operands
  // that a concatenate can have, and an operation on it.
  FREELY_REPEATED_CODE = 256,
  FIRST_LOOP_BIT = 2,
  TINY_FOLD = 4,  // The coordinates of a point, or the channels of a pixel.
};

// A serial loop in one thread hides part of the latency of its loads, by unrolling.
static const double trips_per_iteration = 0.25;

struct xg_demand_state {
  xg_map loaded;  // Variables for starts and indices that come from memory.
  int loop_count;
  int64_t loop_lengths[64];
  xg_node *loop_folds[64];
  uint64_t unrolled, peeled;
  int64_t last_scope;
  int64_t repeated_code;  // What branches would add to the section's code size.
  int64_t extra_code;     // The tests of concatenates, and the peeled trips.
  bool overflowed;
};

static struct xg_demand_state *state_of(xg_section *section) {
  if (!section->demand_state)
    section->demand_state = XG_NEW(section->arena, struct xg_demand_state);
  return section->demand_state;
}

static xg_expression new_variable(xg_section *section, int64_t size, uint64_t tags,
                                  xg_warp_behaviour behaviour) {
  return xg_unknown(&section->algebra, size, tags,
                    xg_arena_copy(section->arena, &behaviour, sizeof behaviour));
}

xg_expression xg_fast_variable(xg_section *section, int64_t size) {
  return new_variable(section, size, XG_TAG_FAST, (xg_warp_behaviour){.period = 1});
}

xg_expression xg_slow_variable(xg_section *section, int64_t size, int64_t period) {
  return new_variable(section, size, XG_TAG_SLOW, (xg_warp_behaviour){.period = period});
}

static xg_expression loop_variable(xg_section *section, const xg_instruction *fold, int64_t length,
                                   bool is_unrolled) {
  struct xg_demand_state *state = state_of(section);
  int bit = FIRST_LOOP_BIT + state->loop_count;
  if (bit == XG_LENGTH(state->loop_lengths)) {
    state->overflowed = true;
    return xg_number(&section->algebra, 0);
  }
  state->loop_count++;
  state->loop_lengths[bit] = length;
  state->loop_folds[bit] = xg_node_of(section, fold);
  if (is_unrolled) state->unrolled |= (uint64_t)1 << bit;
  return new_variable(section, length, (uint64_t)1 << bit, (xg_warp_behaviour){0});
}

// The product of the lengths of these loops.
static double iterations(xg_section *section, uint64_t tags) {
  double product = 1;
  for (tags &= XG_TAG_LOOPS; tags; tags &= tags - 1)
    product *= (double)state_of(section)->loop_lengths[__builtin_ctzll(tags)];
  return product;
}

static void merge_demand(xg_section *section, xg_demand *known, xg_demand added) {
  double taken = fmax(known->executions * known->taken_share, added.executions * added.taken_share);
  known->executions = fmax(known->executions, added.executions);
  known->taken_share = taken > 0 ? taken / known->executions : 1;
  known->loops |= added.loops;
  if (!section->is_branch_free)
    known->scopes = xg_join_scopes(section->arena, known->scopes, added.scopes);
}

static void add_demand(xg_section *section, const xg_instruction *instruction, xg_demand demand) {
  assert(demand.index.rank == xg_index_space(instruction).count);
  xg_node *node = xg_node_of(section, instruction);
  for (int i = 0; i < node->demands.count; i++) {
    if (!xg_index_equal(node->demands.items[i].index, demand.index)) continue;
    merge_demand(section, &node->demands.items[i], demand);
    return;
  }
  // Reading an input at many places costs no more code than the members that do it.
  if (node->demands.count >= MAX_DEMANDS && !node->is_input) {
    state_of(section)->overflowed = true;
    return;
  }
  demand.offset = NULL;
  XG_PUSH(section->arena, &node->demands, demand);
}

static xg_demand outermost_demand(xg_index index, double executions) {
  return (xg_demand){index, executions, .scopes = xg_outermost_scope(), .taken_share = 1};
}

void xg_demand_at(xg_section *section, const xg_instruction *instruction, xg_index index,
                  double executions) {
  add_demand(section, instruction, outermost_demand(index, executions));
}

// In the same branches and loops as its user.
static void demand_within(xg_section *section, xg_demand user, const xg_instruction *operand,
                          xg_index index, double executions) {
  user.index = index;
  user.executions = executions;
  add_demand(section, operand, user);
}

static xg_demand under_new_branch(xg_section *section, xg_demand demand) {
  if (!section->is_branch_free)
    demand.scopes = xg_nest_scopes(section->arena, demand.scopes, &state_of(section)->last_scope);
  return demand;
}

void xg_demand_offset(xg_section *section, const xg_instruction *instruction, xg_expression offset,
                      double executions) {
  xg_demand_at(section, instruction,
               xg_delinearize(&section->algebra, offset, xg_index_space(instruction)), executions);
}

xg_expression xg_demanded_offset(xg_section *section, const xg_node *node, int demand) {
  xg_demand *known = &node->demands.items[demand];
  if (!known->offset)
    known->offset =
        xg_linearize(&section->algebra, known->index, xg_index_space(node->instruction));
  return known->offset;
}

bool xg_is_demanded_only_at(xg_section *section, const xg_node *node, xg_expression offset) {
  for (int i = 0; i < node->demands.count; i++)
    if (xg_demanded_offset(section, node, i) != offset) return false;
  return true;
}

// An operand that ignores a variable of its user is computed once for several of its values.
static double sharing_of(xg_section *section, xg_index user, xg_index operand) {
  uint64_t ignored = xg_index_tags(user) & ~xg_index_tags(operand);
  double sharing = iterations(section, ignored);
  if (ignored & XG_TAG_FAST) sharing *= section->fast_sharing;
  if (ignored & XG_TAG_SLOW) sharing *= section->slow_sharing;
  return fmax(sharing, 1);
}

static void demand_for(xg_section *section, xg_demand user, const xg_instruction *operand,
                       xg_index index) {
  demand_within(section, user, operand, index,
                user.executions / sharing_of(section, user.index, index));
}

// Demands an integer, and returns a variable for it once it is clamped to [0, size).
static xg_expression demand_start(xg_section *section, xg_demand user, const xg_instruction *start,
                                  xg_index index, int64_t size) {
  demand_for(section, user, start, index);
  int64_t constant = 0;
  if (xg_constant_start(start, size, &constant)) return xg_number(&section->algebra, constant);
  xg_expression source = xg_linearize(&section->algebra, index, xg_dimensions(start->shape));
  uint64_t key[] = {(uintptr_t)start, (uintptr_t)source, (uint64_t)size};
  void **slot = xg_map_slot(section->arena, &state_of(section)->loaded, key, sizeof key);
  if (!*slot)
    *slot = new_variable(section, size, source->tags, (xg_warp_behaviour){.source = source});
  return *slot;
}

// The index moved by the starts of a dynamic slice or update.
static xg_index demand_shifted(xg_section *section, const xg_instruction *instruction,
                               xg_demand demand, int sign) {
  int rank = demand.index.rank;
  xg_index starts = xg_new_index(&section->algebra, rank);
  for (int i = 0; i < rank; i++) {
    const xg_instruction *start = instruction->operands[instruction->operand_count - rank + i];
    starts.at[i] =
        demand_start(section, demand, start, XG_SCALAR_INDEX, xg_start_count(instruction, i));
  }
  return xg_shift_index(&section->algebra, demand.index, sign, starts.at);
}

void xg_demand_root(xg_section *section, xg_node *root, xg_expression offset) {
  const xg_instruction *value = xg_stored_value(root);
  xg_demand demand =
      outermost_demand(xg_delinearize(&section->algebra, offset, xg_index_space(value)),
                       (double)xg_stored_count(root));
  add_demand(section, value, demand);
  root->offset = offset;
  if (value == root->instruction) return;
  if (root->leaves_padding)
    demand_for(section, demand, root->instruction->operands[1], XG_SCALAR_INDEX);
  xg_index place =
      root->leaves_padding ? demand.index : demand_shifted(section, root->instruction, demand, 1);
  root->offset = xg_linearize(&section->algebra, place, xg_index_space(root->instruction));
}

static void spread_gather(xg_section *section, const xg_instruction *gather, xg_demand demand) {
  const xg_indexed_attributes *indexed = gather->attributes.indexed;
  const xg_instruction *operand = gather->operands[0], *indices = gather->operands[1];
  xg_index starts = xg_new_index(&section->algebra, indexed->index_map.count);
  for (int i = 0; i < starts.rank; i++) {
    xg_index where =
        xg_start_component_index(&section->algebra, indexed, indices->shape, demand.index, i);
    starts.at[i] = demand_start(section, demand, indices, where, xg_gather_start_count(gather, i));
  }
  demand_for(section, demand, operand,
             xg_indexed_operand_index(&section->algebra, indexed, operand->shape, indices->shape,
                                      demand.index, starts.at));
}

static void spread_concatenate(xg_section *section, const xg_instruction *concatenate,
                               xg_demand demand) {
  int64_t dimension = concatenate->dimensions.items[0], start = 0;
  xg_list sizes = xg_dimensions(concatenate->shape);
  // Where one warp spans all the operands, it takes every branch.
  bool diverges = xg_list_product((xg_list){sizes.count - (int)dimension,
                                            sizes.items + dimension}) <= XG_WARP_SIZE;
  for (int i = 0; i < concatenate->operand_count; i++) {
    const xg_instruction *operand = concatenate->operands[i];
    xg_padded_index padded =
        xg_concatenate_operand_index(&section->algebra, concatenate, demand.index, start);
    int64_t size = operand->shape->dimensions[dimension];
    start += size;
    xg_expression entry = padded.index.at[dimension];
    if (entry->high < 0 || entry->low >= size) continue;
    xg_demand part = demand;
    if (!xg_is_within(entry, size)) {
      part = under_new_branch(section, demand);
      if (!diverges) part.taken_share *= (double)size / (double)sizes.items[dimension];
      state_of(section)->extra_code++;
    }
    part.index = xg_canonical_index(&section->algebra, padded.index, operand->shape);
    add_demand(section, operand, part);
  }
}

// For the operand of a pad, or the update of a dynamic-update-slice. Returns whether that is all
// that the demand reads.
static bool spread_overlay(xg_section *section, const xg_instruction *whole,
                           const xg_instruction *part, xg_demand demand, xg_padded_index padded) {
  xg_existence existence = xg_existence_in(padded, part->shape);
  if (existence == XG_EXISTS_NEVER) return false;
  if (existence == XG_EXISTS_SOMETIMES && xg_is_worth_a_branch(whole, part))
    demand = under_new_branch(section, demand);
  demand_within(section, demand, part,
                xg_canonical_index(&section->algebra, padded.index, part->shape),
                demand.executions / sharing_of(section, demand.index, padded.index));
  return existence == XG_EXISTS_ALWAYS;
}

static void spread_pad(xg_section *section, const xg_instruction *pad, xg_demand demand) {
  xg_padded_index padded = xg_pad_operand_index(&section->algebra, pad, demand.index);
  if (!spread_overlay(section, pad, pad->operands[0], demand, padded))
    demand_for(section, demand, pad->operands[1], XG_SCALAR_INDEX);
}

static void spread_update(xg_section *section, const xg_instruction *update, xg_demand demand) {
  xg_padded_index padded = {.index = demand_shifted(section, update, demand, -1)};
  if (!spread_overlay(section, update, update->operands[1], demand, padded))
    add_demand(section, update->operands[0], demand);
}

static void spread_position(xg_section *section, const xg_instruction *fold, xg_demand demand,
                            xg_expression position) {
  xg_algebra *algebra = &section->algebra;
  double executions = demand.executions * (double)(position->high - position->low + 1);
  xg_demand body = demand;
  body.loops |= position->tags & ~state_of(section)->unrolled;
  if (fold->opcode == XG_OPCODE_CONVOLUTION) {
    demand_within(section, body, fold->operands[0],
                  xg_convolution_input_index(algebra, fold, demand.index, position).index,
                  executions);
    demand_within(section, body, fold->operands[1],
                  xg_convolution_kernel_index(algebra, fold, demand.index, position), executions);
    return;
  }
  xg_index index = fold->opcode == XG_OPCODE_REDUCE
                       ? xg_reduce_operand_index(algebra, fold, demand.index, position)
                       : xg_window_operand_index(algebra, fold, demand.index, position).index;
  int arity = fold->operand_count / 2;
  for (int i = 0; i < arity; i++) {
    demand_within(section, body, fold->operands[i], index, executions);
    demand_for(section, demand, fold->operands[arity + i], XG_SCALAR_INDEX);
  }
}

// Left inside, a chain of such loops would take exponential time to run. A peeled trip shares its
// results with the loop only if they lie in no branch.
static void peel_loops(xg_section *section, uint64_t tags) {
  struct xg_demand_state *state = state_of(section);
  state->peeled |= tags;
  section->is_branch_free |= tags != 0;
  for (; tags; tags &= tags - 1) state->loop_folds[__builtin_ctzll(tags)]->peels_first_trip = true;
}

// A tiny fold is followed position by position, which shows what it shares with other users.
static void spread_fold(xg_section *section, const xg_instruction *fold, xg_demand demand) {
  int64_t length = xg_fold_length(fold);
  if (length <= TINY_FOLD) {
    for (int64_t i = 0; i < length; i++)
      spread_position(section, fold, demand, xg_number(&section->algebra, i));
    return;
  }
  if (length > XG_UNROLLED_FOLD) peel_loops(section, demand.loops & ~xg_index_tags(demand.index));
  xg_expression position = loop_variable(section, fold, length, length <= XG_UNROLLED_FOLD);
  uint64_t loops = (xg_index_tags(demand.index) | position->tags) & ~state_of(section)->unrolled;
  section->serial_steps += iterations(section, loops) * trips_per_iteration;
  spread_position(section, fold, demand, position);
}

static void spread_bitcast_convert(xg_section *section, const xg_instruction *convert,
                                   xg_demand demand) {
  const xg_shape *operand = convert->operands[0]->shape;
  xg_index index = demand.index;
  if (operand->rank > index.rank) {
    int64_t parts = operand->dimensions[index.rank];
    index = xg_index_with(&section->algebra, index, index.rank,
                          loop_variable(section, convert, parts, true));
    demand.executions *= (double)parts;
  }
  index.rank = operand->rank;
  demand_within(section, demand, convert->operands[0], index, demand.executions);
}

static void spread_one(xg_section *section, const xg_instruction *instruction, xg_demand demand) {
  xg_algebra *algebra = &section->algebra;
  xg_instruction *const *operands = instruction->operands;
  switch (instruction->opcode) {
    case XG_OPCODE_BITCAST_CONVERT: spread_bitcast_convert(section, instruction, demand); break;
    case XG_OPCODE_CONCATENATE: spread_concatenate(section, instruction, demand); break;
    case XG_OPCODE_GATHER: spread_gather(section, instruction, demand); break;
    case XG_OPCODE_CONVOLUTION:
    case XG_OPCODE_REDUCE:
    case XG_OPCODE_REDUCE_WINDOW: spread_fold(section, instruction, demand); break;
    case XG_OPCODE_DYNAMIC_SLICE:
      demand_for(section, demand, operands[0], demand_shifted(section, instruction, demand, 1));
      break;
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE: spread_update(section, instruction, demand); break;
    case XG_OPCODE_PAD: spread_pad(section, instruction, demand); break;
    default:
      if (xg_is_view(instruction)) {
        demand_for(section, demand, operands[0],
                   xg_view_operand_index(algebra, instruction, demand.index));
        break;
      }
      for (int i = 0; i < instruction->operand_count; i++) add_demand(section, operands[i], demand);
  }
}

// Views are only index arithmetic, which is counted apart, and a constant is an immediate. Both
// count as repeated where they lie in many branches, since following them there is work too.
static void count_code(xg_section *section, const xg_node *node) {
  struct xg_demand_state *state = state_of(section);
  bool is_view = !node->is_input && xg_is_view(node->instruction);
  bool is_free = is_view || (!node->is_input && node->instruction->opcode == XG_OPCODE_CONSTANT);
  for (int i = 0; i < node->demands.count; i++) {
    const xg_demand *demand = &node->demands.items[i];
    uint64_t tags = xg_index_tags(demand->index);
    int64_t size = (int64_t)fmin(iterations(section, tags & state->unrolled), MAX_CODE_SIZE + 1);
    if (!is_view) section->code_size += size;
    if (!is_free || demand->scopes.count > FREELY_REPEATED_CODE)
      state->repeated_code += size * (demand->scopes.count - 1);
  }
}

static bool is_over_budget(xg_section *section, int64_t more_code) {
  const struct xg_demand_state *state = state_of(section);
  int64_t size = section->code_size + state->extra_code + section->algebra.atom_count;
  return state->overflowed || size + more_code > MAX_CODE_SIZE;
}

// Code within n peeled loops is there 2^n times.
static void count_peeled_trips(xg_section *section) {
  struct xg_demand_state *state = state_of(section);
  for (int i = 0; state->peeled && i < section->node_count; i++) {
    for (int j = 0; j < section->nodes[i].demands.count; j++) {
      uint64_t tags = xg_index_tags(section->nodes[i].demands.items[j].index);
      double copies = ldexp(1, __builtin_popcountll(tags & state->peeled)) - 1;
      state->extra_code +=
          (int64_t)fmin(copies * iterations(section, tags & state->unrolled), MAX_CODE_SIZE);
    }
  }
}

// Branches skip work and repeat code; selects do neither. The code stays linear in the demands
// either way, and the cost model sees the work that is left.
static void choose_branches_or_selects(xg_section *section) {
  int64_t repeated = state_of(section)->repeated_code;
  section->is_branch_free |=
      repeated > section->code_size + FREELY_REPEATED_CODE || is_over_budget(section, repeated);
  for (int i = 0; !section->is_branch_free && i < section->node_count; i++) {
    xg_node *node = &section->nodes[i];
    for (int j = 0; j < node->demands.count; j++)
      node->demands.items[j].executions *= node->demands.items[j].taken_share;
  }
}

static void number_stages(xg_section *section) {
  for (int i = 0; i < section->node_count; i++) {
    xg_node *node = &section->nodes[i];
    if (node->is_input) continue;
    for (int j = 0; j < node->instruction->operand_count; j++)
      node->stage = (int)xg_max(node->stage, xg_operand_node(section, node, j)->stage);
    node->stage += node->is_hero;
    if (node->is_hero) XG_PUSH(section->arena, &section->heroes, node);
  }
}

bool xg_spread_demands(xg_section *section, xg_claim *claim) {
  for (int i = section->node_count - 1; i >= 0; i--) {
    xg_node *node = &section->nodes[i];
    count_code(section, node);
    if (is_over_budget(section, 0)) return false;
    section->is_branch_free |= is_over_budget(section, state_of(section)->repeated_code);
    if (node->is_input) continue;
    node->is_hero = claim && claim(section, node);
    if (node->is_hero) continue;
    if (xg_owning_family(node->instruction)) return false;
    for (int j = 0; j < node->demands.count; j++)
      spread_one(section, node->instruction, node->demands.items[j]);
  }
  count_peeled_trips(section);
  choose_branches_or_selects(section);
  number_stages(section);
  return !is_over_budget(section, 0);
}

static bool claim_owned(xg_section *section, xg_node *node) {
  return section->family->owns(node->instruction);
}

static bool is_result_of(const xg_node *root, const xg_node *hero) {
  const xg_instruction *instruction = root->instruction;
  return root == hero || (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT &&
                          instruction->operands[0] == hero->instruction);
}

static bool demand_roots_around(xg_section *section, xg_node *hero, bool has_epilogue,
                                xg_expression offset) {
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (!has_epilogue && !is_result_of(root, hero)) return false;
    if (!has_epilogue) continue;
    if (xg_stored_count(root) != xg_list_product(xg_index_space(hero->instruction))) return false;
    xg_demand_root(section, root, offset);
  }
  return true;
}

bool xg_analyze_around_hero(xg_section *section, xg_node *hero, xg_hero_usage usage) {
  const xg_instruction *instruction = hero->instruction;
  xg_expression offset = xg_fast_variable(section, xg_list_product(xg_index_space(instruction)));
  if (!demand_roots_around(section, hero, usage.has_epilogue, offset)) return false;
  for (int i = 0; i < instruction->operand_count; i++) {
    int64_t count = xg_element_count(instruction->operands[i]->shape);
    if (usage.reads[i] > 0)
      xg_demand_offset(section, instruction->operands[i], xg_fast_variable(section, count),
                       usage.reads[i] * (double)count);
  }
  return xg_spread_demands(section, claim_owned) && xg_is_demanded_only_at(section, hero, offset);
}
