// What a block of a sort does around its tile: find its work, fetch it, and pass it on.
//
// Counter zero hands out tickets, and one more for each row counts its finished tiles. A tile
// starts only when all of its row's earlier stages have finished, so it may also overwrite what
// they read.
#include "gpu/kernels/scalar/atomics.h"
#include "gpu/kernels/sort/sort.h"

// Positions that a search between runs in global memory tries at once. Eight cut its dependent
// loads to a third of a binary search's.
enum { PROBES = 8 };

typedef struct {
  xg_elemental *emitter;
  xg_kernel *kernel;
  const xg_sort_config *config;
  xg_type index_type;  // Of positions in global memory.
  xg_record_array shared;
  xg_pointer stash;
  xg_record_array source, destination;  // The row as the stage finds it, and as it leaves it.
  xg_value stage, earlier_tiles;        // The row's tiles in all earlier stages.
  xg_value row, tile, start;            // `start` is the tile's first position in its row.
  xg_variable count, split;
} block_work;

static xg_value to_index(const block_work *work, xg_value value) {
  return xg_cast(work->kernel, value, work->index_type);
}

static xg_value index_constant(const block_work *work, int64_t value) {
  return xg_integer(work->kernel, work->index_type, value);
}

static xg_record read_input(const block_work *work, xg_expression offset, xg_value position) {
  xg_kernel *kernel = work->kernel;
  const xg_instruction *hero = work->config->hero;
  xg_record record = xg_new_record(kernel, work->config->type.count);
  for (int i = 0; i < hero->operand_count; i++)
    record.fields[i] = xg_value_at_offset(work->emitter, hero->operands[i], offset).values[0];
  if (hero->opcode != XG_OPCODE_TOPK) return record;
  if (xg_is_float(record.fields[0].type))
    record.fields[0] = xg_total_order_key(kernel, record.fields[0]);
  record.fields[1] = xg_cast(kernel, position, work->config->type.types[1]);
  return record;
}

static void write_output(const block_work *work, xg_expression offset, xg_record record) {
  xg_kernel *kernel = work->kernel;
  const xg_instruction *hero = work->config->hero;
  xg_lanes *results = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_lanes, record.count);
  for (int i = 0; i < record.count; i++) results[i] = xg_uniform(work->emitter, record.fields[i]);
  xg_type type = hero->operands[0]->shape->type;
  if (record.fields[0].type != type)
    results[0] = xg_uniform(work->emitter, xg_value_of_order_key(kernel, record.fields[0], type));
  xg_emit_epilogue(work->emitter, offset, results);
}

// Fills the gap that `count` words will leave, which starts at slot `begin`.
static void pad_tile(const block_work *work, xg_value begin, xg_value count) {
  xg_kernel *kernel = work->kernel;
  if (!work->config->uses_words) return;
  xg_value end = xg_add_integer(kernel, begin, xg_sort_block_length(work->config));
  xg_pad_words(kernel, work->config, work->shared, begin, xg_subtract(kernel, end, count));
}

// `split` is the tile's, or NULL if it is unsorted.
static void put_record(const block_work *work, xg_value slot, const xg_value *split,
                       xg_record record) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  if (config->uses_words) {
    record = xg_word_of_record(kernel, config, work->stash, record, slot);
    if (split) {
      xg_value end = xg_add_integer(kernel, *split, xg_sort_tile_length(config) - 1);
      xg_value backward = xg_subtract(kernel, end, slot);
      slot = xg_select(kernel, xg_compare(kernel, XG_LT, slot, *split), slot, backward);
    }
    slot = xg_place_of_word(kernel, config, slot);
  }
  xg_store_record(kernel, work->shared, slot, record);
}

static xg_record take_record(const block_work *work, xg_value slot) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  if (!config->uses_words) return xg_load_record(kernel, work->shared, slot);
  xg_record word = xg_load_record(kernel, work->shared, xg_place_of_word(kernel, config, slot));
  return xg_record_of_word(kernel, config, work->stash, word);
}

