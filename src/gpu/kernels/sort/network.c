// Sorts a tile's words with a bitonic network, whose accesses do not depend on the data.
//
// A thread holds 2^r words, so a *pass* over shared memory takes r steps of the network in
// registers. Every exchange leaves the lesser word in the lower slot, so the padding after a row
// stays where it is, and a thread that has nothing else may rest.
//
// A top-k of short rows takes no passes: the lanes of a row merge the heads of their shares.
#include "gpu/kernels/sort/sort.h"

// Code to sort longer runs in registers would cost more to compile than it saves.
enum { LONGEST_FIRST_RUN = 16 };

static int item_bits(const xg_sort_config *config) { return __builtin_ctz(config->items); }

static xg_value is_less(xg_kernel *kernel, xg_record left, xg_record right) {
  xg_value less = xg_compare(kernel, XG_LT, left.fields[0], right.fields[0]);
  xg_value ties = xg_compare(kernel, XG_EQ, left.fields[0], right.fields[0]);
  ties = xg_and(kernel, ties, xg_compare(kernel, XG_LT, left.fields[1], right.fields[1]));
  return xg_or(kernel, less, ties);
}

static void exchange(xg_kernel *kernel, xg_record *low, xg_record *high) {
  xg_record first = *low, second = *high;
  if (first.count == 1) {
    *low = xg_new_record(kernel, 1);
    *high = xg_new_record(kernel, 1);
    low->fields[0] = xg_minimum(kernel, first.fields[0], second.fields[0]);
    high->fields[0] = xg_maximum(kernel, first.fields[0], second.fields[0]);
    return;
  }
  xg_value swaps = is_less(kernel, second, first);
  *low = xg_select_record(kernel, swaps, second, first);
  *high = xg_select_record(kernel, swaps, first, second);
}

// Batcher's odd-even merge sort, which takes fewer exchanges than the bitonic one.
static void sort_held(xg_kernel *kernel, xg_record *held, int count) {
  for (int run = 1; run < count; run *= 2)
    for (int distance = run; distance > 0; distance /= 2)
      for (int i = 0; i + distance < count; i++)
        if (i / (2 * run) == (i + distance) / (2 * run) && !(i & distance) == (distance == run))
          exchange(kernel, &held[i], &held[i + distance]);
}

// Sorts words that rise and then fall.
static void merge_held(xg_kernel *kernel, xg_record *held, int count) {
  for (int distance = count / 2; distance > 0; distance /= 2)
    for (int i = 0; i < count; i++)
      if (!(i & distance)) exchange(kernel, &held[i], &held[i + distance]);
}

// The lanes of a row each have `count` sorted words, and all get the least `count` of the row.
static void fold_row(xg_kernel *kernel, const xg_sort_config *config, xg_record *held, int count) {
  xg_record_variable least[XG_MOST_WORDS_HELD] = {0};
  for (int i = 0; i < count; i++) least[i] = xg_declare_record(kernel, held[i]);
  XG_FOR(kernel, round, xg_s32(kernel, 0), xg_s32(kernel, __builtin_ctz(config->span)), 1) {
    xg_keep_rolled(kernel);
    xg_value distance = xg_shift_left(kernel, xg_s32(kernel, 1), round);
    for (int i = 0; i < count; i++) {
      xg_record offered = xg_read_record(kernel, least[count - 1 - i]);
      offered = xg_shuffle_record(kernel, XG_SHUFFLE_XOR, offered, distance);
      held[i] = xg_read_record(kernel, least[i]);
      exchange(kernel, &held[i], &offered);
    }
    merge_held(kernel, held, count);
    for (int i = 0; i < count; i++) xg_write_record(kernel, least[i], held[i]);
  }
  for (int i = 0; i < count; i++) held[i] = xg_read_record(kernel, least[i]);
}

// These two take run number `run`, of runs that are a power of two long.
static void load_run(xg_kernel *kernel, const xg_sort_config *config, xg_record_array words,
                     xg_value run, xg_record *out_held, int count) {
  xg_value first = xg_place_of_word(kernel, config, xg_multiply_integer(kernel, run, count));
  for (int i = 0; i < count; i++)
    out_held[i] = xg_load_record(kernel, words, xg_add_integer(kernel, first, i));
}

static void store_run(xg_kernel *kernel, const xg_sort_config *config, xg_record_array words,
                      xg_value run, const xg_record *held, int count) {
  xg_value first = xg_place_of_word(kernel, config, xg_multiply_integer(kernel, run, count));
  for (int i = 0; i < count; i++)
    xg_store_record(kernel, words, xg_add_integer(kernel, first, i), held[i]);
}

static void select_in_registers(xg_kernel *kernel, const xg_sort_config *config,
                                xg_record_array words) {
  int count = (int)xg_sort_result_pitch(config);
  xg_record held[XG_MOST_WORDS_HELD] = {0};
  xg_value thread = xg_thread_index(kernel);
  load_run(kernel, config, words, thread, held, config->items);
  sort_held(kernel, held, config->items);
  if (config->span > 1) fold_row(kernel, config, held, count);
  xg_barrier(kernel);
  xg_value in_row = xg_remainder_integer(kernel, thread, config->span);
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, in_row, 0)) {
    store_run(kernel, config, words, xg_divide_integer(kernel, thread, config->span), held, count);
  }
}

static xg_record_array advance(xg_kernel *kernel, const xg_sort_config *config,
                               xg_record_array words, xg_value slots) {
  xg_value places = xg_place_of_word(kernel, config, slots);
  words.fields = XG_COPY_ARRAY(xg_kernel_arena(kernel), words.fields, words.count);
  for (int i = 0; i < words.count; i++)
    words.fields[i] = xg_advance(kernel, words.fields[i], places);
  return words;
}

