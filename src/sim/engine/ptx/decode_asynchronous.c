// Decodes mbarriers, bulk copies and what warpgroups do.
#include "sim/engine/ptx/loader.h"

static bool says(xg_sim_token spelling, const char *word) {
  return xg_sim_has_word(spelling.text, spelling.length, word);
}

static xg_sim_instruction *emit(xg_sim_loader *loader, xg_sim_action action, xg_sim_form form,
                                const xg_sim_operands *operands) {
  xg_sim_instruction *instruction =
      xg_sim_as_main(loader, xg_sim_emit(loader, action, operands->items, operands->count));
  instruction->form = form;
  return instruction;
}

static xg_sim_operand read_next_address(xg_sim_loader *loader, xg_sim_space space) {
  xg_sim_expect(&loader->lexer, ",");
  return xg_sim_read_whole_address(loader, space);
}

static void decode_arrival(xg_sim_loader *loader, xg_sim_form form, xg_sim_token spelling) {
  xg_sim_operand zero = xg_sim_constant(loader, 0, 32), one = xg_sim_constant(loader, 1, 32);
  xg_sim_operands operands = {{0, xg_sim_read_result(loader, XG_SIM_B64, false), one, zero, zero},
                              5};
  operands.items[0] = read_next_address(loader, form.space);
  if (says(spelling, "expect_tx"))
    operands.items[3] = xg_sim_read_next(loader, XG_SIM_U32);
  else if (xg_sim_token_is(loader->lexer.token, ","))
    operands.items[2] = xg_sim_read_next(loader, XG_SIM_U32);
  if (operands.items[1] && form.flags & XG_SIM_IN_CLUSTER)
    xg_sim_refuse(&loader->lexer, "an arrival at an mbarrier of the cluster has no result");
  if (!operands.items[1] && !form.space) form.flags |= XG_SIM_IN_CLUSTER;
  if (says(spelling, "arrive_drop")) form.mode = XG_SIM_DEC;
  emit(loader, XG_SIM_MBARRIER_ARRIVE, form, &operands);
}

static void decode_wait(xg_sim_loader *loader, xg_sim_form form, xg_sim_token spelling) {
  xg_sim_operands operands = {{0, xg_sim_read_result(loader, XG_SIM_PRED, false)}, 3};
  operands.items[0] = read_next_address(loader, form.space);
  operands.items[2] = xg_sim_read_next(loader, says(spelling, "parity") ? XG_SIM_U32 : XG_SIM_B64);
  if (says(spelling, "try_wait") && xg_sim_token_is(loader->lexer.token, ","))
    xg_sim_read_next(loader, XG_SIM_U32);  // How long to try.
  emit(loader, XG_SIM_MBARRIER_WAIT, form, &operands);
}

// Those that begin with their address.
static void decode_mbarrier_update(xg_sim_loader *loader, xg_sim_form form, xg_sim_token spelling) {
  xg_sim_operand address = xg_sim_read_whole_address(loader, form.space);
  if (says(spelling, "inval")) {
    emit(loader, XG_SIM_MBARRIER_INVALIDATE, form, &(xg_sim_operands){{address}, 1});
    return;
  }
  xg_sim_operand count = xg_sim_read_next(loader, XG_SIM_U32),
                 zero = xg_sim_constant(loader, 0, 32);
  if (says(spelling, "init")) {
    emit(loader, XG_SIM_MBARRIER_INIT, form, &(xg_sim_operands){{address, count}, 2});
    return;
  }
  xg_sim_operands operands = {{address, XG_SIM_SINK, zero, zero, zero}, 5};
  operands.items[says(spelling, "expect_tx") ? 3 : 4] = count;
  form.flags |= XG_SIM_RELAXED | (form.space ? 0 : XG_SIM_IN_CLUSTER);
  emit(loader, XG_SIM_MBARRIER_ARRIVE, form, &operands);
}

static void decode_mbarrier(xg_sim_loader *loader, xg_sim_form form, xg_sim_token spelling) {
  if (says(spelling, "arrive") || says(spelling, "arrive_drop"))
    decode_arrival(loader, form, spelling);
  else if (says(spelling, "test_wait") || says(spelling, "try_wait"))
    decode_wait(loader, form, spelling);
  else
    decode_mbarrier_update(loader, form, spelling);
}

