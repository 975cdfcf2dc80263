// Which consumers a block can compute from the totals of its own tile. There are two proofs.
//
// By index: every element of a root reads the products at its own row and column, in any gate.
// By runs: slices and concatenations, as in a rotary embedding, only move elements within short
// runs of columns, and a tile is made of whole runs.
#include "gpu/kernels/thin/config.h"

// Twice an LSTM's four gates, and the largest head that a rotary embedding commonly turns.
enum { MAX_GATES = 8, LONGEST_RUN = 256 };

static bool leaves_dimension_alone(const xg_instruction *instruction, int dimension) {
  const xg_shape *operand = instruction->operands[0]->shape;
  switch (instruction->opcode) {
    case XG_OPCODE_SLICE:
      return operand->dimensions[dimension] == instruction->shape->dimensions[dimension];
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_TRANSPOSE:
      return dimension < operand->rank && instruction->dimensions.items[dimension] == dimension;
    case XG_OPCODE_CONCATENATE:
    case XG_OPCODE_REVERSE: return !xg_list_contains(instruction->dimensions, dimension);
    default: return false;
  }
}

// Into how many equal runs the operands and the result can be cut, so that each run of the result
// reads only the same run of the operands.
static int64_t independent_runs(const xg_instruction *instruction) {
  if (xg_has_trait(instruction->opcode, XG_ELEMENTWISE) || instruction->opcode == XG_OPCODE_RESHAPE)
    return xg_element_count(instruction->shape);
  int64_t runs = 1;
  for (int i = 0; i < instruction->shape->rank && leaves_dimension_alone(instruction, i); i++)
    runs *= instruction->shape->dimensions[i];
  return runs;
}

// The same for every node and the products that it depends on, or zero if there are none. Returns
// NULL if a product feeds another or a reduction, which would need more than one tile.
static const int64_t *count_runs(const xg_section *section) {
  int64_t *runs = XG_NEW_ARRAY(section->arena, int64_t, section->node_count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    const xg_instruction *instruction = node->instruction;
    if (node->is_input) continue;
    for (int j = 0; j < instruction->operand_count; j++)
      runs[i] = xg_gcd(runs[i], runs[xg_operand_node(section, node, j)->position]);
    bool is_product = xg_is_thin_product(instruction);
    if (runs[i] && (is_product || instruction->opcode == XG_OPCODE_REDUCE)) return NULL;
    if (is_product) {
      runs[i] = xg_element_count(instruction->shape);
    } else if (runs[i]) {
      runs[i] = xg_gcd(runs[i], independent_runs(instruction));
    }
  }
  return runs;
}

// The shortest run of columns that holds all that any element of a root reads, or else one.
static int64_t find_run_length(const xg_section *section, const xg_thin_config *config,
                               const int64_t *runs) {
  int64_t results = xg_element_count(config->products[0].hero->shape), common = results;
  if (config->gates > 1 || config->extent.is_transposed) return 1;
  for (int i = 0; i < section->roots.count; i++) {
    const xg_node *root = section->roots.items[i];
    if (root->updates && root->user_count > 0) return 1;
    common = xg_gcd(common, runs[xg_node_of(section, xg_stored_value(root))->position]);
  }
  int64_t run_length = results / common;
  bool fits_tiles = run_length <= LONGEST_RUN && run_length == xg_ceil_power_of_two(run_length) &&
                    config->extent.columns % run_length == 0;
  return fits_tiles ? run_length : 1;
}

bool xg_arrange_thin_roots(xg_section *section, xg_thin_config *config) {
  int64_t results = xg_element_count(config->products[0].hero->shape), smallest = results;
  for (int i = 0; i < section->roots.count; i++)
    smallest = xg_min(smallest, xg_stored_count(section->roots.items[i]));
  if (smallest == 0 || results % smallest != 0) return false;
  config->gates = results / smallest;
  config->gate_columns = config->extent.columns / config->gates;
  if (config->gates > (config->extent.is_transposed ? 1 : MAX_GATES) ||
      config->extent.columns % config->gates != 0)
    return false;
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    int64_t count = xg_stored_count(root);
    if (count != smallest && count != results) return false;
    xg_node_vector *roots = count == smallest ? &config->narrow_roots : &config->wide_roots;
    XG_PUSH(section->arena, roots, root);
  }
  const int64_t *runs = count_runs(section);
  if (runs) config->run_length = find_run_length(section, config, runs);
  return runs != NULL;
}

// Offsets into a product, in the variables of the analysis.
typedef struct {
  xg_expression first_gate;  // Of the column that a narrow root is at.
  xg_expression wide;        // Of a wide root.
} tile_offsets;

static bool stays_in_tile(xg_section *section, const xg_thin_config *config, const xg_node *hero,
                          tile_offsets offsets) {
  for (int i = 0; i < hero->demands.count; i++) {
    xg_expression offset = xg_demanded_offset(section, hero, i);
    xg_expression distance = xg_scale_add(&section->algebra, offsets.first_gate, -1, offset);
    bool is_gate = distance->term_count == 0 && distance->constant % config->gate_columns == 0 &&
                   xg_is_within(distance, config->extent.columns);
    if (!is_gate && offset != offsets.wide) return false;
  }
  return true;
}

static void demand_all(xg_section *section, xg_node_vector roots, xg_expression offset) {
  for (int i = 0; i < roots.count; i++) {
    xg_demand_root(section, roots.items[i], offset);
    roots.items[i]->may_overwrite = true;
  }
}

bool xg_demand_thin_roots(xg_section *section, const xg_thin_config *config, xg_claim *claim) {
  xg_algebra *algebra = &section->algebra;
  int64_t columns = config->gate_columns;
  xg_expression column = xg_fast_variable(section, columns);
  xg_expression row =
      xg_slow_variable(section, config->extent.batch * config->extent.rows, columns);
  tile_offsets offsets = {.first_gate = xg_scale_add(algebra, row, config->extent.columns, column)};
  offsets.wide = xg_scale_add(algebra, xg_slow_variable(section, config->gates, 0), columns,
                              offsets.first_gate);
  demand_all(section, config->narrow_roots, xg_scale_add(algebra, row, columns, column));
  demand_all(section, config->wide_roots, offsets.wide);
  if (!xg_spread_demands(section, claim)) return false;
  for (int i = 0; i < config->product_count && config->run_length == 1; i++)
    if (!stays_in_tile(section, config, xg_node_of(section, config->products[i].hero), offsets))
      return false;
  return true;
}