// Merges the words that lie `stride` apart from `first` on. If `joins`, the upper half belongs to
// a run of its own, which must be read from its far end.
static void merge_column(xg_kernel *kernel, const xg_sort_config *config, xg_record_array words,
                         xg_value first, xg_value stride, xg_value joins) {
  int items = config->items, half = items / 2;
  xg_value mirror = xg_select(kernel, joins, xg_add_integer(kernel, stride, -1), xg_s32(kernel, 0));
  xg_record_array places[XG_MOST_WORDS_HELD] = {advance(kernel, config, words, first)};
  for (int i = 1; i < items; i++) {
    xg_record_array earlier = i == half
                                  ? advance(kernel, config, words, xg_xor(kernel, first, mirror))
                                  : places[i & (i - 1)];
    places[i] = advance(kernel, config, earlier, xg_multiply_integer(kernel, stride, i & -i));
  }
  xg_record held[XG_MOST_WORDS_HELD] = {0};
  for (int i = 0; i < items; i++) {
    held[i] = xg_new_record(kernel, words.count);
    for (int field = 0; field < words.count; field++) {
      xg_pointer place = places[i].fields[field];
      if (i >= half)
        place = xg_select_pointer(kernel, joins, places[i ^ (half - 1)].fields[field], place);
      held[i].fields[field] = xg_load(kernel, place, xg_s32(kernel, 0));
    }
  }
  merge_held(kernel, held, items);
  for (int i = 0; i < items; i++) xg_store_record(kernel, places[i], xg_s32(kernel, 0), held[i]);
}

static xg_value is_before(xg_kernel *kernel, const xg_sort_config *config, xg_value slot,
                          xg_value count) {
  return xg_compare(kernel, XG_LT, xg_remainder_integer(kernel, slot, xg_sort_tile_length(config)),
                    count);
}

// Makes runs of 2^`bits` words. The last pass may repeat steps, which changes nothing.
static void merge_runs(xg_kernel *kernel, const xg_sort_config *config, const xg_sort_tile *tile,
                       xg_value bits, xg_value is_unsorted) {
  xg_value thread = xg_thread_index(kernel), steps = {0};
  xg_variable steps_left = xg_declare(kernel, bits);
  XG_WHILE(kernel,
           (steps = xg_read(kernel, steps_left), xg_compare_integer(kernel, XG_GT, steps, 0))) {
    xg_keep_rolled(kernel);
    xg_value later =
        xg_maximum_integer(kernel, xg_add_integer(kernel, steps, -item_bits(config)), 0);
    xg_value stride = xg_shift_left(kernel, xg_s32(kernel, 1), later);
    xg_value high = xg_and(kernel, thread, xg_subtract(kernel, xg_s32(kernel, 0), stride));
    xg_value first = xg_add(kernel, thread, xg_multiply_integer(kernel, high, config->items - 1));
    xg_value joins = xg_and(kernel, is_unsorted, xg_compare(kernel, XG_EQ, steps, bits));
    XG_IF(kernel, is_before(kernel, config, first, tile->count)) {
      merge_column(kernel, config, tile->records, first, stride, joins);
    }
    xg_write(kernel, steps_left, later);
    xg_barrier(kernel);
  }
}

static void sort_first_runs(xg_kernel *kernel, const xg_sort_config *config,
                            const xg_sort_tile *tile, int length) {
  xg_value runs = xg_s32(kernel, xg_sort_block_length(config) / length);
  XG_FOR(kernel, run, xg_thread_index(kernel), runs, config->threads) {
    xg_keep_rolled(kernel);
    XG_IF(kernel,
          is_before(kernel, config, xg_multiply_integer(kernel, run, length), tile->count)) {
      xg_record held[LONGEST_FIRST_RUN] = {0};
      load_run(kernel, config, tile->records, run, held, length);
      sort_held(kernel, held, length);
      store_run(kernel, config, tile->records, run, held, length);
    }
  }
  xg_barrier(kernel);
}

void xg_sort_words(xg_kernel *kernel, const xg_sort_config *config, xg_sort_tile tile) {
  xg_barrier(kernel);
  if (config->hero->opcode == XG_OPCODE_TOPK) {
    select_in_registers(kernel, config, tile.records);
    xg_barrier(kernel);
    return;
  }
  int run_length = (int)xg_min(config->items, LONGEST_FIRST_RUN);
  xg_value is_unsorted = xg_compare_integer(kernel, XG_LT, tile.split, 0);
  XG_IF(kernel, is_unsorted) {
    sort_first_runs(kernel, config, &tile, run_length);
  }
  if (run_length == xg_sort_tile_length(config)) return;
  xg_value whole = xg_s32(kernel, xg_sort_tile_length(config));  // Two runs reach to both ends.
  tile.count = xg_select(kernel, is_unsorted, tile.count, whole);
  xg_value unused =
      xg_apply(kernel, XG_PRIMITIVE_LEADING_ZEROS, xg_add_integer(kernel, tile.count, -1));
  xg_value last = xg_subtract(kernel, xg_s32(kernel, 32), unused);
  xg_value first =
      xg_select(kernel, is_unsorted, xg_s32(kernel, __builtin_ctz(run_length) + 1), last);
  XG_FOR(kernel, bits, first, xg_add_integer(kernel, last, 1), 1) {
    xg_keep_rolled(kernel);
    merge_runs(kernel, config, &tile, bits, is_unsorted);
  }
}
