// The module and its regions. Each value is bound to an instruction as its operation is translated.
#include "core/stablehlo/translation/translation.h"

#include "core/passes/toolkit.h"
#include "core/stablehlo/translation/translator.h"
#include "core/text/reader/reader.h"
#include "core/verifier/verifier.h"

void xg_translation_fail(xg_translator *translator, xg_status error) {
  if (error && !translator->error && translator->computation && translator->computation->origin)
    error = xg_blame(translator->computation->origin, error);
  translator->error = xg_status_first(translator->error, error);
}

xg_symbol *xg_find_symbol(xg_translator *translator, const xg_mlir_attribute *name) {
  const char *key = xg_mlir_string_of(name);
  xg_symbol *symbol = xg_map_find(&translator->symbols, key, strlen(key));
  if (!symbol) xg_translation_fail(translator, xg_invalid("@%.100s is not defined", key));
  return symbol;
}

const xg_shape *xg_shape_of_value(xg_translator *translator, const xg_mlir_value *value) {
  if (value->type.shape) return value->type.shape;
  xg_translation_fail(translator, xg_unsupported("unsupported type: %.100s",
                                                 value->type.name ? value->type.name : "its type"));
  return xg_scalar_shape(XG_F32);
}

xg_instruction *xg_bundle(xg_computation *computation, xg_instruction_vector values) {
  return values.count == 1 ? values.items[0]
                           : xg_build_tuple(computation, values.count, values.items);
}

// A region that is a computation of its own gets a copy of each constant from outside it.
xg_instruction *xg_instruction_of(xg_translator *translator, const xg_mlir_value *value) {
  xg_computation *computation = translator->computation;
  xg_instruction *bound = value->instruction;
  if (bound && bound->id < computation->instructions.count &&
      computation->instructions.items[bound->id] == bound)
    return bound;
  if (xg_is_literal_value(bound)) {
    xg_instruction *scalar =
        bound->operand_count ? xg_append_clone(computation, bound->operands[0], NULL) : NULL;
    return xg_append_clone(computation, bound, &scalar);
  }
  xg_translation_fail(translator,
                      xg_unsupported("only loops and branches may use a value from outside their "
                                     "region, unless it is a constant"));
  return xg_build_scalar(computation, XG_F32, 0);
}

static xg_instruction_vector find_operands(xg_translator *translator,
                                           const xg_mlir_operation *operation) {
  int count = operation->operands.count;
  xg_instruction **operands = XG_NEW_ARRAY(translator->arena, xg_instruction *, count);
  for (int i = 0; i < count; i++)
    operands[i] = xg_instruction_of(translator, operation->operands.items[i]);
  return (xg_instruction_vector){operands, count, count};
}

static const xg_shape *result_shape(xg_translator *translator, xg_mlir_value_vector results) {
  if (results.count == 1) return xg_shape_of_value(translator, results.items[0]);
  const xg_shape **shapes = XG_NEW_ARRAY(translator->arena, const xg_shape *, results.count);
  for (int i = 0; i < results.count; i++)
    shapes[i] = xg_shape_of_value(translator, results.items[i]);
  return xg_tuple_shape(translator->arena, results.count, shapes);
}

static void translate_operation(xg_translator *translator, const xg_mlir_operation *operation,
                                xg_instruction_vector operands) {
  xg_computation *computation = translator->computation;
  xg_mlir_value_vector results = operation->results;
  xg_site site = {.translator = translator,
                  .computation = computation,
                  .operation = operation,
                  .operand_count = operands.count,
                  .operands = operands.items,
                  .shape = result_shape(translator, results)};
  int first_id = computation->instructions.count;
  xg_instruction *value = translator->error ? NULL : xg_translate_operation(&site);
  if (operation->regions.count == 0)
    translator->instruction_count += computation->instructions.count - first_id;
  if (translator->instruction_count > XG_MAX_INSTRUCTIONS)
    xg_translation_fail(translator, xg_too_many_instructions());
  if (translator->error) return;
  if (!xg_shape_equal(value->shape, site.shape)) {
    (void)XG_SITE_INVALID(&site, "it gives %.200s, but is declared to give %.200s",
                          xg_shape_string(translator->arena, value->shape),
                          xg_shape_string(translator->arena, site.shape));
    return;
  }
  const xg_sharding *sharding = xg_stated_sharding_of(translator, &operation->attributes).sharding;
  if (sharding && value->id >= first_id) value->sharding = sharding;
  for (int i = 0; i < results.count; i++)
    results.items[i]->instruction =
        results.count == 1 ? value : xg_build_get_tuple_element(computation, value, i);
}

static bool is_return(const xg_mlir_operation *operation) {
  return strcmp(operation->name, "return") == 0 || strcmp(operation->name, "sdy.return") == 0;
}

