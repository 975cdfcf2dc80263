// Computations, and the names that tie instructions and computations together.
// A name may be used before its definition: a stand-in holds its place until the body is complete.
#include <inttypes.h>

#include "core/ir/rewrite.h"
#include "core/text/reader/reader.h"

struct xg_stand_in {
  xg_instruction instruction;  // Its opcode is XG_OPCODE_COUNT.
  xg_span name;
  const xg_shape *stated_shape;
  xg_instruction *definition;
};

static struct xg_stand_in *as_stand_in(xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_COUNT ? (struct xg_stand_in *)instruction : NULL;
}

static void check_stated_shape(xg_reader *reader, xg_span name, const xg_shape *stated,
                               const xg_shape *actual) {
  if (!stated || !actual || xg_shape_equal(stated, actual)) return;
  XG_READ_INVALID(reader, name.start, "'%.*s' is used as %.200s, but its shape is %.200s",
                  XG_SPAN_ARGUMENTS(name), xg_shape_string(&reader->scratch, stated),
                  xg_shape_string(&reader->scratch, actual));
}

xg_instruction *xg_find_operand(xg_reader *reader, xg_span name, const xg_shape *stated_shape) {
  xg_scope *scope = reader->scope;
  void **slot = xg_map_slot(&scope->scratch, &scope->names, name.start, name.length);
  if (!*slot) {
    struct xg_stand_in *stand_in = XG_NEW(&scope->scratch, struct xg_stand_in);
    *stand_in = (struct xg_stand_in){{.opcode = XG_OPCODE_COUNT}, name, stated_shape, NULL};
    XG_PUSH(&scope->scratch, &scope->stand_ins, stand_in);
    *slot = stand_in;
  }
  xg_instruction *operand = *slot;
  check_stated_shape(reader, name, stated_shape, operand->shape);
  return operand;
}

static void define(xg_reader *reader, xg_span name, xg_instruction *instruction) {
  xg_scope *scope = reader->scope;
  void **slot = xg_map_slot(&scope->scratch, &scope->names, name.start, name.length);
  if (*slot && as_stand_in(*slot))
    as_stand_in(*slot)->definition = instruction;
  else if (*slot)
    XG_READ_INVALID(reader, name.start, "'%.*s' is already defined, on line %d",
                    XG_SPAN_ARGUMENTS(name), ((xg_instruction *)*slot)->location.line);
  *slot = instruction;
}

static const char *place_of(const xg_reader *reader, const xg_instruction *instruction) {
  return xg_source_at(reader->position.text, instruction->location.line,
                      instruction->location.column);
}

// Peels off instructions that nothing left uses. Whatever remains feeds a cycle or is on one.
static const xg_instruction *find_cycle(xg_arena *scratch, const xg_computation *computation) {
  int *users = XG_NEW_ARRAY(scratch, int, computation->instructions.count);
  XG_EACH(instruction, computation) {
    for (int i = 0; i < instruction->operand_count; i++) users[instruction->operands[i]->id]++;
  }
  xg_instruction_vector unused = {0};
  XG_EACH(instruction, computation) {
    if (users[instruction->id] == 0) XG_PUSH(scratch, &unused, instruction);
  }
  while (unused.count > 0) {
    const xg_instruction *peeled = unused.items[--unused.count];
    for (int i = 0; i < peeled->operand_count; i++)
      if (--users[peeled->operands[i]->id] == 0) XG_PUSH(scratch, &unused, peeled->operands[i]);
  }
  XG_EACH(instruction, computation) {
    for (int i = 0; i < instruction->operand_count && users[instruction->id] > 0; i++)
      if (instruction->operands[i]->id >= instruction->id) return instruction;
  }
  return NULL;
}

static void replace_stand_ins(xg_reader *reader) {
  xg_scope *scope = reader->scope;
  for (int i = 0; i < scope->stand_ins.count && !xg_read_failed(reader); i++) {
    const struct xg_stand_in *stand_in = scope->stand_ins.items[i];
    if (stand_in->definition)
      check_stated_shape(reader, stand_in->name, stand_in->stated_shape,
                         stand_in->definition->shape);
    else
      XG_READ_INVALID(reader, stand_in->name.start, "'%.*s' is not defined in this computation",
                      XG_SPAN_ARGUMENTS(stand_in->name));
  }
  if (xg_read_failed(reader) || scope->stand_ins.count == 0) return;
  XG_EACH(instruction, scope->computation) {
    for (int i = 0; i < instruction->operand_count; i++) {
      const struct xg_stand_in *stand_in = as_stand_in(instruction->operands[i]);
      if (stand_in) instruction->operands[i] = stand_in->definition;
    }
  }
  const xg_instruction *cycle = find_cycle(&scope->scratch, scope->computation);
  if (cycle)
    XG_READ_INVALID(reader, place_of(reader, cycle),
                    "instructions depend on each other in a cycle");
  else
    xg_sort_instructions(scope->computation);
}

