// Decodes what lanes do together. The first operand is their member mask, by default all.
#include "sim/engine/ptx/loader.h"

static void add_result(xg_sim_loader *loader, xg_sim_operands *operands, xg_sim_type type) {
  xg_sim_add_operand(operands, xg_sim_read_result(loader, type, false));
}

// Reads "d" or "d|p".
static void add_results(xg_sim_loader *loader, xg_sim_operands *operands) {
  add_result(loader, operands, XG_SIM_B32);
  if (xg_sim_accept(&loader->lexer, "|"))
    add_result(loader, operands, XG_SIM_PRED);
  else
    xg_sim_add_operand(operands, XG_SIM_SINK);
}

// Reads some sources and then the member mask.
static void add_sources(xg_sim_loader *loader, xg_sim_operands *operands, xg_sim_type type,
                        int count) {
  for (int index = 0; index < count; index++)
    xg_sim_add_operand(operands, xg_sim_read_next(loader, type));
  operands->items[0] = xg_sim_read_next(loader, XG_SIM_B32);
}

static void read_barrier(xg_sim_loader *loader, xg_sim_form form, xg_sim_operands *operands) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_operand *items = operands->items;
  operands->count = 5;
  if (form.mode) {
    items[3] = xg_sim_read_result(loader, form.type, false);
    xg_sim_expect(lexer, ",");
  }
  items[1] = xg_sim_read_source(loader, XG_SIM_U32, false);
  items[2] = xg_sim_constant(loader, 0, 32);
  if (!form.mode && !(form.flags & XG_SIM_ARRIVE) && !xg_sim_token_is(lexer->token, ",")) return;
  xg_sim_expect(lexer, ",");
  bool has_count = !form.mode || (!xg_sim_token_is(lexer->token, "!") &&
                                  xg_sim_next_register_type(loader) != XG_SIM_PRED);
  if (has_count) items[2] = xg_sim_read_source(loader, XG_SIM_U32, false);
  if (form.mode)
    items[4] = has_count ? xg_sim_read_next(loader, XG_SIM_PRED)
                         : xg_sim_read_source(loader, XG_SIM_PRED, false);
}

static int64_t read_tiles(xg_sim_loader *loader, xg_sim_form form, bool loads,
                          xg_sim_operands *operands) {
  int64_t offset = 0;
  operands->count = 2;
  if (!loads) operands->items[1] = xg_sim_read_address(loader, &form.space, &offset);
  if (loads) xg_sim_read_vector(loader, XG_SIM_B32, form.count, true, operands);
  xg_sim_expect(&loader->lexer, ",");
  if (loads) operands->items[1] = xg_sim_read_address(loader, &form.space, &offset);
  if (!loads) xg_sim_read_vector(loader, XG_SIM_B32, form.count, false, operands);
  return offset;
}

static void read_product(xg_sim_loader *loader, xg_sim_form form, xg_sim_operands *operands) {
  xg_sim_type type = form.type == XG_SIM_F64 ? XG_SIM_F64 : XG_SIM_B32;
  int accumulators = xg_sim_accumulator_registers(form), depth_tiles = xg_sim_depth_tiles(form);
  const int counts[] = {accumulators, form.rows / 8 * depth_tiles, depth_tiles, accumulators};
  for (int matrix = 0; matrix < XG_LENGTH(counts); matrix++) {
    if (matrix > 0) xg_sim_expect(&loader->lexer, ",");
    xg_sim_read_vector(loader, type, counts[matrix], matrix == 0, operands);
  }
}

static xg_sim_action read_exchange(xg_sim_loader *loader, xg_sim_syntax syntax, xg_sim_form form,
                                   xg_sim_operands *operands) {
  switch (syntax) {
    case XG_SIM_SYNTAX_SHUFFLE:
      add_results(loader, operands);
      add_sources(loader, operands, XG_SIM_B32, 3);
      return XG_SIM_SHUFFLE;
    case XG_SIM_SYNTAX_MATCH:
      add_results(loader, operands);
      add_sources(loader, operands, form.type, 1);
      return XG_SIM_MATCH;
    case XG_SIM_SYNTAX_VOTE:
      add_result(loader, operands, form.type);
      add_sources(loader, operands, XG_SIM_PRED, 1);
      return XG_SIM_VOTE;
    case XG_SIM_SYNTAX_REDUCE:
      add_result(loader, operands, form.type);
      add_sources(loader, operands, form.type, 1);
      return XG_SIM_REDUCE;
    case XG_SIM_SYNTAX_MOVE_MATRIX:
      add_result(loader, operands, XG_SIM_B32);
      xg_sim_add_operand(operands, xg_sim_read_next(loader, XG_SIM_B32));
      return XG_SIM_MOVE_MATRIX;
    case XG_SIM_SYNTAX_MULTIPLY_MATRIX:
      read_product(loader, form, operands);
      return XG_SIM_MULTIPLY_MATRIX;
    case XG_SIM_SYNTAX_ELECT:
      add_results(loader, operands);
      add_sources(loader, operands, XG_SIM_B32, 0);
      return XG_SIM_ELECT;
    case XG_SIM_SYNTAX_CLUSTER_BARRIER:
      return form.flags & XG_SIM_ARRIVE ? XG_SIM_CLUSTER_ARRIVE : XG_SIM_CLUSTER_WAIT;
    case XG_SIM_SYNTAX_BARRIER: read_barrier(loader, form, operands); return XG_SIM_BARRIER;
    case XG_SIM_SYNTAX_WARP_BARRIER:
      operands->items[0] = xg_sim_read_source(loader, XG_SIM_B32, false);
      return XG_SIM_WARP_BARRIER;
    default:
      operands->items[0] = xg_sim_read_result(loader, XG_SIM_B32, false);
      return XG_SIM_ACTIVE_MASK;
  }
}

void xg_sim_decode_collective(xg_sim_loader *loader, const xg_sim_opcode *opcode,
                              xg_sim_token spelling) {
  xg_sim_form form = opcode->form;
  xg_sim_operands operands = {{xg_sim_constant(loader, XG_SIM_ALL_LANES, 32)}, 1};
  int64_t offset = 0;
  xg_sim_action action;
  if (opcode->syntax == XG_SIM_SYNTAX_LOAD_MATRIX || opcode->syntax == XG_SIM_SYNTAX_STORE_MATRIX) {
    action = opcode->syntax == XG_SIM_SYNTAX_LOAD_MATRIX ? XG_SIM_LOAD_MATRIX : XG_SIM_STORE_MATRIX;
    offset = read_tiles(loader, form, action == XG_SIM_LOAD_MATRIX, &operands);
  } else {
    action = read_exchange(loader, opcode->syntax, form, &operands);
  }
  // "bar" is short for "barrier.aligned".
  if (action == XG_SIM_BARRIER && spelling.text[3] == '.') form.flags |= XG_SIM_ALIGNED;
  xg_sim_instruction *instruction =
      xg_sim_as_main(loader, xg_sim_emit(loader, action, operands.items, operands.count));
  instruction->form = form;
  instruction->immediate = offset;
}
