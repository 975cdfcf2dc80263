// The scan kernel. A tile is scanned within each thread's run, then along the warp by shuffles,
// then across warps through shared memory. The initial value is combined once, as the first tile's
// carry, so the combiner need only be associative: it needs no identity. Threads past the end of a
// line read its last elements again, and only affect results that nobody stores.
#include "gpu/kernels/scan/scan.h"

#include "gpu/kernels/scalar/atomics.h"

static xg_record with_flag(xg_kernel *kernel, xg_record record, xg_value flag) {
  xg_record flagged = xg_new_record(kernel, record.count + 1);
  for (int i = 0; i <= record.count; i++)
    flagged.fields[i] = i < record.count ? record.fields[i] : flag;
  return flagged;
}

xg_record xg_scan_onto(xg_kernel *kernel, const xg_scan_config *config, xg_scan_carry carry,
                       xg_record later) {
  xg_record earlier = carry.record;
  if (config->is_flagged) {
    earlier = with_flag(kernel, earlier, carry.flag);
    later = with_flag(kernel, later, xg_integer(kernel, XG_PRED, true));
  }
  xg_record both =
      xg_combine_records(kernel, config->scan->called[0], config->is_reversed ? later : earlier,
                         config->is_reversed ? earlier : later);
  both.count = config->type.count;
  return both;
}

xg_record xg_scan_combine(xg_kernel *kernel, const xg_scan_config *config, xg_record earlier,
                          xg_record later) {
  return xg_scan_onto(kernel, config, (xg_scan_carry){earlier, xg_integer(kernel, XG_PRED, true)},
                      later);
}

xg_record xg_scan_warp(xg_kernel *kernel, const xg_scan_config *config, xg_record value,
                       xg_value place) {
  for (int distance = 1; distance < xg_scan_warp_span(config); distance *= 2) {
    xg_value lanes = xg_s32(kernel, (int64_t)distance * config->columns);
    xg_record earlier = xg_shuffle_record(kernel, XG_SHUFFLE_UP, value, lanes);
    xg_record sum = xg_scan_combine(kernel, config, earlier, value);
    value =
        xg_select_record(kernel, xg_compare_integer(kernel, XG_GE, place, distance), sum, value);
  }
  return value;
}

static int group_warps(const xg_scan_config *config) {
  return config->span / xg_scan_warp_span(config);
}
// Elements that one evaluation of the operands yields.
static int vector_width(const xg_scan_config *config) {
  return config->stride == 1 ? config->run : 1;
}

// Where a thread is.
typedef struct {
  xg_elemental *emitter;
  xg_kernel *kernel;
  const xg_scan_config *config;
  xg_value group, column;
  xg_value warp, place;  // Along the line: which of the group's warps, and where in that.
  xg_value line_exists;
  xg_expression line_start;
} scan_thread;

// One evaluation of the operands.
typedef struct {
  xg_expression offset;
  xg_value exists;
} site;

typedef struct {
  site sites[XG_LONGEST_SCAN_RUN];
  xg_record values[XG_LONGEST_SCAN_RUN];  // Scanned within the run.
  xg_scan_carry before;  // All the warp's earlier runs. Its flag says whether there are any.
} chunk;

// Binds a value that is below `reach`, after forcing it below `size`.
static xg_expression bind_clamped(xg_elemental *emitter, xg_value value, int64_t reach,
                                  int64_t size, xg_value *exists) {
  xg_kernel *kernel = emitter->kernel;
  if (reach > size) {
    *exists = xg_and(kernel, *exists, xg_compare_integer(kernel, XG_LT, value, size));
    value = xg_minimum_integer(kernel, value, size - 1);
  }
  return xg_bind(emitter, value, size);
}

