// Names, registers and variables.
#include <string.h>

#include "sim/engine/ptx/loader.h"

enum { MOST_REGISTER_BYTES = 1 << 28, MOST_VARIABLE_BYTES = 1 << 24 };

static xg_arena *arena_for_names(xg_sim_loader *loader) {
  return loader->names == &loader->globals ? &loader->arena : &loader->decoding.arena;
}

xg_sim_symbol *xg_sim_find_symbol(const xg_sim_names *names, xg_sim_token name) {
  xg_sim_symbol *symbol = NULL;
  for (; names && !symbol; names = names->outer)
    symbol = xg_map_find(&names->symbols, name.text, (size_t)name.length);
  return symbol;
}

void xg_sim_bind(xg_sim_loader *loader, xg_sim_token name, xg_sim_symbol *symbol) {
  xg_map *map = symbol->is_numbered ? &loader->names->numbered : &loader->names->symbols;
  void **slot = xg_map_slot(arena_for_names(loader), map, name.text, (size_t)name.length);
  if (*slot || memchr(name.text, '.', (size_t)name.length)) {
    loader->lexer.token = name;
    xg_sim_refuse(&loader->lexer, *slot ? "'%.*s' is declared twice" : "'%.*s' is not a valid name",
                  XG_SIM_SPELLING(name));
  }
  *slot = symbol;
}

xg_sim_operand xg_sim_new_register(xg_sim_loader *loader, int bits) {
  uint32_t *used = &loader->decoding.program->register_bytes, offset = *used;
  *used += (uint32_t)xg_ceil_divide(bits, 32) * XG_SIM_ROW_BYTES;
  if (*used > MOST_REGISTER_BYTES)
    xg_sim_refuse(&loader->lexer, "the kernel has too many registers");
  return offset | (bits >= 64 ? XG_SIM_WIDE : 0);
}

static xg_sim_type read_type(xg_sim_lexer *lexer) {
  xg_sim_token token = lexer->token;
  xg_sim_type type = token.kind == XG_SIM_DIRECTIVE
                         ? xg_sim_type_named(token.text + 1, token.length - 1)
                         : XG_SIM_NO_TYPE;
  if (!type) xg_sim_refuse(lexer, "expected a scalar type, not '%.*s'", XG_SIM_SPELLING(token));
  xg_sim_advance(lexer);
  return type;
}

static uint32_t read_alignment(xg_sim_lexer *lexer) {
  uint32_t alignment = xg_sim_accept(lexer, ".align") ? xg_sim_expect_count(lexer) : 1;
  if (__builtin_popcount(alignment) != 1 || alignment > MOST_VARIABLE_BYTES)
    xg_sim_refuse(lexer, "%u is not a valid alignment", alignment);
  return alignment;
}

// An array with "[]" gets size 0.
static void read_name_and_dimensions(xg_sim_lexer *lexer, xg_sim_symbol *variable) {
  variable->name = xg_sim_expect_name(lexer);
  for (; xg_sim_accept(lexer, "["); xg_sim_expect(lexer, "]")) {
    uint32_t extent = xg_sim_token_is(lexer->token, "]") ? 0 : xg_sim_expect_count(lexer);
    if (variable->size > UINT32_MAX) xg_sim_refuse(lexer, "the array is too large");
    variable->size *= extent;
  }
}

xg_sim_symbol xg_sim_read_variable(xg_sim_loader *loader, xg_sim_space space) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_symbol variable = {
      .kind = XG_SIM_VARIABLE, .space = space, .alignment = read_alignment(lexer)};
  int elements = xg_sim_accept(lexer, ".v2") ? 2 : xg_sim_accept(lexer, ".v4") ? 4 : 1;
  variable.type = read_type(lexer);
  if (variable.type == XG_SIM_PRED) xg_sim_refuse(lexer, "only a register can be a predicate");
  variable.size = (uint64_t)xg_sim_bytes(variable.type) * (uint64_t)elements;
  variable.alignment = (uint32_t)xg_max(variable.alignment, (int64_t)variable.size);
  if (xg_sim_accept(lexer, ".ptr")) {  // What follows describes the memory pointed to.
    if (!xg_sim_token_is(lexer->token, ".align") && lexer->token.kind == XG_SIM_DIRECTIVE)
      xg_sim_advance(lexer);
    read_alignment(lexer);
  }
  read_name_and_dimensions(lexer, &variable);
  return variable;
}

