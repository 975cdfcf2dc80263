// Reads operands, and emits instructions.
#include <string.h>

#include "sim/engine/arithmetic/formats.h"
#include "sim/engine/ptx/loader.h"

enum { MOST_INSTRUCTIONS = 1 << 23, MOST_CONSTANTS = 1 << 22 };

xg_sim_instruction *xg_sim_emit(xg_sim_loader *loader, xg_sim_action action,
                                const xg_sim_operand *operands, int count) {
  xg_sim_decoding *decoding = &loader->decoding;
  if (decoding->instructions.count == MOST_INSTRUCTIONS)
    xg_sim_refuse(&loader->lexer, "the kernel has over %d instructions", MOST_INSTRUCTIONS);
  xg_sim_instruction instruction = decoding->statement;
  instruction.action = (uint8_t)action;
  instruction.weight = 0;
  instruction.heads_rolled_loop = decoding->forbids_unrolling;
  decoding->forbids_unrolling = false;
  instruction.operand_count = (uint8_t)count;
  if (count) instruction.operands = XG_COPY_ARRAY(&loader->module->arena, operands, count);
  XG_PUSH(&decoding->arena, &decoding->instructions, instruction);
  return &decoding->instructions.items[decoding->instructions.count - 1];
}

xg_sim_instruction *xg_sim_emit_operation(xg_sim_loader *loader, xg_sim_operation operation,
                                          xg_sim_form form, const xg_sim_operand operands[5]) {
  xg_sim_instruction *instruction = xg_sim_emit(loader, XG_SIM_COMPUTE, operands, 5);
  xg_sim_type result_type = xg_sim_operand_type(xg_sim_operations[operation].signature[0], form);
  bool fits = (xg_sim_bits(result_type) == 64) == ((operands[0] & XG_SIM_WIDE) != 0);
  instruction->compute =
      fits ? xg_sim_choose_lanes_function(operation, form) : xg_sim_compute_each_lane;
  instruction->operation = (uint8_t)operation;
  instruction->form = form;
  instruction->arithmetic = xg_sim_operations[operation].arithmetic;
  return instruction;
}

xg_sim_instruction *xg_sim_as_main(xg_sim_loader *loader, xg_sim_instruction *instruction) {
  instruction->is_counted = true;
  instruction->weight = loader->decoding.statement.weight;
  return instruction;
}

xg_sim_instruction *xg_sim_emit_move(xg_sim_loader *loader, xg_sim_operand result,
                                     xg_sim_operand source) {
  xg_sim_form form = {.type = result & XG_SIM_WIDE ? XG_SIM_B64 : XG_SIM_B32};
  return xg_sim_emit_operation(loader, XG_SIM_OP_move, form, (xg_sim_operand[5]){result, source});
}

void xg_sim_add_operand(xg_sim_operands *operands, xg_sim_operand operand) {
  assert(operands->count < XG_LENGTH(operands->items));
  operands->items[operands->count++] = operand;
}

xg_sim_operand xg_sim_constant(xg_sim_loader *loader, uint64_t value, int bits) {
  void **slot = xg_map_slot(&loader->arena, &loader->constant_rows, &value, sizeof value);
  if (!*slot) {
    if (loader->constants.count == MOST_CONSTANTS)
      xg_sim_refuse(&loader->lexer, "too many constants");
    xg_sim_operand offset = (uint32_t)loader->constants.count * 2 * XG_SIM_ROW_BYTES;
    *slot = xg_arena_copy(&loader->arena, &offset, sizeof offset);
    XG_PUSH(&loader->arena, &loader->constants, value);
  }
  return *(xg_sim_operand *)*slot | XG_SIM_CONSTANT | (bits == 64 ? XG_SIM_WIDE : 0);
}

xg_sim_operand xg_sim_temporary(xg_sim_loader *loader, int bits) {
  xg_sim_decoding *decoding = &loader->decoding;
  if (decoding->temporaries_used == XG_SIM_TEMPORARIES) return xg_sim_new_register(loader, bits);
  xg_sim_operand *temporary = &decoding->temporaries[decoding->temporaries_used++];
  if (!*temporary) *temporary = xg_sim_new_register(loader, 64);
  return bits == 64 ? *temporary : *temporary & ~(uint32_t)XG_SIM_WIDE;
}

uint64_t xg_sim_read_constant(xg_sim_loader *loader, xg_sim_type type) {
  xg_sim_literal literal = xg_sim_expect_literal(&loader->lexer);
  if (type == XG_SIM_F32 && literal.float_bits == 64) return f32_bits((float)as_f64(literal.bits));
  if (type == XG_SIM_F64 && literal.float_bits == 32) return f64_bits(as_f32(literal.bits));
  if (literal.float_bits ? literal.float_bits != xg_sim_bits(type)
                         : type == XG_SIM_F32 || type == XG_SIM_F64)
    xg_sim_refuse(&loader->lexer, "a constant does not have type .%s", xg_sim_types[type].spelling);
  return type == XG_SIM_PRED ? literal.bits != 0 : literal.bits;
}

