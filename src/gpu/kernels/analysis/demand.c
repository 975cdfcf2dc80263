#include "gpu/kernels/analysis/demand.h"

#include <math.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/analysis/variables.h"

enum {
  MAX_DEMANDS = 64,      // For one instruction. Diamonds would otherwise grow exponentially.
  MAX_CODE_SIZE = 6000,  // Beyond which a section with a choice should be split.
  FIRST_LOOP_BIT = 2,
  TINY_FOLD = 4,
};

// A serial loop in one thread hides part of the latency of its loads, by unrolling.
static const double trips_per_iteration = 0.25;

struct xg_demand_state {
  xg_map loaded;  // Variables for starts and indices that come from memory.
  int loop_count;
  int64_t loop_lengths[64];
  uint64_t unrolled;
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

static xg_expression loop_variable(xg_section *section, int64_t length, bool is_unrolled) {
  struct xg_demand_state *state = state_of(section);
  int bit = FIRST_LOOP_BIT + state->loop_count;
  if (bit == XG_LENGTH(state->loop_lengths)) {
    state->overflowed = true;
    return xg_number(&section->algebra, 0);
  }
  state->loop_count++;
  state->loop_lengths[bit] = length;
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

void xg_demand_at(xg_section *section, const xg_instruction *instruction, xg_index index,
                  double executions) {
  xg_node *node = xg_node_of(section, instruction);
  for (int i = 0; i < node->demands.count; i++) {
    xg_demand *known = &node->demands.items[i];
    if (!xg_index_equal(known->index, index)) continue;
    known->executions = fmax(known->executions, executions);
    return;
  }
  // Reading an input at many places costs no more code than the members that do it.
  if (node->demands.count >= MAX_DEMANDS && !node->is_input) {
    state_of(section)->overflowed = true;
    return;
  }
  XG_PUSH(section->arena, &node->demands, (xg_demand){.index = index, .executions = executions});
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
static void demand_for(xg_section *section, xg_demand user, const xg_instruction *operand,
                       xg_index index) {
  uint64_t ignored = xg_index_tags(user.index) & ~xg_index_tags(index);
  double sharing = iterations(section, ignored);
  if (ignored & XG_TAG_FAST) sharing *= section->fast_sharing;
  if (ignored & XG_TAG_SLOW) sharing *= section->slow_sharing;
  xg_demand_at(section, operand, index, user.executions / fmax(sharing, 1));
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
  xg_demand demand = {.index = xg_delinearize(&section->algebra, offset, xg_index_space(value)),
                      .executions = (double)xg_stored_count(root)};
  xg_demand_at(section, value, demand.index, demand.executions);
  root->offset = offset;
  if (value == root->instruction) return;
  xg_index place = demand_shifted(section, root->instruction, demand, 1);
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
  int dimension = (int)concatenate->dimensions.items[0];
  int64_t start = 0;
  for (int i = 0; i < concatenate->operand_count; i++) {
    const xg_instruction *operand = concatenate->operands[i];
    int64_t size = operand->shape->dimensions[dimension];
    xg_expression entry = xg_affine(&section->algebra, demand.index.at[dimension], 1, -start);
    double share = (double)size / (double)concatenate->shape->dimensions[dimension];
    xg_demand_at(section, operand, xg_index_with(&section->algebra, demand.index, dimension, entry),
                 demand.executions * share);
    start += size;
  }
}

static void spread_position(xg_section *section, const xg_instruction *fold, xg_demand demand,
                            xg_expression position) {
  xg_algebra *algebra = &section->algebra;
  double executions = demand.executions * (double)(position->high - position->low + 1);
  if (fold->opcode == XG_OPCODE_CONVOLUTION) {
    xg_demand_at(section, fold->operands[0],
                 xg_convolution_input_index(algebra, fold, demand.index, position).index,
                 executions);
    xg_demand_at(section, fold->operands[1],
                 xg_convolution_kernel_index(algebra, fold, demand.index, position), executions);
    return;
  }
  xg_index index = fold->opcode == XG_OPCODE_REDUCE
                       ? xg_reduce_operand_index(algebra, fold, demand.index, position)
                       : xg_window_operand_index(algebra, fold, demand.index, position).index;
  int arity = fold->operand_count / 2;
  for (int i = 0; i < arity; i++) {
    xg_demand_at(section, fold->operands[i], index, executions);
    demand_for(section, demand, fold->operands[arity + i], XG_SCALAR_INDEX);
  }
}

// A tiny fold is followed position by position, which shows what it shares with other users.
static void spread_fold(xg_section *section, const xg_instruction *fold, xg_demand demand) {
  int64_t length = xg_fold_length(fold);
  if (length <= TINY_FOLD) {
    for (int64_t i = 0; i < length; i++)
      spread_position(section, fold, demand, xg_number(&section->algebra, i));
    return;
  }
  xg_expression position = loop_variable(section, length, length <= XG_UNROLLED_FOLD);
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
    index =
        xg_index_with(&section->algebra, index, index.rank, loop_variable(section, parts, true));
    demand.executions *= (double)parts;
  }
  index.rank = operand->rank;
  xg_demand_at(section, convert->operands[0], index, demand.executions);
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
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
      demand_for(section, demand, operands[0], demand.index);
      demand_for(section, demand, operands[1], demand_shifted(section, instruction, demand, -1));
      break;
    case XG_OPCODE_PAD:
      demand_for(section, demand, operands[0],
                 xg_pad_operand_index(algebra, instruction, demand.index).index);
      demand_for(section, demand, operands[1], XG_SCALAR_INDEX);
      break;
    default:
      if (xg_is_view(instruction)) {
        demand_for(section, demand, operands[0],
                   xg_view_operand_index(algebra, instruction, demand.index));
        break;
      }
      for (int i = 0; i < instruction->operand_count; i++)
        xg_demand_at(section, operands[i], demand.index, demand.executions);
  }
}

static int64_t code_size(xg_section *section, const xg_node *node) {
  if (!node->is_input && xg_is_view(node->instruction)) return 0;
  double size = 0;
  for (int i = 0; i < node->demands.count; i++)
    size += iterations(section,
                       xg_index_tags(node->demands.items[i].index) & state_of(section)->unrolled);
  return (int64_t)fmin(size, MAX_CODE_SIZE);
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
    section->code_size += code_size(section, node);
    if (node->is_input) continue;
    node->is_hero = claim && claim(section, node);
    if (node->is_hero) continue;
    if (xg_owning_family(node->instruction)) return false;
    for (int j = 0; j < node->demands.count; j++)
      spread_one(section, node->instruction, node->demands.items[j]);
    if (state_of(section)->overflowed) return false;
  }
  number_stages(section);
  return section->code_size <= MAX_CODE_SIZE;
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
