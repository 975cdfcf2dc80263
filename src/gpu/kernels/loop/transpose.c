// Transpose kernels: a square tile goes through shared memory, so that both the reads before the
// transpose and the writes after it are coalesced.
//
// The heroes are transposes that change the fastest dimension in the same way. Seen from the tile,
// an element is (rest, down, across): `across` is fastest in the operand, and `down` in the result.
// Roots that need no hero are written while reading, in the operand's order.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/target/techniques.h"

enum {
  // XLA's bound too (kMinDimensionToTransposeTiled): below it, over half of a tile would be idle.
  SMALLEST_EDGE = 16,
  // With their padding, the tiles then stay within the 48 KiB that any block may have.
  MAX_TILE_BYTES = 40 << 10,
  LINE_THREADS = 8,  // Their vectors fill a cache line.
  MAX_CODE = 1000,   // A guess at the operations that a thread's elements may take together.
};

// Runs of dimensions that the transpose keeps together, in the operand's order.
typedef struct {
  int count;
  int64_t sizes[XG_MAX_RANK], operand_strides[XG_MAX_RANK], result_strides[XG_MAX_RANK];
  int down;  // `across` is the last.
} runs;

typedef struct {
  runs runs;
  int lanes, edge;
  xg_expression result_offset, operand_offset;
  xg_node_vector early_roots, late_roots;
} transpose_config;

static bool find_runs(const xg_instruction *transpose, runs *out_runs) {
  if (transpose->opcode != XG_OPCODE_TRANSPOSE || transpose->shape->rank > XG_MAX_RANK)
    return false;
  const xg_shape *operand = transpose->operands[0]->shape;
  int64_t operand_strides[XG_MAX_RANK], result_strides[XG_MAX_RANK];
  xg_shape_strides(operand, operand_strides);
  xg_shape_strides(transpose->shape, result_strides);
  runs found = {0};
  for (int i = 0; i < operand->rank; i++) {
    int64_t size = operand->dimensions[i],
            stride = result_strides[xg_list_find(transpose->dimensions, i)];
    if (size == 1) continue;
    if (found.count == 0 || found.result_strides[found.count - 1] != stride * size)
      found.sizes[found.count++] = 1;
    found.sizes[found.count - 1] *= size;
    found.operand_strides[found.count - 1] = operand_strides[i];
    found.result_strides[found.count - 1] = stride;
    if (stride == 1) found.down = found.count - 1;
  }
  *out_runs = found;
  return found.down < found.count - 1 && found.sizes[found.down] >= SMALLEST_EDGE &&
         found.sizes[found.count - 1] >= SMALLEST_EDGE;
}

static bool same_runs(const runs *left, const runs *right) {
  return xg_list_equal((xg_list){left->count, left->sizes},
                       (xg_list){right->count, right->sizes}) &&
         xg_list_equal((xg_list){left->count, left->result_strides},
                       (xg_list){right->count, right->result_strides});
}

static xg_expression offset_of(xg_algebra *algebra, const runs *shape, const int64_t *strides,
                               xg_expression rest, xg_expression down, xg_expression across) {
  xg_expression offset = xg_scale_add(algebra, down, strides[shape->down],
                                      xg_affine(algebra, across, strides[shape->count - 1], 0));
  for (int i = shape->count - 2; i >= 0; i--) {
    if (i == shape->down) continue;
    offset = xg_scale_add(algebra, xg_modulo(algebra, rest, shape->sizes[i]), strides[i], offset);
    rest = xg_quotient(algebra, rest, shape->sizes[i]);
  }
  return offset;
}

static int64_t rest_count(const runs *shape) {
  return xg_list_product((xg_list){shape->count - 1, shape->sizes}) / shape->sizes[shape->down];
}

static const xg_node *last_tiled_transpose(const xg_section *section, runs *out_runs) {
  for (int i = section->node_count - 1; i >= 0; i--) {
    const xg_node *node = &section->nodes[i];
    if (!node->is_input && find_runs(node->instruction, out_runs) &&
        xg_element_count(node->instruction->shape) ==
            xg_element_count(section->roots.items[0]->instruction->shape))
      return node;
  }
  return NULL;
}

static int count_variants(const xg_section *section) {
  runs found;
  return last_tiled_transpose(section, &found) != NULL;
}

static bool claim_transpose(xg_section *section, xg_node *node) {
  const transpose_config *config = section->config;
  runs found;
  if (node->demands.count == 0 || !find_runs(node->instruction, &found) ||
      !same_runs(&found, &config->runs))
    return false;
  if (!xg_is_demanded_only_at(section, node, config->result_offset)) return false;
  xg_demand_offset(section, node->instruction->operands[0], config->operand_offset,
                   (double)xg_element_count(node->instruction->shape));
  return true;
}

