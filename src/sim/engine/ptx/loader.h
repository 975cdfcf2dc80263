// The state of loading one module. A first pass records its variables and where each function is.
// Then each kernel is decoded from the text, and with it each function that it calls, in place.
#ifndef XG_SIM_ENGINE_PTX_LOADER_H
#define XG_SIM_ENGINE_PTX_LOADER_H

#include "core/base/map.h"
#include "sim/engine/ptx/forms.h"
#include "sim/engine/ptx/lexer.h"

typedef enum { XG_SIM_REGISTER, XG_SIM_VARIABLE, XG_SIM_LABEL, XG_SIM_FUNCTION } xg_sim_symbol_kind;

typedef struct {
  xg_sim_symbol_kind kind;
  xg_sim_token name;

  xg_sim_type type;
  bool is_numbered;  // As in %r<9>.
  uint32_t register_count;
  xg_sim_operand *registers;  // Each is given its rows when first used.

  xg_sim_space space;
  bool is_external;
  uint32_t alignment;
  uint64_t size, address;
  int placed_in;  // The number of the kernel for which a shared variable has its address.

  int position;        // Of a label.
  xg_sim_token place;  // Where a function's header is, or a label's list of branch targets.
  bool has_body, is_being_inlined;
} xg_sim_symbol;

typedef struct xg_sim_names {
  struct xg_sim_names *outer;
  xg_map symbols;
  xg_map numbered;  // Registers such as %r<9>, by their prefix.
} xg_sim_names;

// A branch whose label may be yet to come.
typedef struct {
  int position;
  xg_sim_token label;
  const xg_sim_names *names;
} xg_sim_jump;

typedef XG_VECTOR(xg_sim_variable) xg_sim_variable_vector;

enum { XG_SIM_TEMPORARIES = 8 };

// The kernel that is being decoded.
typedef struct {
  xg_arena arena;
  int number;  // From 1.
  xg_sim_kernel *kernel;
  xg_sim_program *program;
  XG_VECTOR(xg_sim_instruction) instructions;
  XG_VECTOR(xg_sim_jump) jumps;
  xg_sim_variable_vector variables[XG_SIM_PARAMETER + 1];
  xg_map declared;  // By place in the text, so that a function has one set of registers.
  xg_sim_operand carry, temporaries[XG_SIM_TEMPORARIES];
  int temporaries_used;    // By this statement.
  int depth;               // Of braces and calls.
  xg_int_vector *returns;  // The branches out of the function being inlined; NULL in the kernel.
  xg_sim_instruction statement;  // The guard, line, form and weight of the one being decoded.
  bool forbids_unrolling;        // Of the loop that the next instruction heads.
} xg_sim_decoding;

struct xg_sim_module {
  xg_arena arena;
  xg_sim_memory *memory;
  xg_map kernels, variables;
  XG_VECTOR(uint64_t) allocations;
};

typedef struct {
  xg_sim_lexer lexer;
  xg_sim_module *module;
  xg_arena arena;  // For the load.
  int architecture, ptx;
  bool is_architecture_specific;
  xg_sim_names globals, *names;
  xg_map opcodes;
  xg_map constant_rows;
  XG_VECTOR(uint64_t) constants;
  xg_sim_decoding decoding;
} xg_sim_loader;

// Declarations.
xg_sim_symbol *xg_sim_find_symbol(const xg_sim_names *names, xg_sim_token name);
void xg_sim_bind(xg_sim_loader *loader, xg_sim_token name, xg_sim_symbol *symbol);
// Reads what follows a state space up to a name and its dimensions, and binds nothing.
xg_sim_symbol xg_sim_read_variable(xg_sim_loader *loader, xg_sim_space space);
// Reads a declaration, without its semicolon, if one comes next.
bool xg_sim_read_declaration(xg_sim_loader *loader, bool is_external);
// Gives a variable in shared, local or parameter space an address in this kernel.
void xg_sim_place_variable(xg_sim_loader *loader, xg_sim_symbol *variable);
xg_sim_operand xg_sim_new_register(xg_sim_loader *loader, int bits);

// Operands. A register must have the width of the type, or at least that if `may_be_wider`.
typedef struct {
  xg_sim_operand items[XG_SIM_WGMMA_SUMS + 128];
  int count;
} xg_sim_operands;

void xg_sim_add_operand(xg_sim_operands *operands, xg_sim_operand operand);
xg_sim_operand xg_sim_constant(xg_sim_loader *loader, uint64_t value, int bits);
xg_sim_operand xg_sim_temporary(xg_sim_loader *loader, int bits);  // For one statement.
uint64_t xg_sim_read_constant(xg_sim_loader *loader, xg_sim_type type);
xg_sim_type xg_sim_next_register_type(const xg_sim_loader *loader);  // Or XG_SIM_NO_TYPE.
xg_sim_operand xg_sim_read_result(xg_sim_loader *loader, xg_sim_type type, bool may_be_wider);
xg_sim_operand xg_sim_read_source(xg_sim_loader *loader, xg_sim_type type, bool may_be_wider);
// The same after a comma.
xg_sim_operand xg_sim_read_next(xg_sim_loader *loader, xg_sim_type type);
// Appends one operand, or `count` in braces. A .b128 register is appended as two of 64 bits.
void xg_sim_read_vector(xg_sim_loader *loader, xg_sim_type type, int count, bool are_results,
                        xg_sim_operands *operands);
// Reads "[base+offset]". A call's parameter changes the space to local.
xg_sim_operand xg_sim_read_address(xg_sim_loader *loader, uint8_t *space, int64_t *out_offset);
// The same, with the offset added in.
xg_sim_operand xg_sim_read_whole_address(xg_sim_loader *loader, xg_sim_space space);

// Emitting. Instructions take their guard, line and form from the statement. The result is valid
// until the next one. A statement has one main instruction, which alone is counted.
xg_sim_instruction *xg_sim_emit(xg_sim_loader *loader, xg_sim_action action,
                                const xg_sim_operand *operands, int count);
xg_sim_instruction *xg_sim_emit_operation(xg_sim_loader *loader, xg_sim_operation operation,
                                          xg_sim_form form, const xg_sim_operand operands[5]);
xg_sim_instruction *xg_sim_as_main(xg_sim_loader *loader, xg_sim_instruction *instruction);
xg_sim_instruction *xg_sim_emit_move(xg_sim_loader *loader, xg_sim_operand result,
                                     xg_sim_operand source);

// Each reads the operands of some kinds of statement, and emits it.
typedef void xg_sim_decoder(xg_sim_loader *loader, const xg_sim_opcode *opcode,
                            xg_sim_token spelling);
xg_sim_decoder xg_sim_decode_arithmetic, xg_sim_decode_memory, xg_sim_decode_collective;
xg_sim_decoder xg_sim_decode_asynchronous;

void xg_sim_require_target(xg_sim_loader *loader, xg_sim_token what, int architecture, int ptx);
// Reads the body of a kernel, and completes its program but for the constants.
void xg_sim_decode_body(xg_sim_loader *loader);
// Sets what only the whole program shows: ranks, and the loads that are guesses.
void xg_sim_analyze(xg_arena *arena, xg_sim_instruction *instructions, int count);

#endif