// The innermost symbol of a name, which may be one of some numbered registers.
static xg_sim_symbol *find_operand(const xg_sim_names *names, xg_sim_token name,
                                   uint32_t *out_number) {
  size_t prefix = (size_t)name.length;
  uint32_t number = 0;
  for (uint32_t scale = 1;
       prefix > 1 && scale < 1000000000 && (unsigned)(name.text[prefix - 1] - '0') < 10;
       scale *= 10)
    number += scale * (uint32_t)(name.text[--prefix] - '0');
  for (; names; names = names->outer) {
    xg_sim_symbol *symbol =
        prefix < (size_t)name.length ? xg_map_find(&names->numbered, name.text, prefix) : NULL;
    *out_number = number;
    if (symbol && number < symbol->register_count) return symbol;
    *out_number = 0;
    symbol = xg_map_find(&names->symbols, name.text, (size_t)name.length);
    if (symbol) return symbol;
  }
  return NULL;
}

xg_sim_type xg_sim_next_register_type(const xg_sim_loader *loader) {
  uint32_t number;
  const xg_sim_symbol *symbol = find_operand(loader->names, loader->lexer.token, &number);
  return symbol && symbol->kind == XG_SIM_REGISTER ? symbol->type : XG_SIM_NO_TYPE;
}

// Reads a register if one comes next, or else returns XG_SIM_SINK.
static xg_sim_operand accept_register(xg_sim_loader *loader, xg_sim_type type, bool may_be_wider) {
  xg_sim_lexer *lexer = &loader->lexer;
  uint32_t number = 0;
  xg_sim_symbol *symbol =
      lexer->token.kind == XG_SIM_NAME ? find_operand(loader->names, lexer->token, &number) : NULL;
  if (!symbol || symbol->kind != XG_SIM_REGISTER) return XG_SIM_SINK;
  int bits = xg_sim_bits(symbol->type), wanted = xg_sim_bits(type);
  if (bits != wanted && (!may_be_wider || bits < wanted || bits > 64 || wanted == 1))
    xg_sim_refuse(lexer, "'%.*s' has type .%s, where .%s is needed", XG_SIM_SPELLING(lexer->token),
                  xg_sim_types[symbol->type].spelling, xg_sim_types[type].spelling);
  xg_sim_advance(lexer);
  if (!symbol->registers[number]) symbol->registers[number] = xg_sim_new_register(loader, bits);
  return symbol->registers[number];
}

xg_sim_operand xg_sim_read_result(xg_sim_loader *loader, xg_sim_type type, bool may_be_wider) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_operand operand = accept_register(loader, type, may_be_wider);
  if (!operand && !xg_sim_accept(lexer, "_"))
    xg_sim_refuse(lexer, "expected a register, not '%.*s'", XG_SIM_SPELLING(lexer->token));
  return operand;
}

static xg_sim_operand accept_special_register(xg_sim_loader *loader, xg_sim_type type) {
#define AS_ENTRY(identifier, spelling, bits) {spelling, bits},
  static const struct {
    const char *spelling;
    int bits;
  } specials[] = {XG_SIM_SPECIAL_REGISTERS(AS_ENTRY)};
  for (int name = 0; name < XG_LENGTH(specials); name++) {
    if (xg_sim_bits(type) > specials[name].bits ||
        !xg_sim_accept(&loader->lexer, specials[name].spelling))
      continue;
    xg_sim_operand value = xg_sim_temporary(loader, specials[name].bits);
    xg_sim_emit(loader, XG_SIM_READ_SPECIAL, &value, 1)->immediate = name;
    return value;
  }
  return XG_SIM_SINK;
}

static uint64_t read_offset(xg_sim_loader *loader) {
  bool has_offset = xg_sim_accept(&loader->lexer, "+") || xg_sim_token_is(loader->lexer.token, "-");
  return has_offset ? xg_sim_read_constant(loader, XG_SIM_S64) : 0;
}

static const xg_sim_symbol *read_variable_name(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_symbol *symbol = xg_sim_find_symbol(loader->names, lexer->token);
  if (!symbol || symbol->kind != XG_SIM_VARIABLE)
    xg_sim_refuse(lexer, "'%.*s' is neither a register nor a variable",
                  XG_SIM_SPELLING(lexer->token));
  if (symbol->space != XG_SIM_GLOBAL) xg_sim_place_variable(loader, symbol);
  xg_sim_advance(lexer);
  return symbol;
}

