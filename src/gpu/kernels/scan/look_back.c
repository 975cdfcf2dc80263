// How a tile learns the total of the tiles before it, within one pass over memory.
//
// Tiles are the leaves of a tree in which a node has as many children as a warp has lanes along a
// line. Each tile publishes its own total, and the last tile under a node also that node's. The
// prefix of a tile is then, at each level, the earlier siblings of its ancestor. No total depends
// on a prefix, so there is no chain of waiting from tile to tile, and values are combined in the
// same order on every run.
//
// A total travels as 32-bit words, each stored together with a flag, so reading needs no fence.
#include "gpu/kernels/scalar/atomics.h"
#include "gpu/kernels/scan/scan.h"

enum { WORD_BYTES = 4, ENTRY_BYTES = 8 };

static int words_of(xg_type type) { return (int)xg_ceil_divide(xg_type_bytes(type), WORD_BYTES); }

static int record_words(xg_record_type type) {
  int words = 0;
  for (int i = 0; i < type.count; i++) words += words_of(type.types[i]);
  return words;
}

static int64_t count_nodes(const xg_scan_config *config) {
  int64_t nodes = 0;
  for (int64_t size = config->tiles; size > 1;
       size = xg_ceil_divide(size, xg_scan_warp_span(config))) {
    nodes += size;
  }
  return nodes;
}

// The counters are: tickets, finished tiles for each group, then entries by group, node, word,
// line.
static int64_t header_bytes(const xg_scan_config *config) {
  return xg_round_up((1 + config->groups) * WORD_BYTES, XG_SECTOR_BYTES);
}

static int64_t group_entries(const xg_scan_config *config) {
  int64_t entries = count_nodes(config) * record_words(config->type) * config->columns;
  return xg_round_up(entries, XG_VECTOR_BYTES / ENTRY_BYTES);
}

int64_t xg_look_back_bytes(const xg_scan_config *config) {
  return header_bytes(config) + config->groups * group_entries(config) * ENTRY_BYTES;
}

static xg_pointer entries_of(xg_elemental *emitter, const xg_scan_config *config, xg_value group) {
  xg_kernel *kernel = emitter->kernel;
  xg_pointer entries = xg_retype(emitter->counters, XG_U64);
  entries.displacement += header_bytes(config);
  return xg_advance(
      kernel, entries,
      xg_multiply_integer(kernel, xg_cast(kernel, group, XG_S64), group_entries(config)));
}

static void split_into_words(xg_kernel *kernel, xg_value value, xg_value *out_words) {
  if (xg_is_complex(value.type)) {
    for (int i = 0, word = 0; i < 2; i++, word += words_of(value.type) / 2)
      split_into_words(kernel, xg_complex_part(kernel, value, i), &out_words[word]);
    return;
  }
  xg_value bits = xg_to_stored_bits(kernel, value);
  out_words[0] = xg_cast(kernel, bits, XG_U32);
  if (bits.type == XG_U64)
    out_words[1] = xg_cast(kernel, xg_shift_right_integer(kernel, bits, 32), XG_U32);
}

static xg_value join_words(xg_kernel *kernel, const xg_value *words, xg_type type) {
  if (xg_is_complex(type)) {
    xg_type part = xg_component_type(type);
    xg_value real = join_words(kernel, words, part);
    return xg_make_complex(kernel, real, join_words(kernel, &words[words_of(part)], part));
  }
  xg_value bits = xg_cast(kernel, words[0], xg_integer_type(8 * xg_type_bytes(type), false));
  if (bits.type == XG_U64)
    bits =
        xg_or(kernel, bits, xg_shift_left_integer(kernel, xg_cast(kernel, words[1], XG_U64), 32));
  return xg_from_stored_bits(kernel, bits, type);
}

static xg_pointer node_entries(xg_kernel *kernel, const xg_scan_config *config, xg_pointer entries,
                               xg_value node) {
  int64_t size = (int64_t)record_words(config->type) * config->columns;
  return xg_advance(kernel, entries,
                    xg_multiply_integer(kernel, xg_cast(kernel, node, XG_S64), size));
}