// Reads "[address]", or "[map, {coordinates}]".
static void read_global_side(xg_sim_loader *loader, xg_sim_form form, bool has_map,
                             xg_sim_operands *operands) {
  xg_sim_lexer *lexer = &loader->lexer;
  if (!has_map) {
    operands->items[XG_SIM_BULK_OTHER] = xg_sim_read_whole_address(loader, XG_SIM_GLOBAL);
    return;
  }
  if (form.flags & XG_SIM_IM2COL && form.count < 3)
    xg_sim_refuse(lexer, "im2col needs a tensor of at least 3 dimensions");
  xg_sim_expect(lexer, "[");
  operands->items[XG_SIM_BULK_OTHER] = xg_sim_read_source(loader, XG_SIM_U64, false);
  xg_sim_expect(lexer, ",");
  xg_sim_read_vector(loader, XG_SIM_S32, form.count, false, operands);
  xg_sim_expect(lexer, "]");
}

static void decode_bulk_copy(xg_sim_loader *loader, const xg_sim_opcode *opcode,
                             xg_sim_token spelling, xg_sim_action action) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_form form = opcode->form;
  form.space = XG_SIM_GLOBAL;
  bool has_map = says(spelling, "tensor"), stores = action == XG_SIM_BULK_STORE;
  xg_sim_operands operands = {.count = XG_SIM_BULK_COORDINATES};
  xg_sim_operand *items = operands.items;
  if (stores) read_global_side(loader, form, has_map, &operands);
  if (stores) xg_sim_expect(lexer, ",");
  items[XG_SIM_BULK_SHARED] = xg_sim_read_whole_address(loader, XG_SIM_SHARED);
  if (action == XG_SIM_BULK_FORWARD) {
    items[XG_SIM_BULK_OTHER] = read_next_address(loader, XG_SIM_SHARED);
  } else if (!stores) {
    xg_sim_expect(lexer, ",");
    read_global_side(loader, form, has_map, &operands);
  }
  if (!has_map) items[XG_SIM_BULK_BYTES] = xg_sim_read_next(loader, XG_SIM_U32);
  if (!stores) items[XG_SIM_BULK_MBARRIER] = read_next_address(loader, XG_SIM_SHARED);
  if (says(spelling, "im2col")) {
    xg_sim_expect(lexer, ",");
    xg_sim_read_vector(loader, XG_SIM_U16, form.count - 2, false, &operands);
  }
  if (says(spelling, "multicast::cluster"))
    items[XG_SIM_BULK_RECEIVERS] = xg_sim_read_next(loader, XG_SIM_U16);
  if (opcode->has_cache_policy) xg_sim_read_next(loader, XG_SIM_B64);
  emit(loader, action, form, &operands);
}

// Reads a constant that must be one of two, and returns whether it is the second.
static bool read_choice(xg_sim_loader *loader, int64_t first, int64_t second) {
  xg_sim_expect(&loader->lexer, ",");
  int64_t value = (int64_t)xg_sim_read_constant(loader, XG_SIM_S64);
  if (value != first && value != second)
    xg_sim_refuse(&loader->lexer, "a wgmma's scales are 1 or -1, and its transpositions 0 or 1");
  return value == second;
}

static int64_t read_wgmma_options(xg_sim_loader *loader, xg_sim_form form, bool a_is_shared) {
  if (form.type == XG_SIM_S32) return 0;
  bool negates_a = read_choice(loader, 1, -1);
  int64_t options = negates_a != read_choice(loader, 1, -1) ? XG_SIM_NEGATES : 0;
  if (xg_sim_bits(form.source_type) != 16) return options;
  if (a_is_shared && read_choice(loader, 0, 1)) options |= XG_SIM_TRANSPOSES_A;
  return options | (read_choice(loader, 0, 1) ? XG_SIM_TRANSPOSES_B : 0);
}

