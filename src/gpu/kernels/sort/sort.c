// Chooses tiles and stages for a sort or a top-k.
#include "gpu/kernels/sort/sort.h"

// Records in a thread are odd in number, so that neighbouring threads start in different banks. The
// counts are guesses: more take fewer rounds of merging, and fewer spread little work over more
// threads.
enum { FEWEST_ITEMS = 3, USUAL_ITEMS = 7, USUAL_ROW_ITEMS = 9 };
enum { USUAL_SPAN = 512, MOST_SPAN = 1024 };  // Half CUDA's largest block, and all of it.
enum {
  // Two blocks of the first size fit a multiprocessor of an A100 and of the second an H100.
  USUAL_SHARED_BYTES = 60 << 10,
  MOST_SHARED_BYTES = 96 << 10,
  SHARED_BOOKKEEPING_BYTES = 512  // For the ticket, and for what warps exchange.
};
// Collecting pays when each stage shrinks a row at least this much. A guess.
enum { LEAST_SHRINKAGE = 4 };
// A guess at the fewest words that repay a thread, and the most that a block of 256 holds.
enum { FEWEST_WORDS = 8, USUAL_WORD_TILE = XG_BLOCK_THREADS * XG_MOST_WORDS_HELD };
// Guesses for the cost model. A stage waits in turn for its ticket, the stage before, its tile and
// its stores.
enum { OPERATIONS_PER_MERGE = 16, OPERATIONS_PER_WORD_BYTE = 3, STEPS_PER_STAGE = 4 };

static int64_t shared_bytes(const xg_sort_config *config) {
  if (!config->uses_words)
    return xg_record_array_bytes(config->type, 2 * xg_sort_half_length(config));
  int64_t stashed = config->order.has_classes ? xg_sort_block_length(config) : 0;
  return xg_record_array_bytes(config->word, xg_sort_word_places(config)) +
         xg_record_array_bytes(config->type, stashed);
}

static bool fits(const xg_sort_config *config, const xg_target *target, int64_t budget) {
  return shared_bytes(config) <=
         xg_min(budget, target->shared_bytes_per_block - SHARED_BOOKKEEPING_BYTES);
}

static bool can_filter(const xg_sort_config *config) {
  return config->hero->opcode == XG_OPCODE_TOPK && config->span >= XG_WARP_SIZE &&
         xg_ceil_power_of_two(config->kept) * LEAST_SHRINKAGE <= config->span;
}

// Where there is little work, more threads with fewer records each finish sooner.
static bool is_little(const xg_sort_config *config, const xg_target *target) {
  return config->rows * config->length < (int64_t)target->multiprocessors * MOST_SPAN;
}

static void choose_rows_per_block(xg_sort_config *config, const xg_target *target) {
  int fewest_threads = (int)xg_max(config->span, XG_WARP_SIZE);
  int most_threads = XG_BLOCK_THREADS / (config->uses_words ? 2 : 1);  // Each holds more words.
  int64_t all_threads = xg_ceil_power_of_two(config->rows * config->span);
  config->threads = (int)xg_max(fewest_threads, xg_min(all_threads, most_threads));
  while (config->threads > fewest_threads && !fits(config, target, USUAL_SHARED_BYTES))
    config->threads /= 2;
}

static bool try_whole_rows(xg_sort_config *config, const xg_target *target) {
  int64_t wanted_items = is_little(config, target) ? FEWEST_ITEMS : USUAL_ROW_ITEMS;
  int64_t span =
      xg_min(xg_ceil_power_of_two(xg_ceil_divide(config->length, wanted_items)), MOST_SPAN);
  int64_t items = xg_ceil_divide(config->length, span) | 1;
  if (items > XG_MOST_RECORDS_HELD) return false;
  config->span = (int)span;
  config->items = (int)items;
  choose_rows_per_block(config, target);
  if (can_filter(config)) config->threads = config->span;
  return fits(config, target, MOST_SHARED_BYTES);
}

