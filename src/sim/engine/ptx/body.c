// Reads the statements of a body, and decodes control flow. A call is replaced by the callee's
// body, whose parameters name the caller's arguments. So no function may be recursive or indirect.
#include "sim/engine/ptx/loader.h"

enum { DEEPEST_NESTING = 200 };

typedef XG_VECTOR(xg_sim_symbol *) argument_vector;

static void read_block(xg_sim_loader *loader);

void xg_sim_require_target(xg_sim_loader *loader, xg_sim_token what, int architecture, int ptx) {
  if (architecture <= loader->architecture && ptx <= loader->ptx) return;
  loader->lexer.token = what;
  if (architecture > loader->architecture)
    xg_sim_refuse(&loader->lexer, "'%.*s' needs sm_%d, but the target is sm_%d",
                  XG_SIM_SPELLING(what), architecture, loader->architecture);
  xg_sim_refuse(&loader->lexer, "'%.*s' needs PTX %d.%d, but the module's version is %d.%d",
                XG_SIM_SPELLING(what), ptx / 10, ptx % 10, loader->ptx / 10, loader->ptx % 10);
}

static const xg_sim_opcode *find_opcode(xg_sim_loader *loader, xg_sim_token spelling) {
  void **slot =
      xg_map_slot(&loader->arena, &loader->opcodes, spelling.text, (size_t)spelling.length);
  if (*slot) return *slot;
  xg_sim_opcode *opcode = *slot = XG_NEW(&loader->arena, xg_sim_opcode);
  if (!xg_sim_parse_opcode(spelling.text, spelling.length, opcode)) {
    loader->lexer.token = spelling;
    xg_sim_refuse(&loader->lexer, "unknown instruction '%.*s'", XG_SIM_SPELLING(spelling));
  }
  xg_sim_require_target(loader, spelling, opcode->architecture, opcode->ptx);
  return opcode;
}

static xg_sim_instruction *emit_jump(xg_sim_loader *loader, xg_sim_token label) {
  xg_sim_decoding *decoding = &loader->decoding;
  XG_PUSH(&decoding->arena, &decoding->jumps,
          (xg_sim_jump){decoding->instructions.count, label, loader->names});
  return xg_sim_emit(loader, XG_SIM_BRANCH, NULL, 0);
}

// Turns the statement's guard into a branch past it, which `land_here` completes.
static void branch_unless_guard(xg_sim_loader *loader, xg_int_vector *branches) {
  xg_sim_decoding *decoding = &loader->decoding;
  if (!decoding->statement.guard) return;
  XG_PUSH(&decoding->arena, branches, decoding->instructions.count);
  xg_sim_emit(loader, XG_SIM_BRANCH, NULL, 0)->guard_is_negated ^= true;
  decoding->statement.guard = XG_SIM_SINK;
}

static void land_here(xg_sim_decoding *decoding, xg_int_vector branches) {
  for (int index = 0; index < branches.count; index++)
    decoding->instructions.items[branches.items[index]].immediate = decoding->instructions.count;
}

static void decode_indexed_branch(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_decoding *decoding = &loader->decoding;
  xg_int_vector skips = {0};
  branch_unless_guard(loader, &skips);
  xg_sim_operand index = xg_sim_read_source(loader, XG_SIM_U32, false);
  xg_sim_expect(lexer, ",");
  const xg_sim_symbol *list = xg_sim_find_symbol(loader->names, xg_sim_expect_name(lexer));
  if (!list || list->kind != XG_SIM_LABEL || !list->place.text)
    xg_sim_refuse(lexer, "brx.idx needs a list of branch targets that is declared before it");
  int position = decoding->instructions.count;
  xg_sim_as_main(loader, xg_sim_emit(loader, XG_SIM_BRANCH_INDEXED, &index, 1));
  xg_sim_token resume = lexer->token;
  lexer->token = list->place;
  do emit_jump(loader, xg_sim_expect_name(lexer));
  while (xg_sim_accept(lexer, ","));
  lexer->token = resume;
  decoding->instructions.items[position].immediate = decoding->instructions.count - position - 1;
  land_here(decoding, skips);
}