static bool *find_transposed(xg_section *section, const runs *shape) {
  bool *is_transposed = XG_NEW_ARRAY(section->arena, bool, section->node_count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    runs found;
    if (node->is_input) continue;
    is_transposed[i] = find_runs(node->instruction, &found) && same_runs(&found, shape);
    for (int j = 0; j < node->instruction->operand_count; j++)
      is_transposed[i] |= is_transposed[xg_operand_node(section, node, j)->position];
  }
  return is_transposed;
}

static xg_expression analysis_offset(xg_section *section, const runs *shape, bool is_result) {
  int64_t down_size = shape->sizes[shape->down], across_size = shape->sizes[shape->count - 1];
  xg_expression rest = xg_slow_variable(section, rest_count(shape), 0);
  xg_expression down =
      is_result ? xg_fast_variable(section, down_size) : xg_slow_variable(section, down_size, 0);
  xg_expression across = is_result ? xg_slow_variable(section, across_size, 0)
                                   : xg_fast_variable(section, across_size);
  return offset_of(&section->algebra, shape,
                   is_result ? shape->result_strides : shape->operand_strides, rest, down, across);
}

// One more word in each row of the tile spreads a column over the banks. Threads that are sixteen
// rows apart would still meet, so each sixteen rows have another.
static xg_expression tile_slot(xg_algebra *algebra, const transpose_config *config, xg_type type,
                               xg_expression down, xg_expression across) {
  int64_t word = xg_max(1, 4 / xg_type_bytes(type));
  xg_expression slot = xg_scale_add(algebra, down, config->edge + word, across);
  if (config->lanes < XG_MAX_LANES) return slot;
  return xg_scale_add(algebra, xg_quotient(algebra, down, XG_MAX_LANES), word, slot);
}

// A tile's edge is a warp's width, which gives each thread four elements. The vectors of narrower
// types need longer edges, which are then whole cache lines, and so an array that large and tiles
// of at most 32 KiB.
static bool choose_tile(xg_section *section, transpose_config *config) {
  int64_t down = config->runs.sizes[config->runs.down],
          across = config->runs.sizes[config->runs.count - 1], bytes = 0;
  for (int i = 0; i < section->heroes.count; i++) {
    if (section->heroes.items[i]->stage > 1) return false;
    bytes += xg_type_bytes(section->heroes.items[i]->instruction->shape->type);
  }
  config->lanes = (int)xg_gcd(xg_preferred_lanes(section), xg_gcd(down, across));
  if (!xg_allows(section->target, XG_TECHNIQUE_WIDE_TRANSPOSES))
    config->lanes = (int)xg_min(config->lanes, XG_MAX_LANES / 2);
  for (config->edge = config->lanes * LINE_THREADS; config->edge > XG_WARP_SIZE;
       config->edge /= 2, config->lanes /= 2)
    if (config->edge <= xg_min(down, across) && bytes * config->edge * config->edge <= 32 << 10 &&
        config->edge * config->edge / XG_BLOCK_THREADS * section->code_size <= MAX_CODE)
      break;
  config->edge = (int)xg_max(config->edge, XG_WARP_SIZE);
  section->blocks = rest_count(&config->runs) * xg_ceil_divide(down, config->edge) *
                    xg_ceil_divide(across, config->edge);
  section->copies = config->edge * config->edge / XG_BLOCK_THREADS;
  section->serial_steps += 1.25;  // The reads, and the barrier, which takes far less than those.
  // For each element: a store to the tile, a load from it, and their address.
  section->extra_operations =
      3.0 * section->heroes.count * (double)xg_stored_count(section->roots.items[0]);
  section->shared_bytes = bytes * config->edge * (config->edge + 5);
  return section->heroes.count > 0 && bytes * config->edge * config->edge <= MAX_TILE_BYTES;
}

static bool configure_transpose(xg_section *section, xg_node *hero, int variant) {
  (void)hero, (void)variant;
  transpose_config *config = section->config = XG_NEW(section->arena, transpose_config);
  int64_t count =
      xg_element_count(last_tiled_transpose(section, &config->runs)->instruction->shape);
  config->result_offset = analysis_offset(section, &config->runs, true);
  config->operand_offset = analysis_offset(section, &config->runs, false);
  const bool *is_transposed = find_transposed(section, &config->runs);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (xg_stored_count(root) != count) return false;
    bool is_late = is_transposed[root->position];
    xg_demand_root(section, root, is_late ? config->result_offset : config->operand_offset);
    xg_node_vector *roots = is_late ? &config->late_roots : &config->early_roots;
    XG_PUSH(section->arena, roots, root);
    root->may_overwrite = true;
  }
  return xg_spread_demands(section, claim_transpose) && choose_tile(section, config);
}

