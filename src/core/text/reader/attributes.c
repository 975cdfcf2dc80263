// The attributes after an instruction's operands, as the opcode's schema describes them.
#include <inttypes.h>
#include <limits.h>

#include "core/text/reader/reader.h"

// These steer XLA's own passes, or describe the program, and never change a result.
static const char *const ignored_attributes[] = {
    "backend_config",
    "frontend_attributes",
    "control-predecessors",
    "api_version",
    "async_execution_thread",
    "channel_id",
    "constrain_layout",
    "convolution_kind",
    "cross_program_prefetch_index",
    "inferred_dimension",
    "is_composite",
    "is_stable",
    "kind",
    "literal",
    "mode",
    "operand_layout_constraints",
    "origin",
    "original_value",
    "outer_dimension_partitions",
    "output_to_operand_aliasing",
    "parameter_replication",
    "schedule",
    "statistics",
    NULL,
};

// Returns the op_name, or NULL.
static const char *read_metadata(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  const char *op_name = "";
  xg_scan_expect(scanner, '{');
  while (!scanner->error && !xg_scan_accept(scanner, '}')) {
    xg_span key = xg_scan_word(scanner, "a metadata field");
    xg_scan_expect(scanner, '=');
    if (xg_span_is(key, "op_name"))
      op_name = xg_scan_string(scanner, reader->arena);
    else
      xg_scan_value(scanner);
    xg_scan_accept(scanner, ',');
  }
  return *op_name ? op_name : NULL;
}

static int read_choice(xg_reader *reader, const char *const *words) {
  xg_scanner *scanner = reader->scanner;
  xg_span word = xg_scan_peek_word(scanner);
  for (int i = 0; words[i]; i++) {
    if (strlen(words[i]) != word.length || strncasecmp(words[i], word.start, word.length) != 0)
      continue;
    xg_scan_resume(scanner, word.start + word.length);
    return i;
  }
  const char *choices = "one of";
  for (int i = 0; words[i]; i++)
    choices = xg_arena_printf(&reader->scratch, "%s%s %s", choices, i ? "," : "", words[i]);
  xg_scan_expected(scanner, choices);
  return 0;
}

static bool read_order(xg_reader *reader) {
  static const char *const words[] = {"TOTALORDER", "TOTAL",   "FLOAT", "SIGNED",
                                      "UNSIGNED",   "PARTIAL", NULL};
  return read_choice(reader, words) < 2;
}

// An operand precision or a dot algorithm. Those that promise more than TF32 count as highest.
static void read_precision(xg_reader *reader, xg_precision *precision) {
  static const char *const marks[] = {"highest", "HIGHEST", "dot_f32_", "dot_f64_", "_x"};
  xg_span value = xg_scan_value(reader->scanner);
  for (int i = 0; i < XG_LENGTH(marks); i++)
    if (xg_span_contains(value, marks[i])) *precision = XG_PRECISION_HIGHEST;
}

static void read_tolerance(xg_reader *reader, xg_accuracy *accuracy) {
  static const char *const bounds[] = {"atol", "rtol", "ulps", NULL};
  xg_scanner *scanner = reader->scanner;
  xg_scan_expect(scanner, '{');
  XG_SCAN_ITEMS(scanner, count, '}') {
    int bound = read_choice(reader, bounds);
    xg_scan_expect(scanner, '=');
    if (bound == 2)
      accuracy->ulps = xg_scan_integer(scanner);
    else
      *(bound == 0 ? &accuracy->absolute : &accuracy->relative) = xg_scan_decimal(scanner);
  }
}

// {mode=highest}, or {tolerance={atol=0,rtol=1e-6,ulps=2}}. NULL for the default mode.
static const xg_accuracy *read_accuracy(xg_reader *reader) {
  static const char *const forms[] = {"mode", "tolerance", NULL};
  static const char *const modes[] = {"default", "highest", NULL};
  xg_accuracy *accuracy = XG_NEW(reader->arena, xg_accuracy);
  xg_scan_expect(reader->scanner, '{');
  bool has_mode = read_choice(reader, forms) == 0;
  xg_scan_expect(reader->scanner, '=');
  if (has_mode)
    accuracy->is_highest = read_choice(reader, modes) == 1;
  else
    read_tolerance(reader, accuracy);
  xg_scan_expect(reader->scanner, '}');
  return has_mode && !accuracy->is_highest ? NULL : accuracy;
}

// {{0}: (2, {}), ...}: an array of the result, then an operand and an index into that.
static xg_list read_aliases(xg_reader *reader, const xg_instruction *instruction) {
  xg_scanner *scanner = reader->scanner;
  if (!instruction->shape) {
    xg_scan_value(scanner);
    return XG_EMPTY_LIST;
  }
  xg_shape_vector results = {0};
  xg_shape_flatten(&reader->scope->scratch, instruction->shape, &results);
  int64_t *aliases = XG_NEW_ARRAY(reader->arena, int64_t, results.count);
  for (int i = 0; i < results.count; i++) aliases[i] = -1;
  xg_scan_expect(scanner, '{');
  XG_SCAN_ITEMS(scanner, count, '}') {
    const char *where = scanner->at;
    const xg_shape *part = NULL;
    int result = xg_read_shape_index(reader, instruction->shape, &part);
    xg_scan_expect(scanner, ':');
    xg_scan_expect(scanner, '(');
    int64_t operand = (int64_t)(xg_scan_magnitude(scanner) & INT64_MAX);
    xg_scan_expect(scanner, ',');
    bool is_whole_array = xg_scan_list(scanner, &reader->scope->scratch).count == 0;
    xg_scan_expect(scanner, ')');
    if (is_whole_array && !xg_is_tuple(part))
      aliases[result] = operand;
    else if (instruction->opcode == XG_OPCODE_CUSTOM_CALL)
      XG_READ_UNSUPPORTED(reader, where, "a custom call may alias only operands that are arrays");
  }
  return (xg_list){results.count, aliases};
}

