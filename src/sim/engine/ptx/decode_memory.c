// Decodes loads, stores, atomics, fences and asynchronous copies.
#include "sim/engine/ptx/loader.h"

static void check_width(xg_sim_loader *loader, xg_sim_form form, xg_sim_token spelling) {
  int bytes = xg_sim_bytes(form.type) * form.count;
  bool is_for_256_bits = bytes > 16 || (form.count == 8 && !form.mode);
  if (!is_for_256_bits) return;
  if (bytes != 32 || form.space > XG_SIM_GLOBAL || form.type == XG_SIM_B128)
    xg_sim_refuse(&loader->lexer, "'%.*s' has no valid width", XG_SIM_SPELLING(spelling));
  xg_sim_require_target(loader, spelling, 100, 88);
}

static void emit_access(xg_sim_loader *loader, xg_sim_action action, xg_sim_form form,
                        const xg_sim_operands *operands, int64_t offset) {
  if (form.type == XG_SIM_B128) {
    form.type = XG_SIM_B64;
    form.count = 2;
  }
  if (form.space > XG_SIM_SHARED) form.scope = XG_SIM_WEAK;  // No other thread can be there.
  if (form.scope && action != XG_SIM_STORE && operands->items[1] != XG_SIM_SINK)
    loader->decoding.program->communicates = true;
  xg_sim_instruction *instruction =
      xg_sim_as_main(loader, xg_sim_emit(loader, action, operands->items, operands->count));
  instruction->form = form;
  instruction->immediate = offset;
  if (action == XG_SIM_ATOMIC && xg_sim_is_float(form.type))
    instruction->arithmetic = (uint8_t)(form.count * (xg_sim_is_pair(form.type) ? 2 : 1));
}

// All are "[results,] address [, values [, more values]]", with the address stored first.
static void decode_access(xg_sim_loader *loader, xg_sim_syntax syntax, xg_sim_form form) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_operands operands = {.count = 1};
  if (syntax == XG_SIM_SYNTAX_LOAD || syntax == XG_SIM_SYNTAX_ATOMIC) {
    xg_sim_read_vector(loader, form.type, form.count, true, &operands);
    xg_sim_expect(lexer, ",");
  } else if (syntax == XG_SIM_SYNTAX_REDUCTION) {
    operands.count += form.count;
  }
  int64_t offset;
  operands.items[0] = xg_sim_read_address(loader, &form.space, &offset);
  for (int left = syntax == XG_SIM_SYNTAX_LOAD ? 0
                  : form.mode == XG_SIM_CAS    ? 2
                                               : 1;
       left > 0; left--) {
    xg_sim_expect(lexer, ",");
    xg_sim_read_vector(loader, form.type, form.count, false, &operands);
  }
  if (form.mode && !form.scope) form.scope = XG_SIM_GRID_SCOPE;
  xg_sim_action action = form.mode                      ? XG_SIM_ATOMIC
                         : syntax == XG_SIM_SYNTAX_LOAD ? XG_SIM_LOAD
                                                        : XG_SIM_STORE;
  emit_access(loader, action, form, &operands, offset);
}

// The source size, or a predicate that says to copy nothing.
static xg_sim_operand read_source_size(xg_sim_loader *loader, xg_sim_operand size) {
  if (xg_sim_next_register_type(loader) != XG_SIM_PRED)
    return xg_sim_read_source(loader, XG_SIM_U32, false);
  xg_sim_operand operands[5] = {xg_sim_temporary(loader, 32), xg_sim_constant(loader, 0, 32), size};
  operands[3] = xg_sim_read_source(loader, XG_SIM_PRED, false);
  xg_sim_emit_operation(loader, XG_SIM_OP_choose, (xg_sim_form){.type = XG_SIM_U32}, operands);
  return operands[0];
}

static void decode_async_copy(xg_sim_loader *loader, const xg_sim_opcode *opcode) {
  xg_sim_lexer *lexer = &loader->lexer;
  uint8_t global = XG_SIM_GLOBAL;
  int64_t offset;
  xg_sim_operand destination = xg_sim_read_whole_address(loader, XG_SIM_SHARED);
  xg_sim_expect(lexer, ",");
  xg_sim_operand operands[4] = {xg_sim_read_address(loader, &global, &offset), destination};
  xg_sim_expect(lexer, ",");
  uint32_t size = xg_sim_expect_count(lexer);
  if (size != 16 && (opcode->form.flags & XG_SIM_SKIPS_L1 || (size != 4 && size != 8)))
    xg_sim_refuse(lexer, "this cp.async cannot copy %u bytes", size);
  operands[2] = operands[3] = xg_sim_constant(loader, size, 32);
  xg_sim_token comma = lexer->token;
  if (xg_sim_accept(lexer, ",")) {
    if (opcode->has_cache_policy && xg_sim_bits(xg_sim_next_register_type(loader)) == 64)
      lexer->token = comma;
    else
      operands[3] = read_source_size(loader, operands[2]);
  }
  xg_sim_instruction *copy =
      xg_sim_as_main(loader, xg_sim_emit(loader, XG_SIM_ASYNC_COPY, operands, 4));
  copy->form.flags = opcode->form.flags & XG_SIM_SKIPS_L1;
  copy->immediate = offset;
}

