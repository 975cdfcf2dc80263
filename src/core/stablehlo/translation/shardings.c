// Sharding annotations in XLA's form: attributes, `Sharding` calls for constraints, and a pair of
// calls at each edge of a manual computation. In a module for one device they all vanish.
#include "core/stablehlo/translation/translator.h"
#include "core/text/devices.h"

static bool has_shardings(const xg_translator *translator) {
  const xg_distribution *distribution = translator->module->distribution;
  return distribution && distribution->partition_count > 1 && !translator->is_applied;
}

const xg_sharding *xg_tuple_sharding(xg_arena *arena, int count, const xg_sharding *const *leaves) {
  const xg_sharding **known = XG_NEW_ARRAY(arena, const xg_sharding *, count);
  for (int i = 0; i < count; i++)
    known[i] = leaves[i] ? leaves[i] : xg_plain_sharding(XG_SHARDING_UNKNOWN);
  xg_sharding *tuple = XG_NEW(arena, xg_sharding);
  *tuple = (xg_sharding){.kind = XG_SHARDING_TUPLE, .leaf_count = count, .leaves = known};
  return tuple;
}

static uint64_t find_open_dimensions(const xg_mlir_attribute *sharding) {
  const xg_mlir_attribute *dimensions = xg_mlir_find(sharding, "dimensions");
  uint64_t open = 0;
  for (int i = 0; i < xg_min(xg_mlir_count(dimensions), XG_MAX_RANK); i++)
    if (!xg_mlir_integer_or(xg_mlir_find(xg_mlir_item(dimensions, i), "is_closed"), 1))
      open |= (uint64_t)1 << i;
  return open;
}

// Many values share one attribute, and a mesh may list thousands of devices.
static xg_stated_sharding translate_sharding(xg_translator *translator,
                                             const xg_mlir_attribute *sharding) {
  if (!sharding || !has_shardings(translator)) return (xg_stated_sharding){0};
  uintptr_t key = (uintptr_t)sharding;
  void **slot = xg_map_slot(translator->arena, &translator->shardings, &key, sizeof key);
  const xg_sharding *translated = *slot;
  if (!translated && sharding->kind == XG_MLIR_STRING)
    xg_translation_fail(translator,
                        xg_parse_sharding(translator->arena, sharding->string.start, &translated));
  else if (!translated)
    translated = xg_sharding_on_mesh(translator, sharding, false);
  *slot = (void *)translated;
  return (xg_stated_sharding){translated, find_open_dimensions(sharding)};
}

xg_stated_sharding xg_stated_sharding_of(xg_translator *translator,
                                         const xg_mlir_attribute *attributes) {
  if (!has_shardings(translator)) return (xg_stated_sharding){0};
  const xg_mlir_attribute *stated = xg_mlir_find(attributes, "sdy.sharding");
  if (!stated) stated = xg_mlir_find(attributes, "mhlo.sharding");
  if (!xg_mlir_is(stated, XG_MLIR_ARRAY)) return translate_sharding(translator, stated);
  int count = xg_mlir_count(stated);
  if (count <= 1) return translate_sharding(translator, xg_mlir_item(stated, 0));
  const xg_sharding **leaves = XG_NEW_ARRAY(translator->arena, const xg_sharding *, count);
  for (int i = 0; i < count; i++)
    leaves[i] = translate_sharding(translator, xg_mlir_item(stated, i)).sharding;
  return (xg_stated_sharding){.sharding = xg_tuple_sharding(translator->arena, count, leaves)};
}

static xg_instruction *annotate(xg_computation *computation, const char *target,
                                xg_instruction *value, const xg_shape *shape,
                                xg_stated_sharding stated, bool has_side_effect) {
  xg_arena *arena = xg_arena_of(computation);
  const char *open = "";
  for (int i = 0; i < XG_MAX_RANK; i++)
    if (stated.open_dimensions >> i & 1)
      open = xg_arena_printf(arena, "%s%s%d", open, *open ? "," : "", i);
  xg_custom_call_attributes call = {
      .target = target,
      .backend_config = *open ? xg_arena_printf(arena, "unspecified_dims=[%s]", open) : "",
      .has_side_effect = has_side_effect};
  xg_instruction *annotation = xg_append(computation, XG_OPCODE_CUSTOM_CALL, shape, 1, &value);
  annotation->attributes.custom_call = xg_arena_copy(arena, &call, sizeof call);
  annotation->sharding = stated.sharding;
  return annotation;
}

xg_instruction *xg_constrain(xg_computation *computation, xg_instruction *value,
                             xg_stated_sharding stated) {
  if (!stated.sharding || !xg_is_array(value->shape)) return value;
  bool says_nothing = stated.sharding->kind == XG_SHARDING_REPLICATED && value->shape->rank > 0 &&
                      stated.open_dimensions == ((uint64_t)1 << value->shape->rank) - 1;
  return says_nothing ? value
                      : annotate(computation, "Sharding", value, value->shape, stated, false);
}

xg_instruction *xg_translate_constraint(xg_site *site) {
  const xg_mlir_attribute *sharding = xg_site_attribute(site, "sharding");
  if (!sharding) sharding = xg_site_attribute(site, "out_sharding");
  if (site->operand_count != 1 || !sharding)
    return XG_SITE_INVALID(site, "it needs one operand and a sharding");
  return xg_constrain(site->computation, site->operands[0],
                      translate_sharding(site->translator, sharding));
}

