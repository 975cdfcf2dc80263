#include "gpu/kernels/scatter/config.h"

// Guesses. The first is to read and check an index, and find its place.
enum { OPERATIONS_PER_SITE = 12, OPERATIONS_PER_MERGED_UPDATE = 24 };

static int64_t count_batches(const xg_instruction *scatter) {
  const xg_indexed_attributes *numbers = scatter->attributes.indexed;
  int64_t batches = 1;
  for (int i = 0; i < numbers->index_vector_dimension; i++) {
    int batching = xg_list_find(numbers->operand_batching, i);
    if (batching < 0 || numbers->indices_batching.items[batching] != i ||
        xg_list_contains(numbers->window_dimensions, i))
      break;
    batches *= scatter->operands[0]->shape->dimensions[i];
  }
  return batches;
}

xg_scatter_config xg_describe_scatter(const xg_target *target, const xg_instruction *scatter) {
  const xg_shape *operand = scatter->operands[0]->shape;
  xg_scatter_config config = {.scatter = scatter,
                              .method = xg_choose_scatter_method(target, scatter),
                              .opcode = xg_scatter_operation(scatter),
                              .updates = xg_element_count(xg_scatter_updates(scatter, 0)->shape),
                              .size = xg_element_count(operand),
                              .window = 1,
                              .batches = count_batches(scatter)};
  for (int i = 0; i < operand->rank; i++) config.window *= xg_scatter_window_size(scatter, i);
  return config;
}

void xg_adopt_scatter_config(xg_section *section, xg_scatter_config *config) {
  assert(config->updates % config->lanes == 0);
  section->config = config;
  section->copies = config->lanes * config->unrolling;
  double updates_per_site = config->splits ? 1 : config->lanes;
  section->extra_operations =
      (double)config->updates * (config->merges_in_warp ? OPERATIONS_PER_MERGED_UPDATE
                                                        : OPERATIONS_PER_SITE / updates_per_site);
}

xg_expression xg_bind_existing(xg_elemental *emitter, xg_value value, int64_t size,
                               int64_t granularity, xg_value *out_exists) {
  xg_kernel *kernel = emitter->kernel;
  *out_exists = xg_integer(kernel, XG_PRED, true);
  if (size % granularity != 0) {
    *out_exists = xg_compare_integer(kernel, XG_LT, value, size);
    value = xg_minimum_integer(kernel, value, size - 1);
  }
  return xg_bind(emitter, value, size);
}

xg_index xg_update_index(xg_elemental *emitter, const xg_scatter_config *config,
                         xg_expression offset) {
  return xg_delinearize(emitter->algebra, offset,
                        xg_dimensions(xg_scatter_updates(config->scatter, 0)->shape));
}

static xg_expression bind_start(xg_elemental *emitter, const xg_instruction *scatter, int component,
                                xg_value start, xg_value *is_kept) {
  xg_kernel *kernel = emitter->kernel;
  int dimension = (int)scatter->attributes.indexed->index_map.items[component];
  int64_t starts = scatter->operands[0]->shape->dimensions[dimension] -
                   xg_scatter_window_size(scatter, dimension) + 1;
  // As unsigned, a negative start is too large.
  start = xg_cast(kernel, start,
                  xg_type_bits(start.type) == 64 || starts > INT32_MAX ? XG_U64 : XG_U32);
  *is_kept = xg_and(kernel, *is_kept, xg_compare_integer(kernel, XG_LT, start, starts));
  start = xg_minimum_integer(kernel, start, starts - 1);
  return xg_bind(emitter, xg_cast(kernel, start, xg_index_type(starts)), starts);
}

xg_update_site xg_locate_update(xg_elemental *emitter, const xg_scatter_config *config,
                                xg_index vector, int lane, xg_index index, xg_value exists) {
  const xg_instruction *scatter = config->scatter, *indices = xg_scatter_indices(scatter);
  const xg_indexed_attributes *numbers = scatter->attributes.indexed;
  const xg_shape *operand = scatter->operands[0]->shape;
  xg_update_site site = {.index = index, .is_kept = exists};
  xg_expression starts[XG_MAX_RANK];
  for (int i = 0; i < numbers->index_map.count; i++) {
    xg_index at = xg_start_component_index(emitter->algebra, numbers, indices->shape, vector, i);
    starts[i] = bind_start(emitter, scatter, i, xg_lane(xg_value_at(emitter, indices, at), lane),
                           &site.is_kept);
  }
  xg_index target =
      xg_indexed_operand_index(emitter->algebra, numbers, operand, indices->shape, index, starts);
  site.target = xg_linearize(emitter->algebra, target, xg_dimensions(operand));
  return site;
}

void xg_apply_atomically(xg_elemental *emitter, const xg_scatter_config *config,
                         xg_pointer destination, const xg_update_site *site, xg_value update) {
  xg_kernel *kernel = emitter->kernel;
  xg_value target = xg_materialize(emitter, site->target, 0, xg_index_type(config->size));
  xg_value is_kept = site->is_kept;
  if (config->merges_in_warp) {
    xg_value key = xg_select(kernel, is_kept, target, xg_integer(kernel, target.type, -1));
    update = xg_emit_convert(kernel, update, xg_partial_type(destination.type));
    is_kept = xg_and(kernel, is_kept, xg_combine_in_warp(kernel, config->opcode, key, &update));
  }
  XG_IF(kernel, is_kept) {
    xg_combine_into_memory(kernel, config->opcode, destination, target,
                           xg_emit_convert(kernel, update, destination.type));
  }
}
