// Where Shardy's dialect cannot go (through HLO, or into bytecode before StableHLO 1.11), XLA hides
// its attributes in strings and its operations in custom calls. This restores them.
#include "core/stablehlo/text/text.h"
#include "core/stablehlo/translation/translator.h"

// NULL if there is none.
static const xg_mlir_attribute *find_hidden(xg_translator *translator,
                                            const xg_mlir_attribute *attributes, const char *name) {
  const xg_mlir_attribute *string =
      xg_mlir_find(xg_mlir_find(attributes, "mhlo.frontend_attributes"), name);
  const xg_mlir_attribute *parsed = NULL;
  if (xg_mlir_is(string, XG_MLIR_STRING) && !translator->error)
    xg_translation_fail(translator,
                        xg_read_mlir_attribute(translator->arena, string->string, name, &parsed));
  return parsed;
}

static bool calls_target(const xg_mlir_operation *operation, const char *target) {
  const xg_mlir_attribute *name = xg_mlir_find(&operation->attributes, "call_target_name");
  return strcmp(xg_mlir_string_of(name), target) == 0;
}

static bool calls_manual_body(const xg_mlir_operation *operation) {
  const char *callee = xg_mlir_string_of(xg_mlir_find(&operation->attributes, "callee"));
  return strstr(callee, "xla.sdy.manual_computation_body") == callee;
}

static xg_mlir_operation *create_like(xg_arena *arena, const xg_mlir_operation *model,
                                      const char *name) {
  xg_mlir_operation *operation = XG_NEW(arena, xg_mlir_operation);
  *operation = (xg_mlir_operation){.name = name,
                                   .spelling = model->spelling,
                                   .location = model->location,
                                   .attributes.kind = XG_MLIR_DICTIONARY};
  return operation;
}

// An argument's attributes are shared, so they are copied. The first under a name counts.
static void restore_arguments(xg_translator *translator, xg_mlir_operation *function) {
  xg_arena *arena = translator->arena;
  for (int i = 0; i < function->attributes.entries.count; i++) {
    xg_mlir_entry *entry = &function->attributes.entries.items[i];
    if (strcmp(entry->name, "arg_attrs") != 0) continue;
    xg_mlir_attribute *arguments = xg_mlir_attribute_create(arena, XG_MLIR_ARRAY);
    for (int k = 0; k < xg_mlir_count(entry->value); k++) {
      const xg_mlir_attribute *own = xg_mlir_item(entry->value, k);
      xg_mlir_attribute *restored = xg_mlir_attribute_create(arena, XG_MLIR_DICTIONARY);
      xg_mlir_add(arena, restored, "sdy.sharding",
                  find_hidden(translator, own, "xla.sdy.sharding"));
      for (int e = 0; xg_mlir_is(own, XG_MLIR_DICTIONARY) && e < own->entries.count; e++)
        XG_PUSH(arena, &restored->entries, own->entries.items[e]);
      xg_mlir_add(arena, arguments, NULL, restored);
    }
    entry->value = arguments;
  }
}

static void restore_operation(xg_translator *translator, xg_mlir_operation *operation) {
  xg_arena *arena = translator->arena;
  xg_mlir_attribute *attributes = &operation->attributes;
  const xg_mlir_attribute *shardings = find_hidden(translator, attributes, "xla.sdy.sharding");
  bool is_constraint =
      calls_target(operation, "Sharding") || calls_target(operation, "xla.sdy.FuncResultSharding");
  if (shardings && is_constraint) {
    operation->name = "sdy.sharding_constraint";
    attributes->entries.count = 0;
    xg_mlir_add(arena, attributes, "sharding", xg_mlir_item(shardings, 0));
  } else if (calls_target(operation, "xla.sdy.ShardingGroup")) {
    operation->name = "sdy.sharding_group";
    xg_mlir_add(arena, attributes, "group_id",
                find_hidden(translator, attributes, "xla.sdy.sharding_group_id"));
  } else {
    xg_mlir_add(arena, attributes, "sdy.sharding", shardings);
    restore_arguments(translator, operation);
  }
}

// A manual computation is a call of its body between two custom calls, which change the shapes of
// its operands and of its results. Either is left out if it has none. `parts` ends before
// `closing`.
static xg_mlir_operation *restore_manual(xg_translator *translator, xg_mlir_operation **parts,
                                         int count, const xg_mlir_operation *closing) {
  static const char *const names[] = {"xla.sdy.in_shardings", "xla.sdy.out_shardings",
                                      "xla.sdy.manual_axes"};
  xg_arena *arena = translator->arena;
  xg_mlir_operation *manual = create_like(arena, parts[0], "sdy.manual_computation");
  xg_mlir_operation *ending = create_like(arena, parts[0], "sdy.return");
  xg_mlir_region body = {0};
  for (int i = 0; i < count + (closing != NULL); i++) {
    const xg_mlir_operation *part = i < count ? parts[i] : closing;
    for (int k = 0; k < XG_LENGTH(names); k++)
      xg_mlir_add(arena, &manual->attributes, names[k] + strlen("xla.sdy."),
                  find_hidden(translator, &part->attributes, names[k]));
    if (part == closing) {
      ending->operands = part->operands;
      manual->results = part->results;
    } else if (i == 0 && !calls_manual_body(part)) {
      manual->operands = part->operands;
      body.arguments = part->results;
    } else {
      XG_PUSH(arena, &body.operations, parts[i]);
    }
  }
  XG_PUSH(arena, &body.operations, ending);
  XG_PUSH(arena, &manual->regions, body);
  return manual;
}

static void restore_region(xg_translator *translator, xg_mlir_region *region) {
  xg_mlir_operation **operations = region->operations.items;
  int kept = 0, opening = -1;
  for (int i = 0; i < region->operations.count; i++) {
    xg_mlir_operation *operation = operations[i];
    for (int k = 0; k < operation->regions.count; k++)
      restore_region(translator, &operation->regions.items[k]);
    restore_operation(translator, operation);
    bool is_body = calls_manual_body(operation);
    bool closes = opening >= 0 && calls_target(operation, "xla.sdy.LocalToGlobalShape");
    if (opening < 0 && (is_body || calls_target(operation, "xla.sdy.GlobalToLocalShape")))
      opening = kept;
    if (!closes) operations[kept++] = operation;
    if (!closes && !(is_body && operation->results.count == 0)) continue;
    operations[opening] =
        restore_manual(translator, operations + opening, kept - opening, closes ? operation : NULL);
    kept = opening + 1;
    opening = -1;
  }
  region->operations.count = kept;
}

void xg_restore_shardy(xg_translator *translator, const xg_mlir_operation *module) {
  const xg_mlir_attribute *meshes = find_hidden(translator, &module->attributes, "xla.sdy.meshes");
  if (!xg_mlir_is(meshes, XG_MLIR_DICTIONARY)) return;
  restore_region(translator, &module->regions.items[0]);
  for (int i = 0; i < meshes->entries.count; i++) {
    xg_mlir_entry mesh = meshes->entries.items[i];
    xg_mlir_operation *definition = create_like(translator->arena, module, "sdy.mesh");
    xg_mlir_add(translator->arena, &definition->attributes, "mesh", mesh.value);
    xg_symbol *symbol = XG_NEW(translator->arena, xg_symbol);
    symbol->definition = definition;
    *xg_map_slot(translator->arena, &translator->symbols, mesh.name, strlen(mesh.name)) = symbol;
  }
}
