// Calls: of functions, of what a composite decomposes into, and of a target by name.
#include "core/passes/expand/library/library.h"
#include "core/stablehlo/translation/translator.h"

static xg_instruction *call_function(xg_site *site, const char *attribute) {
  xg_attribute_values values = {
      .called = {xg_translate_function(site->translator, xg_site_attribute(site, attribute))}};
  site->opcode = XG_OPCODE_CALL;
  return xg_append_with_values(site, &values);
}

xg_instruction *xg_translate_call(xg_site *site) { return call_function(site, "callee"); }

xg_instruction *xg_translate_composite(xg_site *site) {
  xg_instruction *native =
      xg_translate_natively(site, xg_mlir_string_of(xg_site_attribute(site, "name")),
                            xg_site_attribute(site, "composite_attributes"));
  return native ? native : call_function(site, "decomposition");
}

// JAX gives a dictionary, the attributes of a typed call, under either of two names.
static const xg_mlir_attribute *find_configuration(const xg_site *site) {
  const xg_mlir_attribute *typed = xg_site_attribute(site, "mhlo.backend_config");
  return typed ? typed : xg_site_attribute(site, "backend_config");
}

static const char *translate_configuration(xg_site *site) {
  const xg_mlir_attribute *configuration = find_configuration(site);
  if (xg_mlir_is(configuration, XG_MLIR_STRING) &&
      strlen(configuration->string.start) < configuration->string.length)
    return XG_SITE_UNSUPPORTED(site, "the custom call \"%.100s\" has a binary backend_config",
                               xg_mlir_string_of(xg_site_attribute(site, "call_target_name")));
  if (!xg_mlir_is(configuration, XG_MLIR_DICTIONARY) || configuration->entries.count == 0)
    return xg_mlir_string_of(configuration);
  xg_text text = {0};
  xg_translation_fail(site->translator, xg_mlir_print_attribute(&text, configuration));
  const char *copy = xg_span_copy(site->translator->arena, (xg_span){text.data, text.length});
  xg_text_release(&text);
  return copy;
}

static xg_list translate_aliases(xg_site *site) {
  const xg_mlir_attribute *list = xg_site_attribute(site, "output_operand_aliases");
  int count = xg_mlir_count(list) ? xg_result_count(site->shape) : 0;
  int64_t *aliases = XG_NEW_ARRAY(site->translator->arena, int64_t, count);
  for (int i = 0; i < count; i++) aliases[i] = -1;
  for (int i = 0; i < xg_mlir_count(list) && !site->translator->error; i++) {
    const xg_mlir_attribute *alias = xg_mlir_item(list, i);
    xg_list path = xg_list_of(site->translator, xg_mlir_find(alias, "output_tuple_indices"));
    int64_t result = path.count ? path.items[0] : 0;
    if (path.count > 1 || result < 0 || result >= count ||
        xg_mlir_count(xg_mlir_find(alias, "operand_tuple_indices")) > 0)
      (void)XG_SITE_UNSUPPORTED(site, "a custom call may alias only its own arrays");
    else
      aliases[result] = xg_mlir_integer_or(xg_mlir_find(alias, "operand_index"), -1);
  }
  return (xg_list){count, aliases};
}

// The dimensions from major to minor, or none if that is their order anyway.
static xg_list find_order(xg_site *site, const char *layouts, int index, const xg_shape *shape) {
  xg_list layout =
      xg_list_of(site->translator, xg_mlir_item(xg_site_attribute(site, layouts), index));
  if (layout.count == 0) return layout;
  int64_t *order = XG_NEW_ARRAY(site->translator->arena, int64_t, shape->rank);
  bool is_permutation = layout.count == shape->rank;
  for (int i = 0; i < shape->rank && is_permutation; i++) {
    order[i] = layout.items[shape->rank - 1 - i];
    is_permutation = xg_list_contains(layout, i);
  }
  if (!is_permutation) (void)XG_SITE_INVALID(site, "a layout must list each dimension once");
  xg_list list = {is_permutation ? shape->rank : 0, order};
  return xg_list_is_increasing(list) ? XG_EMPTY_LIST : list;
}

// Every buffer is row-major. So a target that the host provides gets each array with its sizes as
// declared, and with its elements moved to where the layout that it asks for has them.
static xg_instruction *call_in_layouts(xg_site *site, const xg_attribute_values *values) {
  xg_computation *computation = site->computation;
  xg_arena *arena = site->translator->arena;
  for (int i = 0; i < site->operand_count; i++) {
    xg_instruction *operand = site->operands[i];
    xg_list order = find_order(site, "operand_layouts", i, operand->shape);
    if (order.count == 0) continue;
    site->operands[i] =
        xg_build_reshape(computation, xg_build_transpose(computation, operand, order),
                         xg_dimensions(operand->shape));
  }
  xg_instruction *call = xg_append_with_values(site, values), **results = NULL;
  call->sharding = xg_stated_sharding_of(site->translator, &site->operation->attributes).sharding;
  int count = xg_result_count(site->shape);
  for (int i = 0; i < count; i++) {
    const xg_shape *shape = xg_result_shape(site->shape, i);
    xg_list order = find_order(site, "result_layouts", i, shape);
    if (order.count == 0) continue;
    if (!results) {
      results = XG_NEW_ARRAY(arena, xg_instruction *, count);
      for (int k = 0; k < count; k++) results[k] = xg_build_result(computation, call, k);
    }
    xg_instruction *stored =
        xg_build_reshape(computation, results[i], xg_list_gather(arena, shape->dimensions, order));
    results[i] = xg_build_transpose(computation, stored, xg_list_invert_permutation(arena, order));
  }
  return results ? xg_build_results(computation, site->shape, results) : call;
}

xg_instruction *xg_translate_custom_call(xg_site *site) {
  xg_translator *translator = site->translator;
  const char *target = xg_mlir_string_of(xg_site_attribute(site, "call_target_name"));
  if (strcmp(target, "ragged_all_to_all") == 0) {
    site->opcode = XG_OPCODE_RAGGED_ALL_TO_ALL;
    xg_attribute_values values = xg_translate_attributes(site, find_configuration(site));
    return xg_append_with_values(site, &values);
  }
  // This is how XLA serializes an operation that StableHLO lacks.
  if (strncmp(target, "mhlo.", strlen("mhlo.")) == 0) {
    xg_instruction *native =
        xg_translate_natively(site, target, xg_site_attribute(site, "mhlo.attributes"));
    if (native) return native;
  }
  xg_attribute_values values = {.custom_call.target = target,
                                .custom_call.has_side_effect = xg_mlir_integer_or(
                                    xg_site_attribute(site, "has_side_effect"), 0)};
  values.custom_call.backend_config = translate_configuration(site);
  values.custom_call.aliases = translate_aliases(site);
  const xg_mlir_attribute *callees = xg_site_attribute(site, "called_computations");
  for (int i = 0; i < xg_mlir_count(callees); i++)
    XG_PUSH(translator->arena, &values.branches,
            xg_translate_function(translator, xg_mlir_item(callees, i)));
  xg_instruction probe = {.opcode = XG_OPCODE_CUSTOM_CALL,
                          .attributes.custom_call = &values.custom_call};
  return xg_find_library_expander(&probe) ? xg_append_with_values(site, &values)
                                          : call_in_layouts(site, &values);
}