// Returns the slot where the sorted rows start.
static xg_value sort_tile(const block_work *work, xg_sort_tile tile) {
  if (!work->config->uses_words) return xg_sort_records(work->kernel, work->config, tile);
  xg_sort_words(work->kernel, work->config, tile);
  return xg_s32(work->kernel, 0);
}

// Walks whole rows of `length` elements, which lie `pitch` apart in shared memory from
// `first_slot`.
static void move_rows(const block_work *work, const xg_value *first_slot, int64_t length,
                      int64_t pitch) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  int64_t per_block = config->threads / config->span * length, total = config->rows * length;
  xg_value first = xg_multiply_integer(kernel, to_index(work, work->emitter->block), per_block);
  xg_value count = xg_s32(kernel, per_block);
  if (total % per_block != 0) {
    xg_value rest = xg_subtract(kernel, index_constant(work, total), first);
    count = xg_cast(kernel, xg_minimum_integer(kernel, rest, per_block), XG_S32);
  }
  XG_FOR(kernel, element, xg_thread_index(kernel), count, config->threads) {
    xg_value row =
        per_block == length ? xg_s32(kernel, 0) : xg_divide_integer(kernel, element, length);
    xg_value slot = xg_add(kernel, element, xg_multiply_integer(kernel, row, pitch - length));
    xg_expression offset =
        xg_bind(work->emitter, xg_add(kernel, first, to_index(work, element)), total);
    if (first_slot) {
      xg_keep_rolled(kernel);
      write_output(work, offset, take_record(work, xg_add(kernel, *first_slot, slot)));
    } else {
      xg_value position = xg_subtract(kernel, element, xg_multiply_integer(kernel, row, length));
      put_record(work, slot, NULL, read_input(work, offset, position));
    }
  }
}

static void sort_whole_rows(const block_work *work) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  xg_sort_tile tile = {work->shared, xg_s32(kernel, config->length), xg_s32(kernel, -1)};
  if (config->uses_words && config->length < xg_sort_tile_length(config)) {
    pad_tile(work, xg_s32(kernel, 0), xg_s32(kernel, 0));
    xg_barrier(kernel);
  }
  move_rows(work, NULL, config->length, xg_sort_tile_length(config));
  xg_value sorted = sort_tile(work, tile);
  move_rows(work, &sorted, config->kept, xg_sort_result_pitch(config));
}

static int64_t tiles_per_row(const xg_sort_config *config) {
  int64_t tiles = 0;
  for (int stage = 0; stage < config->stage_count; stage++)
    tiles += xg_sort_stage_tiles(config, stage);
  return tiles;
}

// Tickets run through the stages, then the rows, then the tiles.
static void draw_work(block_work *work) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  xg_value ticket =
      xg_take_ticket(kernel, work->emitter->counters, config->rows * tiles_per_row(config));
  xg_value tiles = xg_s32(kernel, xg_sort_stage_tiles(config, 0));
  xg_value length = index_constant(work, config->length);
  work->stage = xg_divide_integer(kernel, ticket, config->rows * xg_sort_stage_tiles(config, 0));
  work->earlier_tiles = xg_multiply(kernel, work->stage, tiles);
  int64_t earlier = 0;
  for (int stage = 1; config->collects && stage < config->stage_count; stage++) {
    earlier += xg_sort_stage_tiles(config, stage - 1);
    xg_value reached = xg_compare_integer(kernel, XG_GE, ticket, config->rows * earlier);
    work->stage = xg_select(kernel, reached, xg_s32(kernel, stage), work->stage);
    work->earlier_tiles = xg_select(kernel, reached, xg_s32(kernel, earlier), work->earlier_tiles);
    tiles = xg_select(kernel, reached, xg_s32(kernel, xg_sort_stage_tiles(config, stage)), tiles);
    length = xg_select(kernel, reached, index_constant(work, config->stage_lengths[stage]), length);
  }
  xg_value in_stage =
      xg_subtract(kernel, ticket, xg_multiply_integer(kernel, work->earlier_tiles, config->rows));
  work->row = config->rows == 1 ? xg_s32(kernel, 0) : xg_divide(kernel, in_stage, tiles);
  work->tile = xg_subtract(kernel, in_stage, xg_multiply(kernel, work->row, tiles));
  work->start =
      xg_multiply_integer(kernel, to_index(work, work->tile), xg_sort_tile_length(config));
  xg_value count = xg_minimum_integer(kernel, xg_subtract(kernel, length, work->start),
                                      xg_sort_tile_length(config));
  work->count = xg_declare(kernel, xg_cast(kernel, count, XG_S32));
  work->split = xg_declare(kernel, xg_s32(kernel, -1));
}

