// Reads a hero's body: its products and folds, and where its matrices and results lie.
#include "core/literal/literal.h"
#include "gpu/kernels/analysis/demand.h"
#include "gpu/kernels/attention/config.h"

enum { TAG_ROW = 1, TAG_COLUMN = 2, TAG_COMPUTED = 4 };

bool xg_is_constant_view(const xg_instruction *instruction, double *out_value) {
  while (xg_is_view(instruction) || xg_is_widening(instruction))
    instruction = instruction->operands[0];
  if (instruction->opcode != XG_OPCODE_CONSTANT) return false;
  *out_value = xg_literal_get_double(instruction->attributes.literal, 0);
  return true;
}

bool xg_is_scaling(const xg_instruction *instruction, double *out_scale) {
  // The factor moves across a dot or into an exponent, where a huge one could overflow.
  const double largest = 0x1p20;
  double factor = 0;
  if (instruction->opcode != XG_OPCODE_MULTIPLY ||
      !xg_is_constant_view(instruction->operands[1], &factor) ||
      !(factor >= 1 / largest && factor <= largest))
    return false;
  *out_scale = factor;
  return true;
}

xg_index xg_index_of_score(xg_algebra *algebra, xg_expression batch, xg_expression row,
                           xg_expression column) {
  xg_index index = xg_new_index(algebra, 3);
  index.at[0] = batch, index.at[1] = row, index.at[2] = column;
  return index;
}

static int add_streamed(xg_attention_config *config, const xg_instruction *dot) {
  if (dot->opcode != XG_OPCODE_DOT) return -1;
  for (int i = 0; i < config->streamed_count; i++)
    if (config->streamed[i] == dot->operands[1]) return i;
  config->streamed[config->streamed_count] = dot->operands[1];
  return config->streamed_count++;
}

// A product contracts the last dimension of its second matrix, and a fold the one before.
static bool is_fold(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_REDUCE ||
         (instruction->opcode == XG_OPCODE_DOT &&
          instruction->attributes.dot->rhs_contracting.items[0] == 1);
}

static xg_attention_part describe_fold(xg_attention_config *config, const xg_instruction *result) {
  const xg_instruction *step = result;
  while (!is_fold(step)) step = step->operands[0];
  xg_attention_part fold = {step, add_streamed(config, step), step->operands[0], 1,
                            .result = result};
  if (fold.weights->shape->type != XG_F32) fold.weights = fold.weights->operands[0];
  // Unscaled weights could overflow f16.
  if (fold.streamed >= 0 && config->kind != XG_SOFTMAX_OVER_KEYS && config->type != XG_F16 &&
      xg_is_scaling(fold.weights, &fold.scale))
    fold.weights = fold.weights->operands[0];
  return fold;
}

static void read_placed_folds(xg_attention_config *config, const xg_instruction *array) {
  if (array->opcode == XG_OPCODE_PARAMETER) config->updated = xg_operand_behind(config, array);
  if (array->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE) return;
  read_placed_folds(config, array->operands[0]);
  assert(config->fold_count < XG_MAX_FOLDS);
  xg_attention_part *fold = &config->folds[config->fold_count++];
  *fold = describe_fold(config, array->operands[1]);
  fold->placement = array;
}

static void read_folds(xg_attention_config *config) {
  if (xg_attention_places_results(config->hero)) {
    read_placed_folds(config, config->body->root);
    return;
  }
  config->fold_count = xg_output_count(config->body);
  assert(config->fold_count <= XG_MAX_FOLDS);
  for (int i = 0; i < config->fold_count; i++)
    config->folds[i] = describe_fold(config, xg_output(config->body, i));
}

static bool has_shape_of_scores(const xg_attention_config *config,
                                const xg_instruction *instruction) {
  return xg_same_dimensions(instruction->shape, config->products[0].instruction->shape);
}

// Along which sides of the scores a view of a parameter varies. Anything else has all tags.
static uint64_t find_variation(const xg_attention_config *config, const xg_instruction *side) {
  xg_arena arena = {0};
  xg_algebra algebra = {.arena = &arena};
  xg_index index = xg_new_index(&algebra, 3);
  index.at[0] = xg_unknown(&algebra, config->batches, 0, NULL);
  index.at[1] = xg_unknown(&algebra, config->rows, TAG_ROW, NULL);
  index.at[2] = xg_unknown(&algebra, config->columns, TAG_COLUMN, NULL);
  for (; xg_is_view(side); side = side->operands[0])
    index = xg_view_operand_index(&algebra, side, index);
  uint64_t tags = side->opcode == XG_OPCODE_PARAMETER ? xg_index_tags(index)
                                                      : TAG_ROW | TAG_COLUMN | TAG_COMPUTED;
  xg_arena_release(&arena);
  return tags;
}

static void add_vector(xg_attention_vectors *vectors, const xg_instruction *side) {
  for (int i = 0; i < vectors->count; i++)
    if (xg_parameter_behind(vectors->items[i]) == xg_parameter_behind(side)) return;
  if (vectors->count < XG_MAX_VECTORS) vectors->items[vectors->count++] = side;
}

