#include "gpu/kernels/analysis/section.h"

#include "gpu/kernels/analysis/family.h"

enum { TYPICAL_LANES = 4 };  // A vector of f32.

// From instruction ids to node positions, by open addressing. Proposals share it.
struct xg_section_lookup {
  unsigned mask;
  int positions[];  // Plus one, so that zero is empty.
};

static int *lookup_slot(const xg_section *section, const xg_instruction *instruction) {
  struct xg_section_lookup *lookup = section->lookup;
  for (unsigned slot = ((unsigned)instruction->id * 0x9e3779b1U) >> 8;; slot++) {
    int *position = &lookup->positions[slot & lookup->mask];
    if (*position == 0 || section->nodes[*position - 1].instruction == instruction) return position;
  }
}

xg_node *xg_node_of(const xg_section *section, const xg_instruction *instruction) {
  int position = *lookup_slot(section, instruction);
  return position ? &section->nodes[position - 1] : NULL;
}

static xg_node *add_node(xg_section *section, const xg_instruction *instruction) {
  xg_node *node = &section->nodes[section->node_count];
  *node = (xg_node){.instruction = instruction, .position = section->node_count};
  *lookup_slot(section, instruction) = ++section->node_count;
  return node;
}

static void add_member(xg_section *section, const xg_instruction *member, const bool *writable) {
  for (int i = 0; i < member->operand_count; i++) {
    xg_node *operand = xg_node_of(section, member->operands[i]);
    if (!operand) {
      operand = add_node(section, member->operands[i]);
      operand->is_input = true;
      operand->is_writable = writable[operand->instruction->id];
      operand->buffer = section->inputs.count;
      XG_PUSH(section->arena, &section->inputs, operand);
    }
    operand->user_count++;
    bool takes_part =
        member->opcode == XG_OPCODE_SLICE || member->opcode == XG_OPCODE_DYNAMIC_SLICE;
    if (operand->is_input)
      operand->reach +=
          (double)xg_element_count((takes_part ? member : operand->instruction)->shape);
  }
  add_node(section, member);
}

static void build_nodes(xg_section *section, xg_section_outline outline) {
  int64_t most = outline.members.count;
  for (int i = 0; i < outline.members.count; i++) most += outline.members.items[i]->operand_count;
  int64_t capacity = xg_ceil_power_of_two(most + most / 4 + 1);
  section->lookup =
      xg_arena_allocate(section->arena, sizeof *section->lookup + capacity * sizeof(int));
  section->lookup->mask = (unsigned)capacity - 1;
  section->nodes = XG_NEW_ARRAY(section->arena, xg_node, most);
  for (int i = 0; i < outline.members.count; i++)
    add_member(section, outline.members.items[i], outline.writable);
  for (int i = 0; i < outline.roots.count; i++) {
    xg_node *root = xg_node_of(section, outline.roots.items[i]);
    root->is_root = true;
    root->buffer = section->inputs.count + i;
    XG_PUSH(section->arena, &section->roots, root);
  }
}

static xg_node_vector move_nodes(xg_section *copy, xg_node_vector nodes) {
  nodes.items = XG_COPY_ARRAY(copy->arena, nodes.items, nodes.count);
  nodes.capacity = nodes.count;
  for (int i = 0; i < nodes.count; i++) nodes.items[i] = &copy->nodes[nodes.items[i]->position];
  return nodes;
}

static xg_section *copy_blank_section(const xg_section *blank) {
  xg_section *copy = xg_arena_copy(blank->arena, blank, sizeof *blank);
  copy->nodes = XG_COPY_ARRAY(blank->arena, blank->nodes, blank->node_count);
  copy->inputs = move_nodes(copy, blank->inputs);
  copy->roots = move_nodes(copy, blank->roots);
  return copy;
}

const xg_instruction *xg_stored_value(const xg_node *root) {
  if (root->leaves_padding) return root->instruction->operands[0];
  bool is_update = root->updates && root->instruction->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE;
  return is_update ? root->instruction->operands[1] : root->instruction;
}

xg_node *xg_input_behind_reshapes(const xg_section *section, const xg_instruction *instruction) {
  xg_node *node = xg_node_of(section, instruction);
  while (!node->is_input && node->instruction->opcode == XG_OPCODE_RESHAPE)
    node = xg_operand_node(section, node, 0);
  return node->is_input ? node : NULL;
}

xg_node *xg_input_behind_views(const xg_section *section, const xg_instruction *instruction) {
  xg_node *node = xg_node_of(section, instruction);
  while (!node->is_input && xg_is_view(node->instruction)) node = xg_operand_node(section, node, 0);
  return node->is_input ? node : NULL;
}

bool xg_may_share_buffer(xg_section *section, const xg_node *root, const xg_node *input) {
  if (root->updates == input && input->demands.count == 0) return true;
  const xg_shape *written = root->instruction->shape, *read = input->instruction->shape;
  return root->may_overwrite && xg_element_count(written) == xg_element_count(read) &&
         xg_type_bytes(written->type) == xg_type_bytes(read->type) &&
         xg_is_demanded_only_at(section, input, root->offset);
}

// Marks the dynamic-update-slice roots that could work in place. Returns whether there are any.
static bool mark_updates(xg_section *section) {
  bool any = false;
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (root->instruction->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE) continue;
    xg_node *base = xg_input_behind_reshapes(section, root->instruction->operands[0]);
    if (!base || !base->is_writable) continue;
    root->updates = base;
    base->is_writable = false;  // Taken.
    any = true;
  }
  return any;
}

