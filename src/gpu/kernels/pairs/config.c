// Finds the pairs in a reduce, and chooses their tiles.
#include "gpu/kernels/pairs/pairs.h"
#include "gpu/target/techniques.h"

enum {
  SMALLEST_EDGE = 16,  // Of the results. Below it, most of a tile would be idle.
  SHORTEST_DEPTH = 5,  // Shorter folds are written out, and then loop kernels share their loads.
  MOST_ACROSS_THREADS = 16,
  // Staging a slice of this depth takes about a twentieth of the instructions that fold it.
  SLICE = 16,
  MAX_STAGED_BYTES = 48 << 10,  // The shared memory that every GPU gives a block.
  // Guesses, in operations for one element. Each of a thread's results is a copy of the code.
  SHORT_CODE = 24,
  LONG_CODE = 100,
  // Counted in the machine code.
  STAGING_OPERATIONS = 6,
  STEP_OPERATIONS = 8,  // Of one position: the loop and its loads.
  FIXED_REGISTERS = 40,
};

static const xg_node *find_reduce(const xg_section *section) {
  for (int i = section->node_count - 1; i >= 0; i--) {
    const xg_node *node = &section->nodes[i];
    if (!node->is_input && node->instruction->opcode == XG_OPCODE_REDUCE) return node;
  }
  return NULL;
}

// Collects the broadcasts of arrays that the terms are made from. Fails if they read anything else.
static bool find_broadcasts(const xg_section *section, const xg_node *reduce,
                            xg_pairs_config *config) {
  bool *is_term = XG_NEW_ARRAY(section->arena, bool, reduce->position);
  for (int i = 0; i < reduce->instruction->operand_count / 2; i++)
    is_term[xg_operand_node(section, reduce, i)->position] = true;
  for (int i = reduce->position - 1; i >= 0; i--) {
    const xg_instruction *term = section->nodes[i].instruction;
    if (!is_term[i]) continue;
    if (section->nodes[i].is_input) return false;
    if (term->opcode == XG_OPCODE_BROADCAST) {
      if (term->dimensions.count > 0)
        XG_PUSH(section->arena, &config->staged, ((xg_staged_broadcast){.broadcast = term}));
    } else if (xg_has_trait(term->opcode, XG_ELEMENTWISE)) {
      for (int j = 0; j < term->operand_count; j++)
        is_term[xg_operand_node(section, &section->nodes[i], j)->position] = true;
    } else if (term->opcode != XG_OPCODE_IOTA) {
      return false;
    }
  }
  return config->staged.count > 1;
}

// The dimensions are those of the terms.
static bool assign_sides(xg_pairs_config *config, int64_t down, int64_t across) {
  for (int i = 0; i < config->staged.count; i++) {
    xg_staged_broadcast *staged = &config->staged.items[i];
    staged->side = xg_list_contains(staged->broadcast->dimensions, across) ? XG_ACROSS : XG_DOWN;
    if (staged->side == XG_ACROSS && xg_list_contains(staged->broadcast->dimensions, down))
      return false;
  }
  return true;
}

static bool find_pairs(const xg_section *section, xg_pairs_config *config) {
  const xg_node *reduce = find_reduce(section);
  if (!reduce || !xg_allows(section->target, XG_TECHNIQUE_REGISTER_TILES)) return false;
  xg_list sizes = xg_index_space(reduce->instruction);
  int across = sizes.count - 1;
  config->reduce = reduce->instruction;
  config->depth = xg_fold_length(config->reduce);
  if (across < 1 || sizes.items[across] < SMALLEST_EDGE || config->depth < SHORTEST_DEPTH ||
      config->depth > INT32_MAX / 2 || !find_broadcasts(section, reduce, config))
    return false;
  xg_list kept = xg_list_complement(section->arena, config->reduce->dimensions,
                                    config->reduce->operands[0]->shape->rank);
  for (int down = across - 1; down >= 0; down--) {
    if (sizes.items[down] < SMALLEST_EDGE ||
        !assign_sides(config, kept.items[down], kept.items[across]))
      continue;
    config->axes[XG_DOWN] = (xg_pair_axis){down, .size = sizes.items[down]};
    config->axes[XG_ACROSS] = (xg_pair_axis){across, .size = sizes.items[across]};
    return true;
  }
  return false;
}

// One for each number of squares. Two load less, and one makes more blocks and less code.
static int count_variants(const xg_section *section) {
  xg_pairs_config config = {0};
  return find_pairs(section, &config) ? 2 : 0;
}

