// Functions, each translated when it is first called, and what the entry says of its arguments.
#include "core/ir/donations.h"
#include "core/stablehlo/translation/translator.h"

static const xg_mlir_attribute *attributes_of(const xg_mlir_operation *function, const char *list,
                                              int index) {
  return xg_mlir_item(xg_mlir_find(&function->attributes, list), index);
}

// The entry's own sharding cannot leave a dimension open, so a constraint then stands in for it.
// JAX states every sharding that it insists on, a replicated one too, and the others are free.
static const xg_sharding *entry_sharding(const xg_translator *translator,
                                         xg_stated_sharding stated) {
  if (stated.sharding && !stated.open_dimensions) return stated.sharding;
  return translator->module->distribution ? xg_plain_sharding(XG_SHARDING_UNKNOWN) : NULL;
}

static xg_instruction *take_argument(xg_translator *translator, const xg_symbol *function,
                                     int index) {
  xg_computation *computation = function->computation;
  const xg_mlir_value *argument = function->definition->regions.items[0].arguments.items[index];
  xg_instruction *parameter =
      xg_build_parameter(computation, xg_shape_of_value(translator, argument));
  xg_stated_sharding stated =
      xg_stated_sharding_of(translator, attributes_of(function->definition, "arg_attrs", index));
  if (computation != translator->module->entry) return xg_constrain(computation, parameter, stated);
  parameter->name = parameter->source = argument->location.name;
  if (!parameter->name) parameter->name = xg_arena_printf(translator->arena, "Arg_%d", index);
  parameter->sharding = entry_sharding(translator, stated);
  return stated.open_dimensions ? xg_constrain(computation, parameter, stated) : parameter;
}

static xg_instruction *give_results(xg_translator *translator, const xg_symbol *function,
                                    xg_instruction_vector results) {
  xg_computation *computation = function->computation;
  bool is_entry = computation == translator->module->entry;
  const xg_sharding **leaves = XG_NEW_ARRAY(translator->arena, const xg_sharding *, results.count);
  for (int i = 0; i < results.count; i++) {
    xg_stated_sharding stated =
        xg_stated_sharding_of(translator, attributes_of(function->definition, "res_attrs", i));
    leaves[i] = entry_sharding(translator, stated);
    if (!is_entry || stated.open_dimensions)
      results.items[i] = xg_constrain(computation, results.items[i], stated);
  }
  if (!is_entry || !translator->module->distribution) return xg_bundle(computation, results);
  // A tuple, even of one, keeps the results' shardings apart from those of what computes them.
  xg_instruction *root = xg_build_tuple(computation, results.count, results.items);
  if (results.count) root->sharding = xg_tuple_sharding(translator->arena, results.count, leaves);
  return root;
}

static bool start_function(xg_translator *translator, xg_symbol *function) {
  const xg_mlir_operation *definition = function->definition;
  const char *name = xg_mlir_string_of(xg_mlir_find(&definition->attributes, "sym_name"));
  if (strcmp(definition->name, "func") != 0 || definition->regions.count != 1) {
    xg_translation_fail(translator, xg_invalid("@%.100s is not a function with a body", name));
    return false;
  }
  function->computation = xg_computation_create(translator->module, name);
  return true;
}

static void translate_body(xg_translator *translator, const xg_symbol *function) {
  const xg_mlir_region *body = &function->definition->regions.items[0];
  xg_instruction_vector arguments = {0};
  for (int i = 0; i < body->arguments.count; i++)
    XG_PUSH(translator->arena, &arguments, take_argument(translator, function, i));
  xg_instruction_vector results = xg_translate_region(translator, function->computation, body,
                                                      arguments.count, arguments.items);
  function->computation->root = give_results(translator, function, results);
}

// One that calls itself is given without its root yet, and is refused with all other recursion.
xg_computation *xg_translate_function(xg_translator *translator, const xg_mlir_attribute *name) {
  xg_symbol *function = xg_find_symbol(translator, name);
  if (function && !function->computation && start_function(translator, function))
    translate_body(translator, function);
  return function ? function->computation : NULL;
}

static bool has_tuple(const xg_computation *entry) {
  for (int i = 0; i < entry->parameters.count; i++)
    if (xg_is_tuple(entry->parameters.items[i]->shape)) return true;
  for (int i = 0; i < entry->root->shape->tuple_count; i++)
    if (xg_is_tuple(entry->root->shape->tuple[i])) return true;
  return false;
}

// An argument names the result that it becomes, or else offers itself for any. JAX passes no
// tuples; where there are some, nothing is donated, which is always right.
static void translate_donations(xg_translator *translator, const xg_mlir_operation *definition) {
  xg_module *module = translator->module;
  if (has_tuple(module->entry)) return;
  xg_shape_vector results = {0};
  xg_shape_flatten(module->arena, module->entry->root->shape, &results);
  xg_int_vector donors = {0};
  for (int i = 0; i < module->entry->parameters.count; i++) {
    const xg_mlir_attribute *attributes = attributes_of(definition, "arg_attrs", i);
    int64_t result = xg_mlir_integer_or(xg_mlir_find(attributes, "tf.aliasing_output"), -1);
    if (!xg_is_array(module->entry->parameters.items[i]->shape)) continue;
    if (result >= results.count) {
      xg_translation_fail(translator,
                          xg_invalid("argument %d aliases a result that the function lacks", i));
    } else if (result >= 0) {
      XG_PUSH(module->arena, &module->donations, (xg_donation){(int)result, i});
    } else if (xg_mlir_integer_or(xg_mlir_find(attributes, "jax.buffer_donor"), 0)) {
      XG_PUSH(module->arena, &donors, i);
    }
  }
  xg_pair_donors(module, donors);
}

void xg_translate_entry(xg_translator *translator, xg_symbol *entry) {
  if (!start_function(translator, entry)) return;
  translator->module->entry = entry->computation;
  translate_body(translator, entry);
  if (!translator->error) translate_donations(translator, entry->definition);
}
