// Packs the masks that attention reads for each score into bits. A thread's scores lie two by two
// along its rows, so from a byte for each it would load a few at a time, which takes longer than
// the products do.
//
// A *chunk* of 64 columns becomes four words, one for each thread of a quad. The words of a chunk's
// rows are neighbours, so a warp takes its sixteen scores in each of eight rows with one access.
#include "core/passes/pass.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/attention/config.h"
#include "gpu/passes/passes.h"

enum {
  PAIR = 2,
  SQUARES = XG_MASK_CHUNK / XG_QUAD / PAIR,
  CHUNK_RANK = 4,  // The chunk, the square, the thread, and the place in a pair.
  TAG_ROW = 1,
  TAG_COLUMN = 2,
  NOWHERE = -1,
};

// What a score of a mask that is not packed costs in time, as bytes of memory traffic. By the clock
// it is 3 in a forward launch on wgmma, and a little less in the others.
static const double bytes_saved_per_score = 2;

// The dimension of a mask that the columns run along, if it is worth packing.
static int choose_axis(const xg_target *target, const xg_attention_config *config,
                       const xg_shape *mask, xg_index index, xg_expression column) {
  if (mask->type != XG_PRED || index.rank <= 0 || index.rank + CHUNK_RANK > XG_MAX_RANK ||
      !(xg_index_tags(index) & TAG_ROW))
    return NOWHERE;
  double scores = (double)config->batches * (double)config->rows * (double)config->columns;
  if (scores * bytes_saved_per_score / xg_memory_rate(target->costs) <
      xg_streaming_seconds(target, (double)xg_shape_bytes(mask)) +
          target->costs->extra_kernel_seconds)
    return NOWHERE;
  for (int i = 0; i < index.rank; i++)
    if (index.at[i] == column && mask->dimensions[i] % XG_MASK_CHUNK == 0) return i;
  return NOWHERE;
}

// A mask's sizes, with its columns taken apart.
static xg_list chunked_sizes(xg_arena *arena, xg_list sizes, int axis) {
  xg_list front =
      xg_list_concatenate(arena, (xg_list){axis, sizes.items},
                          XG_LIST(sizes.items[axis] / XG_MASK_CHUNK, SQUARES, XG_QUAD, PAIR));
  return xg_list_concatenate(arena, front,
                             (xg_list){sizes.count - axis - 1, sizes.items + axis + 1});
}

// The bit of its word that each element has.
static xg_instruction *build_bits(xg_computation *computation, xg_list chunked, int axis) {
  xg_instruction *place = xg_build_iota(computation, XG_U32, XG_LIST(SQUARES * PAIR), 0);
  xg_instruction *bits = xg_build_binary(computation, XG_OPCODE_SHIFT_LEFT,
                                         xg_build_like(computation, place, 1), place);
  return xg_build_broadcast(computation,
                            xg_build_reshape(computation, bits, XG_LIST(SQUARES, PAIR)), chunked,
                            XG_LIST(axis + 1, axis + 3));
}

// From the mask's order of dimensions to the chunk first and the thread last.
static xg_list order_of_words(xg_arena *arena, int rank, int axis) {
  xg_list others = xg_list_complement(arena, XG_LIST(axis, axis + 1), rank + 1);
  return xg_list_concatenate(arena, xg_list_concatenate(arena, XG_LIST(axis), others),
                             XG_LIST(axis + 1));
}

static xg_instruction *build_packed(xg_computation *computation, xg_instruction *mask, int axis) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list chunked = chunked_sizes(arena, xg_sizes_of(mask), axis);
  xg_instruction *bits = build_bits(computation, chunked, axis);
  xg_instruction *zero = xg_build_integer(computation, XG_U32, 0);
  xg_instruction *zeros = xg_build_fill(computation, zero, chunked);
  bits = xg_build_select(computation, xg_build_reshape(computation, mask, chunked), bits, zeros);
  xg_instruction *words =
      xg_build_reduce(computation, XG_OPERANDS(bits, zero), XG_LIST(axis + 1, axis + 3),
                      xg_build_combiner(computation->module, XG_OPCODE_OR, XG_U32));
  return xg_build_transpose(computation, xg_build_convert(computation, words, XG_U16),
                            order_of_words(arena, mask->shape->rank, axis));
}