// It has no result, so only its side effect keeps the call until propagation has seen it.
xg_instruction *xg_translate_sharding_group(xg_site *site) {
  if (site->operand_count != 1) return XG_SITE_INVALID(site, "it takes one operand");
  if (has_shardings(site->translator)) {
    xg_sharding *group = XG_NEW(site->translator->arena, xg_sharding);
    *group = (xg_sharding){
        .kind = XG_SHARDING_UNKNOWN,
        .is_grouped = true,
        .group = xg_mlir_integer_or(xg_site_attribute(site, "group_id"), 0) & INT64_MAX};
    annotate(site->computation, "Sharding", site->operands[0], site->operands[0]->shape,
             (xg_stated_sharding){.sharding = group}, true);
  }
  return xg_build_tuple(site->computation, 0, NULL);
}

static const xg_mlir_region *only_region(xg_site *site) {
  const xg_mlir_operation *operation = site->operation;
  if (operation->regions.count == 1 &&
      operation->regions.items[0].arguments.count == site->operand_count)
    return &operation->regions.items[0];
  return XG_SITE_INVALID(site, "it needs one region, with an argument for each operand");
}

static void constrain_all(xg_site *site, const char *name, int count, xg_instruction **values) {
  const xg_mlir_attribute *shardings = xg_site_attribute(site, name);
  for (int i = 0; i < count; i++)
    values[i] = xg_constrain(site->computation, values[i],
                             translate_sharding(site->translator, xg_mlir_item(shardings, i)));
}

xg_instruction *xg_translate_named_computation(xg_site *site) {
  const xg_mlir_region *body = only_region(site);
  if (!body) return NULL;
  constrain_all(site, "in_shardings", site->operand_count, site->operands);
  xg_instruction_vector results = xg_translate_region(site->translator, site->computation, body,
                                                      site->operand_count, site->operands);
  constrain_all(site, "out_shardings", results.count, results.items);
  return xg_bundle(site->computation, results);
}

// A value's sharding as it is seen where the first `manual_count` of the axes so far are manual.
static xg_stated_sharding see_within(xg_translator *translator, const xg_mlir_attribute *sharding,
                                     int manual_count) {
  int all_count = translator->manual_axes.count;
  translator->manual_axes.count = manual_count;
  const xg_sharding *seen = xg_sharding_on_mesh(translator, sharding, true);
  translator->manual_axes.count = all_count;
  bool is_manual = seen && seen->kind == XG_SHARDING_MANUAL;
  return (xg_stated_sharding){seen, is_manual ? 0 : find_open_dimensions(sharding)};
}

// Takes a value into a manual computation or out of it, where it has another shape.
static xg_instruction *cross_edge(xg_site *site, xg_instruction *value, const xg_mlir_value *beyond,
                                  int index, int outer_count, bool enters) {
  xg_translator *translator = site->translator;
  if (!has_shardings(translator) || !xg_is_array(value->shape)) return value;
  const xg_mlir_attribute *sharding =
      xg_mlir_item(xg_site_attribute(site, enters ? "in_shardings" : "out_shardings"), index);
  xg_stated_sharding outside = see_within(translator, sharding, outer_count);
  xg_stated_sharding inside = see_within(translator, sharding, translator->manual_axes.count);
  if (inside.open_dimensions == 0) outside.open_dimensions = 0;
  value = annotate(site->computation, "Sharding", value, value->shape, enters ? outside : inside,
                   false);
  return annotate(site->computation, enters ? "SPMDFullToShardShape" : "SPMDShardToFullShape",
                  value, xg_shape_of_value(translator, beyond), enters ? inside : outside, false);
}

xg_instruction *xg_translate_manual_computation(xg_site *site) {
  enum { MOST_MANUAL_AXES = 64 };
  xg_translator *translator = site->translator;
  const xg_mlir_region *body = only_region(site);
  const xg_mlir_attribute *axes = xg_site_attribute(site, "manual_axes");
  int outer_count = translator->manual_axes.count;
  if (!body) return NULL;
  if (outer_count + xg_mlir_count(axes) > MOST_MANUAL_AXES)
    return XG_SITE_UNSUPPORTED(site, "at most %d axes may be manual", MOST_MANUAL_AXES);
  for (int i = 0; i < xg_mlir_count(axes); i++)
    XG_PUSH(translator->arena, &translator->manual_axes, xg_mlir_string_of(xg_mlir_item(axes, i)));
  for (int i = 0; i < site->operand_count; i++)
    site->operands[i] =
        cross_edge(site, site->operands[i], body->arguments.items[i], i, outer_count, true);
  xg_instruction_vector results =
      xg_translate_region(translator, site->computation, body, site->operand_count, site->operands);
  xg_mlir_value_vector declared = site->operation->results;
  for (int i = 0; i < xg_min(results.count, declared.count); i++)
    results.items[i] = cross_edge(site, results.items[i], declared.items[i], i, outer_count, false);
  translator->manual_axes.count = outer_count;
  return xg_bundle(site->computation, results);
}