static void order_parameters(xg_reader *reader) {
  xg_instruction_vector *parameters = &reader->scope->computation->parameters;
  xg_instruction **ordered = XG_NEW_ARRAY(reader->arena, xg_instruction *, parameters->count);
  for (int i = 0; i < parameters->count && !xg_read_failed(reader); i++) {
    xg_instruction *parameter = parameters->items[i];
    int64_t number = parameter->attributes.number;
    if (number < 0 || number >= parameters->count || ordered[number])
      XG_READ_INVALID(reader, place_of(reader, parameter),
                      "parameter %" PRId64
                      " is out of place: the %d parameters of this "
                      "computation must have the numbers 0 to %d, each once",
                      number, parameters->count, parameters->count - 1);
    else
      ordered[number] = parameter;
  }
  *parameters = (xg_instruction_vector){ordered, parameters->count, parameters->count};
}

// Without a ROOT, the last instruction gives the result. Returns that.
static xg_instruction *read_instructions(xg_reader *reader) {
  bool is_braced = reader->scope->is_braced;
  xg_scanner *scanner = reader->scanner;
  xg_instruction *root = NULL, *last = NULL;
  do {
    const char *where = scanner->at;
    bool is_root = xg_scan_accept_word(scanner, "ROOT");
    if (is_root && root) XG_READ_INVALID(reader, where, "this computation already has a ROOT");
    where = scanner->at;
    xg_span name = xg_scan_name(scanner, last ? "an instruction or '}'" : "an instruction");
    xg_scan_expect(scanner, '=');
    last = xg_read_instruction(reader, where, name);
    define(reader, name, last);
    if (is_root) root = last;
  } while (!scanner->error &&
           (is_braced ? !xg_scan_accept(scanner, '}') : scanner->at < scanner->end));
  return root ? root : last;
}

static void read_body(xg_reader *reader, xg_computation *computation, bool is_braced) {
  xg_scope scope = {.computation = computation, .is_braced = is_braced}, *outer = reader->scope;
  reader->scope = &scope;
  if (is_braced) xg_scan_expect(reader->scanner, '{');
  computation->root = read_instructions(reader);
  replace_stand_ins(reader);
  order_parameters(reader);
  reader->scope = outer;
  xg_arena_release(&scope.scratch);
}

static xg_named_computation *read_computation_name(xg_reader *reader) {
  xg_span name = xg_scan_name(reader->scanner, "a computation's name");
  void **slot = xg_map_slot(&reader->scratch, &reader->computation_names, name.start, name.length);
  if (!*slot) {
    xg_named_computation *named = *slot = XG_NEW(&reader->scratch, xg_named_computation);
    named->computation = xg_computation_create(reader->module, xg_span_copy(reader->arena, name));
    named->first_mention = name.start;
    XG_PUSH(&reader->scratch, &reader->computations, named);
  }
  return *slot;
}

bool xg_enter_nesting(xg_reader *reader) {
  if (reader->nesting == XG_MAX_NESTING)
    XG_READ_UNSUPPORTED(reader, reader->scanner->at,
                        "instructions nest deeper than the limit of %d levels", XG_MAX_NESTING);
  reader->nesting += !xg_read_failed(reader);
  return !xg_read_failed(reader);
}

xg_computation *xg_read_callee(xg_reader *reader) {
  if (xg_scan_peek(reader->scanner) != '{') return read_computation_name(reader)->computation;
  xg_computation *computation = xg_computation_create(reader->module, "computation");
  if (!xg_enter_nesting(reader)) return computation;
  read_body(reader, computation, true);
  reader->nesting--;
  return computation;
}

// "(name: shape, ...) -> shape" only repeats what the body says.
static void skip_signature(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  XG_SCAN_ITEMS(scanner, count, ')') {
    if (!xg_at_shape(reader)) {
      xg_scan_name(scanner, "a parameter's name");
      xg_scan_expect(scanner, ':');
    }
    xg_read_shape(reader);
  }
  if (!xg_scan_accept_text(scanner, "->")) xg_scan_expected(scanner, "'->'");
  xg_read_shape(reader);
}

xg_computation *xg_read_computation(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at;
  xg_named_computation *named = read_computation_name(reader);
  if (xg_scan_accept(scanner, '(')) skip_signature(reader);
  if (xg_scan_peek(scanner) != '{') xg_scan_expected(scanner, "'{'");
  if (named->is_defined)
    XG_READ_INVALID(reader, where, "the computation '%.100s' is already defined",
                    named->computation->name);
  if (xg_read_failed(reader)) return named->computation;
  named->is_defined = true;
  read_body(reader, named->computation, true);
  while (xg_scan_attribute_name(scanner).length > 0) xg_scan_value(scanner);
  return named->computation;
}

xg_computation *xg_read_bare_instructions(xg_reader *reader) {
  xg_computation *computation = xg_computation_create(reader->module, "main");
  read_body(reader, computation, false);
  return computation;
}
