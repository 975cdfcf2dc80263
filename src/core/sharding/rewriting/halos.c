// Gives each device a window of a dimension that others may hold parts of. Slices, pads,
// concatenations, reversals and the halos of sliding windows are all this one operation.
//
// A window is made of *segments*, each within one tile of one source. Segments are dealt into
// *rounds* in which no device sends or receives twice, and each round is one permute that is as
// long as its longest segment. What differs among devices is looked up by the device's index.
#include "core/sharding/collectives.h"
#include "core/sharding/rewriting/local.h"

// Each round has a launch and a latency of its own. Past this many, one all-gather is better.
enum { MAX_ROUNDS = 8 };

typedef struct {
  int64_t sender, receiver;
  int64_t from, to, length;  // In the sender's shard, and in the receiver's window.
} segment;
typedef XG_VECTOR(segment) segment_vector;

typedef struct {
  segment *segments;  // By receiver. One that gets nothing has length zero.
  bool *is_sending;
  int64_t distance;  // Of its first segment. At zero, devices take what they already have.
  int64_t longest;
} exchange_round;

typedef struct {
  int count;
  exchange_round rounds[MAX_ROUNDS];
  int64_t sent;  // By one device at most, or INT64_MAX if the rounds were too few.
} schedule;

typedef struct {
  xg_mesh_builder builder;
  xg_arena scratch;
  xg_halo_windows windows;
  int64_t tiles;
  xg_type position_type;
  xg_instruction *result;
} exchange;

static int64_t length_of(const exchange *state, const xg_instruction *value) {
  return value->shape->dimensions[state->windows.dimension];
}

static void find_segments(exchange *state, const xg_halo_source *source, segment_vector *segments) {
  int64_t tile = length_of(state, source->shard);
  for (int64_t receiver = 0; receiver < state->tiles; receiver++) {
    int64_t first = state->windows.start + receiver * state->windows.step - source->offset;
    int64_t end = xg_min(first + state->windows.width, source->end);
    for (int64_t next = xg_max(first, source->begin); next < end;) {
      int64_t length = xg_min(end - next, tile - next % tile);
      int64_t holder = source->is_mirrored ? state->tiles - 1 - next / tile : next / tile;
      XG_PUSH(&state->scratch, segments,
              (segment){source->is_cut ? holder : receiver, receiver, next % tile, next - first,
                        length});
      next += length;
    }
  }
}

static exchange_round new_round(exchange *state, int64_t distance) {
  return (exchange_round){XG_NEW_ARRAY(&state->scratch, segment, state->tiles),
                          XG_NEW_ARRAY(&state->scratch, bool, state->tiles), distance, 0};
}

// By distance, every device of a round does the same, which suits halos. Otherwise each segment
// takes the first round that has room, which suits long shifts and reversals.
static schedule deal_segments(exchange *state, segment_vector segments, bool by_distance) {
  schedule plan = {0};
  for (int i = 0; i < segments.count; i++) {
    segment next = segments.items[i];
    int64_t distance = (next.receiver - next.sender + state->tiles) % state->tiles;
    int chosen = 0;
    for (; chosen < plan.count; chosen++) {
      const exchange_round *round = &plan.rounds[chosen];
      bool has_room = !round->segments[next.receiver].length && !round->is_sending[next.sender];
      if (has_room && (by_distance ? round->distance == distance : !round->distance == !distance))
        break;
    }
    if (chosen == MAX_ROUNDS) return (schedule){.sent = INT64_MAX};
    if (chosen == plan.count) plan.rounds[plan.count++] = new_round(state, distance);
    exchange_round *round = &plan.rounds[chosen];
    round->segments[next.receiver] = next;
    round->is_sending[next.sender] = true;
    round->longest = xg_max(round->longest, next.length);
  }
  for (int i = 0; i < plan.count; i++)
    plan.sent += plan.rounds[i].distance ? plan.rounds[i].longest : 0;
  return plan;
}

static int64_t *new_table(exchange *state) {
  return XG_NEW_ARRAY(&state->scratch, int64_t, state->tiles);
}

static xg_instruction *look_up(const exchange *state, const int64_t *table) {
  return xg_build_lookup(state->builder, state->windows.axes, table, state->position_type);
}

// Sends each segment within a piece of the round's length, and makes `from` count in that piece.
static xg_instruction *send(exchange *state, const exchange_round *round, xg_instruction *shard) {
  const xg_mesh *mesh = state->builder.mesh;
  xg_computation *computation = state->builder.computation;
  int64_t tile = length_of(state, shard), begin = tile, end = 0;
  for (int64_t i = 0; i < state->tiles; i++) {
    if (!round->segments[i].length) continue;
    begin = xg_min(begin, round->segments[i].from);
    end = xg_max(end, round->segments[i].from + round->segments[i].length);
  }
  bool is_static = end - begin == round->longest;
  int64_t *starts = new_table(state);
  XG_VECTOR(int64_t) pairs = {0};
  for (int64_t device = 0; device < mesh->device_count; device++) {
    segment next = round->segments[xg_index_along(mesh, state->windows.axes, device)];
    if (!next.length) continue;
    starts[next.sender] = is_static ? begin : xg_min(next.from, tile - round->longest);
    XG_PUSH(xg_arena_of(computation), &pairs,
            xg_device_along(mesh, state->windows.axes, device, next.sender));
    XG_PUSH(xg_arena_of(computation), &pairs, device);
  }
  for (int64_t i = 0; i < state->tiles; i++)
    round->segments[i].from -= starts[round->segments[i].sender];
  int dimension = state->windows.dimension;
  xg_instruction *piece = is_static
                              ? xg_build_slice_along(computation, shard, dimension, begin, end)
                              : xg_build_window_along(computation, shard, dimension,
                                                      look_up(state, starts), round->longest);
  return xg_build_permute(computation, piece, (xg_list){pairs.count, pairs.items});
}

