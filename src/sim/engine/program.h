// A decoded kernel. Calls are inlined, so a program is one array of instructions.
//
// Every value lives in rows of 32 words, one word for each lane of a warp: a 64-bit value in two
// adjacent rows, low half first, and a constant in rows that all warps share. A narrower value
// fills the low bits of its word (a predicate, bit 0), and whoever reads it ignores the rest.
#ifndef XG_SIM_ENGINE_PROGRAM_H
#define XG_SIM_ENGINE_PROGRAM_H

#include "sim/engine/arithmetic/operations.h"
#include "sim/engine/engine.h"

enum { XG_SIM_LANES = 32, XG_SIM_ROW_BYTES = 4 * XG_SIM_LANES };
#define XG_SIM_ALL_LANES UINT32_MAX

#define XG_SIM_EACH_LANE(lane, mask)                                           \
  for (uint32_t lane##s_left = (mask), (lane) = 0;                             \
       lane##s_left && ((lane) = (uint32_t)__builtin_ctz(lane##s_left), true); \
       lane##s_left &= lane##s_left - 1)

// The byte offset of a row, with these two bits added.
typedef uint32_t xg_sim_operand;
enum { XG_SIM_CONSTANT = 1, XG_SIM_WIDE = 2 };
enum { XG_SIM_SINK = 0, XG_SIM_SINK_ROWS = 2 };  // Takes the results that nothing wants.

// Where the variables of each state space begin. Nothing lies at 0, and gaps separate variables.
// Static shared variables go downward from the end of what a wgmma's descriptor can address.
enum {
  XG_SIM_DYNAMIC_SHARED_BASE = 1024,
  XG_SIM_SHARED_END = 256 * 1024,
  XG_SIM_RANK_SHIFT = 24,  // From this bit, mapa gives a shared address its block's rank plus one.
  XG_SIM_LOCAL_BASE = 16,
  XG_SIM_PARAMETER_BASE = 1 << 30,
};

// A generic address is a global one, or else the window of a space plus an address in that space.
static inline uint64_t xg_sim_window(xg_sim_space space) {
  return space <= XG_SIM_GLOBAL ? 0 : (uint64_t)(0xf0 + space) << 56;
}

static inline xg_sim_space xg_sim_space_of(uint64_t generic_address) {
  uint64_t space = (generic_address >> 56) - 0xf0;
  return space >= XG_SIM_SHARED && space <= XG_SIM_PARAMETER ? (xg_sim_space)space : XG_SIM_GLOBAL;
}

// The first ones come in threes, x to z. X(identifier, spelling, bits).
#define XG_SIM_SPECIAL_REGISTERS(X)                 \
  X(TID_X, "%tid.x", 32)                            \
  X(TID_Y, "%tid.y", 32)                            \
  X(TID_Z, "%tid.z", 32)                            \
  X(NTID_X, "%ntid.x", 32)                          \
  X(NTID_Y, "%ntid.y", 32)                          \
  X(NTID_Z, "%ntid.z", 32)                          \
  X(CTAID_X, "%ctaid.x", 32)                        \
  X(CTAID_Y, "%ctaid.y", 32)                        \
  X(CTAID_Z, "%ctaid.z", 32)                        \
  X(NCTAID_X, "%nctaid.x", 32)                      \
  X(NCTAID_Y, "%nctaid.y", 32)                      \
  X(NCTAID_Z, "%nctaid.z", 32)                      \
  X(CLUSTERID_X, "%clusterid.x", 32)                \
  X(CLUSTERID_Y, "%clusterid.y", 32)                \
  X(CLUSTERID_Z, "%clusterid.z", 32)                \
  X(NCLUSTERID_X, "%nclusterid.x", 32)              \
  X(NCLUSTERID_Y, "%nclusterid.y", 32)              \
  X(NCLUSTERID_Z, "%nclusterid.z", 32)              \
  X(CLUSTER_CTAID_X, "%cluster_ctaid.x", 32)        \
  X(CLUSTER_CTAID_Y, "%cluster_ctaid.y", 32)        \
  X(CLUSTER_CTAID_Z, "%cluster_ctaid.z", 32)        \
  X(CLUSTER_NCTAID_X, "%cluster_nctaid.x", 32)      \
  X(CLUSTER_NCTAID_Y, "%cluster_nctaid.y", 32)      \
  X(CLUSTER_NCTAID_Z, "%cluster_nctaid.z", 32)      \
  X(CLUSTER_CTARANK, "%cluster_ctarank", 32)        \
  X(CLUSTER_NCTARANK, "%cluster_nctarank", 32)      \
  X(IS_EXPLICIT_CLUSTER, "%is_explicit_cluster", 1) \
  X(LANEID, "%laneid", 32)                          \
  X(WARPID, "%warpid", 32)                          \
  X(SMID, "%smid", 32)                              \
  X(LANEMASK_EQ, "%lanemask_eq", 32)                \
  X(LANEMASK_LT, "%lanemask_lt", 32)                \
  X(LANEMASK_LE, "%lanemask_le", 32)                \
  X(LANEMASK_GT, "%lanemask_gt", 32)                \
  X(LANEMASK_GE, "%lanemask_ge", 32)                \
  X(DYNAMIC_SMEM_SIZE, "%dynamic_smem_size", 32)    \
  X(CLOCK, "%clock", 32)                            \
  X(CLOCK64, "%clock64", 64)                        \
  X(GLOBALTIMER, "%globaltimer", 64)
typedef enum { XG_SIM_SPECIAL_REGISTERS(XG_SIM_AS_TYPE) } xg_sim_special_register;

// With the operands that each takes. An address is an operand plus the instruction's `immediate`.
typedef enum {
  XG_SIM_COMPUTE,              // result, four sources
  XG_SIM_BRANCH,               // (to `immediate`)
  XG_SIM_BRANCH_INDEXED,       // index; followed by `immediate` branches, of which it picks one
  XG_SIM_EXIT,                 //
  XG_SIM_NOTHING,              //
  XG_SIM_TRAP,                 //
  XG_SIM_READ_SPECIAL,         // result (of special register `immediate`)
  XG_SIM_ACTIVE_MASK,          // result
  XG_SIM_LOAD,                 // address, results
  XG_SIM_STORE,                // address, values
  XG_SIM_ATOMIC,               // address, results, values, and for compare-and-swap the new values
  XG_SIM_FENCE,                //
  XG_SIM_ASYNC_COPY,           // source address, destination address, size, source size
  XG_SIM_ASYNC_COMMIT,         //
  XG_SIM_ASYNC_WAIT,           // (until at most `immediate` groups are pending)
  XG_SIM_SET_CONDITIONAL,      // handle, value
  XG_SIM_AWAIT_GRID,           // (the one before a dependent launch)
  XG_SIM_MAP_SHARED,           // result, address, rank
  XG_SIM_RANK_OF_SHARED,       // result, address
  XG_SIM_PROXY_FENCE,          // (for the form's space, or if that is generic for both)
  XG_SIM_BULK_LOAD,            // xg_sim_bulk_operands: to shared memory, from global,
  XG_SIM_BULK_STORE,           // from shared memory, to global,
  XG_SIM_BULK_FORWARD,         // and to another block's shared memory, from this one's
  XG_SIM_BULK_COMMIT,          //
  XG_SIM_BULK_WAIT,            // (as for cp.async, and with no XG_SIM_ACQUIRE only for the reads)
  XG_SIM_MBARRIER_FENCE,       // (after initializations)
  XG_SIM_MBARRIER_INIT,        // address, count
  XG_SIM_MBARRIER_INVALIDATE,  // address
  XG_SIM_MBARRIER_ARRIVE,      // address, result, count, bytes expected, bytes completed
  XG_SIM_MBARRIER_COPIES,      // address, count (that arrive after the thread's cp.async copies)
  XG_SIM_MBARRIER_WAIT,        // address, result, phase; the first that may stop its warp
  // From here on lanes meet: the first operand is the mask of those that must take part.
  XG_SIM_WARP_BARRIER,    //
  XG_SIM_CLUSTER_ARRIVE,  //
  XG_SIM_CLUSTER_WAIT,    //
  XG_SIM_SET_REGISTERS,   // (to `immediate` for each thread)
  XG_SIM_WGMMA,           // xg_sim_wgmma_operands
  XG_SIM_BARRIER,  // barrier, thread count or 0, result, predicate; the last that may stop its warp
  XG_SIM_SHUFFLE,  // result, predicate result, value, lane, bounds
  XG_SIM_VOTE,     // result, predicate
  XG_SIM_MATCH,    // result, predicate result, value
  XG_SIM_REDUCE,   // result, value
  XG_SIM_LOAD_MATRIX,      // address, results
  XG_SIM_STORE_MATRIX,     // address, values
  XG_SIM_MOVE_MATRIX,      // result, value
  XG_SIM_MULTIPLY_MATRIX,  // the registers of D, A, B and C
  XG_SIM_ELECT,            // result, predicate result
  XG_SIM_WGMMA_FENCE,      //
  XG_SIM_WGMMA_COMMIT,     //
  XG_SIM_WGMMA_WAIT,       // (until at most `immediate` groups are pending)
  XG_SIM_ACTION_COUNT,
} xg_sim_action;

// An operand that a bulk copy lacks is XG_SIM_SINK.
typedef enum {
  XG_SIM_BULK_SHARED,  // For a copy between blocks, the destination.
  XG_SIM_BULK_OTHER,   // The other address, or that of a tensor map.
  XG_SIM_BULK_MBARRIER,
  XG_SIM_BULK_RECEIVERS,    // A bit for each block of a multicast.
  XG_SIM_BULK_BYTES,        // If there is no tensor map.
  XG_SIM_BULK_COORDINATES,  // As many as the form counts, and then the offsets of an im2col load.
} xg_sim_bulk_operands;

typedef enum {
  XG_SIM_WGMMA_ACCUMULATES = 1,  // A predicate.
  XG_SIM_WGMMA_B_DESCRIPTOR,
  XG_SIM_WGMMA_A_DESCRIPTOR,  // Or XG_SIM_SINK, if the next four are not.
  XG_SIM_WGMMA_A_REGISTERS,
  XG_SIM_WGMMA_SUMS = XG_SIM_WGMMA_A_REGISTERS + 4,
} xg_sim_wgmma_operands;

// The bits of a wgmma's `immediate`.
enum { XG_SIM_NEGATES = 1, XG_SIM_TRANSPOSES_A = 2, XG_SIM_TRANSPOSES_B = 4 };

typedef struct xg_sim_instruction xg_sim_instruction;

// Computes the lanes of `mask`, and may write the others too. `result` may be one of the sources.
typedef void xg_sim_lanes_function(const xg_sim_instruction *instruction, uint32_t mask,
                                   uint32_t *result, const uint32_t *a, const uint32_t *b,
                                   const uint32_t *c, const uint32_t *d);

struct xg_sim_instruction {
  xg_sim_lanes_function *compute;
  const xg_sim_operand *operands;
  int64_t immediate;
  xg_sim_form form;
  xg_sim_operand guard;  // XG_SIM_SINK if there is none.
  int32_t rank;          // Of diverged lanes, those at the lowest rank run first.
  int32_t line;
  uint8_t action, operation, operand_count;
  bool guard_is_negated;
  bool is_counted;         // Of the instructions that one statement decodes to, only one is.
  bool heads_rolled_loop;  // It follows `.pragma "nounroll"`.
  uint8_t weight, arithmetic;
};

typedef struct {
  const char *name;
  xg_sim_range range;
} xg_sim_variable;

typedef struct {
  const xg_sim_variable *items;  // By address.
  int count;
  uint32_t begin;  // Of the first, in shared memory.
  uint32_t end;    // Past the last.
} xg_sim_variables;

typedef struct xg_sim_program {
  const xg_sim_instruction *instructions;
  int instruction_count;
  const uint32_t *constants;
  uint32_t register_bytes;
  xg_sim_variables variables[XG_SIM_PARAMETER + 1];  // For shared, local and parameter space.
  bool communicates;     // It has accesses through which one block could wait for another.
  bool is_asynchronous;  // It has some of the instructions of asynchronous/.
  bool has_wgmma;
} xg_sim_program;

// The operands that an instruction writes, which are always adjacent.
typedef struct {
  int first, count;
} xg_sim_results;
xg_sim_results xg_sim_results_of(const xg_sim_instruction *instruction);

// The fastest function for a form. It writes as many rows as the result of the operation has.
xg_sim_lanes_function *xg_sim_choose_lanes_function(xg_sim_operation operation, xg_sim_form form);
// Serves every form, and also extends a result to a register that is wider than its type.
xg_sim_lanes_function xg_sim_compute_each_lane;

#endif
