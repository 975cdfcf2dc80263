// Tiled products on mma.sync. An operand that cannot be copied as it lies, because its lines are no
// whole words or because the kernel computes it, goes through registers on its way to its tile.
#include "gpu/kernels/product/internal.h"

enum {
  // Of a producer, such as a dequantization. More lose the pipeline to save one trip to memory.
  MOST_EVALUATIONS = 4,
  RESIDENT_BLOCKS = 2,  // That the tiling leaves room for.
};

typedef struct {
  const xg_mapped_matrix *operand;
  xg_product_place place;
} batch_member;

static xg_padded_index locate(xg_algebra *algebra, const void *state, xg_expression row,
                              xg_expression depth) {
  const batch_member *member = state;
  const xg_product_place *place = &member->place;
  xg_index index = xg_matrix_index(
      algebra, member->operand->array->shape, member->operand->axes, place->batch, row,
      place->first_depth ? xg_scale_add(algebra, depth, 1, place->first_depth) : depth);
  return xg_limited_index(algebra, index, depth, place->depth_slack, place->extent->depth);
}

static xg_matrix matrix_of(xg_arena *arena, const xg_product_config *config, int operand,
                           const xg_product_place *place) {
  batch_member member = {&config->operands[operand], *place};
  return (xg_matrix){
      .array = member.operand->array,
      .rows = operand == XG_LEFT_OPERAND ? config->extent.rows : config->extent.columns,
      .columns = config->extent.depth,
      .locate = locate,
      .state = xg_arena_copy(arena, &member, sizeof member),
      .overlaps_loads = true};
}

static xg_product_place any_place(xg_algebra *algebra, const xg_product_extent *extent) {
  xg_product_place place = {
      extent, .batch = xg_unknown(algebra, xg_max(extent->batch, extent->row_groups), 0, NULL)};
  if (!extent->has_ragged_depth) return place;
  place.first_depth = xg_unknown(algebra, extent->depth + 1, 0, NULL);
  place.depth_slack = xg_unknown(algebra, extent->depth + 1, 0, NULL);
  return place;
}

static bool lies_by_columns(xg_section *section, const xg_mapped_matrix *operand,
                            const xg_matrix *matrix) {
  if (xg_input_behind_views(section, operand->array))
    return xg_lies_by_columns(&section->algebra, section, matrix);
  return xg_list_contains(operand->axes.rows, operand->array->shape->rank - 1);
}

// Whether the inputs that an operand is computed from are smaller than it, as quantized weights
// are.
static bool is_decompressed(const xg_section *section, const xg_instruction *operand) {
  int last = xg_node_of(section, operand)->position;
  bool *is_needed = XG_NEW_ARRAY(section->arena, bool, last + 1);
  is_needed[last] = true;
  double bytes = 0;
  for (int i = last; i >= 0; i--) {
    const xg_node *node = &section->nodes[i];
    if (!is_needed[i]) continue;
    if (node->is_input) bytes += (double)xg_shape_bytes(node->instruction->shape);
    for (int j = 0; !node->is_input && j < node->instruction->operand_count; j++)
      is_needed[xg_operand_node(section, node, j)->position] = true;
  }
  return bytes < (double)xg_shape_bytes(operand->shape);
}

// Also says how often each element is evaluated, and charges the waits for what is not copied.
static bool lay_out_operands(xg_section *section, xg_product_config *config, double *out_reads) {
  const xg_tiling *tiling = &config->pipeline.tiling;
  xg_product_place place = any_place(&section->algebra, &config->extent);
  int64_t waves =
      xg_ceil_divide(tiling->blocks, (int64_t)RESIDENT_BLOCKS * section->target->multiprocessors);
  for (int i = 0; i <= config->extent.rights; i++) {
    int side = i > XG_LEFT_OPERAND;
    xg_matrix matrix = matrix_of(section->arena, config, i, &place);
    bool *is_column_major = &config->pipeline.is_column_major[side];
    if (i <= XG_RIGHT_OPERAND)
      *is_column_major = lies_by_columns(section, &config->operands[i], &matrix);
    if (xg_lanes_of_copies(&section->algebra, section, &matrix, config->extent.type,
                           *is_column_major))
      continue;
    int64_t evaluations = side ? tiling->row_tiles : tiling->column_tiles;
    if (!xg_input_behind_reshapes(section, matrix.array) &&
        (evaluations > MOST_EVALUATIONS || !is_decompressed(section, matrix.array)))
      return false;
    out_reads[side] = (double)evaluations;
    section->serial_steps += (double)(waves * xg_typical_steps(tiling));
  }
  // A group's first row is no multiple of a vector.
  return !(config->extent.row_groups && config->pipeline.is_column_major[XG_LEFT_OPERAND]);
}

static bool configure(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  if (!xg_suits_warps(section->target, hero->instruction->called[0]->root) ||
      !xg_may_run_by(section->target, hero->instruction, XG_RUN_BY_WARPS))
    return false;
  xg_product_config *config = xg_start_product_config(section);
  if (!config) return false;
  xg_pipeline_config *pipeline = &config->pipeline;
  pipeline->tiling = xg_choose_warp_tiling(section->target, config->extent, hero->instruction);
  section->extra_seconds += xg_warp_handicap_seconds(section->target, hero->instruction);
  xg_consumer_usage usage = xg_product_usage(config);
  return lay_out_operands(section, config, usage.reads) &&
         xg_analyze_consumers(section, &pipeline->consumers, usage) &&
         xg_configure_pipeline(section, pipeline) && xg_may_leave_library(section);
}

static void fill(xg_elemental *emitter, const xg_work *work, xg_expression step, int operand,
                 xg_tile tile) {
  xg_matrix matrix =
      matrix_of(emitter->algebra->arena, emitter->section->config, operand, work->state);
  xg_fill_tile(emitter, tile, &matrix,
               operand == XG_LEFT_OPERAND ? work->first_row : work->first_column,
               xg_affine(emitter->algebra, step, tile.columns, 0));
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  xg_run_pipeline(emitter, &(xg_pipeline_code){.locate = xg_locate_product,
                                               .fill = fill,
                                               .result_index = xg_product_result_index,
                                               .state = xg_tabulate_groups(emitter)});
}

const xg_family xg_warp_product_family = {.name = "product",
                                          .owns = xg_is_tiled_product,
                                          .configure = configure,
                                          .emit = emit,
                                          .print = xg_print_pipeline,
                                          .joins_heroes = true,
                                          .keeps_to_its_kind = true};
