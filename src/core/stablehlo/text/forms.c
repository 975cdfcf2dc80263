// The pretty forms of operations. Most are operands and attributes in some order, and then types,
// so one loop reads those, and a table gives the attributes their names. The rest have regions.
#include "core/stablehlo/text/parser.h"

typedef xg_mlir_type_vector form_parser(xg_mlir_parser *parser, xg_mlir_operation *operation);

// An attribute's full name, by the word before its '=', or else by its place among those without.
static const struct {
  const char *operation;  // NULL stands for any.
  const char *word, *name;
} attribute_names[] = {
    {"call", "0", "callee"},
    {"compare", "0", "comparison_direction"},
    {"compare", "1", "compare_type"},
    {"composite", "0", "name"},
    {"custom_call", "0", "call_target_name"},
    {"dynamic_iota", "dim", "iota_dimension"},
    {"dynamic_slice", "sizes", "slice_sizes"},
    {"fft", "length", "fft_length"},
    {"fft", "type", "fft_type"},
    {"get_tuple_element", "0", "index"},
    {"iota", "dim", "iota_dimension"},
    {"pad", "high", "edge_padding_high"},
    {"pad", "interior", "interior_padding"},
    {"pad", "low", "edge_padding_low"},
    {"sdy.reshard", "0", "sharding"},
    {"sdy.sharding_constraint", "0", "sharding"},
    {NULL, "dim", "dimension"},
    {NULL, "dims", "dimensions"},
    {NULL, "lhs_dilate", "lhs_dilation"},
    {NULL, "pad", "padding"},
    {NULL, "precision", "precision_config"},
    {NULL, "reverse", "window_reversal"},
    {NULL, "rhs_dilate", "rhs_dilation"},
    {NULL, "stride", "window_strides"},
};

static void add(xg_mlir_parser *parser, xg_mlir_operation *operation, const char *word,
                const xg_mlir_attribute *value) {
  for (int i = 0; i < XG_LENGTH(attribute_names); i++) {
    const char *owner = attribute_names[i].operation;
    if (strcmp(attribute_names[i].word, word) != 0 ||
        (owner && strcmp(owner, operation->name) != 0))
      continue;
    word = attribute_names[i].name;
    break;
  }
  xg_mlir_add(parser->arena, &operation->attributes, word, value);
}

static void add_integer(xg_mlir_parser *parser, xg_mlir_operation *operation, const char *name) {
  add(parser, operation, name, xg_mlir_integer(parser->arena, xg_scan_integer(parser->scanner)));
}

// "[0] x [1]"
static void parse_both_sides(xg_mlir_parser *parser, xg_mlir_operation *operation, const char *left,
                             const char *right) {
  add(parser, operation, left, xg_parse_attribute(parser));
  xg_scan_expect(parser->scanner, 'x');
  add(parser, operation, right, xg_parse_attribute(parser));
}

// A window's padding is a list of pairs, which becomes one flat list.
static void parse_window(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_mlir_attribute window = {.kind = XG_MLIR_DICTIONARY};
  xg_scan_expect(parser->scanner, '{');
  xg_parse_entries(parser, '}', &window);
  const xg_mlir_attribute *pairs = xg_mlir_find(&window, "pad");
  xg_mlir_attribute *flat = xg_mlir_attribute_create(parser->arena, XG_MLIR_ARRAY);
  for (int i = 0; i < 2 * xg_min(xg_mlir_count(pairs), XG_MAX_RANK); i++)
    xg_mlir_add(parser->arena, flat, NULL, xg_mlir_item(xg_mlir_item(pairs, i / 2), i % 2));
  for (int i = 0; i < window.entries.count; i++) {
    xg_mlir_entry entry = window.entries.items[i];
    add(parser, operation, entry.name, entry.value == pairs ? flat : entry.value);
  }
}

// After "word =".
static void parse_keyed(xg_mlir_parser *parser, xg_mlir_operation *operation, const char *word) {
  if (strcmp(word, "batching_dims") == 0) {
    parse_both_sides(parser, operation, "lhs_batching_dimensions", "rhs_batching_dimensions");
  } else if (strcmp(word, "contracting_dims") == 0) {
    parse_both_sides(parser, operation, "lhs_contracting_dimensions", "rhs_contracting_dimensions");
  } else if (strcmp(word, "dim_numbers") == 0) {
    add(parser, operation, "dimension_numbers", xg_parse_convolution_labels(parser));
  } else if (strcmp(word, "window") == 0) {
    parse_window(parser, operation);
  } else if (strcmp(word, "manual_axes") == 0) {
    add(parser, operation, word, xg_parse_manual_axes(parser));
  } else if (strcmp(word, "format") == 0) {
    xg_scan_expect(parser->scanner, 'e');
    add_integer(parser, operation, "exponent_bits");
    xg_scan_expect(parser->scanner, 'm');
    add_integer(parser, operation, "mantissa_bits");
  } else {
    add(parser, operation, word, xg_parse_attribute(parser));
  }
}