// mapa, or getctarank.
static void decode_mapping(xg_sim_loader *loader, xg_sim_form form, bool maps) {
  xg_sim_operand operands[3] = {xg_sim_read_result(loader, maps ? form.type : XG_SIM_U32, false)};
  operands[1] = xg_sim_read_next(loader, form.type);
  if (maps) operands[2] = xg_sim_read_next(loader, XG_SIM_U32);
  xg_sim_action action = maps ? XG_SIM_MAP_SHARED : XG_SIM_RANK_OF_SHARED;
  xg_sim_as_main(loader, xg_sim_emit(loader, action, operands, 3))->form = form;
}

// st.async and red.async: an access, and then its bytes complete on an mbarrier.
static void decode_signalling_access(xg_sim_loader *loader, xg_sim_form form) {
  form.flags &= XG_SIM_IN_CLUSTER;
  form.scope = form.mode ? XG_SIM_CLUSTER_SCOPE : XG_SIM_WEAK;
  decode_access(loader, form.mode ? XG_SIM_SYNTAX_REDUCTION : XG_SIM_SYNTAX_STORE, form);
  xg_sim_expect(&loader->lexer, ",");
  xg_sim_operand zero = xg_sim_constant(loader, 0, 32);
  xg_sim_operand operands[] = {
      xg_sim_read_whole_address(loader, form.space), XG_SIM_SINK, zero, zero,
      xg_sim_constant(loader, (uint64_t)xg_sim_bytes(form.type) * form.count, 32)};
  xg_sim_emit(loader, XG_SIM_MBARRIER_ARRIVE, operands, XG_LENGTH(operands))->form =
      (xg_sim_form){.space = form.space, .flags = XG_SIM_IN_CLUSTER | XG_SIM_RELEASE};
  loader->decoding.program->is_asynchronous = true;
}

static xg_sim_instruction *emit_bare(xg_sim_loader *loader, xg_sim_action action) {
  return xg_sim_as_main(loader, xg_sim_emit(loader, action, NULL, 0));
}

void xg_sim_decode_memory(xg_sim_loader *loader, const xg_sim_opcode *opcode,
                          xg_sim_token spelling) {
  xg_sim_form form = opcode->form;
  switch (opcode->syntax) {
    case XG_SIM_SYNTAX_FENCE:
      if (!form.flags) form.flags = XG_SIM_ACQUIRE | XG_SIM_RELEASE;
      emit_bare(loader, XG_SIM_FENCE)->form = form;
      break;
    case XG_SIM_SYNTAX_PROXY_FENCE: emit_bare(loader, XG_SIM_PROXY_FENCE)->form = form; break;
    case XG_SIM_SYNTAX_MAP_SHARED: decode_mapping(loader, form, true); break;
    case XG_SIM_SYNTAX_RANK_OF_SHARED: decode_mapping(loader, form, false); break;
    case XG_SIM_SYNTAX_SIGNALLING_ACCESS:
      check_width(loader, form, spelling);
      decode_signalling_access(loader, form);
      break;
    case XG_SIM_SYNTAX_ASYNC_COPY: decode_async_copy(loader, opcode); break;
    case XG_SIM_SYNTAX_ASYNC_COMMIT: emit_bare(loader, XG_SIM_ASYNC_COMMIT); break;
    case XG_SIM_SYNTAX_ASYNC_WAIT:
      emit_bare(loader, XG_SIM_ASYNC_WAIT)->immediate = xg_sim_expect_count(&loader->lexer);
      break;
    case XG_SIM_SYNTAX_ASYNC_WAIT_ALL:
      xg_sim_emit(loader, XG_SIM_ASYNC_COMMIT, NULL, 0);
      emit_bare(loader, XG_SIM_ASYNC_WAIT);
      break;
    default: check_width(loader, form, spelling); decode_access(loader, opcode->syntax, form);
  }
  if (opcode->has_cache_policy && xg_sim_token_is(loader->lexer.token, ","))
    xg_sim_read_next(loader, XG_SIM_B64);
}