// The gap after a variable makes an overrun fault. Each returns whether there was room.
// A shared variable keeps the banks that it has on a GPU, where `offset` bytes come before it.
static bool place_downward(xg_sim_variables *placed, xg_sim_symbol *variable, uint32_t offset) {
  enum { BANKS_BYTES = 128 };
  uint32_t skew = offset % BANKS_BYTES, room = BANKS_BYTES + skew;
  uint32_t grain =
      (uint32_t)xg_max(variable->alignment, offset ? BANKS_BYTES : XG_SIM_DYNAMIC_SHARED_BASE);
  if (XG_SIM_DYNAMIC_SHARED_BASE + variable->size + room + grain > placed->begin) return false;
  variable->address = placed->begin =
      ((placed->begin - room - (uint32_t)variable->size) & -grain) + skew;
  return true;
}

static bool place_upward(xg_sim_variables *placed, xg_sim_symbol *variable) {
  uint32_t gap = variable->space == XG_SIM_LOCAL ? XG_SIM_LOCAL_BASE : 0;
  variable->address = (uint64_t)xg_round_up(placed->end + gap, variable->alignment);
  placed->end = (uint32_t)(variable->address + variable->size);
  return variable->address % XG_SIM_PARAMETER_BASE + variable->size <= MOST_VARIABLE_BYTES;
}

void xg_sim_place_variable(xg_sim_loader *loader, xg_sim_symbol *variable) {
  xg_sim_decoding *decoding = &loader->decoding;
  xg_sim_space space = variable->space;
  if (variable->placed_in == decoding->number) return;
  variable->placed_in = decoding->number;
  if (space == XG_SIM_SHARED && variable->is_external) {
    variable->address = XG_SIM_DYNAMIC_SHARED_BASE;
    return;
  }
  xg_sim_variables *placed = &decoding->program->variables[space];
  uint32_t *total = space == XG_SIM_SHARED ? &decoding->kernel->static_shared_bytes
                                           : &decoding->kernel->local_bytes;
  uint32_t offset = (uint32_t)xg_round_up(*total, variable->alignment);
  if (!(space == XG_SIM_SHARED ? place_downward(placed, variable, offset)
                               : place_upward(placed, variable)))
    xg_sim_refuse(&loader->lexer, "there is no room for '%.*s'", XG_SIM_SPELLING(variable->name));
  if (space != XG_SIM_PARAMETER) *total = offset + (uint32_t)variable->size;
  char *name = xg_arena_allocate(&loader->module->arena, (size_t)variable->name.length + 1);
  memcpy(name, variable->name.text, (size_t)variable->name.length);
  XG_PUSH(&decoding->arena, &decoding->variables[space],
          (xg_sim_variable){name, {variable->address, variable->address + variable->size}});
}

// Binds the symbol that this place in the text declared before, if it did, or else a new one.
static xg_sim_symbol *declare(xg_sim_loader *loader, xg_sim_symbol symbol) {
  xg_arena *arena = arena_for_names(loader);
  void *fresh = NULL, **slot = &fresh;
  if (loader->names != &loader->globals)
    slot =
        xg_map_slot(arena, &loader->decoding.declared, &symbol.name.text, sizeof symbol.name.text);
  if (!*slot) *slot = xg_arena_copy(arena, &symbol, sizeof symbol);
  xg_sim_bind(loader, symbol.name, *slot);
  return *slot;
}

static void read_registers(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_type type = read_type(lexer);
  do {
    xg_sim_symbol symbol = {.kind = XG_SIM_REGISTER,
                            .name = xg_sim_expect_name(lexer),
                            .type = type,
                            .register_count = 1};
    symbol.is_numbered = xg_sim_accept(lexer, "<");
    if (symbol.is_numbered) {
      symbol.register_count = xg_sim_expect_count(lexer);
      xg_sim_expect(lexer, ">");
    }
    if (symbol.register_count > MOST_VARIABLE_BYTES) xg_sim_refuse(lexer, "too many registers");
    xg_sim_symbol *declared = declare(loader, symbol);
    if (!declared->registers)
      declared->registers =
          XG_NEW_ARRAY(&loader->decoding.arena, xg_sim_operand, symbol.register_count);
  } while (xg_sim_accept(lexer, ","));
}

typedef XG_VECTOR(uint64_t) value_vector;