static scan_thread locate_thread(xg_elemental *emitter, const xg_scan_config *config,
                                 xg_value block) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  scan_thread at = {emitter, kernel, config, .line_exists = xg_integer(kernel, XG_PRED, true)};
  int groups_per_block = XG_BLOCK_THREADS / xg_scan_group_threads(config);
  xg_value thread = xg_thread_index(kernel);
  at.column = xg_remainder_integer(kernel, thread, config->columns);
  xg_value along = xg_divide_integer(kernel, thread, config->columns);
  at.place = xg_remainder_integer(kernel, along, xg_scan_warp_span(config));
  at.warp = xg_remainder_integer(kernel, xg_divide_integer(kernel, thread, XG_WARP_SIZE),
                                 group_warps(config));

  int64_t reach = xg_round_up(config->groups, groups_per_block) * config->columns;
  xg_type type = xg_index_type(reach);
  xg_value group = xg_multiply_integer(kernel, xg_cast(kernel, block, type), groups_per_block);
  group =
      xg_add(kernel, group, xg_cast(kernel, xg_divide_integer(kernel, along, config->span), type));
  at.group = block;
  xg_value first_line = xg_multiply_integer(kernel, group, config->columns);
  xg_expression line =
      bind_clamped(emitter, xg_add(kernel, first_line, xg_cast(kernel, at.column, type)), reach,
                   config->lines, &at.line_exists);
  xg_expression outer = xg_quotient(algebra, line, config->stride);
  at.line_start =
      xg_scale_add(algebra, outer, config->length / vector_width(config) * config->stride,
                   xg_modulo(algebra, line, config->stride));
  return at;
}

// `position` counts vectors in the direction of the scan.
static site locate_site(const scan_thread *at, xg_value position) {
  const xg_scan_config *config = at->config;
  xg_algebra *algebra = at->emitter->algebra;
  int width = vector_width(config);
  int64_t vectors = config->length / width;
  site where = {.exists = at->line_exists};
  xg_expression along =
      bind_clamped(at->emitter, position, config->tiles * xg_scan_tile_length(config) / width,
                   vectors, &where.exists);
  if (config->is_reversed) along = xg_affine(algebra, along, -1, vectors - 1);
  xg_expression vector = xg_scale_add(algebra, along, config->stride, at->line_start);
  where.offset = xg_lanes_of(at->emitter, vector, width, config->lines * config->length);
  return where;
}

static int lane_of(const xg_scan_config *config, int element) {
  return config->is_reversed ? vector_width(config) - 1 - element : element;
}

static xg_record combine_if_any(const scan_thread *at, xg_scan_carry earlier, xg_record later) {
  xg_record both = xg_scan_combine(at->kernel, at->config, earlier.record, later);
  return xg_select_record(at->kernel, earlier.flag, both, later);
}

static xg_scan_carry extend_carry(const scan_thread *at, xg_scan_carry carry, xg_record later) {
  return (xg_scan_carry){xg_scan_onto(at->kernel, at->config, carry, later),
                         xg_integer(at->kernel, XG_PRED, true)};
}

static xg_scan_carry select_carry(const scan_thread *at, xg_value condition, xg_scan_carry on_true,
                                  xg_scan_carry on_false) {
  xg_record record = xg_select_record(at->kernel, condition, on_true.record, on_false.record);
  return (xg_scan_carry){record, xg_select(at->kernel, condition, on_true.flag, on_false.flag)};
}

// A thread's chunks in one round, with their values still to be filled in.
static chunk *locate_chunks(const scan_thread *at, xg_value first_run, xg_value round) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  int64_t sites = config->run / vector_width(config), span = xg_scan_warp_span(config);
  xg_value earlier =
      xg_multiply_integer(kernel, xg_cast(kernel, round, first_run.type), span * config->chunks);
  xg_value first = xg_multiply_integer(kernel, xg_add(kernel, first_run, earlier), sites);
  chunk *chunks = XG_NEW_ARRAY(xg_kernel_arena(kernel), chunk, config->chunks);
  for (int i = 0; i < config->chunks; i++) {
    for (int j = 0; j < config->run; j++)
      chunks[i].values[j] = xg_new_record(kernel, config->type.count);
    for (int j = 0; j < sites; j++)
      chunks[i].sites[j] = locate_site(at, xg_add_integer(kernel, first, i * span * sites + j));
  }
  return chunks;
}

