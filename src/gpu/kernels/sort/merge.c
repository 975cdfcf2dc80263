// Sorts a tile under any comparator. In each round every thread finds, by binary search along the
// merge path, where its share of the output starts in two runs, and merges that share serially.
// Accesses stay in bounds even if the comparator is no order at all.
#include "gpu/kernels/sort/sort.h"

static void order_neighbours(xg_kernel *kernel, const xg_sort_config *config,
                             const xg_record_variable *pair, xg_value both_exist) {
  xg_record first = xg_read_record(kernel, pair[0]), second = xg_read_record(kernel, pair[1]);
  xg_value swaps = xg_and(kernel, both_exist, xg_sort_precedes(kernel, config, second, first));
  xg_write_record(kernel, pair[0], xg_select_record(kernel, swaps, second, first));
  xg_write_record(kernel, pair[1], xg_select_record(kernel, swaps, first, second));
}

// Odd-even transposition of `count` records from `first` on, and of no more than a thread holds.
// Only neighbours trade places, so it is stable.
static void sort_short_run(xg_kernel *kernel, const xg_sort_config *config, xg_record_array records,
                           xg_value first, xg_value count) {
  xg_record_variable held[XG_MOST_RECORDS_HELD] = {0};
  for (int i = 0; i < config->items; i++)
    held[i] = xg_declare_record(kernel,
                                xg_load_record(kernel, records, xg_add_integer(kernel, first, i)));
  XG_FOR(kernel, sweep, xg_s32(kernel, 0), xg_s32(kernel, config->items), 2) {
    (void)sweep;
    xg_keep_rolled(kernel);
    for (int parity = 0; parity < 2; parity++)
      for (int i = parity; i + 1 < config->items; i += 2)
        order_neighbours(kernel, config, &held[i], xg_compare_integer(kernel, XG_GT, count, i + 1));
  }
  for (int i = 0; i < config->items; i++) {
    xg_record record = xg_read_record(kernel, held[i]);
    xg_store_record(kernel, records, xg_add_integer(kernel, first, i), record);
  }
}

static void sort_short_runs(xg_kernel *kernel, const xg_sort_config *config,
                            const xg_sort_tile *tile) {
  xg_value thread = xg_thread_index(kernel);
  xg_value in_row = xg_remainder_integer(kernel, thread, config->span);
  xg_value count =
      xg_subtract(kernel, tile->count, xg_multiply_integer(kernel, in_row, config->items));
  xg_barrier(kernel);
  XG_IF(kernel, xg_compare_integer(kernel, XG_GT, count, 1)) {
    sort_short_run(kernel, config, tile->records,
                   xg_multiply_integer(kernel, thread, config->items), count);
  }
}

typedef struct {
  xg_value start, length;
} run;

typedef struct {
  run left, right;
  xg_value diagonal;  // How many records of the merged run come before this thread's.
  xg_value is_active;
} share;

static xg_value clamp_length(xg_kernel *kernel, xg_value length, xg_value limit) {
  return xg_minimum(kernel, xg_maximum_integer(kernel, length, 0), limit);
}

// Runs that are cut short are packed together, and so are the threads that merge them.
static share find_share(xg_kernel *kernel, const xg_sort_config *config, const xg_sort_tile *tile,
                        xg_value round, xg_value source) {
  int kept_rounds = __builtin_ctz(config->kept_span);
  bool is_cut = config->kept_span < config->span;
  xg_value next_round = xg_add_integer(kernel, round, 1), items = xg_s32(kernel, config->items);
  xg_value input_bits = is_cut ? xg_minimum_integer(kernel, round, kept_rounds) : round;
  xg_value output_bits = is_cut ? xg_minimum_integer(kernel, next_round, kept_rounds) : next_round;
  xg_value thread = xg_thread_index(kernel), pair = xg_shift_right(kernel, thread, output_bits);
  xg_value capacity = xg_shift_left(kernel, items, input_bits);
  xg_value first_owner = xg_shift_left(kernel, pair, next_round);
  xg_value in_row =
      xg_multiply(kernel, xg_remainder_integer(kernel, first_owner, config->span), items);
  xg_value left_over = xg_subtract(kernel, tile->count, in_row);

  share own = {.left.length = clamp_length(kernel, left_over, capacity)};
  left_over = xg_subtract(kernel, left_over, xg_shift_left(kernel, items, round));
  own.right.length = clamp_length(kernel, left_over, capacity);
  own.left.start =
      xg_add(kernel, source, xg_multiply(kernel, xg_add(kernel, pair, pair), capacity));
  xg_value is_split = xg_compare_integer(kernel, XG_GE, tile->split, 0);
  own.right.start =
      xg_add(kernel, own.left.start, xg_select(kernel, is_split, tile->split, capacity));
  own.left.length = xg_select(kernel, is_split, tile->split, own.left.length);
  own.right.length =
      xg_select(kernel, is_split, xg_subtract(kernel, tile->count, tile->split), own.right.length);
  xg_value in_pair = xg_subtract(kernel, thread, xg_shift_left(kernel, pair, output_bits));
  own.diagonal = xg_multiply(kernel, in_pair, items);
  own.is_active =
      xg_compare(kernel, XG_LT, own.diagonal, xg_add(kernel, own.left.length, own.right.length));
  if (is_cut)
    own.is_active = xg_and(kernel, own.is_active,
                           xg_compare_integer(kernel, XG_LT, first_owner, config->threads));
  return own;
}