static xg_value is_first_thread(xg_kernel *kernel) {
  return xg_compare_integer(kernel, XG_EQ, xg_thread_index(kernel), 0);
}

static void await_earlier_stages(const block_work *work) {
  xg_kernel *kernel = work->kernel;
  xg_pointer counters = xg_retype(work->emitter->counters, XG_S32);
  xg_value counter = xg_add_integer(kernel, work->row, 1);
  XG_IF(kernel, is_first_thread(kernel)) {
    XG_WHILE(kernel, xg_compare(kernel, XG_LT, xg_load_relaxed(kernel, counters, counter),
                                work->earlier_tiles)) {
      xg_keep_rolled(kernel);
    }
    xg_fence(kernel);
  }
  xg_barrier(kernel);
}

static void announce_tile(const block_work *work) {
  xg_kernel *kernel = work->kernel;
  xg_barrier(kernel);
  XG_IF(kernel, is_first_thread(kernel)) {
    xg_fence(kernel);
    xg_count_arrival(kernel, work->emitter->counters, xg_add_integer(kernel, work->row, 1),
                     tiles_per_row(work->config));
  }
}

static xg_record_array area_of_row(const block_work *work, int area) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  int64_t length = xg_sort_area_length(config, area);
  xg_pointer memory = work->emitter->scratch;
  memory.displacement += area * xg_sort_area_bytes(config, 0);
  xg_record_array records = xg_place_records(kernel, memory, config->type, config->rows * length);
  xg_value start = xg_multiply_integer(kernel, to_index(work, work->row), length);
  for (int i = 0; i < records.count; i++) {
    if (area == 1 && config->borrows_results)
      records.fields[i] = *xg_result_buffer(work->emitter, config->hero, i);
    records.fields[i] = xg_advance(kernel, records.fields[i], start);
  }
  return records;
}

static void choose_areas(block_work *work) {
  xg_kernel *kernel = work->kernel;
  xg_value is_odd =
      xg_and_integer(kernel, xg_add_integer(kernel, work->stage, work->config->stage_count), 1);
  xg_value reads_first = xg_cast(kernel, is_odd, XG_PRED);
  work->source = area_of_row(work, 0);
  work->destination = area_of_row(work, 1);
  for (int i = 0; i < work->source.count; i++) {
    xg_pointer first = work->source.fields[i], second = work->destination.fields[i];
    work->source.fields[i] = xg_select_pointer(kernel, reads_first, first, second);
    work->destination.fields[i] = xg_select_pointer(kernel, reads_first, second, first);
  }
}

// Two sorted runs in the stage's source.
typedef struct {
  xg_value left, right, left_length, right_length;
} run_pair;