static xg_instruction *build_unpacked(xg_computation *body, xg_instruction *words, xg_list sizes,
                                      int axis) {
  xg_arena *arena = xg_arena_of(body);
  xg_list chunked = chunked_sizes(arena, sizes, axis);
  words = xg_build_transpose(
      body, xg_build_convert(body, words, XG_U32),
      xg_list_invert_permutation(arena, order_of_words(arena, sizes.count, axis)));
  words = xg_build_broadcast(body, words, chunked,
                             xg_list_complement(arena, XG_LIST(axis + 1, axis + 3), chunked.count));
  xg_instruction *bit =
      xg_build_binary(body, XG_OPCODE_AND, words, build_bits(body, chunked, axis));
  return xg_build_reshape(body, xg_build_compare(body, XG_NE, bit, xg_build_like(body, bit, 0)),
                          sizes);
}

typedef struct {
  const xg_target *target;
  bool has_packed;
  const xg_instruction *hero;
  const int *axes;  // By its operand.
} packer;

static xg_instruction *unpack(xg_computation *body, xg_instruction *parameter, void *state) {
  const packer *self = state;
  if (parameter->opcode != XG_OPCODE_PARAMETER) return NULL;
  int64_t number = parameter->attributes.number;
  if (self->axes[number] == NOWHERE) return NULL;
  xg_list sizes = xg_sizes_of(parameter);
  parameter->shape = self->hero->operands[number]->shape;
  return build_unpacked(body, parameter, sizes, self->axes[number]);
}

static xg_instruction *pack_masks_of(xg_computation *computation, xg_instruction *hero,
                                     void *state) {
  packer *self = state;
  if (!xg_is_attention_hero(hero)) return NULL;
  xg_attention_config config;
  xg_read_attention_body(hero, &config);
  if (xg_has_few_rows(self->target, &config)) return NULL;
  xg_arena scratch = {0};
  xg_algebra algebra = {.arena = &scratch};
  xg_index score =
      xg_index_of_score(&algebra, xg_unknown(&algebra, config.batches, 0, NULL), NULL, NULL);
  score.at[1] = xg_unknown(&algebra, config.rows, TAG_ROW, NULL);
  score.at[2] = xg_unknown(&algebra, config.columns, TAG_COLUMN, NULL);
  const xg_index *indices = xg_trace_scores(&algebra, &config, score);
  int *axes = XG_NEW_ARRAY(&scratch, int, hero->operand_count);
  bool packs = false;
  for (int i = 0; i < hero->operand_count; i++) {
    xg_instruction *mask = hero->operands[i];
    axes[i] = choose_axis(self->target, &config, mask->shape,
                          indices[config.body->parameters.items[i]->id], score.at[2]);
    if (axes[i] != NOWHERE) hero->operands[i] = build_packed(computation, mask, axes[i]);
    packs |= axes[i] != NOWHERE;
  }
  *self = (packer){self->target, self->has_packed || packs, hero, axes};
  if (packs) xg_rewrite(hero->called[0], unpack, self);
  xg_arena_release(&scratch);
  return packs ? xg_append_clone(computation, hero, hero->operands) : NULL;
}

xg_status xg_pack_masks(xg_module *module, void *target) {
  packer self = {.target = target};
  xg_rewrite_control_computations(module, pack_masks_of, &self);
  // The launches of a gradient, and the layers of a network, share their masks.
  return self.has_packed ? xg_eliminate_common_subexpressions(module, NULL) : XG_OK;
}