static void load_chunk(const scan_thread *at, chunk *out_chunk) {
  const xg_scan_config *config = at->config;
  int width = vector_width(config);
  for (int i = 0; i < config->run / width; i++) {
    for (int field = 0; field < config->type.count; field++) {
      xg_lanes lanes = xg_value_at_offset(at->emitter, config->scan->operands[field],
                                          out_chunk->sites[i].offset);
      for (int element = 0; element < width; element++)
        out_chunk->values[i + element].fields[field] = xg_lane(lanes, lane_of(config, element));
    }
  }
}

// Takes the total of the warp's earlier chunks, if its flag says that there are any, and returns it
// with this one's.
static xg_record scan_chunk(const scan_thread *at, chunk *part, xg_scan_carry earlier) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  for (int i = 1; i < config->run; i++)
    part->values[i] = xg_scan_combine(kernel, config, part->values[i - 1], part->values[i]);
  xg_record total = xg_scan_warp(kernel, config, part->values[config->run - 1], at->place);
  xg_record before = total;
  if (xg_scan_warp_span(config) > 1) {
    xg_value lane = xg_remainder_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
    xg_value last =
        xg_or_integer(kernel, lane, (int64_t)(xg_scan_warp_span(config) - 1) * config->columns);
    before = xg_shuffle_record(kernel, XG_SHUFFLE_UP, total, xg_s32(kernel, config->columns));
    if (config->tiles > 1 || config->chunks > 1 || group_warps(config) > 1)
      total = xg_shuffle_record(kernel, XG_SHUFFLE_FROM, total, last);
  }
  xg_scan_carry in_chunk = {combine_if_any(at, earlier, before), xg_integer(kernel, XG_PRED, true)};
  part->before =
      select_carry(at, xg_compare_integer(kernel, XG_GT, at->place, 0), in_chunk, earlier);
  return combine_if_any(at, earlier, total);
}

static void store_chunk(const scan_thread *at, const chunk *part, xg_scan_carry carry) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  int width = vector_width(config), count = config->type.count;
  carry = select_carry(at, part->before.flag, extend_carry(at, carry, part->before.record), carry);
  for (int i = 0; i < config->run / width; i++) {
    xg_record results[XG_LONGEST_SCAN_RUN] = {0};
    for (int element = 0; element < width; element++)
      results[lane_of(config, element)] =
          xg_scan_onto(kernel, config, carry, part->values[i + element]);
    xg_lanes *lanes = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_lanes, count + 1);
    lanes[count] = xg_uniform(at->emitter, xg_integer(kernel, XG_PRED, true));  // The flag, if any.
    for (int field = 0; field < count; field++) {
      xg_value *values = NULL;
      lanes[field] = xg_new_lanes(at->emitter, width, &values);
      for (int lane = 0; lane < width; lane++) values[lane] = results[lane].fields[field];
    }
    XG_IF(kernel, part->sites[i].exists) {
      xg_emit_epilogue(at->emitter, part->sites[i].offset, lanes);
    }
  }
}

static xg_record scan_chunks(const scan_thread *at, chunk *chunks, xg_scan_carry earlier) {
  for (int i = 0; i < at->config->chunks; i++) load_chunk(at, &chunks[i]);
  for (int i = 0; i < at->config->chunks; i++) {
    earlier.record = scan_chunk(at, &chunks[i], earlier);
    earlier.flag = xg_integer(at->kernel, XG_PRED, true);
  }
  return earlier.record;
}