// For a whole warp: how many of the first `diagonal` merged records come from the left run.
static xg_value search_runs(const block_work *work, const run_pair *runs, xg_value diagonal) {
  xg_kernel *kernel = work->kernel;
  xg_value probe = to_index(work, xg_remainder_integer(kernel, xg_thread_index(kernel), PROBES));
  xg_value partners = xg_add_integer(kernel, xg_add(kernel, runs->right, diagonal), -1);
  xg_variable low = xg_declare(
      kernel, xg_maximum_integer(kernel, xg_subtract(kernel, diagonal, runs->right_length), 0));
  xg_variable high = xg_declare(kernel, xg_minimum(kernel, diagonal, runs->left_length));
  xg_value begin = {0};
  XG_WHILE(kernel, (begin = xg_read(kernel, low),
                    xg_compare(kernel, XG_LT, begin, xg_read(kernel, high)))) {
    xg_keep_rolled(kernel);
    xg_value end = xg_read(kernel, high), last = xg_add_integer(kernel, end, -1);
    xg_value step = xg_add_integer(
        kernel, xg_divide_integer(kernel, xg_subtract(kernel, last, begin), PROBES), 1);
    xg_value wanted = xg_fused_multiply_add(kernel, probe, step, begin);
    xg_value position = xg_minimum(kernel, wanted, last);
    xg_record left = xg_load_record(kernel, work->source, xg_add(kernel, runs->left, position));
    xg_record right = xg_load_record(kernel, work->source, xg_subtract(kernel, partners, position));
    xg_value left_first = xg_not(kernel, xg_sort_precedes(kernel, work->config, right, left));
    left_first = xg_and(kernel, left_first, xg_compare(kernel, XG_LT, wanted, end));
    xg_value votes = xg_and_integer(kernel, xg_ballot(kernel, left_first), (1 << PROBES) - 1);
    xg_value passed = to_index(work, xg_apply(kernel, XG_PRIMITIVE_POPULATION, votes));
    xg_value failed = xg_fused_multiply_add(kernel, passed, step, begin);
    xg_value after_passed = xg_add_integer(kernel, xg_subtract(kernel, failed, step), 1);
    xg_write(kernel, low, xg_maximum(kernel, begin, after_passed));
    xg_write(kernel, high, xg_minimum(kernel, end, failed));
  }
  return xg_read(kernel, low);
}

// The runs whose merger the tile is a part of, and where in that it starts.
static run_pair find_runs(const block_work *work, xg_value *out_diagonal) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  xg_value tile_length = index_constant(work, xg_sort_tile_length(config));
  xg_value full_length =
      xg_shift_left(kernel, tile_length, xg_add_integer(kernel, work->stage, -1));
  xg_value first_tile =
      xg_shift_left(kernel, xg_shift_right(kernel, work->tile, work->stage), work->stage);
  xg_value start = xg_multiply(kernel, to_index(work, first_tile), tile_length);
  xg_value rest = xg_subtract(kernel, index_constant(work, config->length), start);
  xg_value longest = xg_minimum_integer(kernel, full_length, config->kept);
  run_pair runs = {.left = start};
  runs.right = xg_add(kernel, runs.left, full_length);
  runs.left_length = xg_minimum(kernel, rest, longest);
  rest = xg_maximum_integer(kernel, xg_subtract(kernel, rest, full_length), 0);
  runs.right_length = xg_minimum(kernel, rest, longest);
  *out_diagonal = xg_subtract(kernel, work->start, start);
  return runs;
}

// Sets the count and the split, and gives the places of the two parts.
static run_pair find_parts(const block_work *work) {
  xg_kernel *kernel = work->kernel;
  xg_value diagonal = {0};
  run_pair runs = find_runs(work, &diagonal);
  xg_value total = xg_minimum_integer(kernel, xg_add(kernel, runs.left_length, runs.right_length),
                                      work->config->kept);
  xg_value begin = xg_minimum(kernel, diagonal, total);
  xg_value end = xg_minimum(
      kernel, xg_add_integer(kernel, diagonal, xg_sort_tile_length(work->config)), total);
  xg_pointer crossings = xg_shared_array(kernel, work->index_type, 2);
  xg_value warp = xg_divide_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
  XG_FOR(kernel, side, warp, xg_s32(kernel, 2), work->config->threads / XG_WARP_SIZE) {
    xg_value bound = xg_select(kernel, xg_cast(kernel, side, XG_PRED), end, begin);
    xg_store(kernel, crossings, side, search_runs(work, &runs, bound));
  }
  xg_barrier(kernel);
  xg_value from_left[2];
  xg_load_vector(kernel, crossings, xg_s32(kernel, 0), 2, from_left);
  xg_value count = xg_subtract(kernel, end, begin);
  // Under a comparator that is no order, the two searches may disagree.
  xg_value split = xg_maximum_integer(kernel, xg_subtract(kernel, from_left[1], from_left[0]), 0);
  runs.left_length = xg_minimum(kernel, split, count);
  xg_write(kernel, work->count, xg_cast(kernel, count, XG_S32));
  xg_write(kernel, work->split, xg_cast(kernel, runs.left_length, XG_S32));
  runs.left = xg_add(kernel, runs.left, from_left[0]);
  runs.right = xg_add(kernel, runs.right, xg_subtract(kernel, begin, from_left[0]));
  return runs;
}