static void choose_record_tile(xg_sort_config *config, const xg_target *target) {
  if (try_whole_rows(config, target)) return;
  config->items = XG_MOST_RECORDS_HELD;
  config->threads = USUAL_SPAN;
  // A longer tile saves passes over memory, which pays while two blocks fit a multiprocessor.
  int64_t generous =
      xg_clamp(target->shared_bytes_per_block / 2, USUAL_SHARED_BYTES, MOST_SHARED_BYTES);
  config->span = config->threads;
  if (!is_little(config, target) && fits(config, target, generous)) return;
  config->items = USUAL_ITEMS;
  while (config->threads > XG_WARP_SIZE && !fits(config, target, USUAL_SHARED_BYTES))
    config->threads /= 2;
  while (config->items > 1 && !fits(config, target, USUAL_SHARED_BYTES)) config->items -= 2;
  config->span = config->threads;
}

static void choose_word_tile(xg_sort_config *config, const xg_target *target) {
  int most_items = XG_MOST_WORDS_HELD / config->word.count;
  int64_t padded = xg_ceil_power_of_two(config->length);
  if (padded <= (int64_t)USUAL_SPAN * most_items) {
    int items = is_little(config, target) ? FEWEST_WORDS : most_items;
    config->items = (int)xg_clamp(items, padded / USUAL_SPAN, padded);
    config->span = (int)(padded / config->items);
    choose_rows_per_block(config, target);
    if (fits(config, target, target->shared_bytes_per_block)) return;
  }
  // Two blocks should fit a multiprocessor.
  int64_t budget = xg_max(target->shared_bytes_per_block / 2, USUAL_SHARED_BYTES);
  config->items = is_little(config, target) ? most_items / 2 : most_items;
  config->threads = USUAL_WORD_TILE / most_items;
  while (config->threads > XG_WARP_SIZE && !fits(config, target, budget)) config->threads /= 2;
  config->span = config->threads;
}

static void choose_stages(xg_sort_config *config) {
  int64_t tile = xg_sort_tile_length(config), length = config->length;
  config->kept_span =
      (int)xg_min(xg_ceil_power_of_two(xg_ceil_divide(config->kept, config->items)), config->span);
  config->collects = config->kept * LEAST_SHRINKAGE <= tile;
  if (length > tile && !config->collects) config->kept_span = config->span;
  int64_t head = xg_sort_head_length(config);
  config->stage_lengths[0] = length;
  config->stage_count = 1;
  for (int64_t covered = tile; covered < length; covered *= config->collects ? 1 : 2) {
    length = length / tile * head + xg_min(length % tile, head);
    assert(config->stage_count < XG_MOST_SORT_STAGES);
    config->stage_lengths[config->stage_count++] = length;
  }
}

// A network takes n log^2 n exchanges, padding included. That beats merging where an exchange is a
// minimum and a maximum, or in a top-k where a warp holds the row and a thread all that is kept.
static bool words_pay(const xg_sort_config *config, const xg_target *target) {
  bool is_busy = !is_little(config, target);
  if (is_busy && config->length <= USUAL_ROW_ITEMS) return false;  // One thread sorts such records.
  if (config->hero->opcode == XG_OPCODE_SORT)
    return config->word.count == 1 && config->word.types[0] == XG_S32;
  if (is_busy && 4 * config->length < 3 * xg_sort_tile_length(config)) return false;
  return config->stage_count == 1 && config->span <= XG_WARP_SIZE && config->kept <= config->items;
}

// Replaces a config that merges, unless that would take more stages, and so more memory.
static void try_words(xg_sort_config *config, const xg_target *target) {
  static const xg_type narrow[] = {XG_S32, XG_S32}, wide[] = {XG_S64, XG_S32};
  xg_record_type type = config->type;
  if (type.count > 2 || (type.count == 2 && type.types[1] != XG_S32)) return;
  xg_sort_config attempt = *config;
  attempt.uses_words = true;
  attempt.word = (xg_record_type){type.count, xg_type_bits(type.types[0]) > 32 ? wide : narrow};
  choose_word_tile(&attempt, target);
  choose_stages(&attempt);
  if (attempt.stage_count <= config->stage_count && words_pay(&attempt, target)) *config = attempt;
}

static xg_record_type record_type_of(xg_arena *arena, const xg_instruction *hero) {
  xg_record_type type = xg_result_record_type(arena, hero);
  if (hero->opcode != XG_OPCODE_TOPK || !xg_is_float(type.types[0])) return type;
  xg_type types[] = {xg_total_order_key_type(type.types[0]), type.types[1]};
  return (xg_record_type){2, XG_COPY_ARRAY(arena, types, 2)};
}

