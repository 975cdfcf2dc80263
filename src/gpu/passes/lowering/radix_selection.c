// Finds the elements that a sort would put at a few *ranks* of each long row, without sorting. That
// serves medians and quantiles, and gives a large top-k its threshold.
//
// Each rank's key is found digit by digit, from the most significant: a histogram of the next
// digit, over the keys that begin as it does, shows which digit holds the rank. Where equal keys
// can be told apart, by a payload or the sign of a zero, the search goes on through their
// positions.
#include "gpu/passes/lowering/radix_selection.h"

enum {
  MOST_RANKS = 16,   // Every element is compared with each of them in every pass.
  MOST_BINS = 8192,  // Of all ranks together: what a scatter keeps in shared memory.
  MOST_DIGIT_BITS = 11,
  ELEMENTS_PER_BIN = 8,  // So that the histograms are small beside the rows. A guess.
  // The rest are where the clock's predictions for selection and for sorting cross.
  SHORTEST_ROW = 4096,
  FEWEST_ELEMENTS_PER_MULTIPROCESSOR = 4096,
  FEWEST_KEPT = 1024,  // Of a top-k. Up to there, its own kernel drops most elements unsorted.
  FEWEST_TOP_K_ELEMENTS_PER_MULTIPROCESSOR = 16384,
  ROW_PER_KEPT = 4,
};

typedef struct {
  xg_computation *computation;
  xg_instruction *values;  // [rows, length]
  xg_key_order order;
  int64_t rows, length, rank_count;
  int digit_bits;
  // Both [rows, rank_count]: the digits found so far, and the rank among the keys that have them.
  xg_instruction *prefixes, *ranks;
} search;

static search begin_search(xg_computation *computation, xg_instruction *values, xg_key_order order,
                           xg_instruction *ranks) {
  search state = {computation,
                  values,
                  order,
                  .rows = values->shape->dimensions[0],
                  .length = values->shape->dimensions[1],
                  .rank_count = xg_element_count(ranks->shape)};
  int64_t bins = xg_min(MOST_BINS, state.length / ELEMENTS_PER_BIN) / state.rank_count;
  state.digit_bits = (int)xg_min(63 - __builtin_clzll(bins), MOST_DIGIT_BITS);
  state.ranks =
      xg_build_broadcast(computation, ranks, XG_LIST(state.rows, state.rank_count), XG_LIST(1));
  return state;
}

// Every kernel gets keys of its own, so that they fuse and are never stored.
static xg_instruction *build_keys(const search *state) {
  return xg_build_radix_keys(state->computation, state->values, state->order);
}

// One rank's column of a [rows, rank_count] array, along the rows of `model`.
static xg_instruction *spread_column(xg_computation *computation, xg_instruction *array, int rank,
                                     const xg_instruction *model) {
  array = xg_build_slice_along(computation, array, 1, rank, rank + 1);
  array = xg_build_reshape(computation, array, XG_LIST(array->shape->dimensions[0]));
  return xg_build_broadcast(computation, array, xg_sizes_of(model), XG_LIST(0));
}

static xg_instruction *spread_over_bins(const search *state, xg_instruction *array, int64_t bins) {
  return xg_build_broadcast(state->computation, array,
                            XG_LIST(state->rows, state->rank_count, bins), XG_LIST(0, 1));
}

// Ranks with one prefix share the histogram of the first of them. This gives where that starts for
// each of `prefixes`, or a number far below zero.
static xg_instruction *build_first_bins(const search *state, xg_instruction *prefixes,
                                        int64_t bins) {
  xg_computation *computation = state->computation;
  xg_list sizes = xg_sizes_of(prefixes);
  xg_instruction *first =
      xg_build_fill(computation, xg_build_integer(computation, XG_S32, INT32_MIN), sizes);
  for (int i = (int)state->rank_count - 1; i >= 0; i--) {
    xg_instruction *matches = xg_build_compare(
        computation, XG_EQ, prefixes, spread_column(computation, state->prefixes, i, prefixes));
    first = xg_build_select(computation, matches,
                            xg_build_integer_like(computation, first, i * bins), first);
  }
  return first;
}

// For each rank, `length` neighbours in its row from its start on. The row's last element repeats.
static xg_instruction *pick_runs(const search *state, xg_instruction *rows, xg_instruction *starts,
                                 int64_t length) {
  xg_computation *computation = state->computation;
  starts = spread_over_bins(state, starts, length);
  xg_list sizes = xg_sizes_of(starts);
  xg_instruction *places = xg_build_binary(computation, XG_OPCODE_ADD, starts,
                                           xg_build_iota(computation, XG_S32, sizes, 2));
  places =
      xg_build_with_integer(computation, XG_OPCODE_MINIMUM, places, rows->shape->dimensions[1] - 1);
  places = xg_build_reshape(computation, places, XG_LIST(state->rows, state->rank_count * length));
  return xg_build_reshape(computation, xg_build_pick_from_rows(computation, rows, places), sizes);
}

