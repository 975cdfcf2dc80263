// A section is a set of instructions that one group of thread blocks computes together. A kernel
// is one section, or several independent ones side by side.
//
// Configuring a section is both the legality check and the cost model of fusion. Each kernel family
// (see family.h) proposes how threads would walk the roots; *demands* then spread from the roots
// to the inputs, and say at which indices each instruction is needed and how often. The cheapest
// proposal is the *choice*. Fusion makes it on the unfused graph, and outlining builds the section
// that it stands for, once, on the fusion's body.
#ifndef XG_GPU_KERNELS_ANALYSIS_SECTION_H
#define XG_GPU_KERNELS_ANALYSIS_SECTION_H

#include "gpu/cost/kernel.h"
#include "gpu/indexing/index.h"

enum { XG_BLOCK_THREADS = 256 };  // Sections can share a kernel if their blocks are equally large.

enum { XG_MAX_LANES = 16 };

typedef struct {
  xg_index index;
  double executions;     // Over the whole launch.
  xg_expression offset;  // Of the index, once xg_demanded_offset has worked it out.
  // Private to the spreading of demands.
  xg_list scopes;      // The branches that need it (scopes.h).
  double taken_share;  // Of the executions, those that such branches would not skip.
  uint64_t loops;      // The tags of the rolled loops around it.
} xg_demand;

typedef struct xg_node xg_node;
typedef XG_VECTOR(xg_node *) xg_node_vector;

struct xg_node {
  const xg_instruction *instruction;
  int position;  // In the section's nodes.
  int user_count;
  bool is_input;  // Read from memory, not computed here.
  bool is_root;   // Written to memory.
  bool is_hero;   // Computed by the family, not element by element.
  // Of a serial fold: its loop holds another that is the same on every trip. LLVM hoists no loops,
  // so the first trip comes before the loop, which then finds that result at hand.
  bool peels_first_trip;
  int stage;   // How many heroes lie on the longest path to it, itself included.
  int buffer;  // Of an input or root: its place among the section's buffers.
  XG_VECTOR(xg_demand) demands;
  double reach;  // At most this many distinct elements are read, or written in place.

  bool is_writable;  // Of an input: updating it in place would not force a copy.
  // The rest is for roots.
  xg_node *updates;      // The input whose buffer it changes in place, or NULL.
  bool leaves_padding;   // It is a pad, whose padding the family stores apart.
  xg_expression offset;  // Where it is stored, in the variables of the analysis.
  // Each element is stored by the one thread that reads inputs at `offset`, after those reads.
  bool may_overwrite;
};

typedef struct xg_family xg_family;

// Which proposal won.
typedef struct {
  const xg_family *family;
  int variant;
  int root_count;
  bool updates_in_place;
} xg_section_choice;

typedef struct {
  xg_arena *arena;
  const xg_target *target;
  xg_algebra algebra;
  xg_node *nodes;  // Inputs and members; operands come before their users.
  int node_count;
  xg_node_vector inputs, roots, heroes;

  const xg_family *family;
  int variant;
  bool updates_in_place;

  // What the family sets.
  void *config;  // Of a type of its own.
  int64_t blocks, threads;
  int64_t scratch_bytes;  // Global memory, undefined at launch.
  int64_t counter_bytes;  // Global memory that is zero at launch, and that the kernel leaves zero.
  bool is_cancellable;    // It may run for long, so it reads the device's cancellation flag.
  bool is_cooperative;    // Its blocks wait for one another. It must have its kernel to itself.
  int cluster_blocks;     // Or only those of a cluster of so many do. Likewise.
  int64_t shared_bytes;   // At most this much shared memory. Only general families must say.
  int resident_blocks;    // How many blocks must fit a multiprocessor at once, or zero.
  int registers;          // Roughly, of a thread. Zero if they follow from its copies.
  int copies;             // How often the code of a member is repeated: lanes times unrolling.
  XG_VECTOR(xg_plan_tensor_map) tensor_maps;  // Parameters of its kernel, which it has to itself.
  // Over how many values of the fast and the slow variable a thread keeps what ignores them.
  double fast_sharing, slow_sharing;
  // Work of the family's own, beyond evaluating members: added to what demands show.
  double extra_bytes, extra_operations, extra_seconds;
  double overlapped_seconds;  // Of tensor cores or atomics, which run beside everything else.
  double tensor_operations;   // Only for reports.
  int64_t extra_weight;       // Its code, where that is more than xg_section_weight assumes.
  double serial_steps;        // Dependent trips to memory that one thread makes.

  // What the analysis finds.
  int64_t code_size;  // Operations emitted for one lane.
  // Concatenate, pad and dynamic-update-slice compute every operand that they may need and select
  // one, because branches would repeat too much code.
  bool is_branch_free;
  double operations, needed_operations;
  xg_kernel_usage usage;
  xg_step_cost cost;

  struct xg_section_lookup *lookup;
  struct xg_demand_state *demand_state;
} xg_section;

typedef struct {
  xg_instruction_vector members;  // Operands before users. Whatever else they use is an input.
  xg_instruction_vector roots;    // Arrays.
  const bool *writable;           // By instruction id, for inputs.
} xg_section_outline;

// A product is fused into the sum that alone uses it, unless it is stored, which goes by id. That
// is decided once for a whole computation, so every copy of the sum rounds alike.
void xg_contract_products(const xg_computation *computation, const bool *is_stored);
// Whether some family can compute the instruction.
bool xg_is_fusible(const xg_instruction *instruction);
// The cheapest way to run the members as one section, or NULL if no family can.
xg_section *xg_choose_section(xg_arena *arena, const xg_target *target, xg_section_outline outline);
// Only the nodes, for a family whose hero holds sections of its own to make demands on.
xg_section *xg_start_section(xg_arena *arena, const xg_target *target, xg_section_outline outline);
xg_section_choice xg_choice_of(const xg_section *section);
// The section for a choice that was made on members of the same dataflow.
xg_section *xg_build_section(xg_arena *arena, const xg_target *target, xg_section_outline outline,
                             xg_section_choice choice);

xg_node *xg_node_of(const xg_section *section, const xg_instruction *instruction);
static inline xg_node *xg_operand_node(const xg_section *section, const xg_node *node,
                                       int operand) {
  return xg_node_of(section, node->instruction->operands[operand]);
}
// What a thread computes of a root: the root itself, the update of one that is in place, or the
// operand of one that leaves its padding.
const xg_instruction *xg_stored_value(const xg_node *root);
static inline int64_t xg_stored_count(const xg_node *root) {
  return xg_element_count(xg_stored_value(root)->shape);
}
// Whether a branch around the operand of a pad or the update of a dynamic-update-slice pays. Loads
// are not issued across it, so it must skip a good part of the work: a quarter, by judgement.
static inline bool xg_is_worth_a_branch(const xg_instruction *whole, const xg_instruction *part) {
  return xg_element_count(part->shape) <= xg_element_count(whole->shape) / 4 * 3;
}
// The input that an instruction is, perhaps reshaped; otherwise NULL.
xg_node *xg_input_behind_reshapes(const xg_section *section, const xg_instruction *instruction);
// The input that an instruction is a view of (see xg_is_view); otherwise NULL.
xg_node *xg_input_behind_views(const xg_section *section, const xg_instruction *instruction);
// Whether the root may take the input's buffer.
bool xg_may_share_buffer(xg_section *section, const xg_node *root, const xg_node *input);

#endif