// Each thread reads back only what it stashed, so no barrier is needed.
static void move_chunks(const scan_thread *at, xg_record_array stash, xg_value round, chunk *chunks,
                        bool stores) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  int width = vector_width(config), count = config->chunks * config->run;
  xg_value first = xg_multiply_integer(kernel, round, (int64_t)count * XG_BLOCK_THREADS);
  first = xg_add(kernel, first, xg_multiply_integer(kernel, xg_thread_index(kernel), width));
  for (int i = 0; i < count; i += width) {
    const xg_record *records = &chunks[i / config->run].values[i % config->run];
    xg_value place = xg_add_integer(kernel, first, (int64_t)i * XG_BLOCK_THREADS);
    for (int field = 0; field < stash.count; field++) {
      xg_value values[XG_LONGEST_SCAN_RUN] = {0};
      for (int j = 0; j < width; j++) values[j] = records[j].fields[field];
      if (stores)
        xg_store_vector(kernel, stash.fields[field], place, width, values);
      else
        xg_load_vector(kernel, stash.fields[field], place, width, values);
      for (int j = 0; j < width; j++) records[j].fields[field] = values[j];
    }
  }
}

// Leaves the warp's part of the tile there, scanned, and returns its total.
static xg_record scan_into_stash(const scan_thread *at, xg_value first_run, xg_record_array stash,
                                 xg_record any) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  xg_record_variable total = xg_declare_record(kernel, any);
  XG_FOR(kernel, round, xg_s32(kernel, 0), xg_s32(kernel, config->rounds), 1) {
    xg_keep_rolled(kernel);
    chunk *chunks = locate_chunks(at, first_run, round);
    xg_scan_carry earlier = {.record = xg_read_record(kernel, total)};
    earlier.flag = xg_compare_integer(kernel, XG_GT, round, 0);
    xg_write_record(kernel, total, scan_chunks(at, chunks, earlier));
    for (int i = 0; i < config->chunks; i++)
      for (int j = 0; j < config->run; j++)
        chunks[i].values[j] = combine_if_any(at, chunks[i].before, chunks[i].values[j]);
    move_chunks(at, stash, round, chunks, true);
  }
  return xg_read_record(kernel, total);
}

static void store_from_stash(const scan_thread *at, xg_value first_run, xg_record_array stash,
                             xg_scan_carry carry) {
  xg_kernel *kernel = at->kernel;
  XG_FOR(kernel, round, xg_s32(kernel, 0), xg_s32(kernel, at->config->rounds), 1) {
    xg_keep_rolled(kernel);
    chunk *chunks = locate_chunks(at, first_run, round);
    move_chunks(at, stash, round, chunks, false);
    for (int i = 0; i < at->config->chunks; i++) {
      chunks[i].before = (xg_scan_carry){carry.record, xg_integer(kernel, XG_PRED, false)};
      store_chunk(at, &chunks[i], carry);
    }
  }
}

// The total of each of the group's warps, for this thread's line.
static xg_record *exchange_totals(const scan_thread *at, xg_record total) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  xg_record *totals = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_record, group_warps(config));
  totals[0] = total;
  if (group_warps(config) == 1) return totals;
  xg_record_array shared = xg_shared_records(
      kernel, config->type, (int64_t)XG_BLOCK_THREADS / XG_WARP_SIZE * config->columns);
  xg_value warp = xg_divide_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
  xg_value own = xg_add(kernel, xg_multiply_integer(kernel, warp, config->columns), at->column);
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, at->place, 0)) {
    xg_store_record(kernel, shared, own, total);
  }
  xg_barrier(kernel);
  xg_value first = xg_subtract(kernel, own, xg_multiply_integer(kernel, at->warp, config->columns));
  for (int i = 0; i < group_warps(config); i++)
    totals[i] =
        xg_load_record(kernel, shared, xg_add_integer(kernel, first, (int64_t)i * config->columns));
  if (!config->looks_back && config->tiles > 1) xg_barrier(kernel);
  return totals;
}

