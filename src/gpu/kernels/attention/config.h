// What the attention families know of their hero, and how they tile it.
//
// After Dao et al., scores are made a tile at a time on the tensor cores, and folded at once. The
// same kernel serves the softmax and, by recomputing scores, each gradient.
// A block owns a tile of rows, whose side of each product stays in shared memory, and *streams*
// the other matrices past it, a tile of columns at a time.
#ifndef XG_GPU_KERNELS_ATTENTION_CONFIG_H
#define XG_GPU_KERNELS_ATTENTION_CONFIG_H

#include "gpu/kernels/attention/hero.h"
#include "gpu/kernels/splits/splits.h"
#include "gpu/kernels/tensor/tensor.h"

enum {
  XG_ATTENTION_STAGES = 2,  // More would leave no shared memory for a second block.
  XG_MAX_STREAMED = XG_MAX_PRODUCTS + XG_MAX_FOLDS,
  XG_MAX_LINES = 4,    // Rows of scores in one thread: two in each of a warp's two fragments.
  XG_MASK_CHUNK = 64,  // Columns of a packed mask, of which each thread has one word.
  XG_MAX_VECTORS = 3,  // A gradient has three for each query: its maximum and two sums.
};

typedef struct {
  const xg_instruction *instruction;
  int streamed;  // For a dot, which streamed matrix is its second operand. Otherwise -1.
  // A fold consumes `weights`, unrounded, and its result is multiplied by `scale` in the end.
  const xg_instruction *weights;
  double scale;
  // What a fold becomes, and the update that places that in a larger array, if any.
  const xg_instruction *result, *placement;
} xg_attention_part;

// Parameters that are broadcast to the scores, and vary along at most one side of them.
typedef struct {
  int count;
  const xg_instruction *items[XG_MAX_VECTORS];
} xg_attention_vectors;

typedef struct {
  const xg_instruction *hero;
  const xg_computation *body;
  xg_attention_kind kind;
  xg_type type;  // Of the matrices.
  int64_t batches, rows, columns;
  int product_count, fold_count, streamed_count;
  xg_attention_part products[XG_MAX_PRODUCTS], folds[XG_MAX_FOLDS];  // Folds in result order.
  const xg_instruction *streamed[XG_MAX_STREAMED];
  const xg_instruction *updated;  // The operand in which results are placed, or NULL.
  xg_attention_vectors along_rows, along_columns;
  bool reads_each_score;  // Some parameter, such as a bias, varies along both.
  // exp(scores - maximum), and outside a softmax that maximum, a vector for the queries. Or NULL.
  const xg_instruction *exponential, *maximum;
  double weight;  // Roughly the instructions for one score, products apart.

  // Warps lie side by side either down the rows or, where there are few rows, along the columns.
  int row_warps, column_warps, warp_rows, warp_columns;
  int64_t row_tiles, column_tiles;
  xg_splits splits;  // The blocks that share the columns of one tile of rows.
} xg_attention_config;

// Fills in all but the tiling.
void xg_read_attention_body(const xg_instruction *hero, xg_attention_config *out_config);
// Whether warps should share out the keys, rather than the queries.
bool xg_has_few_rows(const xg_target *target, const xg_attention_config *config);
// For mma.sync. Fails if no tiling fits the target's shared memory.
bool xg_configure_attention(const xg_target *target, const xg_instruction *hero,
                            xg_attention_config *out_config);

static inline int xg_tile_rows(const xg_attention_config *config) {
  return config->row_warps * config->warp_rows;
}
static inline int xg_tile_columns(const xg_attention_config *config) {
  return config->column_warps * config->warp_columns;
}
static inline int xg_lines_of(const xg_attention_config *config) {
  return config->warp_rows / XG_SQUARE_ROWS;
}
// Whether a second, shorter path through a tile repays its code. Decoding only waits for memory.
static inline bool xg_has_fast_path(const xg_attention_config *config) {
  return config->column_warps == 1 && config->column_tiles > 2;
}
static inline bool xg_is_maximum_fold(const xg_attention_config *config, int fold) {
  const xg_instruction *instruction = config->folds[fold].instruction;
  return instruction->opcode == XG_OPCODE_REDUCE &&
         instruction->called[0]->root->opcode == XG_OPCODE_MAXIMUM;
}
static inline bool xg_has_dot(const xg_attention_config *config) {
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0) return true;
  return false;
}
// The last size of a matrix or of a dot with one, and the same in whole fragments.
static inline int xg_width_of(const xg_instruction *matrix) {
  return (int)matrix->shape->dimensions[2];
}
static inline int xg_padded_width_of(const xg_instruction *matrix) {
  return (int)xg_round_up(xg_width_of(matrix), XG_FRAGMENT_ROWS);
}
static inline int64_t xg_slot_rows(const xg_attention_config *config) {
  return xg_min(config->rows, xg_tile_rows(config));
}
// A row of a split softmax's partial result: the dot, then the maximum and the sum.
static inline int xg_partial_width(const xg_attention_config *config) {
  return xg_padded_width_of(config->folds[XG_SOFTMAX_DOT].instruction) + XG_FRAGMENT_COLUMNS;
}

// For the scores, or for any other array of the body that has three dimensions.
xg_index xg_index_of_score(xg_algebra *algebra, xg_expression batch, xg_expression row,
                           xg_expression column);

// By id, where each array of the body is read for one score. The rank is zero if it is not, and
// negative if it is read at several places.
xg_index *xg_trace_scores(xg_algebra *algebra, const xg_attention_config *config, xg_index score);

// Patterns in the body.

static inline bool xg_is_widening(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CONVERT && instruction->shape->type == XG_F32 &&
         xg_is_float(instruction->operands[0]->shape->type) &&
         instruction->operands[0]->shape->type != XG_F64;
}
static inline bool xg_is_shifted_exponential(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_EXPONENTIAL && instruction->shape->type == XG_F32 &&
         instruction->operands[0]->opcode == XG_OPCODE_SUBTRACT;
}
// A constant, seen through views and widening.
bool xg_is_constant_view(const xg_instruction *instruction, double *out_value);
// Its first operand times a positive constant that is neither tiny nor huge.
bool xg_is_scaling(const xg_instruction *instruction, double *out_scale);

static inline const xg_instruction *xg_parameter_behind(const xg_instruction *view) {
  while (view->operand_count > 0) view = view->operands[0];
  return view;
}
// The operand of the hero that a matrix of its body is a view of.
const xg_instruction *xg_operand_behind(const xg_attention_config *config,
                                        const xg_instruction *matrix);
// One batch of a matrix of the body, in terms of the section around the hero.
xg_matrix xg_attention_matrix(xg_arena *arena, const xg_attention_config *config,
                              const xg_instruction *matrix, xg_expression batch);
// Where an element of a fold lies in the hero's result.
xg_expression xg_attention_result_offset(xg_algebra *algebra, const xg_attention_config *config,
                                         int fold, xg_index index);

// On the tensor cores, padding included.
int xg_multiplications_per_score(const xg_attention_config *config);
// What its main loop adds to xg_section_weight.
int64_t xg_attention_weight(const xg_attention_config *config);

// section.c, for both families. The section's config begins with an xg_attention_config.

bool xg_is_attention_hero(const xg_instruction *instruction);
// Given the tiling, spreads the demands and counts the blocks and their work. Fails if too much is
// fused in.
bool xg_analyze_attention(xg_section *section, xg_node *hero, const xg_attention_config *config);
void xg_print_attention(xg_text *text, const xg_section *section);

#endif