static void fetch_from_previous_stage(const block_work *work) {
  xg_kernel *kernel = work->kernel;
  await_earlier_stages(work);

  run_pair parts = {.right = work->start, .left_length = index_constant(work, 0)};
  parts.left = parts.right;
  if (!work->config->collects) parts = find_parts(work);
  xg_value right = xg_subtract(kernel, parts.right, parts.left_length);
  xg_value count = xg_read(kernel, work->count), split = xg_read(kernel, work->split);
  pad_tile(work, work->config->collects ? count : split, count);
  XG_FOR(kernel, slot, xg_thread_index(kernel), count, work->config->threads) {
    xg_value position = to_index(work, slot);
    xg_value base = xg_select(kernel, xg_compare(kernel, XG_LT, position, parts.left_length),
                              parts.left, right);
    put_record(work, slot, work->config->collects ? NULL : &split,
               xg_load_record(kernel, work->source, xg_add(kernel, base, position)));
  }
}

static xg_expression offset_in_rows(const block_work *work, xg_value position, int64_t length) {
  xg_expression row = xg_bind(work->emitter, work->row, work->config->rows);
  return xg_scale_add(work->emitter->algebra, row, length,
                      xg_bind(work->emitter, position, length));
}

static void fetch_from_input(const block_work *work) {
  xg_kernel *kernel = work->kernel;
  xg_value count = xg_read(kernel, work->count);
  pad_tile(work, count, count);
  XG_FOR(kernel, slot, xg_thread_index(kernel), count, work->config->threads) {
    xg_value position = xg_add(kernel, work->start, to_index(work, slot));
    xg_expression offset = offset_in_rows(work, position, work->config->length);
    put_record(work, slot, NULL, read_input(work, offset, position));
  }
}

static void pass_on(const block_work *work, xg_value sorted, xg_value count) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  xg_value is_last = xg_compare_integer(kernel, XG_EQ, work->stage, config->stage_count - 1);
  xg_value start =
      xg_multiply_integer(kernel, to_index(work, work->tile), xg_sort_head_length(config));
  count = xg_minimum_integer(kernel, count, xg_sort_head_length(config));
  XG_FOR(kernel, slot, xg_thread_index(kernel), count, config->threads) {
    xg_keep_rolled(kernel);
    xg_record record = take_record(work, xg_add(kernel, sorted, slot));
    xg_value position = xg_add(kernel, start, to_index(work, slot));
    XG_IF(kernel, is_last) {
      write_output(work, offset_in_rows(work, position, config->kept), record);
      xg_else(kernel);
      xg_store_record(kernel, work->destination, position, record);
    }
  }
}

static void sort_in_stages(block_work *work) {
  xg_kernel *kernel = work->kernel;
  const xg_sort_config *config = work->config;
  draw_work(work);
  choose_areas(work);
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, work->stage, 0)) {
    fetch_from_input(work);
    xg_else(kernel);
    fetch_from_previous_stage(work);
  }
  xg_sort_tile tile = {.records = work->shared, .count = xg_read(kernel, work->count)};
  tile.split = config->collects ? xg_s32(kernel, -1) : xg_read(kernel, work->split);
  xg_value sorted = sort_tile(work, tile);
  pass_on(work, sorted, tile.count);
  announce_tile(work);
}

void xg_emit_sort(xg_elemental *emitter, const xg_section *section) {
  const xg_sort_config *config = section->config;
  block_work work = {emitter, emitter->kernel, config,
                     .index_type = xg_index_type(4 * config->rows * config->length)};
  if (config->uses_words) {
    work.shared = xg_shared_records(emitter->kernel, config->word, xg_sort_word_places(config));
    if (config->order.has_classes)
      work.stash =
          xg_shared_array(emitter->kernel, config->type.types[0], xg_sort_block_length(config));
  } else {
    work.shared = xg_shared_records(emitter->kernel, config->type, 2 * xg_sort_half_length(config));
  }
  if (config->stage_count == 1)
    sort_whole_rows(&work);
  else
    sort_in_stages(&work);
}