// The piece, moved so that each device's segment lies where its window wants it. Returns whether
// all the rest is then the fill.
static bool align(exchange *state, const exchange_round *round, xg_instruction **piece) {
  xg_computation *computation = state->builder.computation;
  xg_halo_windows windows = state->windows;
  int64_t length = length_of(state, *piece), least = INT64_MAX, most = INT64_MIN;
  int64_t shortest = windows.width;
  for (int64_t i = 0; i < state->tiles; i++) {
    segment next = round->segments[i];
    shortest = xg_min(shortest, next.length);
    if (!next.length) continue;
    least = xg_min(least, next.to - next.from);
    most = xg_max(most, next.to - next.from);
  }
  *piece = xg_build_pad_along(computation, *piece, windows.dimension, most,
                              windows.width - length - least, windows.fill);
  if (least == most) return shortest == xg_min(windows.width, least + length) - xg_max(0, least);
  int64_t *starts = new_table(state);
  for (int64_t i = 0; i < state->tiles; i++) {
    segment next = round->segments[i];
    starts[i] = next.length ? most - (next.to - next.from) : 0;
  }
  *piece = xg_build_window_along(computation, *piece, windows.dimension, look_up(state, starts),
                                 windows.width);
  return false;
}

static void merge(exchange *state, const exchange_round *round, xg_instruction *piece) {
  xg_computation *computation = state->builder.computation;
  bool is_clean = align(state, round, &piece);
  if (!state->result && (is_clean || !state->windows.fill)) {
    state->result = piece;
    return;
  }
  if (!state->result)
    state->result = xg_build_fill(computation, state->windows.fill, xg_sizes_of(piece));
  int64_t *begins = new_table(state), *ends = new_table(state);
  for (int64_t i = 0; i < state->tiles; i++) {
    begins[i] = round->segments[i].to;
    ends[i] = begins[i] + round->segments[i].length;
  }
  xg_instruction *begin = look_up(state, begins);
  xg_instruction *is_new = xg_build_is_within(
      computation, xg_sizes_of(piece), state->windows.dimension, begin, look_up(state, ends));
  state->result = xg_build_select(computation, is_new, piece, state->result);
}

static schedule plan_rounds(exchange *state, const xg_halo_source *sources, int count) {
  segment_vector segments = {0};
  for (int i = 0; i < count; i++) {
    int64_t longest = xg_min(state->windows.width, sources[i].end - sources[i].begin);
    if (longest / length_of(state, sources[i].shard) > MAX_ROUNDS)
      return (schedule){.sent = INT64_MAX};
    find_segments(state, &sources[i], &segments);
  }
  schedule regular = deal_segments(state, segments, true);
  schedule packed = deal_segments(state, segments, false);
  return packed.sent < regular.sent ? packed : regular;
}

static xg_instruction *gather_source(const exchange *state, const xg_halo_source *source) {
  xg_computation *computation = state->builder.computation;
  xg_list dimension = XG_LIST(state->windows.dimension);
  xg_list mirrored = source->is_mirrored ? dimension : XG_EMPTY_LIST;
  xg_instruction *whole = xg_build_along(state->builder, XG_OPCODE_ALL_GATHER,
                                         xg_build_reverse(computation, source->shard, mirrored),
                                         state->windows.axes, state->windows.dimension, NULL);
  return xg_build_reverse(computation, whole, mirrored);
}

// The sources are parts of one array.
static void add_sources(exchange *state, const xg_halo_source *sources, int count) {
  schedule plan = plan_rounds(state, sources, count);
  xg_instruction *shard = sources->shard;
  if (plan.sent < length_of(state, shard) * state->tiles) {
    for (int i = 0; i < plan.count; i++)
      merge(state, &plan.rounds[i],
            plan.rounds[i].distance ? send(state, &plan.rounds[i], shard) : shard);
    return;
  }
  shard = gather_source(state, sources);
  for (int i = 0; i < count; i++) {
    xg_halo_source whole = sources[i];
    whole.shard = shard;
    whole.is_cut = false;
    add_sources(state, &whole, 1);
  }
}

xg_instruction *xg_build_halo_exchange(xg_mesh_builder builder, xg_halo_windows windows,
                                       const xg_halo_source *sources, int source_count) {
  exchange state = {
      .builder = builder, .windows = windows, .tiles = xg_axes_size(builder.mesh, windows.axes)};
  int64_t extent = windows.width;
  for (int i = 0; i < source_count; i++) extent = xg_max(extent, sources[i].end);
  state.position_type = xg_position_type(extent);
  // The two parts of a roll share their rounds.
  bool is_roll = source_count == 2 && sources[0].shard == sources[1].shard;
  for (int i = 0; i < source_count; i += 1 + is_roll) add_sources(&state, &sources[i], 1 + is_roll);
  xg_arena_release(&state.scratch);
  if (state.result) return state.result;
  xg_instruction *nothing =
      xg_build_slice_along(builder.computation, sources[0].shard, windows.dimension, 0, 0);
  return xg_build_pad_along(builder.computation, nothing, windows.dimension, 0, windows.width,
                            windows.fill);
}