static void read_arguments(xg_sim_loader *loader, argument_vector *arguments) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_expect(lexer, "(");
  for (bool is_first = true; !xg_sim_accept(lexer, ")"); is_first = false) {
    if (!is_first) xg_sim_expect(lexer, ",");
    xg_sim_symbol *argument = xg_sim_find_symbol(loader->names, xg_sim_expect_name(lexer));
    if (!argument || argument->kind != XG_SIM_VARIABLE || argument->space != XG_SIM_LOCAL)
      xg_sim_refuse(lexer, "the arguments of a call must be .param variables");
    xg_sim_place_variable(loader, argument);
    XG_PUSH(&loader->decoding.arena, arguments, argument);
  }
}

static void bind_parameters(xg_sim_loader *loader, argument_vector arguments, int *bound) {
  xg_sim_lexer *lexer = &loader->lexer;
  if (!xg_sim_accept(lexer, "(")) return;
  for (bool is_first = true; !xg_sim_accept(lexer, ")"); is_first = false) {
    if (!is_first) xg_sim_expect(lexer, ",");
    xg_sim_expect(lexer, ".param");
    xg_sim_symbol parameter = xg_sim_read_variable(loader, XG_SIM_LOCAL);
    if (*bound == arguments.count || arguments.items[*bound]->size != parameter.size)
      xg_sim_refuse(lexer, "a call has no fitting argument for '%.*s'",
                    XG_SIM_SPELLING(parameter.name));
    xg_sim_bind(loader, parameter.name, arguments.items[(*bound)++]);
  }
}

static void inline_function(xg_sim_loader *loader, xg_sim_symbol *function,
                            argument_vector arguments) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_decoding *decoding = &loader->decoding;
  xg_sim_token resume = lexer->token;
  xg_sim_names *caller_names = loader->names;
  xg_int_vector *caller_returns = decoding->returns, returns = {0};
  lexer->token = function->place;
  loader->names = XG_NEW(&decoding->arena, xg_sim_names);
  loader->names->outer = &loader->globals;
  decoding->returns = &returns;
  function->is_being_inlined = true;

  int bound = 0;
  bind_parameters(loader, arguments, &bound);
  xg_sim_expect_name(lexer);
  bind_parameters(loader, arguments, &bound);
  if (bound != arguments.count)
    xg_sim_refuse(lexer, "a call has too many arguments for this function");
  xg_sim_accept(lexer, ".noreturn");
  read_block(loader);
  land_here(decoding, returns);

  function->is_being_inlined = false;
  decoding->returns = caller_returns;
  loader->names = caller_names;
  lexer->token = resume;
}

static xg_sim_operand load_argument(xg_sim_loader *loader, const xg_sim_symbol *argument,
                                    xg_sim_type type) {
  xg_sim_operand operands[] = {xg_sim_constant(loader, argument->address, 64),
                               xg_sim_temporary(loader, xg_sim_bits(type))};
  xg_sim_emit(loader, XG_SIM_LOAD, operands, 2)->form =
      (xg_sim_form){.type = type, .space = XG_SIM_LOCAL, .count = 1};
  return operands[1];
}

// The functions that the driver links in.
static void call_external(xg_sim_loader *loader, xg_sim_token name, argument_vector arguments) {
  if (xg_sim_token_is(name, "__assertfail")) {
    xg_sim_emit(loader, XG_SIM_TRAP, NULL, 0);
  } else if (xg_sim_token_is(name, "cudaGraphSetConditional") && arguments.count == 2) {
    xg_sim_operand operands[2] = {load_argument(loader, arguments.items[0], XG_SIM_B64)};
    operands[1] = load_argument(loader, arguments.items[1], XG_SIM_B32);
    xg_sim_emit(loader, XG_SIM_SET_CONDITIONAL, operands, 2);
    loader->decoding.kernel->sets_conditional = true;
  } else {
    xg_sim_refuse(&loader->lexer, "nothing defines the function '%.*s'", XG_SIM_SPELLING(name));
  }
}