// For each rank, how often each digit occurs among the elements that have its prefix.
static xg_instruction *count_digits(const search *state, xg_instruction *prefixes,
                                    xg_instruction *digits, int64_t bins) {
  xg_computation *computation = state->computation;
  if (!state->prefixes)
    return xg_build_broadcast(computation, xg_build_histogram(computation, digits, bins),
                              XG_LIST(state->rows, state->rank_count, bins), XG_LIST(0, 2));
  xg_instruction *places =
      xg_build_binary(computation, XG_OPCODE_ADD, build_first_bins(state, prefixes, bins), digits);
  xg_instruction *counts = xg_build_histogram(computation, places, state->rank_count * bins);
  return pick_runs(state, counts, build_first_bins(state, state->prefixes, bins), bins);
}

// Returns the bin that holds each rank, and makes the ranks count from there.
static xg_instruction *descend(search *state, xg_instruction *counts) {
  xg_computation *computation = state->computation;
  xg_instruction *totals = xg_build_running_sum(computation, counts, 2);
  xg_instruction *is_before =
      xg_build_compare(computation, XG_LE, totals,
                       spread_over_bins(state, state->ranks, counts->shape->dimensions[2]));
  xg_instruction *passed = xg_build_select(computation, is_before, counts,
                                           xg_build_integer_like(computation, counts, 0));
  state->ranks = xg_build_binary(computation, XG_OPCODE_SUBTRACT, state->ranks,
                                 xg_build_sum(computation, passed, XG_LIST(2)));
  return xg_build_sum(computation, xg_build_convert(computation, is_before, XG_S32), XG_LIST(2));
}

static void find_keys(search *state) {
  xg_computation *computation = state->computation;
  for (int unknown = xg_type_bits(xg_type_of(state->values)); unknown > 0;) {
    int bits = (int)xg_ceil_divide(unknown, xg_ceil_divide(unknown, state->digit_bits));
    xg_instruction *keys = build_keys(state);
    xg_instruction *prefixes =
        xg_build_with_integer(computation, XG_OPCODE_SHIFT_RIGHT_LOGICAL, keys, unknown);
    unknown -= bits;
    xg_instruction *digits = xg_build_digits(computation, keys, unknown, bits);
    xg_instruction *found =
        descend(state, count_digits(state, prefixes, digits, (int64_t)1 << bits));
    found = xg_build_convert(computation, found, xg_type_of(keys));
    if (state->prefixes)
      found = xg_build_binary(
          computation, XG_OPCODE_OR, found,
          xg_build_with_integer(computation, XG_OPCODE_SHIFT_LEFT, state->prefixes, bits));
    state->prefixes = found;
  }
}

// Once the keys are known: first the stretch of the row that holds each rank, then the place in it.
// What is read past a row's end comes after every rank.
static xg_instruction *find_positions(search *state) {
  xg_computation *computation = state->computation;
  int64_t stretch =
      xg_ceil_power_of_two(xg_ceil_divide(state->length, (int64_t)1 << state->digit_bits));
  xg_instruction *stretches = xg_build_with_integer(
      computation, XG_OPCODE_SHIFT_RIGHT_LOGICAL,
      xg_build_iota(computation, XG_S32, xg_sizes_of(state->values), 1), __builtin_ctzll(stretch));
  xg_instruction *counts =
      count_digits(state, build_keys(state), stretches, xg_ceil_divide(state->length, stretch));
  xg_instruction *starts =
      xg_build_with_integer(computation, XG_OPCODE_MULTIPLY, descend(state, counts), stretch);
  xg_instruction *keys = xg_build_radix_keys(
      computation, pick_runs(state, state->values, starts, stretch), state->order);
  xg_instruction *matches =
      xg_build_compare(computation, XG_EQ, keys, spread_over_bins(state, state->prefixes, stretch));
  return xg_build_binary(computation, XG_OPCODE_ADD, starts,
                         descend(state, xg_build_convert(computation, matches, XG_S32)));
}

static bool pays(const xg_target *target, const xg_shape *shape, int64_t dimension,
                 int64_t fewest_elements) {
  int64_t length = shape->dimensions[dimension];
  return length >= SHORTEST_ROW && length <= INT32_MAX / 2 &&
         xg_element_count(shape) >= target->multiprocessors * fewest_elements;
}

