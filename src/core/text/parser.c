// A module: an optional header, debugging tables, and computations in any order. The entry is the
// one marked ENTRY, or else the last. The parts of the grammar below that are in reader/.
#include "core/text/parser.h"

#include "core/text/reader/reader.h"
#include "core/verifier/verifier.h"

// Attributes that refer to the entry are read once it is known. These are their places, or NULL.
typedef struct {
  bool is_present;
  const char *aliases, *entry_layout;
} module_header;

static xg_list read_booleans(xg_reader *reader) {
  XG_VECTOR(int64_t) flags = {0};
  bool is_list = xg_scan_accept(reader->scanner, '{');
  if (!is_list) return xg_list_copy(reader->arena, XG_LIST(xg_scan_boolean(reader->scanner)));
  XG_SCAN_ITEMS(reader->scanner, count, '}') {
    XG_PUSH(reader->arena, &flags, xg_scan_boolean(reader->scanner));
  }
  return (xg_list){flags.count, flags.items};
}

// XLA schedules a module only after it has partitioned it.
static void read_header_value(xg_reader *reader, xg_span name, xg_distribution *distribution) {
  xg_scanner *scanner = reader->scanner;
  if (xg_span_is(name, "num_partitions"))
    distribution->partition_count = (int)xg_clamp(xg_scan_integer(scanner), 1, INT32_MAX);
  else if (xg_span_is(name, "replica_count"))
    distribution->replica_count = (int)xg_clamp(xg_scan_integer(scanner), 1, INT32_MAX);
  else if (xg_span_is(name, "allow_spmd_sharding_propagation_to_parameters"))
    distribution->free_arguments = read_booleans(reader);
  else if (xg_span_is(name, "allow_spmd_sharding_propagation_to_output"))
    distribution->free_results = read_booleans(reader);
  else if (xg_span_is(name, "is_scheduled"))
    distribution->is_partitioned = xg_span_is(xg_scan_value(scanner), "true");
  else
    xg_scan_value(scanner);
}

static module_header read_header(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  module_header header = {.is_present = xg_scan_accept_word(scanner, "HloModule")};
  xg_distribution distribution = {
      .replica_count = (int)xg_max(reader->options.replica_count, 1),
      .partition_count = (int)xg_max(reader->options.partition_count, 1)};
  if (distribution.replica_count * distribution.partition_count > 1)
    *xg_distribute(reader->module) = distribution;
  if (!header.is_present) return header;
  xg_scan_accept(scanner, '%');
  xg_span module_name = xg_scan_value(scanner);
  module_name.length -= module_name.length > 1 && module_name.start[module_name.length - 1] == ':';
  reader->module->name = xg_span_copy(reader->arena, module_name);
  for (xg_span name; (name = xg_scan_attribute_name(scanner)).length > 0;) {
    if (xg_span_is(name, "input_output_alias")) header.aliases = scanner->at;
    if (xg_span_is(name, "entry_computation_layout")) header.entry_layout = scanner->at;
    read_header_value(reader, name, &distribution);
  }
  if ((int64_t)distribution.replica_count * distribution.partition_count > XG_MAX_DEVICES)
    XG_READ_UNSUPPORTED(reader, module_name.start, "the module exceeds the limit of 2^20 devices");
  else if (distribution.replica_count * distribution.partition_count > 1)
    *xg_distribute(reader->module) = distribution;
  return header;
}

// A title, and then rows that each have a number and a value.
static bool skip_stack_frame_table(xg_scanner *scanner) {
  static const char *const titles[] = {"FileNames", "FunctionNames", "FileLocations", "StackFrames",
                                       NULL};
  if (xg_span_find(xg_scan_peek_word(scanner), titles) < 0) return false;
  char next = xg_scan_peek_past_name(scanner);
  if (next == '{' || next == '(') return false;
  xg_scan_word(scanner, "a title");
  while (xg_is_digit(xg_scan_peek(scanner))) {
    xg_scan_magnitude(scanner);
    xg_scan_value(scanner);
  }
  return true;
}

