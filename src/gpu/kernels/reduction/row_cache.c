// What a row kernel keeps in shared memory between its passes over a long row.
#include "gpu/kernels/reduction/row.h"

enum { RESERVED_BYTES = 4 << 10 };  // Of shared memory, for the partial results of 32 warps.
static const double cached_read_share = 0.4;  // A guess at a read from L2, beside one from memory.

static int64_t pitch_of(const xg_row_config *config, const xg_node *node) {
  return xg_element_count(node->instruction->shape) / config->domain.results;
}

xg_expression xg_streamed_offset(xg_algebra *algebra, const xg_row_config *config,
                                 const xg_node *input, xg_expression row, xg_expression column) {
  return xg_scale_add(algebra, row, pitch_of(config, input) - config->domain.positions,
                      xg_folded_offset(algebra, config->domain.representative, row, column));
}

static bool follows_the_row(xg_section *section, const xg_row_config *config, const xg_node *node) {
  return xg_is_array(node->instruction->shape) && node->demands.count > 0 &&
         pitch_of(config, node) >= config->domain.positions &&
         xg_is_demanded_only_at(
             section, node,
             xg_streamed_offset(&section->algebra, config, node, config->row, config->column));
}

int64_t xg_common_row_pitch(xg_section *section, const xg_row_config *config) {
  int64_t pitch = 0;
  for (int i = 0; i < config->element_roots.count; i++) {
    const xg_node *root = config->element_roots.items[i];
    int64_t own = root->leaves_padding ? pitch_of(config, root) : config->domain.positions;
    if (pitch && pitch != own) return 0;
    pitch = own;
  }
  for (int i = 0; i < section->inputs.count; i++) {
    const xg_node *input = section->inputs.items[i];
    if (!follows_the_row(section, config, input)) continue;
    if (pitch && pitch != pitch_of(config, input)) return 0;
    pitch = pitch_of(config, input);
  }
  return pitch ? pitch : config->domain.positions;
}

static int64_t row_bytes(const xg_row_config *config, const xg_node *node) {
  return (config->domain.positions + XG_VECTOR_BYTES) *
         xg_type_bytes(node->instruction->shape->type);
}

// An input that does not fit is found in L2 by later passes, if the rows in flight fit there.
static double reread_bytes(const xg_section *section, const xg_row_config *config,
                           const xg_node *input) {
  int64_t in_flight = xg_min(config->domain.results, (int64_t)2 * section->target->multiprocessors);
  bool fits_cache = row_bytes(config, input) * in_flight < section->target->cache_bytes / 2;
  return (double)xg_shape_bytes(input->instruction->shape) * (config->pass_count - 1) *
         (fits_cache ? cached_read_share : 1);
}

// For each node, a bit for each pass that evaluates it. `kept` is evaluated only in its first.
static unsigned *find_passes(xg_section *section, const xg_row_config *config,
                             const xg_node *kept) {
  unsigned *passes = XG_NEW_ARRAY(section->arena, unsigned, section->node_count);
  for (int i = 0; i < config->element_roots.count; i++)
    passes[config->element_roots.items[i]->position] = 1U << (config->pass_count - 1);
  for (int i = section->node_count - 1; i >= 0; i--) {
    const xg_node *node = &section->nodes[i];
    unsigned needs = node->is_hero  ? 1U << (node->stage - 1)
                     : node == kept ? passes[i] & -passes[i]
                                    : passes[i];
    for (int j = 0; !node->is_input && j < node->instruction->operand_count; j++)
      passes[xg_operand_node(section, node, j)->position] |= needs;
  }
  return passes;
}

static xg_node *find_repeated_work(xg_section *section, const xg_row_config *config) {
  const unsigned *passes = find_passes(section, config, NULL);
  for (int i = section->node_count - 1; i >= 0; i--) {
    xg_node *node = &section->nodes[i];
    const xg_instruction *value = node->instruction;
    if (!node->is_input && __builtin_popcount(passes[i]) > 1 && xg_is_expensive(value) &&
        xg_type_bits(value->shape->type) >= 32 && follows_the_row(section, config, node))
      return node;
  }
  return NULL;
}

// An expensive value that several passes need takes the place of an input that they then do not.
static void keep_repeated_work(xg_section *section, xg_row_config *config, int64_t room) {
  xg_node *value = find_repeated_work(section, config);
  if (!value) return;
  const unsigned *passes = find_passes(section, config, value);
  int first_pass = __builtin_ctz(passes[value->position]);
  for (int i = 0; i < config->cached.count; i++) {
    const xg_node *input = config->cached.items[i];
    int64_t planes = row_bytes(config, value) / row_bytes(config, input);
    int64_t bytes = section->shared_bytes + (planes - 1) * row_bytes(config, input);
    if (passes[input->position] >> first_pass > 1 || planes < 1 ||
        planes > xg_min(config->lanes, XG_MOST_ROW_PLANES) || bytes > room)
      continue;
    config->kept = (xg_kept_value){value, first_pass, i, (int)planes};
    section->shared_bytes = bytes;
    return;
  }
}

static void find_row_inputs(xg_section *section, xg_row_config *config) {
  for (int i = 0; i < section->node_count; i++) {
    xg_node *node = &section->nodes[i];
    bool is_loaded = node->is_input || xg_input_behind_views(section, node->instruction);
    if (is_loaded && node->demands.count > 0 && xg_is_demanded_only_at(section, node, config->row))
      XG_PUSH(section->arena, &config->row_inputs, node);
  }
}

bool xg_choose_row_cache(xg_section *section, xg_row_config *config) {
  find_row_inputs(section, config);
  int64_t room = section->target->shared_bytes_per_block - RESERVED_BYTES;
  for (int i = 0; i < section->inputs.count; i++) {
    xg_node *input = section->inputs.items[i];
    if (!follows_the_row(section, config, input)) continue;
    bool is_aligned = config->has_ragged_ends || pitch_of(config, input) % config->lanes == 0;
    if (!is_aligned || section->shared_bytes + row_bytes(config, input) > room) {
      section->extra_bytes += reread_bytes(section, config, input);
      continue;
    }
    section->shared_bytes += row_bytes(config, input);
    XG_PUSH(section->arena, &config->cached, input);
  }
  keep_repeated_work(section, config, room);
  return section->shared_bytes > room / 2;
}