// Whether a region's arguments come next, rather than operands.
static bool at_arguments(const xg_mlir_parser *parser) {
  xg_scanner ahead = {.at = parser->scanner->at, .end = parser->scanner->end};
  bool opens = xg_scan_accept(&ahead, '(');
  bool found = opens && (xg_scan_accept(&ahead, ')') ? xg_scan_peek(&ahead) == '{'
                                                     : xg_scan_peek_past_name(&ahead) == ':');
  xg_status_free(ahead.error);
  return found;
}

// Whether a brace opens a region that starts with its arguments, rather than attributes.
static bool at_labelled_region(const xg_mlir_parser *parser) {
  xg_scanner ahead = {.at = parser->scanner->at, .end = parser->scanner->end};
  bool found = xg_scan_accept(&ahead, '{') && xg_scan_peek(&ahead) == '^';
  xg_status_free(ahead.error);
  return found;
}

static void parse_word(xg_mlir_parser *parser, xg_mlir_operation *operation, char *place) {
  xg_scanner *scanner = parser->scanner;
  const char *word = xg_parse_identifier(parser, "an operand, an attribute or ':'");
  if (xg_scan_accept(scanner, '=')) {
    parse_keyed(parser, operation, word);
  } else if (strcmp(word, "inits") != 0 && strcmp(word, "attributes") != 0) {
    add(parser, operation, xg_span_copy(parser->arena, (xg_span){place, 1}),
        xg_mlir_string(parser->arena, word));
    ++*place;
  }
}

static void parse_parts(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_scanner *scanner = parser->scanner;
  bool has_body = strcmp(operation->name, "sdy.manual_computation") == 0 ||
                  strcmp(operation->name, "sdy.named_computation") == 0;
  for (char place = '0', next; (next = xg_scan_peek(scanner)) != ':' && !scanner->error;) {
    if (next == '}' || xg_span_is(xg_peek_identifier(scanner), "loc")) return;
    if (next == '%') {
      XG_PUSH(parser->arena, &operation->operands, xg_parse_operand(parser));
    } else if (has_body && at_arguments(parser)) {
      xg_parse_region(parser, operation, xg_parse_arguments(parser, NULL));
    } else if (at_labelled_region(parser)) {
      xg_parse_region(parser, operation, (xg_named_value_vector){0});
    } else if (xg_scan_accept(scanner, '{')) {
      xg_parse_entries(parser, '}', &operation->attributes);
    } else if (next == ',' || next == '(' || next == ')') {
      xg_scan_accept(scanner, next);
    } else if (next == '@' || next == '<' || next == '[') {
      const xg_mlir_attribute *value = xg_parse_attribute(parser);
      add(parser, operation, "0", xg_mlir_count(value) == 1 ? xg_mlir_item(value, 0) : value);
    } else {
      parse_word(parser, operation, &place);
    }
  }
}

static xg_mlir_type_vector parse_usual(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  parse_parts(parser, operation);
  return xg_scan_accept(parser->scanner, ':') ? xg_parse_signature(parser)
                                              : (xg_mlir_type_vector){0};
}

static void parse_more_attributes(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  if (!xg_scan_accept_word(parser->scanner, "attributes")) return;
  xg_scan_expect(parser->scanner, '{');
  xg_parse_entries(parser, '}', &operation->attributes);
}

static xg_mlir_type_vector parse_module(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  if (xg_scan_peek(parser->scanner) == '@')
    add(parser, operation, "sym_name", xg_parse_attribute(parser));
  parse_more_attributes(parser, operation);
  xg_parse_region(parser, operation, (xg_named_value_vector){0});
  return (xg_mlir_type_vector){0};
}

