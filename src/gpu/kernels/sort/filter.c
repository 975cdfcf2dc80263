// Drops most of a top-k's tile before any of it is sorted.
//
// The threads form at least k groups. Each group's best key is no worse than the worst of those
// bests, so at least k records reach that threshold, and a record below it cannot be among the top
// k. About k ln k records of a shuffled tile survive, in their order; at worst, all of them.
#include "gpu/kernels/sort/sort.h"

typedef xg_value combiner(xg_kernel *kernel, xg_value left, xg_value right);

// Over the lanes whose numbers differ only in the bits from `first` up to `end`.
static xg_value fold_lanes(xg_kernel *kernel, combiner *combine, xg_value value, int first,
                           int end) {
  for (int distance = first; distance < end; distance *= 2)
    value =
        combine(kernel, value, xg_shuffle(kernel, XG_SHUFFLE_XOR, value, xg_s32(kernel, distance)));
  return value;
}

static xg_value lane_index(xg_kernel *kernel) {
  return xg_remainder_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
}

static xg_value warp_index(xg_kernel *kernel) {
  return xg_divide_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
}

// Each warp offers the value of its last lane. Lane i gets that of warp i, modulo their number.
static xg_value exchange_between_warps(xg_kernel *kernel, xg_value value) {
  int warps = (int)xg_kernel_threads(kernel) / XG_WARP_SIZE;
  xg_pointer offers = xg_shared_array(kernel, value.type, warps);
  xg_value lane = lane_index(kernel);
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, lane, XG_WARP_SIZE - 1)) {
    xg_store(kernel, offers, warp_index(kernel), value);
  }
  xg_barrier(kernel);
  return xg_load(kernel, offers, xg_remainder_integer(kernel, lane, warps));
}

static xg_value worst_key(xg_kernel *kernel, xg_type type, bool wants_largest) {
  int64_t highest = xg_is_signed(type) ? INT64_MAX >> (64 - xg_type_bits(type)) : -1;
  return xg_integer(kernel, type, wants_largest ? ~highest : highest);
}

static xg_value find_threshold(xg_kernel *kernel, const xg_sort_config *config,
                               const xg_record *held, xg_value own_count) {
  bool wants_largest = config->hero->attributes.largest;
  combiner *better = wants_largest ? xg_maximum : xg_minimum,
           *worse = wants_largest ? xg_minimum : xg_maximum;
  xg_value best = worst_key(kernel, config->type.types[0], wants_largest);
  for (int i = 0; i < config->items; i++) {
    xg_value improved = better(kernel, best, held[i].fields[0]);
    best = xg_select(kernel, xg_compare_integer(kernel, XG_GT, own_count, i), improved, best);
  }
  int group = (int)xg_min(config->threads / xg_ceil_power_of_two(config->kept), XG_WARP_SIZE);
  best = fold_lanes(kernel, better, best, 1, group);
  xg_value threshold =
      exchange_between_warps(kernel, fold_lanes(kernel, worse, best, group, XG_WARP_SIZE));
  return fold_lanes(kernel, worse, threshold, 1, config->threads / XG_WARP_SIZE);
}

static xg_value sum_up_to_lane(xg_kernel *kernel, xg_value value, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    xg_value sum =
        xg_add(kernel, value, xg_shuffle(kernel, XG_SHUFFLE_UP, value, xg_s32(kernel, distance)));
    value = xg_select(kernel, xg_compare_integer(kernel, XG_GE, lane_index(kernel), distance), sum,
                      value);
  }
  return value;
}

xg_value xg_sum_before_thread(xg_kernel *kernel, xg_value value, xg_value *out_total) {
  int warps = (int)xg_kernel_threads(kernel) / XG_WARP_SIZE;
  xg_value in_warp = sum_up_to_lane(kernel, value, XG_WARP_SIZE);
  xg_value of_warp = exchange_between_warps(kernel, in_warp);
  xg_value through_warp = sum_up_to_lane(kernel, of_warp, warps);
  *out_total = xg_shuffle(kernel, XG_SHUFFLE_FROM, through_warp, xg_s32(kernel, warps - 1));
  xg_value before_warp = xg_subtract(kernel, through_warp, of_warp);
  before_warp = xg_shuffle(kernel, XG_SHUFFLE_FROM, before_warp, warp_index(kernel));
  return xg_add(kernel, before_warp, xg_subtract(kernel, in_warp, value));
}

xg_value xg_filter_tile(xg_kernel *kernel, const xg_sort_config *config, const xg_sort_tile *tile) {
  xg_value first = xg_multiply_integer(kernel, xg_thread_index(kernel), config->items);
  xg_value own_count = xg_subtract(kernel, tile->count, first);
  xg_record held[XG_MOST_RECORDS_HELD] = {0};
  xg_barrier(kernel);
  for (int i = 0; i < config->items; i++)
    held[i] = xg_load_record(kernel, tile->records, xg_add_integer(kernel, first, i));
  xg_value threshold = find_threshold(kernel, config, held, own_count);

  xg_value survives[XG_MOST_RECORDS_HELD] = {0}, survivors = xg_s32(kernel, 0), total = {0};
  for (int i = 0; i < config->items; i++) {
    survives[i] = xg_compare(kernel, config->hero->attributes.largest ? XG_GE : XG_LE,
                             held[i].fields[0], threshold);
    survives[i] = xg_and(kernel, survives[i], xg_compare_integer(kernel, XG_GT, own_count, i));
    survivors = xg_add(kernel, survivors, xg_cast(kernel, survives[i], XG_S32));
  }
  xg_value slot = xg_sum_before_thread(kernel, survivors, &total);
  for (int i = 0; i < config->items; i++) {
    XG_IF(kernel, survives[i]) {
      xg_store_record(kernel, tile->records, slot, held[i]);
    }
    slot = xg_add(kernel, slot, xg_cast(kernel, survives[i], XG_S32));
  }
  return total;
}