typedef struct {
  xg_expression rest, tile_down, tile_across, thread;
  xg_pointer *shared;  // For each hero.
} tile;

static void stage_operands(xg_elemental *emitter, const tile *place, xg_expression offset,
                           xg_expression down, xg_expression across) {
  const xg_section *section = emitter->section;
  const transpose_config *config = section->config;
  for (int i = 0; i < section->heroes.count; i++) {
    xg_lanes values =
        xg_value_at_offset(emitter, section->heroes.items[i]->instruction->operands[0], offset);
    xg_store_lanes(emitter, place->shared[i],
                   tile_slot(emitter->algebra, config, place->shared[i].type, down, across),
                   values);
  }
  xg_emit_roots(emitter, config->early_roots, offset);
}

static void finish_results(xg_elemental *emitter, const tile *place, xg_expression offset,
                           xg_expression down, xg_expression across) {
  const xg_section *section = emitter->section;
  const transpose_config *config = section->config;
  for (int i = 0; i < section->heroes.count; i++) {
    xg_expression slot = tile_slot(emitter->algebra, config, place->shared[i].type, down, across);
    xg_provide(emitter, section->heroes.items[i]->instruction, 0,
               xg_load_lanes(emitter, place->shared[i], slot));
  }
  xg_emit_roots(emitter, config->late_roots, offset);
}

static void walk_tile(xg_elemental *emitter, const tile *place, bool is_result) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const transpose_config *config = emitter->section->config;
  const runs *shape = &config->runs;
  int64_t down_size = shape->sizes[shape->down], across_size = shape->sizes[shape->count - 1];
  int per_line = config->edge / config->lanes;
  assert(config->edge % (XG_BLOCK_THREADS / per_line) == 0 && "the block covers whole tiles");
  xg_expression fast = xg_scale_add(algebra, xg_modulo(algebra, place->thread, per_line),
                                    config->lanes, xg_lane_number(algebra, config->lanes));
  for (int line = 0; line < config->edge; line += XG_BLOCK_THREADS / per_line) {
    xg_expression slow = xg_affine(algebra, xg_quotient(algebra, place->thread, per_line), 1, line);
    xg_expression down = is_result ? fast : slow, across = is_result ? slow : fast;
    xg_expression whole_down = xg_scale_add(algebra, place->tile_down, config->edge, down);
    xg_expression whole_across = xg_scale_add(algebra, place->tile_across, config->edge, across);
    xg_value is_inside = xg_emit_is_within(emitter, whole_down, down_size).values[0];
    XG_IF(kernel, xg_and(kernel, is_inside,
                         xg_emit_is_within(emitter, whole_across, across_size).values[0])) {
      whole_down = xg_define(algebra, whole_down, down_size, 0);
      whole_across = xg_define(algebra, whole_across, across_size, 0);
      xg_expression offset =
          offset_of(algebra, shape, is_result ? shape->result_strides : shape->operand_strides,
                    place->rest, whole_down, whole_across);
      (is_result ? finish_results : stage_operands)(emitter, place, offset, down, across);
    }
  }
}

static void emit_transpose(xg_elemental *emitter, const xg_section *section) {
  xg_algebra *algebra = emitter->algebra;
  const transpose_config *config = section->config;
  const runs *shape = &config->runs;
  xg_list tiles =
      XG_LIST(rest_count(shape), xg_ceil_divide(shape->sizes[shape->down], config->edge),
              xg_ceil_divide(shape->sizes[shape->count - 1], config->edge));
  xg_index which =
      xg_delinearize(algebra, xg_bind(emitter, emitter->block, section->blocks), tiles);
  tile place = {which.at[0], which.at[1], which.at[2], emitter->thread,
                XG_NEW_ARRAY(algebra->arena, xg_pointer, section->heroes.count)};
  for (int i = 0; i < section->heroes.count; i++) {
    xg_type type = section->heroes.items[i]->instruction->shape->type;
    xg_expression last = xg_number(algebra, config->edge - 1);
    place.shared[i] = xg_shared_array(emitter->kernel, type,
                                      tile_slot(algebra, config, type, last, last)->constant + 1);
  }
  walk_tile(emitter, &place, false);
  xg_barrier(emitter->kernel);
  walk_tile(emitter, &place, true);
}

static void print_transpose(xg_text *text, const xg_section *section) {
  const transpose_config *config = section->config;
  xg_text_printf(text, ",\"lanes\":%d,\"tile\":[%d,%d]", config->lanes, config->edge, config->edge);
}

const xg_family xg_transpose_family = {.print = print_transpose,
                                       .name = "transpose",
                                       .configure = configure_transpose,
                                       .count_variants = count_variants,
                                       .emit = emit_transpose};