// The body's return repeats the types.
static const xg_mlir_attribute *parse_result_attributes(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_attribute *results = xg_mlir_attribute_create(parser->arena, XG_MLIR_ARRAY);
  if (!xg_scan_accept(scanner, '(')) {
    xg_parse_type(parser);
    return results;
  }
  XG_SCAN_ITEMS(scanner, count, ')') {
    xg_mlir_attribute *own = xg_mlir_attribute_create(parser->arena, XG_MLIR_DICTIONARY);
    xg_parse_type(parser);
    if (xg_scan_accept(scanner, '{')) xg_parse_entries(parser, '}', own);
    xg_mlir_add(parser->arena, results, NULL, own);
  }
  return results;
}

static xg_mlir_type_vector parse_function(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_scanner *scanner = parser->scanner;
  if (xg_scan_peek(scanner) != '@')
    add(parser, operation, "sym_visibility",
        xg_mlir_string(parser->arena, xg_parse_identifier(parser, "a function's name")));
  add(parser, operation, "sym_name", xg_parse_attribute(parser));
  xg_mlir_attribute *attributes = xg_mlir_attribute_create(parser->arena, XG_MLIR_ARRAY);
  xg_named_value_vector arguments = xg_parse_arguments(parser, attributes);
  add(parser, operation, "arg_attrs", attributes);
  if (xg_scan_accept_text(scanner, "->"))
    add(parser, operation, "res_attrs", parse_result_attributes(parser));
  parse_more_attributes(parser, operation);
  xg_parse_region(parser, operation, arguments);
  return (xg_mlir_type_vector){0};
}

static xg_mlir_type_vector parse_constant(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  if (xg_scan_peek(parser->scanner) == '(') return parse_usual(parser, operation);
  if (xg_scan_accept(parser->scanner, '{')) xg_parse_entries(parser, '}', &operation->attributes);
  const xg_mlir_attribute *value = xg_parse_attribute(parser);
  add(parser, operation, "value", value);
  xg_mlir_type_vector types = {0};
  XG_PUSH(parser->arena, &types, value->type);
  return types;
}

// %x [0:4, 1:8:2]
static xg_mlir_type_vector parse_slice(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  static const char *const names[] = {"start_indices", "limit_indices", "strides"};
  xg_scanner *scanner = parser->scanner;
  xg_mlir_attribute *lists[XG_LENGTH(names)];
  for (int i = 0; i < XG_LENGTH(names); i++) {
    lists[i] = xg_mlir_attribute_create(parser->arena, XG_MLIR_ARRAY);
    add(parser, operation, names[i], lists[i]);
  }
  XG_PUSH(parser->arena, &operation->operands, xg_parse_operand(parser));
  xg_scan_expect(scanner, '[');
  XG_SCAN_ITEMS(scanner, count, ']') {
    for (int i = 0; i < XG_LENGTH(names); i++) {
      if (i == 1) xg_scan_expect(scanner, ':');
      int64_t value = i < 2 || xg_scan_accept(scanner, ':') ? xg_scan_integer(scanner) : 1;
      xg_mlir_add(parser->arena, lists[i], NULL, xg_mlir_integer(parser->arena, value));
    }
  }
  return parse_usual(parser, operation);
}

// The region that `applies` stands for: one operation on two scalars like the initial value.
static void add_applied(xg_mlir_parser *parser, xg_mlir_operation *reduce, const char *spelling,
                        xg_mlir_type type) {
  xg_arena *arena = parser->arena;
  xg_mlir_operation *applied = xg_create_operation(parser, spelling);
  xg_mlir_operation *ending = xg_create_operation(parser, "stablehlo.return");
  xg_mlir_value *values = XG_NEW_ARRAY(arena, xg_mlir_value, 3);
  xg_mlir_region region = {0};
  for (int i = 0; i < 3; i++) {
    values[i].type = type;
    XG_PUSH(arena, i < 2 ? &region.arguments : &applied->results, &values[i]);
  }
  applied->operands = region.arguments;
  ending->operands = applied->results;
  XG_PUSH(arena, &region.operations, applied);
  XG_PUSH(arena, &region.operations, ending);
  XG_PUSH(arena, &reduce->regions, region);
}

// "(%a1, %a2) (%b1, %b2) {...}" takes a1, b1, a2, b2.
static void parse_reducer(xg_mlir_parser *parser, xg_mlir_operation *reduce) {
  xg_named_value_vector firsts = {0}, seconds = {0};
  xg_parse_expect(parser, "reducer");
  while (xg_scan_accept(parser->scanner, '(')) {
    XG_PUSH(parser->arena, &firsts, xg_parse_argument(parser, NULL));
    xg_scan_expect(parser->scanner, ',');
    XG_PUSH(parser->arena, &seconds, xg_parse_argument(parser, NULL));
    xg_scan_expect(parser->scanner, ')');
  }
  for (int i = 0; i < seconds.count; i++) XG_PUSH(parser->arena, &firsts, seconds.items[i]);
  xg_parse_region(parser, reduce, firsts);
}