static xg_instruction_vector translate_operations(xg_translator *translator,
                                                  const xg_mlir_region *region) {
  xg_computation *computation = translator->computation;
  const xg_instruction *outer_place = computation->origin;
  for (int i = 0; i < region->operations.count && !translator->error; i++) {
    const xg_mlir_operation *operation = region->operations.items[i];
    xg_mlir_location at = operation->location;
    xg_instruction place = {
        .source = at.name, .location = {at.line, at.column, operation->spelling, at.name, at.file}};
    computation->origin = &place;
    xg_instruction_vector operands = find_operands(translator, operation);
    if (!is_return(operation)) translate_operation(translator, operation, operands);
    computation->origin = outer_place;
    if (is_return(operation)) return operands;
  }
  xg_translation_fail(translator, xg_invalid("a region lacks its return"));
  return (xg_instruction_vector){0};
}

xg_instruction_vector xg_translate_region(xg_translator *translator, xg_computation *computation,
                                          const xg_mlir_region *region, int argument_count,
                                          xg_instruction *const *arguments) {
  if (argument_count != region->arguments.count)
    xg_translation_fail(translator, xg_invalid("a region takes %d arguments, but is given %d",
                                               region->arguments.count, argument_count));
  if (translator->depth == XG_MAX_NESTING)
    xg_translation_fail(translator,
                        xg_unsupported("regions and calls nest deeper than the limit of %d levels",
                                       XG_MAX_NESTING));
  if (translator->error) return (xg_instruction_vector){0};
  for (int i = 0; i < argument_count; i++) region->arguments.items[i]->instruction = arguments[i];
  xg_computation *outer = translator->computation;
  translator->computation = computation;
  translator->depth++;
  xg_instruction_vector returned = translate_operations(translator, region);
  translator->depth--;
  translator->computation = outer;
  return returned;
}

// Returns the entry: @main, or else the first function that is not private.
static xg_symbol *declare_symbols(xg_translator *translator, const xg_mlir_region *body) {
  xg_symbol *entry = NULL;
  for (int i = 0; i < body->operations.count; i++) {
    const xg_mlir_operation *operation = body->operations.items[i];
    const char *name = xg_mlir_string_of(xg_mlir_find(&operation->attributes, "sym_name"));
    bool is_function = strcmp(operation->name, "func") == 0;
    if (!is_function && strcmp(operation->name, "sdy.mesh") != 0)
      xg_translation_fail(translator, xg_unsupported("unknown or unsupported operation '%.100s' "
                                                     "outside a function",
                                                     operation->spelling));
    void **slot = xg_map_slot(translator->arena, &translator->symbols, name, strlen(name));
    if (*slot) xg_translation_fail(translator, xg_invalid("@%.100s is defined twice", name));
    xg_symbol *symbol = *slot = XG_NEW(translator->arena, xg_symbol);
    symbol->definition = operation;
    const xg_mlir_attribute *visibility = xg_mlir_find(&operation->attributes, "sym_visibility");
    bool is_private = strcmp(xg_mlir_string_of(visibility), "private") == 0;
    if (is_function && (strcmp(name, "main") == 0 || (!entry && !is_private))) entry = symbol;
  }
  return entry;
}

static xg_status read_module_attributes(xg_module *module, const xg_mlir_attribute *attributes) {
  const char *name = xg_mlir_string_of(xg_mlir_find(attributes, "sym_name"));
  if (*name) module->name = name;
  int64_t partitions = xg_mlir_integer_or(xg_mlir_find(attributes, "mhlo.num_partitions"), 1);
  int64_t replicas = xg_mlir_integer_or(xg_mlir_find(attributes, "mhlo.num_replicas"), 1);
  if (partitions < 1 || replicas < 1 || partitions > XG_MAX_DEVICES / replicas)
    return xg_unsupported("a module needs from 1 to %d devices", XG_MAX_DEVICES);
  if (partitions * replicas == 1) return XG_OK;
  xg_distribution *distribution = xg_distribute(module);
  distribution->partition_count = (int)partitions;
  distribution->replica_count = (int)replicas;
  return XG_OK;
}

static xg_status verify(const xg_module *module) {
  const xg_instruction *culprit = NULL;
  xg_status fault = xg_check_calls(module, &culprit);
  if (!fault) fault = xg_module_find_fault(module, &culprit);
  return fault && culprit ? xg_blame(culprit, fault) : fault;
}

xg_status xg_translate_stablehlo(xg_arena *arena, const xg_mlir_region *top_level,
                                 xg_module **out_module) {
  xg_translator translator = {.arena = arena, .module = xg_module_create(arena, "module")};
  const xg_mlir_region *body = top_level;
  const xg_mlir_operation *only = body->operations.count == 1 ? body->operations.items[0] : NULL;
  if (only && strcmp(only->name, "module") == 0 && only->regions.count == 1) {
    XG_TRY(read_module_attributes(translator.module, &only->attributes));
    body = &only->regions.items[0];
  }
  xg_symbol *entry = declare_symbols(&translator, body);
  if (body != top_level) xg_restore_shardy(&translator, only);
  XG_TRY(translator.error);
  if (!entry) return xg_invalid("the module has no public function");
  xg_translate_entry(&translator, entry);
  XG_TRY(translator.error);
  XG_TRY(verify(translator.module));
  *out_module = translator.module;
  return XG_OK;
}