// A number, or the address of an earlier variable.
static uint64_t read_initial_value(xg_sim_loader *loader, xg_sim_type type) {
  xg_sim_lexer *lexer = &loader->lexer;
  if (lexer->token.kind != XG_SIM_NAME) return xg_sim_read_constant(loader, type);
  bool is_generic = xg_sim_accept(lexer, "generic");
  if (is_generic) xg_sim_expect(lexer, "(");
  const xg_sim_symbol *symbol = xg_sim_find_symbol(loader->names, lexer->token);
  if (!symbol || symbol->kind != XG_SIM_VARIABLE || symbol->space != XG_SIM_GLOBAL)
    xg_sim_refuse(lexer, "'%.*s' is no global variable", XG_SIM_SPELLING(lexer->token));
  xg_sim_advance(lexer);
  if (is_generic) xg_sim_expect(lexer, ")");
  return symbol->address +
         (xg_sim_accept(lexer, "+") ? xg_sim_read_constant(loader, XG_SIM_S64) : 0);
}

static value_vector read_initializer(xg_sim_loader *loader, xg_sim_type type) {
  xg_sim_lexer *lexer = &loader->lexer;
  value_vector values = {0};
  int depth = 0;
  do {
    while (xg_sim_accept(lexer, "{")) depth++;
    if (!xg_sim_token_is(lexer->token, "}"))
      XG_PUSH(&loader->arena, &values, read_initial_value(loader, type));
    while (depth > 0 && xg_sim_accept(lexer, "}")) depth--;
  } while (depth > 0 && xg_sim_accept(lexer, ","));
  if (depth > 0) xg_sim_expect(lexer, "}");
  return values;
}

static void create_global(xg_sim_loader *loader, xg_sim_symbol *variable) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_module *module = loader->module;
  value_vector values = {0};
  if (xg_sim_accept(lexer, "=")) values = read_initializer(loader, variable->type);
  if (variable->address) return;  // Its function is being inlined again.
  size_t element_bytes = (size_t)xg_sim_bytes(variable->type),
         filled = (size_t)values.count * element_bytes;
  if (!variable->size) variable->size = filled;
  if (filled > variable->size || variable->is_external)
    xg_sim_refuse(
        lexer,
        variable->is_external ? "nothing defines '%.*s'" : "'%.*s' has too many initial values",
        XG_SIM_SPELLING(variable->name));
  variable->address = xg_sim_allocate(module->memory, variable->size);
  if (!variable->address)
    xg_sim_refuse_as(lexer, XG_SIM_FAULT_OUT_OF_MEMORY, "no memory for '%.*s'",
                     XG_SIM_SPELLING(variable->name));
  XG_PUSH(&module->arena, &module->allocations, variable->address);
  xg_sim_mark_written(module->memory, variable->address, variable->size);
  uint8_t *bytes = xg_sim_resolve(module->memory, variable->address, variable->size, NULL);
  for (int index = 0; index < values.count; index++)
    memcpy(bytes + (size_t)index * element_bytes, &values.items[index],
           (size_t)xg_min((int64_t)element_bytes, 8));
  xg_sim_range range = {variable->address, variable->address + variable->size};
  *xg_map_slot(&module->arena, &module->variables, variable->name.text,
               (size_t)variable->name.length) = xg_arena_copy(&module->arena, &range, sizeof range);
}

static xg_sim_space read_space(xg_sim_lexer *lexer, bool is_in_function) {
  if (xg_sim_accept(lexer, ".global") || xg_sim_accept(lexer, ".const")) return XG_SIM_GLOBAL;
  if (xg_sim_accept(lexer, ".shared")) return XG_SIM_SHARED;
  if (is_in_function && (xg_sim_accept(lexer, ".local") || xg_sim_accept(lexer, ".param")))
    return XG_SIM_LOCAL;
  return XG_SIM_GENERIC;
}

bool xg_sim_read_declaration(xg_sim_loader *loader, bool is_external) {
  xg_sim_lexer *lexer = &loader->lexer;
  bool is_in_function = loader->names != &loader->globals;
  if (is_in_function && xg_sim_accept(lexer, ".reg")) {
    read_registers(loader);
    return true;
  }
  xg_sim_space space = read_space(lexer, is_in_function);
  if (!space) return false;
  xg_sim_symbol symbol = xg_sim_read_variable(loader, space);
  symbol.is_external = is_external;
  xg_sim_symbol *variable = declare(loader, symbol);
  if (space == XG_SIM_GLOBAL) create_global(loader, variable);
  return true;
}