// The slot of the first record of the left run that is not among the first `diagonal` merged.
// `partners` less a slot of the left run is that of the right run's record across the diagonal.
static xg_value search_path(xg_kernel *kernel, const xg_sort_config *config,
                            xg_record_array records, const share *own, xg_value partners) {
  xg_value least =
      xg_maximum_integer(kernel, xg_subtract(kernel, own->diagonal, own->right.length), 0);
  xg_variable low = xg_declare(kernel, xg_add(kernel, own->left.start, least));
  xg_value most = xg_minimum(kernel, own->diagonal, own->left.length);
  xg_variable high = xg_declare(kernel, xg_add(kernel, own->left.start, most));
  xg_value begin = {0};
  XG_WHILE(kernel, (begin = xg_read(kernel, low),
                    xg_compare(kernel, XG_LT, begin, xg_read(kernel, high)))) {
    xg_keep_rolled(kernel);
    xg_value end = xg_read(kernel, high);
    xg_value middle = xg_divide_integer(kernel, xg_add(kernel, begin, end), 2);
    xg_record left = xg_load_record(kernel, records, middle);
    xg_record right = xg_load_record(kernel, records, xg_subtract(kernel, partners, middle));
    xg_value right_first = xg_sort_precedes(kernel, config, right, left);
    xg_write(kernel, low, xg_select(kernel, right_first, begin, xg_add_integer(kernel, middle, 1)));
    xg_write(kernel, high, xg_select(kernel, right_first, middle, end));
  }
  return xg_read(kernel, low);
}

static void merge_share(xg_kernel *kernel, const xg_sort_config *config, xg_record_array records,
                        const share *own, xg_value output) {
  xg_value slot_sum =
      xg_add(kernel, xg_add(kernel, own->left.start, own->right.start), own->diagonal);
  xg_value left_slot =
      search_path(kernel, config, records, own, xg_add_integer(kernel, slot_sum, -1));
  xg_value right_slot = xg_subtract(kernel, slot_sum, left_slot);
  xg_value left_end = xg_add(kernel, own->left.start, own->left.length);
  xg_value right_end = xg_add(kernel, own->right.start, own->right.length);
  xg_record left = xg_load_record(kernel, records, left_slot);
  xg_record right = xg_load_record(kernel, records, right_slot);
  for (int i = 0; i < config->items; i++) {
    xg_value takes_right = xg_sort_precedes(kernel, config, right, left);
    takes_right = xg_or(kernel, takes_right, xg_compare(kernel, XG_GE, left_slot, left_end));
    takes_right = xg_and(kernel, takes_right, xg_compare(kernel, XG_LT, right_slot, right_end));
    xg_record taken = xg_select_record(kernel, takes_right, right, left);
    xg_store_record(kernel, records, xg_add_integer(kernel, output, i), taken);
    xg_value slot =
        xg_add_integer(kernel, xg_select(kernel, takes_right, right_slot, left_slot), 1);
    xg_record next = xg_load_record(kernel, records, slot);
    left_slot = xg_select(kernel, takes_right, left_slot, slot);
    right_slot = xg_select(kernel, takes_right, slot, right_slot);
    left = xg_select_record(kernel, takes_right, left, next);
    right = xg_select_record(kernel, takes_right, next, right);
  }
}

// Before round r, runs hold the records of 2^r threads.
static xg_value merge_runs(xg_kernel *kernel, const xg_sort_config *config,
                           const xg_sort_tile *tile, xg_value first_round, xg_value rounds) {
  xg_variable half = xg_declare(kernel, xg_s32(kernel, 0));
  xg_value own_slots = xg_multiply_integer(kernel, xg_thread_index(kernel), config->items);
  xg_barrier(kernel);
  XG_FOR(kernel, round, first_round, rounds, 1) {
    xg_keep_rolled(kernel);
    xg_value source = xg_read(kernel, half);
    xg_value destination = xg_xor_integer(kernel, source, xg_sort_half_length(config));
    share own = find_share(kernel, config, tile, round, source);
    XG_IF(kernel, own.is_active) {
      merge_share(kernel, config, tile->records, &own, xg_add(kernel, destination, own_slots));
    }
    xg_write(kernel, half, destination);
    xg_barrier(kernel);
  }
  return xg_read(kernel, half);
}

xg_value xg_sort_records(xg_kernel *kernel, const xg_sort_config *config, xg_sort_tile tile) {
  xg_value rounds = xg_s32(kernel, __builtin_ctz(config->span));
  if (config->filters) {
    tile.count = xg_filter_tile(kernel, config, &tile);
    xg_value last_owner =
        xg_divide_integer(kernel, xg_add_integer(kernel, tile.count, -1), config->items);
    rounds = xg_subtract(kernel, xg_s32(kernel, 32),
                         xg_apply(kernel, XG_PRIMITIVE_LEADING_ZEROS, last_owner));
  }
  xg_value is_unsorted = xg_compare_integer(kernel, XG_LT, tile.split, 0);
  XG_IF(kernel, is_unsorted) {
    sort_short_runs(kernel, config, &tile);
  }
  xg_value first_round =
      xg_select(kernel, is_unsorted, xg_s32(kernel, 0), xg_add_integer(kernel, rounds, -1));
  return merge_runs(kernel, config, &tile, first_round, rounds);
}