static void publish(xg_kernel *kernel, const xg_scan_config *config, xg_pointer entries,
                    xg_record total) {
  int64_t entry = 0;
  for (int i = 0; i < total.count; i++) {
    xg_value words[XG_VECTOR_BYTES / WORD_BYTES] = {0};
    split_into_words(kernel, total.fields[i], words);
    for (int word = 0; word < words_of(total.fields[i].type); word++, entry += config->columns) {
      xg_value flagged =
          xg_or_integer(kernel, xg_cast(kernel, words[word], XG_U64), (int64_t)1 << 32);
      xg_store_relaxed(kernel, entries, xg_s32(kernel, entry), flagged);
    }
  }
}

static void await(xg_kernel *kernel, const xg_scan_config *config, xg_pointer entries,
                  xg_record_variable total) {
  xg_variable is_ready = xg_declare(kernel, xg_integer(kernel, XG_PRED, false));
  XG_WHILE(kernel, xg_not(kernel, xg_read(kernel, is_ready))) {
    xg_keep_rolled(kernel);
    xg_value all = xg_integer(kernel, XG_PRED, true);
    int64_t entry = 0;
    for (int i = 0; i < total.count; i++) {
      xg_value words[XG_VECTOR_BYTES / WORD_BYTES] = {0};
      for (int word = 0; word < words_of(config->type.types[i]); word++, entry += config->columns) {
        xg_value flagged = xg_load_relaxed(kernel, entries, xg_s32(kernel, entry));
        words[word] = xg_cast(kernel, flagged, XG_U32);
        all = xg_and(kernel, all, xg_compare_integer(kernel, XG_GT, flagged, UINT32_MAX));
      }
      xg_write(kernel, total.fields[i], join_words(kernel, words, config->type.types[i]));
    }
    xg_write(kernel, is_ready, all);
  }
}

// A tile's way from its leaf to the root.
typedef struct {
  xg_pointer entries;
  xg_value column, place;
  xg_variable node, level_start, level_size;
  xg_variable is_last;  // No tile under the node comes later, so `total` is the node's.
  xg_variable has_prefix;
  xg_record_variable total, prefix;
} ascent;

// Lane `place` gets the total of that child, or the tile's own if the child is not an earlier one.
static xg_record gather_siblings(xg_kernel *kernel, const xg_scan_config *config,
                                 const ascent *state, xg_value child) {
  xg_value level_start = xg_read(kernel, state->level_start);
  xg_value node = xg_add(kernel, level_start, xg_read(kernel, state->node));
  xg_record total = xg_read_record(kernel, state->total);
  xg_value is_own = xg_compare(kernel, XG_EQ, state->place, child);
  xg_value sibling = xg_add(kernel, node, xg_subtract(kernel, state->place, child));
  xg_pointer entries = node_entries(kernel, config, state->entries, sibling);
  XG_IF(kernel, xg_and(kernel, is_own, xg_read(kernel, state->is_last))) {
    publish(kernel, config, entries, total);
  }
  xg_record_variable gathered = xg_declare_record(kernel, total);
  XG_IF(kernel, xg_compare(kernel, XG_LT, state->place, child)) {
    await(kernel, config, entries, gathered);
  }
  return xg_read_record(kernel, gathered);
}

static xg_record from_place(xg_kernel *kernel, const xg_scan_config *config, const ascent *state,
                            xg_record record, xg_value place) {
  xg_value lane =
      xg_add(kernel, xg_multiply_integer(kernel, place, config->columns), state->column);
  return xg_shuffle_record(kernel, XG_SHUFFLE_FROM, record, lane);
}