static void decode_wgmma(xg_sim_loader *loader, xg_sim_form form, xg_sim_operands *operands) {
  xg_sim_lexer *lexer = &loader->lexer;
  if (form.type == XG_SIM_S32 && form.column_tiles > 4 && form.column_tiles % 2)
    xg_sim_refuse(lexer, "over 32, the n of an integer wgmma must be a multiple of 16");
  operands->count = XG_SIM_WGMMA_SUMS;
  xg_sim_read_vector(loader, XG_SIM_B32, xg_sim_accumulator_registers(form), true, operands);
  xg_sim_expect(lexer, ",");
  int count = operands->count;
  bool a_is_shared = !xg_sim_token_is(lexer->token, "{");
  operands->count = a_is_shared ? XG_SIM_WGMMA_A_DESCRIPTOR : XG_SIM_WGMMA_A_REGISTERS;
  xg_sim_read_vector(loader, a_is_shared ? XG_SIM_B64 : XG_SIM_B32, a_is_shared ? 1 : 4, false,
                     operands);
  operands->count = count;
  operands->items[XG_SIM_WGMMA_B_DESCRIPTOR] = xg_sim_read_next(loader, XG_SIM_B64);
  operands->items[XG_SIM_WGMMA_ACCUMULATES] = xg_sim_read_next(loader, XG_SIM_PRED);
  int64_t options = read_wgmma_options(loader, form, a_is_shared);
  emit(loader, XG_SIM_WGMMA, form, operands)->immediate = options;
  loader->decoding.program->has_wgmma = true;
}

static void decode_warpgroup(xg_sim_loader *loader, const xg_sim_opcode *opcode,
                             xg_sim_token spelling) {
  xg_sim_lexer *lexer = &loader->lexer;
  bool sets_registers = opcode->syntax == XG_SIM_SYNTAX_SET_REGISTERS;
  if (!loader->is_architecture_specific || (loader->architecture != 90 && !sets_registers))
    xg_sim_refuse(lexer, "'%.*s' needs the target sm_90a", XG_SIM_SPELLING(spelling));
  xg_sim_operands operands = {{xg_sim_constant(loader, XG_SIM_ALL_LANES, 32)}, 1};
  if (opcode->syntax == XG_SIM_SYNTAX_WGMMA) {
    decode_wgmma(loader, opcode->form, &operands);
    return;
  }
  xg_sim_action action = sets_registers                                 ? XG_SIM_SET_REGISTERS
                         : opcode->syntax == XG_SIM_SYNTAX_WGMMA_FENCE  ? XG_SIM_WGMMA_FENCE
                         : opcode->syntax == XG_SIM_SYNTAX_WGMMA_COMMIT ? XG_SIM_WGMMA_COMMIT
                                                                        : XG_SIM_WGMMA_WAIT;
  uint32_t count = sets_registers || action == XG_SIM_WGMMA_WAIT ? xg_sim_expect_count(lexer) : 0;
  if (sets_registers && (count < 24 || count > 256 || count % 8))
    xg_sim_refuse(lexer, "setmaxnreg takes a multiple of 8 from 24 to 256, not %u", count);
  emit(loader, action, opcode->form, &operands)->immediate = count;
}

void xg_sim_decode_asynchronous(xg_sim_loader *loader, const xg_sim_opcode *opcode,
                                xg_sim_token spelling) {
  loader->decoding.program->is_asynchronous = true;
  xg_sim_form form = opcode->form;
  xg_sim_operands operands = {0};
  switch (opcode->syntax) {
    case XG_SIM_SYNTAX_MBARRIER: decode_mbarrier(loader, form, spelling); break;
    case XG_SIM_SYNTAX_MBARRIER_FENCE: emit(loader, XG_SIM_MBARRIER_FENCE, form, &operands); break;
    case XG_SIM_SYNTAX_MBARRIER_COPIES:
      xg_sim_add_operand(&operands, xg_sim_read_whole_address(loader, form.space));
      xg_sim_add_operand(&operands, xg_sim_constant(loader, says(spelling, "noinc"), 32));
      emit(loader, XG_SIM_MBARRIER_COPIES, form, &operands);
      break;
    case XG_SIM_SYNTAX_BULK_LOAD:
      decode_bulk_copy(loader, opcode, spelling, XG_SIM_BULK_LOAD);
      break;
    case XG_SIM_SYNTAX_BULK_STORE:
      decode_bulk_copy(loader, opcode, spelling, XG_SIM_BULK_STORE);
      break;
    case XG_SIM_SYNTAX_BULK_FORWARD:
      decode_bulk_copy(loader, opcode, spelling, XG_SIM_BULK_FORWARD);
      break;
    case XG_SIM_SYNTAX_BULK_COMMIT: emit(loader, XG_SIM_BULK_COMMIT, form, &operands); break;
    case XG_SIM_SYNTAX_BULK_WAIT:
      form.flags = says(spelling, "read") ? 0 : XG_SIM_ACQUIRE;
      emit(loader, XG_SIM_BULK_WAIT, form, &operands)->immediate =
          xg_sim_expect_count(&loader->lexer);
      break;
    default: decode_warpgroup(loader, opcode, spelling);
  }
}
