// Which elements of its operands an instruction reads for one element of its result. Fusion
// analysis and code emission both ask here, so they cannot disagree.
//
// An index may lie outside its array, under a pad for instance. The value there is then never
// used, and whoever touches memory keeps the address in bounds.
#ifndef XG_GPU_INDEXING_INDEX_H
#define XG_GPU_INDEXING_INDEX_H

#include "core/ir/graph.h"
#include "gpu/indexing/expression.h"

typedef struct {
  int rank;
  xg_expression *at;
} xg_index;

#define XG_SCALAR_INDEX ((xg_index){0, NULL})

xg_index xg_new_index(xg_algebra *algebra, int rank);  // Its entries are unset.
bool xg_index_equal(xg_index left, xg_index right);
uint64_t xg_index_tags(xg_index index);
xg_index xg_resolve_index(xg_algebra *algebra, xg_index index);
// Between an index and its row-major offset.
xg_expression xg_linearize(xg_algebra *algebra, xg_index index, xg_list sizes);
xg_index xg_delinearize(xg_algebra *algebra, xg_expression offset, xg_list sizes);

// The sizes that an instruction is indexed by: those of its first result, if it has several.
static inline xg_list xg_index_space(const xg_instruction *instruction) {
  return xg_dimensions(xg_result_shape(instruction->shape, 0));
}

// Broadcast, reshape, transpose, slice and reverse only renumber the elements of one operand.
bool xg_is_view(const xg_instruction *instruction);
xg_index xg_view_operand_index(xg_algebra *algebra, const xg_instruction *view, xg_index index);
// The other way, for a reshape, a transpose or an elementwise `user`: where an element of its
// operand goes.
xg_index xg_index_in_user(xg_algebra *algebra, const xg_instruction *user, xg_index index);

// index + sign * starts
xg_index xg_shift_index(xg_algebra *algebra, xg_index index, int sign, const xg_expression *starts);
// The index with one entry replaced, or with one more at the end.
xg_index xg_index_with(xg_algebra *algebra, xg_index index, int dimension, xg_expression entry);
// How many starts a dynamic slice or update can have along a dimension. Others are clamped.
int64_t xg_start_count(const xg_instruction *instruction, int dimension);
int64_t xg_gather_start_count(const xg_instruction *gather, int component);
// The start, clamped to [0, count), if it is a scalar constant or only one is possible.
bool xg_constant_start(const xg_instruction *start, int64_t count, int64_t *out_start);

enum { XG_UNROLLED_FOLD = 32 };  // A serial fold this short has no loop.
// How many input elements go into each result of a reduce, reduce-window or convolution.
int64_t xg_fold_length(const xg_instruction *instruction);
// The input element at `position` among those that one result of a reduce folds.
xg_index xg_reduce_operand_index(xg_algebra *algebra, const xg_instruction *reduce, xg_index index,
                                 xg_expression position);

// An operand element that exists only where each entry of the index is within the operand, and
// each of `holes` is zero.
typedef struct {
  xg_index index;
  int hole_count;
  xg_expression *holes;
} xg_padded_index;

xg_padded_index xg_pad_operand_index(xg_algebra *algebra, const xg_instruction *pad,
                                     xg_index index);
// A concatenate's operand that begins at `start`.
xg_padded_index xg_concatenate_operand_index(xg_algebra *algebra, const xg_instruction *concatenate,
                                             xg_index index, int64_t start);
xg_padded_index xg_window_operand_index(xg_algebra *algebra, const xg_instruction *reduce_window,
                                        xg_index index, xg_expression position);
// Positions run over the window and then, fastest, over a group's input features.
xg_padded_index xg_convolution_input_index(xg_algebra *algebra, const xg_instruction *convolution,
                                           xg_index index, xg_expression position);
xg_index xg_convolution_kernel_index(xg_algebra *algebra, const xg_instruction *convolution,
                                     xg_index index, xg_expression position);

// What the ranges of the index show. An operand that is never read is neither demanded nor emitted.
typedef enum { XG_EXISTS_NEVER, XG_EXISTS_SOMETIMES, XG_EXISTS_ALWAYS } xg_existence;
xg_existence xg_existence_in(xg_padded_index padded, const xg_shape *operand);
// The same element where it exists, with zero for each dimension of one element. All users of a
// stacked value thus ask for it at one index.
xg_index xg_canonical_index(xg_algebra *algebra, xg_index index, const xg_shape *operand);

// For a gather, `index` is into the result; for a scatter, into the updates.
// Where, in the array of indices, one component of the start is.
xg_index xg_start_component_index(xg_algebra *algebra, const xg_indexed_attributes *indexed,
                                  const xg_shape *indices, xg_index index, int component);
// The operand element, given one start for each component.
xg_index xg_indexed_operand_index(xg_algebra *algebra, const xg_indexed_attributes *indexed,
                                  const xg_shape *operand, const xg_shape *indices, xg_index index,
                                  const xg_expression *starts);

#endif