xg_sim_operand xg_sim_read_source(xg_sim_loader *loader, xg_sim_type type, bool may_be_wider) {
  xg_sim_lexer *lexer = &loader->lexer;
  int bits = xg_sim_bits(type);
  if (type == XG_SIM_PRED && xg_sim_accept(lexer, "!")) {
    xg_sim_operand operands[5] = {xg_sim_temporary(loader, 1),
                                  xg_sim_read_result(loader, type, false)};
    xg_sim_emit_operation(loader, XG_SIM_OP_bit_not, (xg_sim_form){.type = type}, operands);
    return operands[0];
  }
  if (bits > 64) return xg_sim_read_result(loader, type, false);
  if (lexer->token.kind != XG_SIM_NAME)
    return xg_sim_constant(loader, xg_sim_read_constant(loader, type), bits);
  xg_sim_operand operand = accept_register(loader, type, may_be_wider);
  if (!operand) operand = accept_special_register(loader, type);
  if (operand) return operand;
  if (xg_sim_accept(lexer, "WARP_SZ")) return xg_sim_constant(loader, XG_SIM_LANES, bits);
  uint64_t address = read_variable_name(loader)->address;
  if (address > UINT32_MAX && bits < 64) xg_sim_refuse(lexer, "a global address needs 64 bits");
  return xg_sim_constant(loader, address + read_offset(loader), bits);
}

xg_sim_operand xg_sim_read_next(xg_sim_loader *loader, xg_sim_type type) {
  xg_sim_expect(&loader->lexer, ",");
  return xg_sim_read_source(loader, type, false);
}

void xg_sim_read_vector(xg_sim_loader *loader, xg_sim_type type, int count, bool are_results,
                        xg_sim_operands *operands) {
  xg_sim_lexer *lexer = &loader->lexer;
  bool has_braces = count > 1 || xg_sim_token_is(lexer->token, "{");
  if (has_braces) xg_sim_expect(lexer, "{");
  for (int index = 0; index < count; index++) {
    if (index > 0) xg_sim_expect(lexer, ",");
    xg_sim_operand operand = are_results || xg_sim_token_is(lexer->token, "_")
                                 ? xg_sim_read_result(loader, type, true)
                                 : xg_sim_read_source(loader, type, true);
    xg_sim_add_operand(operands, operand);
    if (type == XG_SIM_B128)
      xg_sim_add_operand(operands, operand ? operand + 2 * XG_SIM_ROW_BYTES : XG_SIM_SINK);
  }
  if (has_braces) xg_sim_expect(lexer, "}");
}

static uint64_t read_variable_address(xg_sim_loader *loader, uint8_t *space) {
  const xg_sim_symbol *variable = read_variable_name(loader);
  if (*space == XG_SIM_PARAMETER && variable->space == XG_SIM_LOCAL) *space = XG_SIM_LOCAL;
  if (*space == XG_SIM_GENERIC) return xg_sim_window(variable->space) + variable->address;
  if (*space != variable->space)
    xg_sim_refuse(&loader->lexer, "'%.*s' is in another state space",
                  XG_SIM_SPELLING(variable->name));
  return variable->address;
}

xg_sim_operand xg_sim_read_address(xg_sim_loader *loader, uint8_t *space, int64_t *out_offset) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_expect(lexer, "[");
  xg_sim_operand base =
      accept_register(loader, *space <= XG_SIM_GLOBAL ? XG_SIM_U64 : XG_SIM_U32, true);
  if (!base) {
    uint64_t address = lexer->token.kind == XG_SIM_NAME ? read_variable_address(loader, space)
                                                        : xg_sim_read_constant(loader, XG_SIM_U64);
    base = xg_sim_constant(loader, address, 64);
  }
  *out_offset = (int64_t)read_offset(loader);
  if (*out_offset != (int32_t)*out_offset)
    xg_sim_refuse(lexer, "an address's offset must fit in 32 bits");
  xg_sim_expect(lexer, "]");
  return base;
}

xg_sim_operand xg_sim_read_whole_address(xg_sim_loader *loader, xg_sim_space space) {
  int64_t offset;
  xg_sim_operand base = xg_sim_read_address(loader, &(uint8_t){space}, &offset);
  if (!offset) return base;
  xg_sim_type type = space == XG_SIM_SHARED ? XG_SIM_U32 : XG_SIM_U64;
  xg_sim_operand sum[5] = {xg_sim_temporary(loader, xg_sim_bits(type)), base,
                           xg_sim_constant(loader, (uint64_t)offset, xg_sim_bits(type))};
  xg_sim_emit_operation(loader, XG_SIM_OP_add, (xg_sim_form){.type = type}, sum);
  return sum[0];
}
