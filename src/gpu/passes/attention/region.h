// A *region* is everything that has one element for each query and key: some *products*, and the
// *members* that elementwise operations, reshapes and transposes make of them. Only *folds* read
// it: sums, maxima and dots that consume all of its keys or all of its queries. Other operands of
// members are *sides*: masks, biases, and *statistics*, which derive from the region's reductions.
//
// Since no member has to exist in memory, each *launch* recomputes what its folds need.
#ifndef XG_GPU_PASSES_ATTENTION_REGION_H
#define XG_GPU_PASSES_ATTENTION_REGION_H

#include "gpu/kernels/attention/hero.h"
#include "gpu/passes/attention/axes.h"

// Attention and its gradient have seven. A mask of bits holds one for each.
enum { XG_MAX_REGION_FOLDS = 16 };

typedef struct xg_region xg_region;
typedef struct xg_fold xg_fold;

// What a value has to wait for.
typedef struct {
  unsigned folds;  // Of the region, by position.
  int depth;       // The largest of any other input.
} xg_needs;

// What the pass knows about an instruction, in the region that it last met it in.
typedef struct {
  const xg_region *region;
  xg_placement *placement;  // Of a member.
  xg_fold *fold;
  bool has_needs;
  xg_needs needs;
  xg_instruction *widened;  // A statistic, computed again in f32.
} xg_instruction_info;

// The computation as it was before the pass. All tables are by id.
typedef struct {
  xg_arena arena;
  const xg_target *target;
  xg_computation *computation;
  int count;
  xg_instruction_vector *users;
  int *depths;       // The most dots and reductions on a path to it, itself included.
  int *index_costs;  // Positive if it derives from an iota: the operations that this takes.
  bool *is_taken;    // Some region had it as a member, whether or not that was fused.
  xg_instruction_info *infos;
  xg_instruction **replacements;
} xg_attention_analysis;

typedef struct {
  xg_instruction *dot;
  xg_placed matrices[XG_ROLE_NONE];  // By role, the batch apart.
} xg_product;

// A *gate* is a select between a member and zero, by a side. It counts as a factor of one or zero.
typedef enum { XG_MULTIPLIES, XG_DIVIDES, XG_KEEPS_IF_TRUE, XG_KEEPS_IF_FALSE } xg_factor_kind;
typedef struct {
  xg_placed array;
  xg_factor_kind kind;
} xg_factor;

static inline bool xg_is_gate(xg_factor factor) { return factor.kind >= XG_KEEPS_IF_TRUE; }

typedef enum {
  XG_BELOW_MAXIMUM,    // The softmax's own.
  XG_OF_LOG_SOFTMAX,   // exp((scores - maximum) - log(sum))
  XG_BELOW_LOGSUMEXP,  // exp(scores - (log(sum) + maximum))
} xg_exponential_kind;

// A member that is a product of an exponential of the softmax's scores, other members and sides.
enum { XG_MAX_FACTORS = 8 };  // Twice what JAX's gradient has with dropout.
typedef struct {
  xg_exponential_kind exponential;
  bool is_negated, gates_exponential;
  bool has_factor_outside_gate;  // One that is not a constant, and whose NaN the gate lets through.
  int count;
  xg_factor factors[XG_MAX_FACTORS];  // Apart from the exponential.
} xg_monomial;

struct xg_fold {
  xg_instruction *instruction;  // NULL for a dot that only the pass wants.
  xg_instruction *weights;      // The member that it folds.
  xg_role folded;
  xg_placed matrix, result;  // Only a dot has a matrix.
  // A dot's kernel also does the reshapes, transposes, rounding and division that lead to this.
  xg_instruction *last;
  bool is_normalized;  // The softmax's dot, if the kernel divides it by the sum.
  // A sum that is computed from the softmax's dot instead, which is much less work.
  const xg_product *shortcut;
  // Of that sum, or of the softmax's own sum or dot: the factors that are left to apply.
  xg_monomial terms;

  xg_needs needs;
  int level;               // Above that of every fold that it needs.
  xg_instruction *output;  // What the launch gives for `last`. That of a reduction is f32.
};

typedef struct {
  xg_attention_kind kind;
  int count;
  xg_fold *folds[XG_MAX_FOLDS];
} xg_launch;

