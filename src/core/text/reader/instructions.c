// One instruction: [shape] opcode(operands), attributes.
// Operands may state their shapes, and may be whole instructions themselves.
#include "core/ir/builder.h"
#include "core/text/reader/reader.h"
#include "core/verifier/verifier.h"

static xg_instruction *read_operation(xg_reader *reader, const char *where, const char *name,
                                      const xg_shape *shape);

static xg_instruction *read_operand(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at;
  const xg_shape *shape =
      xg_scan_peek(scanner) != '%' && xg_at_shape(reader) ? xg_read_shape(reader) : NULL;
  const char *name_start = scanner->at;
  xg_span name = xg_scan_name(scanner, "an operand");
  if (xg_scan_peek(scanner) != '(') return xg_find_operand(reader, name, shape);
  xg_scan_resume(scanner, name_start);
  if (!xg_enter_nesting(reader)) return xg_find_operand(reader, name, shape);
  xg_instruction *nested = read_operation(reader, where, NULL, shape);
  reader->nesting--;
  return nested;
}

static xg_instruction *read_operands(xg_reader *reader, xg_opcode opcode, const xg_shape *shape) {
  xg_instruction_vector *stack = &reader->operand_stack;
  int base = stack->count;
  XG_SCAN_ITEMS(reader->scanner, count, ')') {
    XG_PUSH(&reader->scratch, stack, read_operand(reader));
  }
  int count = stack->count - base;
  stack->count = base;
  return xg_append(reader->scope->computation, opcode, shape, count,
                   count ? stack->items + base : NULL);
}

static xg_instruction *read_leaf(xg_reader *reader, xg_opcode opcode, const xg_shape *shape) {
  xg_computation *computation = reader->scope->computation;
  xg_instruction *leaf = NULL;
  if (opcode == XG_OPCODE_CONSTANT) {
    leaf = xg_read_constant(reader, shape);
  } else {
    leaf = xg_append(computation, opcode, shape, 0, NULL);
    leaf->attributes.number = xg_scan_integer(reader->scanner);
    XG_PUSH(reader->arena, &computation->parameters, leaf);
  }
  xg_scan_expect(reader->scanner, ')');
  return leaf;
}

// The first array of the result, or if no shape is declared, of the operands. May be NULL.
static const xg_shape *model_shape(const xg_instruction *instruction) {
  const xg_shape *model = instruction->shape;
  if (!model && instruction->operand_count > 0) model = instruction->operands[0]->shape;
  return model && model->tuple_count > 0 ? model->tuple[0] : model;
}

// The graph keeps no count beside these arrays, so the verifier could not check it.
static void check_dimension_count(xg_reader *reader, const char *where,
                                  const xg_instruction *instruction,
                                  const xg_attribute_values *values) {
  const char *attribute = "window";
  const xg_shape *model = model_shape(instruction);
  int rank = model ? model->rank : 0;
  switch (instruction->opcode) {
    case XG_OPCODE_SLICE: attribute = "slice"; break;
    case XG_OPCODE_PAD: attribute = "padding"; break;
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SELECT_AND_SCATTER: break;
    default:
      if (!values->has_labels) return;
      rank = values->convolution.input_spatial.count;
  }
  if (values->dimension_count != rank)
    XG_READ_INVALID(reader, where, "the %s has %d dimensions, but needs %d", attribute,
                    values->dimension_count, rank);
}

// Two attributes repeat what the shape says, and can stand in for it.
static const xg_shape *shape_from_sizes(xg_reader *reader, const xg_instruction *instruction,
                                        const xg_attribute_values *values) {
  const xg_shape *model = model_shape(instruction);
  if (!model || !xg_is_array(model)) return NULL;
  if (instruction->opcode == XG_OPCODE_DYNAMIC_SLICE)
    return xg_array_shape(reader->arena, model->type, values->dynamic_slice_sizes);
  if (instruction->opcode != XG_OPCODE_TOPK || model->rank == 0) return NULL;
  xg_list batch = {model->rank - 1, model->dimensions};
  xg_list sizes = xg_list_concatenate(reader->arena, batch, XG_LIST(values->k));
  const xg_shape *results[] = {xg_array_shape(reader->arena, model->type, sizes),
                               xg_array_shape(reader->arena, XG_S32, sizes)};
  return xg_tuple_shape(reader->arena, 2, results);
}

static void settle_shape(xg_reader *reader, const char *where, xg_instruction *instruction,
                         const xg_attribute_values *values) {
  const xg_shape *implied = NULL;
  if (instruction->opcode == XG_OPCODE_DYNAMIC_SLICE || instruction->opcode == XG_OPCODE_TOPK)
    implied = shape_from_sizes(reader, instruction, values);
  xg_status problem = implied ? xg_shape_verify(implied) : XG_OK;
  if (!instruction->shape && !problem) instruction->shape = implied;
  if (!instruction->shape && !problem)
    problem = xg_infer_shape(reader->arena, instruction, &instruction->shape);
  if (!problem && implied && !xg_shape_equal(implied, instruction->shape))
    problem = xg_invalid("the attributes give the shape %s, but it is declared as %.200s",
                         xg_shape_string(&reader->scratch, implied),
                         xg_shape_string(&reader->scratch, instruction->shape));
  if (problem) xg_scan_reject(reader->scanner, where, problem);
}