static void climb(xg_kernel *kernel, const xg_scan_config *config, const ascent *state) {
  int radix = xg_scan_warp_span(config);
  xg_value node = xg_read(kernel, state->node), child = xg_remainder_integer(kernel, node, radix);
  xg_record sums =
      xg_scan_warp(kernel, config, gather_siblings(kernel, config, state, child), state->place);
  xg_write_record(kernel, state->total, from_place(kernel, config, state, sums, child));
  XG_IF(kernel, xg_compare_integer(kernel, XG_GT, child, 0)) {
    xg_record siblings = from_place(kernel, config, state, sums, xg_add_integer(kernel, child, -1));
    xg_record longer =
        xg_scan_combine(kernel, config, siblings, xg_read_record(kernel, state->prefix));
    xg_value has_prefix = xg_read(kernel, state->has_prefix);
    xg_write_record(kernel, state->prefix, xg_select_record(kernel, has_prefix, longer, siblings));
    xg_write(kernel, state->has_prefix, xg_integer(kernel, XG_PRED, true));
  }
  xg_value is_last_child = xg_compare_integer(kernel, XG_EQ, child, radix - 1);
  xg_write(kernel, state->is_last, xg_and(kernel, is_last_child, xg_read(kernel, state->is_last)));
  xg_value size = xg_read(kernel, state->level_size);
  xg_write(kernel, state->level_start, xg_add(kernel, size, xg_read(kernel, state->level_start)));
  xg_write(kernel, state->level_size,
           xg_divide_integer(kernel, xg_add_integer(kernel, size, radix - 1), radix));
  xg_write(kernel, state->node, xg_divide_integer(kernel, node, radix));
}

xg_record xg_look_back(xg_elemental *emitter, const xg_scan_config *config, xg_value group,
                       xg_value tile, xg_record initial, xg_record total) {
  xg_kernel *kernel = emitter->kernel;
  xg_value lane = xg_thread_index(kernel);
  ascent state = {.column = xg_remainder_integer(kernel, lane, config->columns)};
  state.place = xg_divide_integer(kernel, lane, config->columns);
  state.entries = xg_advance(kernel, entries_of(emitter, config, group), state.column);
  state.node = xg_declare(kernel, tile);
  state.level_start = xg_declare(kernel, xg_s32(kernel, 0));
  state.level_size = xg_declare(kernel, xg_s32(kernel, config->tiles));
  state.is_last = xg_declare(kernel, xg_integer(kernel, XG_PRED, true));
  state.has_prefix = xg_declare(kernel, xg_integer(kernel, XG_PRED, false));
  state.total = xg_declare_record(kernel, total);
  state.prefix = xg_declare_record(kernel, total);
  XG_WHILE(kernel, xg_compare_integer(kernel, XG_GT, xg_read(kernel, state.level_size), 1)) {
    xg_keep_rolled(kernel);
    climb(kernel, config, &state);
  }
  xg_scan_carry start = {initial, xg_integer(kernel, XG_PRED, false)};
  xg_record prefix = xg_scan_onto(kernel, config, start, xg_read_record(kernel, state.prefix));
  return xg_select_record(kernel, xg_read(kernel, state.has_prefix), prefix, initial);
}

void xg_finish_look_back(xg_elemental *emitter, const xg_scan_config *config, xg_value group) {
  enum { PER_STORE = XG_VECTOR_BYTES / ENTRY_BYTES };
  xg_kernel *kernel = emitter->kernel;
  xg_value lane = xg_thread_index(kernel), zero = xg_s32(kernel, 0);
  xg_variable arrival = xg_declare(kernel, zero);
  XG_IF(kernel, xg_compare(kernel, XG_EQ, lane, zero)) {
    xg_fence(kernel);
    xg_value counter = xg_add_integer(kernel, group, 1);
    xg_write(kernel, arrival, xg_count_arrival(kernel, emitter->counters, counter, config->tiles));
  }
  xg_value before = xg_shuffle(kernel, XG_SHUFFLE_FROM, xg_read(kernel, arrival), zero);
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, before, config->tiles - 1)) {
    xg_fence(kernel);
    xg_warp_barrier(kernel);
    xg_pointer entries = entries_of(emitter, config, group);
    xg_value empty = xg_integer(kernel, XG_U64, 0), end = xg_s32(kernel, group_entries(config));
    XG_FOR(kernel, entry, xg_multiply_integer(kernel, lane, PER_STORE), end,
           (int64_t)PER_STORE * XG_WARP_SIZE) {
      xg_keep_rolled(kernel);
      xg_store_vector(kernel, entries, entry, PER_STORE, (xg_value[]){empty, empty});
    }
  }
}