static xg_record carry_from_earlier_tiles(const scan_thread *at, xg_value tile, xg_record initial,
                                          const xg_record *totals) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  xg_record_array shared = xg_shared_records(kernel, config->type, config->columns);
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, at->warp, 0)) {
    xg_record total = totals[0];
    for (int i = 1; i < group_warps(config); i++)
      total = xg_scan_combine(kernel, config, total, totals[i]);
    xg_record carry = xg_look_back(at->emitter, config, at->group, tile, initial, total);
    XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, at->place, 0)) {
      xg_store_record(kernel, shared, at->column, carry);
    }
  }
  xg_barrier(kernel);
  return xg_load_record(kernel, shared, at->column);
}

// Returns the carry for the next tile.
static xg_record scan_tile(const scan_thread *at, xg_value tile, xg_record carry) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  int64_t warp_span = xg_scan_warp_span(config);
  xg_type type = xg_index_type(config->tiles * xg_scan_tile_length(config));
  xg_value in_tile = xg_add(
      kernel, xg_multiply_integer(kernel, at->warp, warp_span * config->chunks * config->rounds),
      at->place);
  in_tile = xg_cast(kernel, in_tile, type);
  xg_value first_run = xg_add(kernel,
                              xg_multiply_integer(kernel, xg_cast(kernel, tile, type),
                                                  xg_scan_tile_length(config) / config->run),
                              in_tile);

  chunk *chunks = NULL;
  xg_record_array stash = {0};
  xg_record total;
  if (config->rounds > 1) {
    stash = xg_shared_records(kernel, config->type, xg_scan_stash_length(config));
    total = scan_into_stash(at, first_run, stash, carry);
  } else {
    chunks = locate_chunks(at, first_run, xg_s32(kernel, 0));
    total = scan_chunks(at, chunks, (xg_scan_carry){carry, xg_integer(kernel, XG_PRED, false)});
  }
  const xg_record *totals = exchange_totals(at, total);
  if (config->looks_back) carry = carry_from_earlier_tiles(at, tile, carry, totals);

  xg_value has_carry = config->is_flagged ? xg_compare_integer(kernel, XG_GT, tile, 0)
                                          : xg_integer(kernel, XG_PRED, true);
  xg_scan_carry running = {carry, has_carry}, own = running;
  for (int i = 0; i < group_warps(config); i++) {
    own = select_carry(at, xg_compare_integer(kernel, XG_EQ, at->warp, i), running, own);
    running = extend_carry(at, running, totals[i]);
  }
  // Before the stores, for which its fence would otherwise wait.
  if (config->looks_back) {
    XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, at->warp, 0)) {
      xg_finish_look_back(at->emitter, config, at->group);
    }
  }
  if (config->rounds > 1) store_from_stash(at, first_run, stash, own);
  for (int i = 0; chunks && i < config->chunks; i++) store_chunk(at, &chunks[i], own);
  return running.record;
}

void xg_emit_scan(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const xg_scan_config *config = section->config;
  xg_record initial = xg_new_record(kernel, config->type.count);
  for (int i = 0; i < initial.count; i++)
    initial.fields[i] =
        xg_value_at(emitter, config->scan->operands[config->scan->operand_count / 2 + i],
                    XG_SCALAR_INDEX)
            .values[0];
  if (config->looks_back) {
    xg_value ticket = xg_take_ticket(kernel, emitter->counters, section->blocks);
    scan_thread at =
        locate_thread(emitter, config, xg_remainder_integer(kernel, ticket, config->groups));
    scan_tile(&at, xg_divide_integer(kernel, ticket, config->groups), initial);
    return;
  }
  scan_thread at = locate_thread(emitter, config, emitter->block);
  xg_record_variable carry = xg_declare_record(kernel, initial);
  XG_FOR(kernel, tile, xg_s32(kernel, 0), xg_s32(kernel, config->tiles), 1) {
    xg_keep_rolled(kernel);
    xg_write_record(kernel, carry, scan_tile(&at, tile, xg_read_record(kernel, carry)));
  }
}
