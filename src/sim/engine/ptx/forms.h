// The instruction set as a table: which words may follow each name, and from which target on.
#ifndef XG_SIM_ENGINE_PTX_FORMS_H
#define XG_SIM_ENGINE_PTX_FORMS_H

#include "sim/engine/program.h"

// How a statement's operands are written, where no operation's signature says it all.
typedef enum {
  XG_SIM_SYNTAX_MOVE = XG_SIM_OPERATION_COUNT,
  XG_SIM_SYNTAX_COMPARE,
  XG_SIM_SYNTAX_FIRST_ADD,  // These three begin a chain of carries.
  XG_SIM_SYNTAX_FIRST_SUBTRACT,
  XG_SIM_SYNTAX_FIRST_MULTIPLY_ADD,
  XG_SIM_SYNTAX_MIXED_ADD,  // These three take 16-bit floats and an f32.
  XG_SIM_SYNTAX_MIXED_SUBTRACT,
  XG_SIM_SYNTAX_MIXED_MULTIPLY_ADD,
  XG_SIM_SYNTAX_TO_GENERIC,
  XG_SIM_SYNTAX_FROM_GENERIC,
  XG_SIM_SYNTAX_LOAD,  // The first that concerns memory.
  XG_SIM_SYNTAX_STORE,
  XG_SIM_SYNTAX_ATOMIC,
  XG_SIM_SYNTAX_REDUCTION,
  XG_SIM_SYNTAX_SIGNALLING_ACCESS,
  XG_SIM_SYNTAX_MAP_SHARED,
  XG_SIM_SYNTAX_RANK_OF_SHARED,
  XG_SIM_SYNTAX_FENCE,
  XG_SIM_SYNTAX_PROXY_FENCE,
  XG_SIM_SYNTAX_ASYNC_COPY,
  XG_SIM_SYNTAX_ASYNC_COMMIT,
  XG_SIM_SYNTAX_ASYNC_WAIT,
  XG_SIM_SYNTAX_ASYNC_WAIT_ALL,
  XG_SIM_SYNTAX_WARP_BARRIER,  // The first that lanes do together.
  XG_SIM_SYNTAX_BARRIER,
  XG_SIM_SYNTAX_CLUSTER_BARRIER,
  XG_SIM_SYNTAX_ELECT,
  XG_SIM_SYNTAX_SHUFFLE,
  XG_SIM_SYNTAX_VOTE,
  XG_SIM_SYNTAX_MATCH,
  XG_SIM_SYNTAX_REDUCE,
  XG_SIM_SYNTAX_ACTIVE_MASK,
  XG_SIM_SYNTAX_LOAD_MATRIX,
  XG_SIM_SYNTAX_STORE_MATRIX,
  XG_SIM_SYNTAX_MOVE_MATRIX,
  XG_SIM_SYNTAX_MULTIPLY_MATRIX,
  XG_SIM_SYNTAX_MBARRIER,  // The first that asynchronous/ runs.
  XG_SIM_SYNTAX_MBARRIER_FENCE,
  XG_SIM_SYNTAX_MBARRIER_COPIES,
  XG_SIM_SYNTAX_BULK_LOAD,
  XG_SIM_SYNTAX_BULK_STORE,
  XG_SIM_SYNTAX_BULK_FORWARD,
  XG_SIM_SYNTAX_BULK_COMMIT,
  XG_SIM_SYNTAX_BULK_WAIT,
  XG_SIM_SYNTAX_SET_REGISTERS,
  XG_SIM_SYNTAX_WGMMA,
  XG_SIM_SYNTAX_WGMMA_FENCE,
  XG_SIM_SYNTAX_WGMMA_COMMIT,
  XG_SIM_SYNTAX_WGMMA_WAIT,
  XG_SIM_SYNTAX_BRANCH,  // The first that concerns control.
  XG_SIM_SYNTAX_BRANCH_INDEXED,
  XG_SIM_SYNTAX_CALL,
  XG_SIM_SYNTAX_RETURN,
  XG_SIM_SYNTAX_EXIT,
  XG_SIM_SYNTAX_TRAP,
  XG_SIM_SYNTAX_AWAIT_GRID,
  XG_SIM_SYNTAX_HINT,  // Changes no result, so its operands are not read.
} xg_sim_syntax;

typedef struct {
  // The name, then groups of words with '|' between alternatives and '?' before an optional group.
  // Types must come in the pattern's order; other words may come in any. The shape of a wgmma is
  // "m64nN" and its depth.
  const char *pattern;
  uint8_t syntax;             // An xg_sim_operation or an xg_sim_syntax.
  uint8_t weight;             // Roughly how many machine instructions it takes.
  uint8_t architecture, ptx;  // The least that have it; zero for those that sm_75 has.
} xg_sim_pattern;

extern const xg_sim_pattern xg_sim_patterns[];
extern const int xg_sim_pattern_count;

typedef struct {
  xg_sim_form form;
  uint8_t syntax, weight, architecture, ptx;
  bool has_cache_policy;  // As a last operand.
} xg_sim_opcode;

// Fails if no pattern matches a spelling such as "add.rn.f32".
bool xg_sim_parse_opcode(const char *spelling, int length, xg_sim_opcode *out_opcode);
// Whether a spelling that parses has a word.
bool xg_sim_has_word(const char *spelling, int length, const char *wanted);
// XG_SIM_NO_TYPE if the word is not a type.
xg_sim_type xg_sim_type_named(const char *word, int length);

#endif