static void read_rest(xg_reader *reader, const char *where, xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  xg_attribute_values values = xg_default_attribute_values(opcode);
  if (opcode == XG_OPCODE_PARAMETER || opcode == XG_OPCODE_CONSTANT)
    values.direct = instruction->attributes;
  xg_read_attributes(reader, where, instruction, &values);
  if (xg_read_failed(reader)) return;
  xg_store_attribute_values(reader->arena, &values, instruction);
  check_dimension_count(reader, where, instruction, &values);
  if (!xg_read_failed(reader)) settle_shape(reader, where, instruction, &values);
}

static xg_instruction *build_zeros(xg_computation *computation, const xg_shape *shape) {
  if (shape->type == XG_TOKEN) return xg_append(computation, XG_OPCODE_AFTER_ALL, shape, 0, NULL);
  if (xg_is_array(shape))
    return xg_build_fill(computation, xg_build_integer(computation, shape->type, 0),
                         xg_dimensions(shape));
  xg_instruction **elements =
      XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, shape->tuple_count);
  for (int i = 0; i < shape->tuple_count; i++)
    elements[i] = build_zeros(computation, shape->tuple[i]);
  return xg_append(computation, XG_OPCODE_TUPLE, shape, shape->tuple_count, elements);
}

// An asynchronous start does all the work at once, and gives (operands, result, context...).
static xg_instruction *read_start(xg_reader *reader, const char *where, xg_opcode opcode,
                                  const xg_shape *shape) {
  xg_computation *computation = reader->scope->computation;
  if (shape->tuple_count < 2)
    XG_READ_INVALID(reader, where, "an asynchronous start must give (operands, result, ...)");
  xg_instruction *work =
      read_operands(reader, opcode, shape->tuple_count < 2 ? shape : shape->tuple[1]);
  read_rest(reader, where, work);
  if (xg_read_failed(reader)) return work;
  xg_instruction **parts = XG_NEW_ARRAY(reader->arena, xg_instruction *, shape->tuple_count);
  parts[0] = !xg_is_tuple(shape->tuple[0]) && work->operand_count == 1
                 ? work->operands[0]
                 : xg_append(computation, XG_OPCODE_TUPLE, shape->tuple[0], work->operand_count,
                             work->operands);
  parts[1] = work;
  for (int i = 2; i < shape->tuple_count; i++) parts[i] = build_zeros(computation, shape->tuple[i]);
  return xg_append(computation, XG_OPCODE_TUPLE, shape, shape->tuple_count, parts);
}

static xg_instruction *read_continuation(xg_reader *reader, xg_async_phase phase,
                                         const xg_shape *shape) {
  bool is_done = phase == XG_PHASE_DONE;
  xg_instruction *instruction =
      read_operands(reader, is_done ? XG_OPCODE_GET_TUPLE_ELEMENT : XG_OPCODE_COPY, shape);
  instruction->attributes.number = is_done;
  while (xg_scan_attribute_name(reader->scanner).length > 0) xg_scan_value(reader->scanner);
  return instruction;
}

static xg_instruction *read_after_opcode(xg_reader *reader, const char *where,
                                         xg_operation operation, const xg_shape *shape) {
  bool is_leaf = operation.opcode == XG_OPCODE_PARAMETER || operation.opcode == XG_OPCODE_CONSTANT;
  if (!shape && (is_leaf || operation.phase != XG_PHASE_WHOLE)) {
    XG_READ_INVALID(reader, where, "this instruction needs a shape before its opcode");
    shape = xg_scalar_shape(XG_F32);
  }
  if (operation.phase == XG_PHASE_START) return read_start(reader, where, operation.opcode, shape);
  if (operation.phase != XG_PHASE_WHOLE) return read_continuation(reader, operation.phase, shape);
  xg_instruction *instruction = is_leaf ? read_leaf(reader, operation.opcode, shape)
                                        : read_operands(reader, operation.opcode, shape);
  read_rest(reader, where, instruction);
  return instruction;
}

static xg_instruction *read_operation(xg_reader *reader, const char *where, const char *name,
                                      const xg_shape *shape) {
  xg_computation *computation = reader->scope->computation;
  xg_count_instruction(reader, where);
  xg_span word = xg_scan_word(reader->scanner, "an opcode");
  xg_scan_expect(reader->scanner, '(');
  xg_operation operation = xg_find_operation(reader, word);
  if (operation.opcode == XG_OPCODE_BITCAST && reader->saw_tiles)
    XG_READ_UNSUPPORTED(reader, where,
                        "a bitcast among tiled layouts depends on how a TPU stores arrays. Use the "
                        "module as it was before optimizations");
  // Whatever is appended from here on takes this place in the text.
  if (!xg_read_failed(reader)) xg_source_seek(&reader->position, where);
  const char *spelling = operation.phase == XG_PHASE_WHOLE ? xg_opcode_name(operation.opcode)
                                                           : xg_span_copy(reader->arena, word);
  xg_instruction place = {
      .location = {reader->position.line, reader->position.column, spelling, name, NULL}};
  const xg_instruction *outer_place = computation->origin;
  computation->origin = &place;
  xg_instruction *instruction = read_after_opcode(reader, where, operation, shape);
  computation->origin = outer_place;
  return instruction;
}

xg_instruction *xg_read_instruction(xg_reader *reader, const char *where, xg_span name) {
  const xg_shape *shape = xg_at_shape(reader) ? xg_read_shape(reader) : NULL;
  const char *own_name = xg_span_copy(reader->arena, name);
  xg_instruction *instruction = read_operation(reader, where, own_name, shape);
  instruction->name = own_name;
  return instruction;
}