static void choose_tiles(xg_section *section, xg_pairs_config *config) {
  xg_pair_axis *down = &config->axes[XG_DOWN], *across = &config->axes[XG_ACROSS];
  across->threads =
      xg_min(xg_ceil_power_of_two(across->size) / XG_SQUARE_EDGE, MOST_ACROSS_THREADS);
  assert(across->threads > 0);
  down->threads = XG_BLOCK_THREADS / across->threads;
  across->tile = across->threads * XG_SQUARE_EDGE;
  down->tile = down->threads * XG_SQUARE_EDGE * config->squares;
  config->slice = xg_ceil_divide(config->depth, xg_ceil_divide(config->depth, SLICE));
  section->blocks = xg_list_product(xg_index_space(config->reduce)) / down->size / across->size *
                    xg_ceil_divide(down->size, down->tile) *
                    xg_ceil_divide(across->size, across->tile);
  section->copies = config->squares * XG_SQUARE_EDGE * XG_SQUARE_EDGE;
  for (int i = 0; i < config->staged.count; i++) {
    xg_staged_broadcast staged = config->staged.items[i];
    int64_t elements = config->slice * xg_staged_pitch(config, staged.side);
    section->shared_bytes +=
        xg_round_up(elements * xg_type_bytes(staged.broadcast->shape->type), XG_VECTOR_BYTES);
  }
}

// A hero has one value at a time, so it must be needed at one place only.
static bool claim(xg_section *section, xg_node *node) {
  const xg_pairs_config *config = section->config;
  const xg_instruction *instruction = node->instruction;
  if (instruction == config->reduce) {
    if (!xg_is_demanded_only_at(section, node, config->offset)) return false;
    int64_t terms = xg_element_count(instruction->operands[0]->shape);
    xg_expression term = xg_fast_variable(section, terms);
    for (int i = 0, arity = instruction->operand_count / 2; i < arity; i++) {
      xg_demand_offset(
          section, instruction->operands[i], term,
          (double)section->blocks * XG_BLOCK_THREADS * section->copies * (double)config->depth);
      xg_demand_at(section, instruction->operands[arity + i], XG_SCALAR_INDEX, 1);
    }
    return true;
  }
  for (int i = 0; i < config->staged.count && node->demands.count == 1; i++) {
    if (config->staged.items[i].broadcast != instruction) continue;
    const xg_instruction *source = instruction->operands[0];
    double staged = (double)section->blocks * (double)config->depth *
                    (double)config->axes[config->staged.items[i].side].tile;
    xg_demand_offset(section, source, xg_fast_variable(section, xg_element_count(source->shape)),
                     staged);
    section->extra_operations += STAGING_OPERATIONS * staged;
    return true;
  }
  return false;
}

static int result_registers(const xg_instruction *reduce) {
  int64_t registers = 0;
  for (int i = 0; i < xg_result_count(reduce->shape); i++)
    registers += xg_ceil_divide(xg_type_bytes(xg_result_shape(reduce->shape, i)->type), 4);
  return (int)registers;
}

static bool configure_pairs(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  xg_pairs_config *config = section->config = XG_NEW(section->arena, xg_pairs_config);
  config->squares = variant + 1;
  if (!find_pairs(section, config) || result_registers(config->reduce) * config->squares > 4)
    return false;
  choose_tiles(section, config);
  int64_t count = xg_list_product(xg_index_space(config->reduce));
  config->offset = xg_fast_variable(section, count);
  for (int i = 0; i < section->roots.count; i++) {
    if (xg_stored_count(section->roots.items[i]) != count) return false;
    xg_demand_root(section, section->roots.items[i], config->offset);
  }
  if (!xg_spread_demands(section, claim) || section->heroes.count != config->staged.count + 1)
    return false;
  double steps = (double)section->blocks * XG_BLOCK_THREADS * (double)config->depth;
  double fold = xg_operation_weight(config->reduce) / (double)config->depth;
  section->extra_operations += steps * (STEP_OPERATIONS + fold * section->copies);
  section->registers = FIXED_REGISTERS + section->copies * result_registers(config->reduce);
  section->serial_steps += 1 + (double)xg_ceil_divide(config->depth, config->slice);
  return section->shared_bytes <= MAX_STAGED_BYTES &&
         section->code_size <= (config->squares > 1 ? SHORT_CODE : LONG_CODE);
}

static void print_pairs(xg_text *text, const xg_section *section) {
  const xg_pairs_config *config = section->config;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"slice\":%d", (int)config->axes[XG_DOWN].tile,
                 (int)config->axes[XG_ACROSS].tile, (int)config->slice);
}

const xg_family xg_pairs_family = {.name = "pairs",
                                   .configure = configure_pairs,
                                   .count_variants = count_variants,
                                   .emit = xg_emit_pairs,
                                   .print = print_pairs,
                                   .prices_heroes = true,
                                   .stands_alone = true};