static void decode_call(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  argument_vector arguments = {0};  // Results first.
  if (xg_sim_token_is(lexer->token, "(")) {
    read_arguments(loader, &arguments);
    xg_sim_expect(lexer, ",");
  }
  xg_sim_token name = xg_sim_expect_name(lexer);
  xg_sim_symbol *function = xg_sim_find_symbol(loader->names, name);
  if (!function || function->kind != XG_SIM_FUNCTION)
    xg_sim_refuse(lexer, "'%.*s' is no function; the simulator runs no indirect calls",
                  XG_SIM_SPELLING(name));
  if (function->is_being_inlined)
    xg_sim_refuse(lexer, "'%.*s' calls itself; the simulator runs no recursion",
                  XG_SIM_SPELLING(name));
  if (xg_sim_accept(lexer, ",")) read_arguments(loader, &arguments);
  xg_int_vector skips = {0};
  branch_unless_guard(loader, &skips);
  xg_sim_as_main(loader, xg_sim_emit(loader, XG_SIM_NOTHING, NULL, 0));
  if (function->has_body)
    inline_function(loader, function, arguments);
  else
    call_external(loader, name, arguments);
  land_here(&loader->decoding, skips);
}

static void decode_control(xg_sim_loader *loader, xg_sim_syntax syntax) {
  xg_sim_decoding *decoding = &loader->decoding;
  xg_sim_action action = XG_SIM_EXIT;
  switch (syntax) {
    case XG_SIM_SYNTAX_BRANCH:
      xg_sim_as_main(loader, emit_jump(loader, xg_sim_expect_name(&loader->lexer)));
      return;
    case XG_SIM_SYNTAX_BRANCH_INDEXED: decode_indexed_branch(loader); return;
    case XG_SIM_SYNTAX_CALL: decode_call(loader); return;
    case XG_SIM_SYNTAX_RETURN:
      if (!decoding->returns) break;
      XG_PUSH(&decoding->arena, decoding->returns, decoding->instructions.count);
      action = XG_SIM_BRANCH;
      break;
    case XG_SIM_SYNTAX_TRAP: action = XG_SIM_TRAP; break;
    case XG_SIM_SYNTAX_AWAIT_GRID: action = XG_SIM_AWAIT_GRID; break;
    case XG_SIM_SYNTAX_HINT:
      xg_sim_skip_statement(&loader->lexer);
      action = XG_SIM_NOTHING;
      break;
    default: break;
  }
  xg_sim_as_main(loader, xg_sim_emit(loader, action, NULL, 0));
}

static void read_label(xg_sim_loader *loader, xg_sim_token name) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_symbol *label = XG_NEW(&loader->decoding.arena, xg_sim_symbol);
  *label = (xg_sim_symbol){
      .kind = XG_SIM_LABEL, .name = name, .position = loader->decoding.instructions.count};
  xg_sim_bind(loader, name, label);
  if (!xg_sim_accept(lexer, ".branchtargets")) return;
  label->place = lexer->token;
  xg_sim_skip_statement(lexer);
  xg_sim_expect(lexer, ";");
}

static void read_instruction_or_label(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_decoding *decoding = &loader->decoding;
  xg_sim_instruction *statement = &decoding->statement;
  *statement = (xg_sim_instruction){.line = lexer->token.line};
  decoding->temporaries_used = 0;
  if (xg_sim_accept(lexer, "@")) {
    statement->guard_is_negated = xg_sim_accept(lexer, "!");
    statement->guard = xg_sim_read_result(loader, XG_SIM_PRED, false);
  }
  xg_sim_token spelling = xg_sim_expect_name(lexer);
  if (!statement->guard && xg_sim_accept(lexer, ":")) {
    read_label(loader, spelling);
    return;
  }
  const xg_sim_opcode *opcode = find_opcode(loader, spelling);
  statement->weight = opcode->weight;
  if (opcode->syntax >= XG_SIM_SYNTAX_BRANCH)
    decode_control(loader, opcode->syntax);
  else if (opcode->syntax >= XG_SIM_SYNTAX_MBARRIER)
    xg_sim_decode_asynchronous(loader, opcode, spelling);
  else if (opcode->syntax >= XG_SIM_SYNTAX_WARP_BARRIER)
    xg_sim_decode_collective(loader, opcode, spelling);
  else if (opcode->syntax >= XG_SIM_SYNTAX_LOAD)
    xg_sim_decode_memory(loader, opcode, spelling);
  else
    xg_sim_decode_arithmetic(loader, opcode, spelling);
  xg_sim_expect(lexer, ";");
}