struct xg_region {
  xg_attention_analysis *analysis;
  xg_arena *arena;
  xg_axes axes;
  xg_instruction_vector members;
  int product_count, fold_count, launch_count;
  xg_product products[XG_MAX_PRODUCTS];
  xg_fold folds[XG_MAX_REGION_FOLDS + 1];   // A shortcut may add a dot.
  xg_launch launches[XG_MAX_REGION_FOLDS];  // In an order that they can run in.
  xg_launch softmax;                        // Has no folds if there is none.
  xg_instruction *exponential;              // The softmax's.
  bool guards_maximum;         // It subtracts zero instead of a maximum that is not finite.
  xg_instruction *reciprocal;  // Of its sum, once a launch has asked for that.
  xg_type type;                // Of the matrices on the tensor cores.
  int budget;                  // Bounds the searches.
};

static inline xg_instruction_info *xg_info_of(const xg_region *region,
                                              const xg_instruction *instruction) {
  xg_instruction_info *info = &region->analysis->infos[instruction->id];
  if (info->region != region) *info = (xg_instruction_info){.region = region};
  return info;
}
static inline const xg_product *xg_product_of(const xg_region *region, const xg_instruction *dot) {
  const xg_product *product = region->products;
  while (product->dot != dot) product++;
  return product;
}
static inline bool xg_is_member(const xg_region *region, const xg_instruction *instruction) {
  return xg_info_of(region, instruction)->placement != NULL;
}
static inline xg_placed xg_placed_member(const xg_region *region, xg_instruction *member) {
  return (xg_placed){member, xg_info_of(region, member)->placement, {0}};
}
// An operand of an elementwise member, which is placed as that is.
static inline xg_placed xg_placed_operand(const xg_region *region, const xg_instruction *member,
                                          int operand) {
  return (xg_placed){member->operands[operand], xg_info_of(region, member)->placement, {0}};
}
// Within a region all of these are computed in f32.
static inline bool xg_is_score_type(xg_type type) { return type == XG_F32 || xg_is_half(type); }
static inline bool xg_is_score_conversion(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CONVERT && xg_is_score_type(xg_type_of(instruction)) &&
         xg_is_score_type(xg_type_of(instruction->operands[0]));
}
static inline bool xg_is_rearrangement(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_RESHAPE || instruction->opcode == XG_OPCODE_TRANSPOSE;
}

// region.c: whether the dot is a product of a region that looks like attention.
bool xg_find_region(xg_region *region, xg_instruction *dot);

// patterns.c

// A member without the conversions, reshapes and transposes that it ends with.
xg_instruction *xg_bare_member(xg_instruction *member);
// The array that a matrix is a view of, before any widening.
xg_instruction *xg_matrix_source(xg_instruction *matrix);
bool xg_same_matrix(xg_region *region, xg_placed left, xg_placed right);
// Finds the softmax and each fold's `last`.
void xg_match_patterns(xg_region *region);
// Once the type is chosen: finds the sums that can come from the softmax's dot.
void xg_match_shortcuts(xg_region *region);

// constants.c: whether an array is a progression or a band, and the same array made from iotas.
bool xg_follows_from_indices(const xg_instruction *constant);
xg_instruction *xg_build_from_indices(xg_computation *body, const xg_instruction *constant);

// launches.c

// Whether a launch computes this side for each score, rather than taking it as an operand.
bool xg_is_recomputed_side(xg_region *region, const xg_instruction *side);
bool xg_is_statistic(const xg_region *region, const xg_instruction *side);
// Chooses the type, and groups the folds. Fails if the target's tensor cores cannot serve.
bool xg_form_launches(xg_region *region);

// outlining.c: appends the launch's fusion, and sets the output of its folds.
xg_instruction *xg_outline_launch(xg_region *region, const xg_launch *launch);

// statistics.c

// A statistic without any rounding to 16 bits. Any other side is returned as it is.
xg_instruction *xg_widen_statistic(xg_region *region, xg_instruction *side);
// Takes a value that is arranged as the result of `step` back to the arrangement of its operand.
xg_instruction *xg_undo_rearrangement(xg_computation *computation, const xg_instruction *step,
                                      xg_instruction *value);
// A copy of an elementwise operation or view that computes in f32. It may change `operands`.
xg_instruction *xg_build_widened(xg_computation *computation, const xg_instruction *original,
                                 xg_instruction **operands);

#endif