// Returns whether the entry is marked as such.
static bool read_computations(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  bool is_marked = false;
  while (scanner->at < scanner->end) {
    if (skip_stack_frame_table(scanner)) continue;
    const char *where = scanner->at;
    if (xg_span_is(xg_scan_peek_word(scanner), "HloModule"))
      XG_READ_INVALID(reader, where, "a second module starts here: keep one module in a file");
    bool is_entry = xg_scan_accept_word(scanner, "ENTRY");
    if (is_entry && is_marked) XG_READ_INVALID(reader, where, "the module already has an ENTRY");
    bool is_bare =
        !is_entry && !is_marked &&
        (xg_span_is(xg_scan_peek_word(scanner), "ROOT") || xg_scan_peek_past_name(scanner) == '=');
    xg_computation *computation =
        is_bare ? xg_read_bare_instructions(reader) : xg_read_computation(reader);
    if (!is_marked) reader->module->entry = computation;
    is_marked |= is_entry;
  }
  if (!reader->module->entry) xg_scan_expected(scanner, "a computation");
  for (int i = 0; i < reader->computations.count && !scanner->error; i++) {
    const xg_named_computation *named = reader->computations.items[i];
    if (!named->is_defined)
      XG_READ_INVALID(reader, named->first_mention, "the computation '%.100s' is not defined",
                      named->computation->name);
  }
  return is_marked;
}

// All parameters as one tuple.
static const xg_shape *argument_shape(xg_reader *reader) {
  xg_instruction_vector parameters = reader->module->entry->parameters;
  const xg_shape **shapes = XG_NEW_ARRAY(&reader->scratch, const xg_shape *, parameters.count);
  for (int i = 0; i < parameters.count; i++) shapes[i] = parameters.items[i]->shape;
  return xg_tuple_shape(&reader->scratch, parameters.count, shapes);
}

// Text cut off between two computations parses, but must not run a helper as the program.
static void check_unmarked_entry(xg_reader *reader, const char *entry_layout) {
  xg_scanner *scanner = reader->scanner;
  xg_scan_resume(scanner, entry_layout);
  xg_scan_expect(scanner, '{');
  const xg_shape *arguments = xg_read_shape(reader);
  if (!xg_scan_accept_text(scanner, "->")) xg_scan_expected(scanner, "'->'");
  const xg_shape *result = xg_read_shape(reader);
  if (xg_shape_equal(arguments, argument_shape(reader)) &&
      xg_shape_equal(result, reader->module->entry->root->shape))
    return;
  XG_READ_INVALID(reader, scanner->end,
                  "there is no ENTRY, and the last computation does not match the header's "
                  "entry_computation_layout: the file looks truncated");
}

// "{0}: (1, {2}, may-alias)": part of the result, then a parameter and part of that.
static void read_donation(xg_reader *reader, const xg_shape *arguments) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at;
  const xg_shape *result_part = NULL, *argument_part = NULL;
  int result = xg_read_shape_index(reader, reader->module->entry->root->shape, &result_part);
  xg_scan_expect(scanner, ':');
  xg_scan_expect(scanner, '(');
  uint64_t number = xg_scan_magnitude(scanner);
  if (number >= (uint64_t)arguments->tuple_count) {
    XG_READ_INVALID(reader, where, "this alias names a parameter that the entry lacks");
    return;
  }
  xg_scan_expect(scanner, ',');
  xg_shape earlier = {.type = XG_TUPLE, .tuple_count = (int)number, .tuple = arguments->tuple};
  int argument = xg_read_shape_index(reader, arguments->tuple[number], &argument_part) +
                 xg_count_leaves(&earlier);
  if (xg_scan_accept(scanner, ',')) xg_scan_word(scanner, "may-alias or must-alias");
  xg_scan_expect(scanner, ')');
  if (xg_is_array(result_part) && xg_is_array(argument_part))
    XG_PUSH(reader->arena, &reader->module->donations, (xg_donation){result, argument});
}