static void read_directive(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  if (xg_sim_token_is(lexer->token, ".loc")) {
    xg_sim_skip_line(lexer);
    return;
  }
  if (xg_sim_accept(lexer, ".pragma")) {
    loader->decoding.forbids_unrolling |= xg_sim_token_is(lexer->token, "\"nounroll\"");
    xg_sim_skip_statement(lexer);
  } else if (!xg_sim_read_declaration(loader, xg_sim_accept(lexer, ".extern"))) {
    xg_sim_refuse(lexer, "unknown directive '%.*s'", XG_SIM_SPELLING(lexer->token));
  }
  xg_sim_expect(lexer, ";");
}

static void read_block(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_decoding *decoding = &loader->decoding;
  if (++decoding->depth > DEEPEST_NESTING)
    xg_sim_refuse(lexer, "braces and calls nest over %d deep", DEEPEST_NESTING);
  xg_sim_names *outer = loader->names;
  loader->names = XG_NEW(&decoding->arena, xg_sim_names);
  loader->names->outer = outer;
  xg_sim_expect(lexer, "{");
  while (!xg_sim_accept(lexer, "}")) {
    if (xg_sim_token_is(lexer->token, "{"))
      read_block(loader);
    else if (lexer->token.kind == XG_SIM_DIRECTIVE)
      read_directive(loader);
    else if (!xg_sim_accept(lexer, ";"))
      read_instruction_or_label(loader);
  }
  loader->names = outer;
  decoding->depth--;
}

static void resolve_jumps(xg_sim_loader *loader) {
  xg_sim_decoding *decoding = &loader->decoding;
  for (int index = 0; index < decoding->jumps.count; index++) {
    xg_sim_jump jump = decoding->jumps.items[index];
    const xg_sim_symbol *label = xg_sim_find_symbol(jump.names, jump.label);
    if (!label || label->kind != XG_SIM_LABEL) {
      loader->lexer.token = jump.label;
      xg_sim_refuse(&loader->lexer, "there is no label '%.*s'", XG_SIM_SPELLING(jump.label));
    }
    decoding->instructions.items[jump.position].immediate = label->position;
  }
}

void xg_sim_decode_body(xg_sim_loader *loader) {
  xg_sim_decoding *decoding = &loader->decoding;
  xg_sim_program *program = decoding->program;
  xg_arena *arena = &loader->module->arena;
  read_block(loader);
  decoding->statement = (xg_sim_instruction){.line = decoding->statement.line};
  xg_sim_emit(loader, XG_SIM_EXIT, NULL, 0);
  resolve_jumps(loader);
  xg_sim_analyze(&decoding->arena, decoding->instructions.items, decoding->instructions.count);
  program->instruction_count = decoding->instructions.count;
  program->instructions =
      XG_COPY_ARRAY(arena, decoding->instructions.items, decoding->instructions.count);
  for (int space = XG_SIM_SHARED; space <= XG_SIM_PARAMETER; space++) {
    xg_sim_variable_vector variables = decoding->variables[space];
    xg_sim_variable *sorted = XG_NEW_ARRAY(arena, xg_sim_variable, variables.count);
    for (int index = 0; index < variables.count; index++)
      sorted[space == XG_SIM_SHARED ? variables.count - 1 - index : index] = variables.items[index];
    program->variables[space].items = sorted;
    program->variables[space].count = variables.count;
  }
  // A swap of a word may read just past a variable.
  program->variables[XG_SIM_LOCAL].end =
      (uint32_t)xg_round_up(program->variables[XG_SIM_LOCAL].end, 8);
}
