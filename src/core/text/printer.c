// Prints one instruction a line, callees first, with attributes as the schema lists them.
// What only our own passes decide (a fusion's family, a trip count, a contracted multiply) goes
// into backend_config, which the parser does not trust.
#include "core/text/printer.h"

#include <inttypes.h>
#include <string.h>

#include "core/literal/literal.h"
#include "core/text/devices.h"
#include "core/text/names.h"
#include "core/text/values.h"

typedef struct {
  xg_text *text;
  xg_names names;
  xg_arena *scratch;
} module_printer;

static void print_name(xg_text *text, const char *name) {
  xg_text_append(text, "%");
  xg_text_append(text, name);
}

static void print_callees(module_printer *printer, int count, xg_computation *const *callees) {
  for (int i = 0; i < count; i++) {
    if (i) xg_text_append(printer->text, ", ");
    print_name(printer->text, printer->names.computations[callees[i]->id]);
  }
}

static void print_aliases(xg_text *text, const xg_shape *shape, xg_list aliases) {
  const char *separator = "{";
  for (int i = 0; i < aliases.count; i++) {
    if (aliases.items[i] < 0) continue;
    xg_text_append(text, separator);
    xg_print_leaf_index(text, shape, i);
    xg_text_printf(text, ": (%" PRId64 ", {})", aliases.items[i]);
    separator = ", ";
  }
  xg_text_append(text, "}");
}

static bool has_alias(xg_list aliases) {
  for (int i = 0; i < aliases.count; i++)
    if (aliases.items[i] >= 0) return true;
  return false;
}

static void print_accuracy(xg_text *text, const xg_accuracy *accuracy) {
  if (accuracy->is_highest) {
    xg_text_append(text, "{mode=highest}");
    return;
  }
  xg_text_append(text, "{tolerance={atol=");
  xg_print_float(text, XG_F64, xg_float_encode(XG_F64, accuracy->absolute));
  xg_text_append(text, ",rtol=");
  xg_print_float(text, XG_F64, xg_float_encode(XG_F64, accuracy->relative));
  xg_text_printf(text, ",ulps=%" PRId64 "}}", accuracy->ulps);
}

static bool is_default(xg_opcode opcode, const xg_attribute_schema *schema,
                       const xg_attribute_values *values) {
  const void *field = (const char *)values + schema->offset;
  switch (schema->syntax) {
    case XG_SYNTAX_BOOLEAN:
    case XG_SYNTAX_ORDER: return !*(const bool *)field;
    case XG_SYNTAX_INTEGER: {
      xg_attribute_values defaults = xg_default_attribute_values(opcode);
      return memcmp(field, (const char *)&defaults + schema->offset, sizeof(int64_t)) == 0;
    }
    case XG_SYNTAX_LIST: return ((const xg_list *)field)->count == 0;
    case XG_SYNTAX_CONFIGURATION: return !**(const char *const *)field;
    case XG_SYNTAX_COMPUTATION: return !*(xg_computation *const *)field;
    case XG_SYNTAX_BRANCHES: return values->branches.count == 0;
    case XG_SYNTAX_PADDING:
    case XG_SYNTAX_WINDOW: return values->dimension_count == 0;
    case XG_SYNTAX_LABELS: return !values->has_labels;
    case XG_SYNTAX_PRECISION: return *(const xg_precision *)field == XG_PRECISION_DEFAULT;
    case XG_SYNTAX_ACCURACY: return !values->direct.accuracy;
    case XG_SYNTAX_ALIASES: return !has_alias(*(const xg_list *)field);
    default: return false;
  }
}