static xg_computation_vector read_branches(xg_reader *reader) {
  xg_computation_vector branches = {0};
  xg_scan_expect(reader->scanner, '{');
  XG_SCAN_ITEMS(reader->scanner, count, '}') {
    XG_PUSH(&reader->scratch, &branches, xg_read_callee(reader));
  }
  return branches;
}

static const char *read_configuration(xg_reader *reader) {
  if (xg_scan_peek(reader->scanner) != '{') return xg_scan_string(reader->scanner, reader->arena);
  return xg_span_copy(reader->arena, xg_scan_value(reader->scanner));
}

static void read_attribute(xg_reader *reader, const xg_instruction *instruction,
                           const xg_attribute_schema *schema, xg_attribute_values *values) {
  xg_scanner *scanner = reader->scanner;
  void *field = (char *)values + schema->offset;
  switch (schema->syntax) {
    case XG_SYNTAX_BOOLEAN: *(bool *)field = xg_scan_boolean(scanner); break;
    case XG_SYNTAX_INTEGER: *(int64_t *)field = xg_scan_integer(scanner); break;
    case XG_SYNTAX_SMALL_INTEGER:
      *(int *)field = (int)xg_clamp(xg_scan_integer(scanner), INT_MIN, INT_MAX);
      break;
    case XG_SYNTAX_FLOAT: *(float *)field = (float)xg_scan_decimal(scanner); break;
    case XG_SYNTAX_LIST: *(xg_list *)field = xg_scan_list(scanner, reader->arena); break;
    case XG_SYNTAX_DIMENSION: {
      int64_t dimension = xg_scan_integer(scanner);
      *(xg_list *)field = xg_list_copy(reader->arena, XG_LIST(dimension));
      break;
    }
    case XG_SYNTAX_CHOICE: *(unsigned *)field = (unsigned)read_choice(reader, schema->words); break;
    case XG_SYNTAX_STRING: *(const char **)field = xg_scan_string(scanner, reader->arena); break;
    case XG_SYNTAX_CONFIGURATION: *(const char **)field = read_configuration(reader); break;
    case XG_SYNTAX_COMPUTATION: *(xg_computation **)field = xg_read_callee(reader); break;
    case XG_SYNTAX_BRANCHES: values->branches = read_branches(reader); break;
    case XG_SYNTAX_SLICE: xg_read_slice(reader, values); break;
    case XG_SYNTAX_PADDING: xg_read_padding(reader, values); break;
    case XG_SYNTAX_WINDOW: xg_read_window(reader, values); break;
    case XG_SYNTAX_LABELS: xg_read_labels(reader, values); break;
    case XG_SYNTAX_ORDER: *(bool *)field = read_order(reader); break;
    case XG_SYNTAX_PRECISION: read_precision(reader, field); break;
    case XG_SYNTAX_ACCURACY: values->direct.accuracy = read_accuracy(reader); break;
    case XG_SYNTAX_ALIASES: *(xg_list *)field = read_aliases(reader, instruction); break;
    case XG_SYNTAX_DEVICE_GROUPS: values->direct.collective.groups = xg_read_groups(reader); break;
    case XG_SYNTAX_DEVICE_PAIRS: *(xg_list *)field = xg_read_pairs(reader); break;
    case XG_SYNTAX_FIXED: xg_scan_value(scanner); break;
  }
}

static void skip_attribute(xg_reader *reader, xg_opcode opcode, xg_span name) {
  if (xg_span_find(name, ignored_attributes) < 0)
    XG_READ_INVALID(reader, name.start, "%s has no attribute '%.*s'", xg_opcode_name(opcode),
                    XG_SPAN_ARGUMENTS(name));
  // Unless it is a tuple, a literal is two values: a shape and its elements.
  if (xg_span_is(name, "literal") && xg_scan_peek(reader->scanner) != '(')
    xg_scan_value(reader->scanner);
  xg_scan_value(reader->scanner);
}

void xg_read_attributes(xg_reader *reader, const char *where, xg_instruction *instruction,
                        xg_attribute_values *values) {
  const xg_attribute_schema *schemas = xg_schema_of(instruction->opcode);
  uint32_t seen = 0;
  for (xg_span name; (name = xg_scan_attribute_name(reader->scanner)).length > 0;) {
    int row = 0;
    while (schemas[row].name && !xg_span_is(name, schemas[row].name)) row++;
    if (schemas[row].name) {
      if (seen >> row & 1)
        XG_READ_INVALID(reader, name.start, "'%s' is given twice", schemas[row].name);
      seen |= 1U << row;
      read_attribute(reader, instruction, &schemas[row], values);
    } else if (xg_span_is(name, "metadata")) {
      instruction->source = read_metadata(reader);
    } else if (xg_span_is(name, "sharding")) {
      instruction->sharding = xg_read_sharding(reader);
    } else {
      skip_attribute(reader, instruction->opcode, name);
    }
  }
  // What is missing from a truncated instruction is not the fault to report.
  if (reader->scope->is_braced && reader->scanner->at == reader->scanner->end)
    xg_scan_expected(reader->scanner, "'}'");
  for (int row = 0; schemas[row].name; row++) {
    if (schemas[row].presence != XG_PRESENCE_REQUIRED || seen >> row & 1) continue;
    XG_READ_INVALID(reader, where, "%s needs the attribute '%s'",
                    xg_opcode_name(instruction->opcode), schemas[row].name);
  }
}