static void describe_work(xg_section *section, const xg_sort_config *config) {
  int64_t tiles = 0, passed_on = 0;
  for (int stage = 0; stage < config->stage_count; stage++) {
    tiles += xg_sort_stage_tiles(config, stage);
    if (stage > 0) passed_on += config->rows * config->stage_lengths[stage];
  }

  section->threads = config->threads;
  section->blocks = xg_ceil_divide(config->rows * tiles, config->threads / config->span);
  section->scratch_bytes =
      xg_sort_area_bytes(config, 0) + (config->borrows_results ? 0 : xg_sort_area_bytes(config, 1));
  section->counter_bytes =
      config->stage_count > 1 ? (1 + config->rows) * (int64_t)sizeof(uint32_t) : 0;
  section->copies = 1;
  section->registers = 80;  // As ptxas gives it.
  section->serial_steps = STEPS_PER_STAGE * config->stage_count;
  section->extra_bytes = 2.0 * (double)passed_on * (double)xg_record_bytes(config->type);
  double merges = (double)(config->rows * config->length) *
                      (config->filters ? 3 : 2 * (2 + __builtin_ctz(config->kept_span))) +
                  (double)passed_on;
  int comparison = config->hero->called_count > 0 ? config->hero->called[0]->instructions.count : 1;
  int64_t cost = config->uses_words ? OPERATIONS_PER_WORD_BYTE * xg_record_bytes(config->word)
                                    : OPERATIONS_PER_MERGE + comparison;
  section->extra_operations = merges * (double)cost;
}

static bool stores_whole_results(const xg_section *section, const xg_instruction *hero) {
  for (int result = 0; result < xg_result_count(hero->shape); result++) {
    bool is_root = false;
    for (int i = 0; i < section->roots.count; i++)
      is_root |= xg_result_number(section->roots.items[i]->instruction, hero) == result;
    if (!is_root) return false;
  }
  return hero->opcode == XG_OPCODE_SORT;
}

static bool configure_sort(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *instruction = hero->instruction;
  const xg_shape *shape = instruction->operands[0]->shape;
  xg_sort_config *config = XG_NEW(section->arena, xg_sort_config);
  config->hero = instruction;
  config->type = record_type_of(section->arena, instruction);
  config->length = shape->dimensions[shape->rank - 1];
  config->rows = xg_element_count(shape) / config->length;
  config->kept = xg_result_shape(instruction->shape, 0)->dimensions[shape->rank - 1];
  choose_record_tile(config, section->target);
  choose_stages(config);
  if (xg_find_key_order(instruction, &config->order)) try_words(config, section->target);
  config->filters = !config->uses_words && can_filter(config);
  config->borrows_results = config->stage_count > 2 && stores_whole_results(section, instruction);
  assert(config->threads % config->span == 0 && config->threads % XG_WARP_SIZE == 0);
  assert(config->items <= (config->uses_words ? XG_MOST_WORDS_HELD : XG_MOST_RECORDS_HELD));
  section->config = config;
  describe_work(section, config);
  double *reads = XG_NEW_ARRAY(section->arena, double, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) reads[i] = 1;
  if (!xg_analyze_around_hero(section, hero, (xg_hero_usage){reads, .has_epilogue = true}))
    return false;
  for (int i = 0; config->borrows_results && i < section->roots.count; i++)
    section->roots.items[i]->may_overwrite = false;
  return true;
}

static bool is_sort(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_SORT;
}
static bool is_top_k(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_TOPK;
}

static void print_sort(xg_text *text, const xg_section *section) {
  const xg_sort_config *config = section->config;
  xg_text_printf(text, ",\"method\":\"%s\",\"tile\":%d,\"items\":%d,\"stages\":%d",
                 config->uses_words ? "network" : "merge", (int)xg_sort_tile_length(config),
                 config->items, config->stage_count);
}

const xg_family xg_sort_family = {.name = "sort",
                                  .owns = is_sort,
                                  .configure = configure_sort,
                                  .emit = xg_emit_sort,
                                  .print = print_sort,
                                  .stands_alone = true};
const xg_family xg_topk_family = {.name = "topk",
                                  .owns = is_top_k,
                                  .configure = configure_sort,
                                  .emit = xg_emit_sort,
                                  .print = print_sort,
                                  .stands_alone = true};