static void print_attribute(module_printer *printer, const xg_instruction *instruction,
                            const xg_attribute_schema *schema, const xg_attribute_values *values) {
  xg_text *text = printer->text;
  const void *field = (const char *)values + schema->offset;
  const xg_list *list = field;
  xg_text_printf(text, ", %s=", schema->name);
  switch (schema->syntax) {
    case XG_SYNTAX_BOOLEAN: xg_text_append(text, *(const bool *)field ? "true" : "false"); break;
    case XG_SYNTAX_INTEGER: xg_text_printf(text, "%" PRId64, *(const int64_t *)field); break;
    case XG_SYNTAX_SMALL_INTEGER: xg_text_printf(text, "%d", *(const int *)field); break;
    case XG_SYNTAX_FLOAT:
      xg_print_float(text, XG_F32, xg_float_encode(XG_F32, *(const float *)field));
      break;
    case XG_SYNTAX_LIST: xg_print_integers(text, "{", *list, "}"); break;
    case XG_SYNTAX_DIMENSION: xg_print_integers(text, "", *list, ""); break;
    case XG_SYNTAX_CHOICE: xg_text_append(text, schema->words[*(const unsigned *)field]); break;
    case XG_SYNTAX_STRING:
    case XG_SYNTAX_CONFIGURATION: xg_print_quoted(text, *(const char *const *)field); break;
    case XG_SYNTAX_COMPUTATION: print_callees(printer, 1, field); break;
    case XG_SYNTAX_BRANCHES:
      xg_text_append(text, "{");
      print_callees(printer, values->branches.count, values->branches.items);
      xg_text_append(text, "}");
      break;
    case XG_SYNTAX_SLICE: xg_print_slice(text, values); break;
    case XG_SYNTAX_PADDING: xg_print_padding(text, values); break;
    case XG_SYNTAX_WINDOW: xg_print_window(text, values); break;
    case XG_SYNTAX_LABELS: xg_print_labels(text, &values->convolution); break;
    case XG_SYNTAX_ORDER: xg_text_append(text, "TOTALORDER"); break;
    case XG_SYNTAX_PRECISION: xg_text_append(text, "{highest,highest}"); break;
    case XG_SYNTAX_ACCURACY: print_accuracy(text, values->direct.accuracy); break;
    case XG_SYNTAX_ALIASES: print_aliases(text, instruction->shape, *list); break;
    case XG_SYNTAX_DEVICE_GROUPS: xg_print_groups(text, values->direct.collective.groups); break;
    case XG_SYNTAX_DEVICE_PAIRS: xg_print_pairs(text, *list); break;
    case XG_SYNTAX_FIXED: xg_text_append(text, schema->words[0]); break;
  }
}

static void print_attributes(module_printer *printer, const xg_instruction *instruction) {
  const xg_attribute_schema *schema = xg_schema_of(instruction->opcode);
  if (!schema->name) return;
  xg_attribute_values values = xg_load_attribute_values(instruction);
  for (; schema->name; schema++) {
    if (schema->presence == XG_PRESENCE_ALTERNATIVE) continue;
    if (schema->presence == XG_PRESENCE_OPTIONAL &&
        is_default(instruction->opcode, schema, &values))
      continue;
    print_attribute(printer, instruction, schema, &values);
  }
}

static const char *fusion_kind(const xg_instruction *fusion) {
  const char *family = fusion->attributes.fusion->family;
  if (!family || strcmp(family, "loop") == 0) return "kLoop";
  XG_EACH(member, fusion->called[0]) {
    if (member->opcode == XG_OPCODE_DOT || member->opcode == XG_OPCODE_CONVOLUTION)
      return "kCustom";
  }
  return "kInput";
}

static void print_decisions(xg_text *text, const xg_instruction *instruction) {
  xg_attributes attributes = instruction->attributes;
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_WHILE && attributes.number >= 0) {
    xg_text_printf(text, ", backend_config={\"known_trip_count\":{\"n\":\"%" PRId64 "\"}}",
                   attributes.number);
  } else if (opcode == XG_OPCODE_FUSION && attributes.fusion->family) {
    xg_text_append(text, ", backend_config={\"family\":");
    xg_text_append_json_string(text, attributes.fusion->family);
    if (attributes.fusion->config)
      attributes.fusion->config->print(text, attributes.fusion->config);
    xg_text_append(text, "}");
  } else if ((opcode == XG_OPCODE_ADD || opcode == XG_OPCODE_SUBTRACT) && attributes.contraction) {
    xg_text_printf(text, ", backend_config={\"contract\":\"%s\"}",
                   attributes.contraction == XG_CONTRACT_LEFT ? "left" : "right");
  }
}

// As in XLA, a partitioned entry states the shardings of its arrays, on the shapes of their shards.
static const xg_sharding *sharding_of(xg_arena *scratch, const xg_computation *computation,
                                      const xg_instruction *instruction) {
  const xg_distribution *distribution = computation->module->distribution;
  if (!distribution || !distribution->is_partitioned || computation != computation->module->entry)
    return instruction->sharding;
  if (instruction->opcode == XG_OPCODE_PARAMETER && distribution->arguments.count)
    return distribution->arguments.items[instruction->attributes.number].sharding;
  int count = distribution->results.count;
  if (instruction != computation->root || count == 0) return instruction->sharding;
  const xg_sharding **leaves = XG_NEW_ARRAY(scratch, const xg_sharding *, count);
  for (int i = 0; i < count; i++) leaves[i] = distribution->results.items[i].sharding;
  xg_sharding tuple = {.kind = XG_SHARDING_TUPLE, .leaf_count = count, .leaves = leaves};
  return xg_arena_copy(scratch, &tuple, sizeof tuple);
}