static void find_vectors(xg_attention_config *config, const xg_instruction *operation) {
  bool is_softmax = config->kind == XG_SOFTMAX_OVER_KEYS;
  for (int i = 0; i < operation->operand_count; i++) {
    uint64_t tags = find_variation(config, operation->operands[i]);
    config->reads_each_score |= tags == (TAG_ROW | TAG_COLUMN);
    if (!(tags & TAG_COLUMN)) add_vector(&config->along_rows, operation->operands[i]);
    if (tags == TAG_COLUMN) add_vector(&config->along_columns, operation->operands[i]);
  }
  if (!xg_is_shifted_exponential(operation)) return;
  const xg_instruction *subtracted = operation->operands[0]->operands[1];
  uint64_t keys = config->kind == XG_FOLDS_OVER_KEYS ? TAG_COLUMN : TAG_ROW;
  if (is_softmax) {
    config->exponential = operation;  // Its own comes last.
  } else if (!config->maximum && !(find_variation(config, subtracted) & keys)) {
    config->exponential = operation;
    config->maximum = subtracted;
  }
}

static void read_operations(xg_attention_config *config) {
  XG_EACH(instruction, config->body) {
    if (!xg_has_trait(instruction->opcode, XG_ELEMENTWISE) || is_fold(instruction->operands[0]))
      continue;
    config->weight += xg_is_shifted_exponential(instruction) ? 2 : xg_operation_weight(instruction);
    if (has_shape_of_scores(config, instruction)) find_vectors(config, instruction);
  }
}

void xg_read_attention_body(const xg_instruction *hero, xg_attention_config *out_config) {
  xg_attention_config *config = out_config;
  *config = (xg_attention_config){
      .hero = hero, .body = hero->called[0], .kind = xg_attention_kind_of(hero)};
  XG_EACH(instruction, config->body) {
    if (instruction->opcode != XG_OPCODE_DOT || is_fold(instruction)) continue;
    assert(config->product_count < XG_MAX_PRODUCTS);
    config->products[config->product_count++] = (xg_attention_part){
        .instruction = instruction, .streamed = add_streamed(config, instruction)};
    config->type = instruction->operands[0]->shape->type;
    config->batches = instruction->shape->dimensions[0];
    config->rows = instruction->shape->dimensions[1];
    config->columns = instruction->shape->dimensions[2];
  }
  assert(config->product_count > 0);
  read_folds(config);
  read_operations(config);
}

xg_index *xg_trace_scores(xg_algebra *algebra, const xg_attention_config *config, xg_index score) {
  const xg_index conflict = {.rank = -1};
  xg_instruction_vector body = config->body->instructions;
  xg_index *indices = XG_NEW_ARRAY(algebra->arena, xg_index, body.count);
  for (int i = 0; i < config->fold_count; i++) indices[config->folds[i].weights->id] = score;
  for (int id = body.count - 1; id >= 0; id--) {
    const xg_instruction *user = body.items[id];
    xg_index index = indices[id];
    if (index.rank == 0 || !(xg_has_trait(user->opcode, XG_ELEMENTWISE) || xg_is_view(user)))
      continue;
    if (index.rank > 0 && xg_is_view(user)) index = xg_view_operand_index(algebra, user, index);
    for (int i = 0; i < user->operand_count; i++) {
      xg_index *known = &indices[user->operands[i]->id];
      bool agrees = known->rank == 0 || (known->rank > 0 && xg_index_equal(*known, index));
      *known = agrees ? index : conflict;
    }
  }
  return indices;
}

typedef struct {
  const xg_instruction *matrix;
  xg_expression batch;
} batch_of_matrix;

static xg_padded_index locate(xg_algebra *algebra, const void *state, xg_expression row,
                              xg_expression column) {
  const batch_of_matrix *source = state;
  xg_index index = xg_index_of_score(algebra, source->batch, row, column);
  for (const xg_instruction *view = source->matrix; view->operand_count > 0;
       view = view->operands[0])
    if (xg_is_view(view)) index = xg_view_operand_index(algebra, view, index);
  return (xg_padded_index){.index = index};
}

const xg_instruction *xg_operand_behind(const xg_attention_config *config,
                                        const xg_instruction *matrix) {
  return config->hero->operands[xg_parameter_behind(matrix)->attributes.number];
}

xg_matrix xg_attention_matrix(xg_arena *arena, const xg_attention_config *config,
                              const xg_instruction *matrix, xg_expression batch) {
  return (xg_matrix){
      .array = xg_operand_behind(config, matrix),
      .rows = matrix->shape->dimensions[1],
      .columns = xg_width_of(matrix),
      .locate = locate,
      .state = xg_arena_copy(arena, &(batch_of_matrix){matrix, batch}, sizeof(batch_of_matrix))};
}

static xg_index index_in(xg_algebra *algebra, const xg_instruction *result, xg_index in_fold) {
  if (is_fold(result)) return in_fold;
  return xg_index_in_user(algebra, result, index_in(algebra, result->operands[0], in_fold));
}

xg_expression xg_attention_result_offset(xg_algebra *algebra, const xg_attention_config *config,
                                         int fold, xg_index index) {
  const xg_instruction *result = config->folds[fold].result, *whole = config->folds[fold].placement;
  index = index_in(algebra, result, index);
  if (!whole) return xg_linearize(algebra, index, xg_index_space(result));
  xg_index placed = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++) {
    const xg_literal *start = whole->operands[2 + i]->attributes.literal;
    placed.at[i] = xg_affine(algebra, index.at[i], 1, (int64_t)xg_literal_get_double(start, 0));
  }
  return xg_linearize(algebra, placed, xg_index_space(whole));
}