static xg_mlir_type_vector parse_reduce(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_value_vector initial = {0};
  do {
    xg_scan_expect(scanner, '(');
    XG_PUSH(parser->arena, &operation->operands, xg_parse_operand(parser));
    xg_parse_expect(parser, "init:");
    XG_PUSH(parser->arena, &initial, xg_parse_operand(parser));
    xg_scan_expect(scanner, ')');
  } while (xg_scan_accept(scanner, ','));
  for (int i = 0; i < initial.count; i++)
    XG_PUSH(parser->arena, &operation->operands, initial.items[i]);
  bool applies = xg_scan_accept_word(scanner, "applies");
  const char *spelling = applies ? xg_parse_identifier(parser, "an operation") : NULL;
  xg_parse_expect(parser, "across");
  xg_mlir_type_vector types = parse_usual(parser, operation);
  if (!applies) parse_reducer(parser, operation);
  if (applies && !scanner->error) add_applied(parser, operation, spelling, initial.items[0]->type);
  return types;
}

// (%i = %start, ...) : types cond {...} do {...}
static xg_mlir_type_vector parse_while(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_scanner *scanner = parser->scanner;
  XG_VECTOR(xg_span) names = {0};
  xg_scan_expect(scanner, '(');
  XG_SCAN_ITEMS(scanner, count, ')') {
    XG_PUSH(parser->arena, &names, xg_scan_name(scanner, "a value's name"));
    xg_scan_expect(scanner, '=');
    XG_PUSH(parser->arena, &operation->operands, xg_parse_operand(parser));
  }
  xg_mlir_type_vector types = {0};
  if (xg_scan_accept(scanner, ':')) types = xg_parse_signature(parser);
  parse_more_attributes(parser, operation);
  for (int region = 0; region < 2; region++) {
    xg_named_value_vector arguments = {0};
    for (int i = 0; i < xg_min(names.count, types.count); i++) {
      XG_PUSH(parser->arena, &arguments,
              (xg_named_value){names.items[i], XG_NEW(parser->arena, xg_mlir_value)});
      arguments.items[i].value->type = types.items[i];
    }
    xg_parse_expect(parser, region ? "do" : "cond");
    xg_parse_region(parser, operation, arguments);
  }
  return types;
}

static xg_mlir_type_vector parse_mesh(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  add(parser, operation, "sym_name", xg_parse_attribute(parser));
  xg_scan_expect(parser->scanner, '=');
  add(parser, operation, "mesh", xg_parse_mesh(parser));
  if (xg_scan_accept(parser->scanner, '{')) xg_parse_entries(parser, '}', &operation->attributes);
  return (xg_mlir_type_vector){0};
}

static xg_mlir_type_vector parse_named(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_skip_angles(parser);
  return parse_usual(parser, operation);
}

// The axes before a collective's operand follow from its shardings.
static xg_mlir_type_vector parse_collective(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  xg_scanner *scanner = parser->scanner;
  while (!scanner->error && xg_scan_peek(scanner) != '%') xg_scan_value(scanner);
  return parse_usual(parser, operation);
}

static const struct {
  const char *name;
  form_parser *parse;
} forms[] = {
    {"constant", parse_constant},
    {"func", parse_function},
    {"module", parse_module},
    {"reduce", parse_reduce},
    {"slice", parse_slice},
    {"while", parse_while},
    {"sdy.all_gather", parse_collective},
    {"sdy.all_reduce", parse_collective},
    {"sdy.all_slice", parse_collective},
    {"sdy.all_to_all", parse_collective},
    {"sdy.constant", parse_constant},
    {"sdy.mesh", parse_mesh},
    {"sdy.named_computation", parse_named},
    {"sdy.reduce_scatter", parse_collective},
    {"sdy.replicated_to_unreduced", parse_collective},
    {"sdy.sharded_to_unreduced", parse_collective},
};

xg_mlir_type_vector xg_parse_pretty_form(xg_mlir_parser *parser, xg_mlir_operation *operation) {
  for (int i = 0; i < XG_LENGTH(forms); i++)
    if (strcmp(forms[i].name, operation->name) == 0) return forms[i].parse(parser, operation);
  return parse_usual(parser, operation);
}