static bool updates_are_safe(xg_section *section) {
  for (int i = 0; i < section->roots.count; i++) {
    const xg_node *root = section->roots.items[i];
    if (root->updates && !xg_may_share_buffer(section, root, root->updates)) return false;
  }
  return true;
}

// `hero` is the position of the hero that the family owns, or -1.
static bool configure(xg_section *section, int hero, xg_section_choice choice) {
  section->family = choice.family;
  section->variant = choice.variant;
  section->updates_in_place = choice.updates_in_place;
  if (choice.updates_in_place && !mark_updates(section)) return false;
  if (!choice.family->configure(section, hero < 0 ? NULL : &section->nodes[hero], choice.variant))
    return false;
  if (!updates_are_safe(section) || section->blocks > INT32_MAX) return false;
  assert(section->blocks >= 1 && section->threads % XG_WARP_SIZE == 0);
  xg_estimate_cost(section);
  return true;
}

static xg_section *cheapest_proposal(const xg_section *blank, int hero, bool in_place) {
  const xg_family *owner = hero < 0 ? NULL : xg_owning_family(blank->nodes[hero].instruction);
  xg_section *best = NULL;
  for (const xg_family *const *family = xg_families; *family; family++) {
    bool competes = (*family)->owns == (owner ? owner->owns : NULL);
    if (!competes) continue;
    int variants = (*family)->count_variants ? (*family)->count_variants(blank) : 1;
    for (int variant = 0; variant < variants; variant++) {
      xg_section *section = copy_blank_section(blank);
      xg_section_choice choice = {*family, variant, blank->roots.count, in_place};
      if (configure(section, hero, choice) && (!best || section->cost.seconds < best->cost.seconds))
        best = section;
    }
  }
  return best;
}

static xg_section blank_section(xg_arena *arena, const xg_target *target,
                                xg_section_outline outline) {
  xg_section blank = {.arena = arena,
                      .target = target,
                      .algebra.arena = arena,
                      .blocks = 1,
                      .threads = XG_BLOCK_THREADS,
                      .copies = 1,
                      .fast_sharing = TYPICAL_LANES,
                      .slow_sharing = 1};
  build_nodes(&blank, outline);
  return blank;
}

// Finds the last member that only one family can compute, or -1. Fails if no family takes them all.
static bool find_owned_hero(const xg_section *section, int *out_position) {
  *out_position = -1;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    const xg_family *owner = node->is_input ? NULL : xg_owning_family(node->instruction);
    if (!owner) continue;
    if (*out_position >= 0 &&
        !(owner->joins_heroes && owner->owns(section->nodes[*out_position].instruction)))
      return false;
    *out_position = i;
  }
  return true;
}

static bool has_update(const xg_section *section) {
  for (int i = 0; i < section->roots.count; i++)
    if (section->roots.items[i]->instruction->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE) return true;
  return false;
}

xg_section *xg_choose_section(xg_arena *arena, const xg_target *target,
                              xg_section_outline outline) {
  xg_section blank = blank_section(arena, target, outline);
  int hero;
  if (!find_owned_hero(&blank, &hero)) return NULL;
  xg_section *in_place = has_update(&blank) ? cheapest_proposal(&blank, hero, true) : NULL;
  return in_place ? in_place : cheapest_proposal(&blank, hero, false);
}

xg_section_choice xg_choice_of(const xg_section *section) {
  return (xg_section_choice){section->family, section->variant, section->roots.count,
                             section->updates_in_place};
}

xg_section *xg_start_section(xg_arena *arena, const xg_target *target, xg_section_outline outline) {
  xg_section *section = XG_NEW(arena, xg_section);
  *section = blank_section(arena, target, outline);
  return section;
}

xg_section *xg_build_section(xg_arena *arena, const xg_target *target, xg_section_outline outline,
                             xg_section_choice choice) {
  xg_section *section = xg_start_section(arena, target, outline);
  int hero;
  bool is_legal = find_owned_hero(section, &hero) && configure(section, hero, choice);
  assert(is_legal && "what a family accepts depends on the dataflow alone");
  (void)is_legal;
  return section;
}

void xg_contract_products(const xg_computation *computation, const bool *is_stored) {
  xg_count_uses(computation);
  XG_EACH(sum, computation) {
    if (sum->opcode != XG_OPCODE_ADD && sum->opcode != XG_OPCODE_SUBTRACT) continue;
    sum->attributes.contraction = XG_CONTRACT_NEITHER;  // It may have come from a reducer.
    if (sum->shape->type != XG_F32 && sum->shape->type != XG_F64) continue;
    for (int side = 0; side < 2; side++) {
      const xg_instruction *product = sum->operands[side];
      if (product->opcode == XG_OPCODE_MULTIPLY && product->use_count == 1 &&
          !is_stored[product->id])
        sum->attributes.contraction = side ? XG_CONTRACT_RIGHT : XG_CONTRACT_LEFT;
    }
  }
}

bool xg_is_fusible(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_CONSTANT: return instruction->shape->rank == 0;
    case XG_OPCODE_GET_TUPLE_ELEMENT: return xg_is_fusible(instruction->operands[0]);
    case XG_OPCODE_BITCAST_CONVERT:
    case XG_OPCODE_CONCATENATE:
    case XG_OPCODE_CONVOLUTION:
    case XG_OPCODE_DYNAMIC_SLICE:
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
    case XG_OPCODE_GATHER:
    case XG_OPCODE_IOTA:
    case XG_OPCODE_PAD:
    case XG_OPCODE_REDUCE:
    case XG_OPCODE_REDUCE_WINDOW: return true;
    default:
      return xg_has_trait(instruction->opcode, XG_ELEMENTWISE) || xg_is_view(instruction) ||
             xg_owning_family(instruction);
  }
}