static void read_donations(xg_reader *reader, const char *aliases) {
  const xg_shape *arguments = argument_shape(reader);
  xg_scan_resume(reader->scanner, aliases);
  xg_scan_expect(reader->scanner, '{');
  XG_SCAN_ITEMS(reader->scanner, count, '}') { read_donation(reader, arguments); }
}

// Before it is partitioned, a module can tell its devices apart only inside manual regions.
static bool shows_partitioning(xg_reader *reader) {
  bool needs_devices = false;
  xg_computation_vector computations = xg_module_computations(&reader->scratch, reader->module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      const xg_sharding *sharding = instruction->sharding;
      if (sharding && (sharding->kind == XG_SHARDING_MANUAL ||
                       xg_list_contains(sharding->subgroups, XG_SHARDING_MANUAL)))
        return false;
      needs_devices |= xg_needs_devices(reader->module, instruction);
    }
  }
  return needs_devices;
}

static void verify(xg_reader *reader, const module_header *header) {
  const xg_instruction *culprit = NULL;
  xg_status problem = xg_check_calls(reader->module, &culprit);
  if (!problem) problem = xg_module_find_fault(reader->module, &culprit);
  if (!problem) return;
  xg_span text = reader->position.text;
  const char *where = culprit ? xg_source_at(text, culprit->location.line, culprit->location.column)
                      : header->aliases ? header->aliases
                                        : text.start;
  xg_scan_reject(reader->scanner, where, problem);
}

static void read_module(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  xg_scan_resume(scanner, scanner->at);
  if (scanner->at == scanner->end) XG_READ_INVALID(reader, scanner->at, "the text is empty");
  module_header header = read_header(reader);
  xg_check_line_count(scanner);
  bool is_marked = read_computations(reader);
  if (scanner->error && !header.is_present) {
    xg_status other_format = xg_source_recognize_other_format(reader->position.text);
    if (other_format) {
      scanner->error = xg_status_first(other_format, scanner->error);
      scanner->error_at = reader->position.text.start;
    }
  }
  if (!scanner->error && !is_marked && header.entry_layout)
    check_unmarked_entry(reader, header.entry_layout);
  if (!scanner->error && header.aliases) read_donations(reader, header.aliases);
  if (!scanner->error) verify(reader, &header);
  xg_distribution *distribution = reader->module->distribution;
  if (!scanner->error && distribution) distribution->is_partitioned |= shows_partitioning(reader);
}

static xg_status read_text(xg_reader *reader, xg_span encoded, const char *file_name) {
  if (encoded.length >= XG_MAX_TEXT_BYTES)
    return xg_unsupported("%s: the text exceeds the size limit of 2 GiB", file_name);
  xg_span text = {0};
  XG_TRY(xg_source_decode(&reader->scratch, encoded, &text));
  *reader->scanner = (xg_scanner){.at = text.start, .end = text.start + text.length};
  reader->position.text = text;
  read_module(reader);
  if (!reader->scanner->error) return XG_OK;
  return xg_source_quote(text, file_name, reader->scanner->error_at, reader->scanner->error);
}

xg_status xg_module_parse(xg_arena *arena, const char *text, size_t size, xg_parse_options options,
                          xg_module **out_module) {
  xg_scanner scanner = {0};
  xg_reader reader = {.scanner = &scanner, .options = options, .arena = arena};
  reader.module = xg_module_create(arena, "module");
  xg_status status = read_text(&reader, (xg_span){size ? text : "", size},
                               options.file_name ? options.file_name : "<text>");
  xg_arena_release(&reader.scratch);
  if (!status) *out_module = reader.module;
  return status;
}
