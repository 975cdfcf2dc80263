// What both attention families tell the section: how often they read each operand, and their work.
#include <math.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/attention/config.h"

enum {
  // Operations of producers, beyond one load for each operand. A guess that admits a rotary
  // embedding or a dequantization, and leaves the registers to the tiles.
  MAX_FUSED_CODE = 60,
  SCORES_PER_LOAD = 4,  // Of a mask or a bias: a thread holds 2 x 2 scores of each fragment.
};

bool xg_is_attention_hero(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_ATTENTION_HERO_FAMILY);
}

static double score_count(const xg_attention_config *config) {
  return (double)config->batches * (double)config->rows * (double)config->columns;
}

static void set_matrix_reads(const xg_instruction *matrix, double count, double *reads) {
  reads[xg_parameter_behind(matrix)->attributes.number] = count;
}

// What is not a matrix is evaluated among the scores, where a few of them share each element.
static const double *count_reads(xg_arena *arena, const xg_attention_config *config) {
  double *reads = XG_NEW_ARRAY(arena, double, config->hero->operand_count);
  for (int i = 0; i < config->hero->operand_count; i++)
    if (config->hero->operands[i] != config->updated)
      reads[i] = fmax(1, score_count(config) / SCORES_PER_LOAD /
                             (double)xg_element_count(config->hero->operands[i]->shape));
  for (int i = 0; i < config->product_count; i++)
    set_matrix_reads(config->products[i].instruction->operands[0], (double)config->splits.count,
                     reads);
  for (int i = 0; i < config->streamed_count; i++)
    set_matrix_reads(config->streamed[i], (double)config->row_tiles, reads);
  return reads;
}

// A mask was packed so that it lies in memory as threads want it.
static bool computes_mask_words(const xg_section *section, const xg_instruction *hero) {
  for (int i = 0; i < hero->operand_count; i++)
    if (hero->operands[i]->shape->type == XG_U16 && hero->operands[i]->shape->rank > 2 &&
        !xg_input_behind_reshapes(section, hero->operands[i]))
      return true;
  return false;
}

static bool place_results(const xg_section *section, xg_node *hero,
                          const xg_attention_config *config) {
  if (!xg_attention_places_results(hero->instruction)) return true;
  for (int i = 0; i < config->fold_count; i++)
    hero->reach += (double)xg_element_count(config->folds[i].result->shape);
  if (!config->updated) return true;
  hero->updates = xg_input_behind_reshapes(section, config->updated);
  return hero->updates != NULL;
}

bool xg_analyze_attention(xg_section *section, xg_node *hero, const xg_attention_config *config) {
  xg_hero_usage usage = {.reads = count_reads(section->arena, config)};
  if (computes_mask_words(section, hero->instruction) || !place_results(section, hero, config) ||
      !xg_analyze_around_hero(section, hero, usage))
    return false;
  section->blocks = config->batches * config->row_tiles * config->splits.count;
  section->copies = config->warp_rows * config->warp_columns / XG_WARP_SIZE;
  section->tensor_operations = 2 * score_count(config) * xg_multiplications_per_score(config);
  section->extra_operations = score_count(config) * config->weight / 2;
  return section->code_size <= hero->instruction->operand_count + MAX_FUSED_CODE;
}

void xg_print_attention(xg_text *text, const xg_section *section) {
  const xg_attention_config *config = section->config;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"warp_tile\":[%d,%d]", xg_tile_rows(config),
                 xg_tile_columns(config), config->warp_rows, config->warp_columns);
  xg_print_splits(text, &config->splits);
}