static void print_instruction(module_printer *printer, const xg_computation *computation,
                              const xg_instruction *instruction) {
  xg_text *text = printer->text;
  const char **names = printer->names.instructions[computation->id];
  xg_text_append(text, instruction == computation->root ? "  ROOT " : "  ");
  print_name(text, names[instruction->id]);
  xg_text_append(text, " = ");
  xg_shape_print(text, instruction->shape);
  xg_text_printf(text, " %s(", xg_opcode_name(instruction->opcode));
  if (instruction->opcode == XG_OPCODE_PARAMETER)
    xg_text_printf(text, "%" PRId64, instruction->attributes.number);
  if (instruction->opcode == XG_OPCODE_CONSTANT)
    xg_print_literal(text, instruction->attributes.literal);
  for (int i = 0; i < instruction->operand_count; i++) {
    if (i) xg_text_append(text, ", ");
    print_name(text, names[instruction->operands[i]->id]);
  }
  xg_text_append(text, ")");
  if (instruction->opcode == XG_OPCODE_FUSION)
    xg_text_printf(text, ", kind=%s", fusion_kind(instruction));
  print_attributes(printer, instruction);
  const xg_sharding *sharding = sharding_of(printer->scratch, computation, instruction);
  if (sharding) {
    xg_text_append(text, ", sharding=");
    xg_print_sharding(text, sharding);
  }
  if (instruction->source && *instruction->source) {
    xg_text_append(text, ", metadata={op_name=");
    xg_print_quoted(text, instruction->source);
    xg_text_append(text, "}");
  }
  print_decisions(text, instruction);
  xg_text_append(text, "\n");
}

static void print_computation(module_printer *printer, const xg_computation *computation) {
  xg_text_append(printer->text, computation == computation->module->entry ? "\nENTRY " : "\n");
  print_name(printer->text, printer->names.computations[computation->id]);
  xg_text_append(printer->text, " {\n");
  XG_EACH(instruction, computation) {
    print_instruction(printer, computation, instruction);
  }
  xg_text_append(printer->text, "}\n");
}

static void print_donations(xg_arena *scratch, xg_text *text, const xg_module *module) {
  if (module->donations.count == 0) return;
  xg_instruction_vector parameters = module->entry->parameters;
  xg_shape_vector leaves = {0};
  int *first_leaves = XG_NEW_ARRAY(scratch, int, parameters.count);
  for (int i = 0; i < parameters.count; i++) {
    first_leaves[i] = leaves.count;
    xg_shape_flatten(scratch, parameters.items[i]->shape, &leaves);
  }
  for (int i = 0; i < module->donations.count; i++) {
    xg_donation donation = module->donations.items[i];
    int number = parameters.count - 1;
    while (first_leaves[number] > donation.argument) number--;
    xg_text_append(text, i ? ", " : ", input_output_alias={ ");
    xg_print_leaf_index(text, module->entry->root->shape, donation.result);
    xg_text_printf(text, ": (%d, ", number);
    xg_print_leaf_index(text, parameters.items[number]->shape,
                        donation.argument - first_leaves[number]);
    xg_text_append(text, ", may-alias)");
  }
  xg_text_append(text, " }");
}

static void print_freedom(xg_text *text, const char *arrays, xg_list flags) {
  if (flags.count == 0) return;
  xg_text_printf(text, ", allow_spmd_sharding_propagation_to_%s=", arrays);
  for (int i = 0; i < flags.count; i++)
    xg_text_printf(text, "%s%s", i ? "," : "{", flags.items[i] ? "true" : "false");
  xg_text_append(text, "}");
}

// Instructions are printed in an order that they can run in, so a module may be called scheduled.
static void print_distribution(xg_text *text, const xg_distribution *distribution) {
  if (distribution->is_partitioned) {
    xg_text_append(text, ", is_scheduled=true");
  } else {
    print_freedom(text, "parameters", distribution->free_arguments);
    print_freedom(text, "output", distribution->free_results);
  }
  if (distribution->replica_count > 1)
    xg_text_printf(text, ", replica_count=%d", distribution->replica_count);
  if (distribution->partition_count > 1)
    xg_text_printf(text, ", num_partitions=%d", distribution->partition_count);
  for (int i = 0; i < distribution->gathered.count; i++) {
    xg_text_append(text, "\n// gathered and computed whole: ");
    xg_print_quoted(text, distribution->gathered.items[i]);
  }
}

void xg_module_print(xg_text *text, const xg_module *module) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_computations(&scratch, module);
  module_printer printer = {text, xg_choose_names(&scratch, module, computations), &scratch};
  xg_text_printf(text, "HloModule %s", printer.names.module);
  print_donations(&scratch, text, module);
  if (module->distribution) print_distribution(text, module->distribution);
  xg_text_append(text, "\n");
  for (int i = 0; i < computations.count; i++) print_computation(&printer, computations.items[i]);
  xg_arena_release(&scratch);
}