static xg_instruction *as_rows(xg_computation *computation, xg_instruction *array) {
  int64_t length = array->shape->dimensions[array->shape->rank - 1];
  return xg_build_reshape(computation, array,
                          XG_LIST(xg_element_count(array->shape) / length, length));
}

static xg_instruction *as_array_like(xg_computation *computation, xg_instruction *rows,
                                     const xg_instruction *model) {
  xg_list outer = {model->shape->rank - 1, model->shape->dimensions};
  return xg_build_reshape(
      computation, rows,
      xg_list_concatenate(xg_arena_of(computation), outer, XG_LIST(rows->shape->dimensions[1])));
}

xg_instruction **xg_build_selection(xg_computation *computation, int count,
                                    xg_instruction *const *arrays, xg_key_order order,
                                    xg_instruction *ranks) {
  xg_instruction **results = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  search state = begin_search(computation, as_rows(computation, arrays[0]), order, ranks);
  find_keys(&state);
  xg_instruction *positions = count > 1 || order.has_classes ? find_positions(&state) : NULL;
  for (int i = 0; i < count; i++) {
    xg_instruction *picked =
        i == 0 && !order.has_classes
            ? xg_build_values_of_keys(computation, state.prefixes, order, xg_type_of(arrays[0]))
            : xg_build_pick_from_rows(computation, as_rows(computation, arrays[i]), positions);
    results[i] = as_array_like(computation, picked, arrays[i]);
  }
  return results;
}

bool xg_selection_pays(const xg_target *target, const xg_instruction *sort, int64_t ranks) {
  return ranks <= MOST_RANKS && pays(target, sort->operands[0]->shape, sort->dimensions.items[0],
                                     FEWEST_ELEMENTS_PER_MULTIPROCESSOR);
}

// The positions of each row's first `count` elements in the order, as they stand in the row.
static xg_instruction *build_leading_positions(xg_computation *computation, xg_instruction *values,
                                               xg_key_order order, int64_t count) {
  xg_instruction *last =
      xg_build_fill(computation, xg_build_integer(computation, XG_S32, count - 1), XG_LIST(1));
  search state = begin_search(computation, values, order, last);
  find_keys(&state);
  xg_instruction *last_position = spread_column(computation, find_positions(&state), 0, values);
  xg_instruction *last_key = spread_column(computation, state.prefixes, 0, values);
  xg_instruction *keys = build_keys(&state);
  xg_instruction *positions = xg_build_iota(computation, XG_S32, xg_sizes_of(values), 1);
  xg_instruction *ties = xg_build_compare(computation, XG_EQ, keys, last_key);
  xg_instruction *is_early = xg_build_compare(computation, XG_LE, positions, last_position);
  xg_instruction *is_kept = xg_build_select(computation, ties, is_early,
                                            xg_build_compare(computation, XG_LT, keys, last_key));
  xg_instruction *kept = xg_build_convert(computation, is_kept, XG_S32);
  // Those that are not kept get a place below zero.
  xg_instruction *places = xg_build_binary(computation, XG_OPCODE_MULTIPLY,
                                           xg_build_running_sum(computation, kept, 1), kept);
  places = xg_build_with_integer(computation, XG_OPCODE_ADD, places, -1);
  return xg_build_sums_by_place(computation, places, positions, count, true);
}

xg_instruction *xg_select_top_k(xg_computation *computation, const xg_instruction *top,
                                const xg_target *target) {
  xg_instruction *array = top->operands[0];
  int last = array->shape->rank - 1;
  int64_t count = xg_result_shape(top->shape, 0)->dimensions[last];
  xg_key_order order;
  if (count < FEWEST_KEPT || count * ROW_PER_KEPT > array->shape->dimensions[last] ||
      !pays(target, array->shape, last, FEWEST_TOP_K_ELEMENTS_PER_MULTIPROCESSOR) ||
      !xg_has_radix_order(top, &order))
    return NULL;
  xg_instruction *rows = as_rows(computation, array);
  xg_instruction *positions = build_leading_positions(computation, rows, order, count);
  xg_instruction *keys = xg_build_radix_keys(
      computation, xg_build_pick_from_rows(computation, rows, positions), order);
  xg_instruction *sort = xg_build_sort_by_first(computation, XG_OPERANDS(keys, positions));
  xg_instruction *results[] = {xg_build_get_tuple_element(computation, sort, 0),
                               xg_build_get_tuple_element(computation, sort, 1)};
  results[0] = xg_build_values_of_keys(computation, results[0], order, xg_type_of(array));
  results[1] = xg_build_convert(computation, results[1], xg_result_shape(top->shape, 1)->type);
  for (int i = 0; i < 2; i++) results[i] = as_array_like(computation, results[i], array);
  return xg_build_tuple(computation, 2, results);
}
