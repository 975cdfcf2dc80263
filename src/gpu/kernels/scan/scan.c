// The scan kernel. A tile is scanned within each thread's run, then along the warp by shuffles,
// then across warps through shared memory. The initial value is combined once, as the first tile's
// carry, so the combiner need only be associative: it needs no identity. Threads past the end of a
// line read its last elements again, and only affect results that nobody stores.
#include "gpu/kernels/scan/scan.h"

#include "gpu/kernels/scalar/atomics.h"

enum {
  ELEMENTS_PER_THREAD = 16,  // Of 32 bits, in a tile: about what CUB's scan gives a thread.
  SECTOR_COLUMNS = 8,        // Neighbouring lines of 32 bits that fill a sector.
  // Guesses that bound the unrolled code: a thread's runs, and the elements in each.
  MOST_CHUNKS = 8,
  SERIAL_RUN = 8,
  LOOK_BACK_STEPS = 12,  // Fitted: a block polls until enough earlier ones have published.
  OPERATIONS_PER_ELEMENT = 2,
  OPERATIONS_PER_RUN = 16,  // Five shuffles, each with a combination and a select.
};

xg_record xg_scan_combine(xg_kernel *kernel, const xg_scan_config *config, xg_record earlier,
                          xg_record later) {
  return xg_combine_records(kernel, config->scan->called[0], config->is_reversed ? later : earlier,
                            config->is_reversed ? earlier : later);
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

static int64_t tile_length(const xg_scan_config *config) {
  return (int64_t)config->span * config->run * config->chunks;
}
static int group_threads(const xg_scan_config *config) { return config->span * config->columns; }
static int group_warps(const xg_scan_config *config) {
  return config->span / xg_scan_warp_span(config);
}
// Elements that one evaluation of the operands yields.
static int vector_width(const xg_scan_config *config) {
  return config->stride == 1 ? config->run : 1;
}

// A line gets as many threads as it takes to half fill the device. If a block for each group falls
// short of that, and lines have more than two tiles, each tile gets a block and looks back.
static void divide_lines(xg_scan_config *config, const xg_target *target, int most_columns) {
  int64_t bytes = xg_record_bytes(config->type);
  int64_t budget = xg_max(1, ELEMENTS_PER_THREAD / xg_ceil_power_of_two(xg_ceil_divide(bytes, 4)));
  config->columns = (int)xg_min(xg_ceil_power_of_two(config->stride), most_columns);
  bool fills_sectors = config->columns >= SECTOR_COLUMNS;
  config->run =
      (int)(config->stride == 1 ? xg_gcd(config->length, xg_min(budget, bytes <= 4 ? 4 : 2))
            : fills_sectors     ? xg_min(budget, SERIAL_RUN)
                                : 1);
  int64_t runs = xg_ceil_divide(config->length, config->run);
  int64_t wanted_threads =
      (int64_t)target->multiprocessors * target->threads_per_multiprocessor / 2;
  int64_t span = xg_clamp(xg_ceil_power_of_two(wanted_threads / config->lines),
                          XG_WARP_SIZE / config->columns, XG_BLOCK_THREADS / config->columns);
  config->span = (int)xg_min(span, xg_ceil_power_of_two(runs));
  int64_t most_chunks = fills_sectors ? 1 : xg_min(budget / config->run, MOST_CHUNKS);
  config->chunks = (int)xg_min(most_chunks, xg_ceil_divide(runs, config->span));
  config->groups = xg_ceil_divide(config->lines, config->columns);
  config->tiles = xg_ceil_divide(config->length, tile_length(config));
  config->looks_back = group_threads(config) == XG_BLOCK_THREADS && config->tiles > 2 &&
                       config->groups * XG_BLOCK_THREADS < wanted_threads;
}

static xg_scan_config *choose_config(xg_section *section, const xg_instruction *scan) {
  const xg_shape *shape = scan->operands[0]->shape;
  int axis = xg_window_axis(scan);
  xg_scan_config *config = XG_NEW(section->arena, xg_scan_config);
  config->scan = scan;
  config->type = xg_result_record_type(section->arena, scan);
  config->is_reversed = scan->attributes.window[axis].padding_low == 0;
  config->length = shape->dimensions[axis];
  config->lines = xg_element_count(shape) / config->length;
  config->stride = xg_list_product((xg_list){shape->rank - axis - 1, shape->dimensions + axis + 1});
  divide_lines(config, section->target, XG_WARP_SIZE);
  // Looking back needs several lanes along each line.
  if (config->looks_back) divide_lines(config, section->target, SECTOR_COLUMNS);
  return config;
}

static bool configure_scan(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *scan = hero->instruction;
  xg_scan_config *config = choose_config(section, scan);
  assert(config->run <= SERIAL_RUN && XG_BLOCK_THREADS % group_threads(config) == 0);
  section->config = config;
  section->threads = XG_BLOCK_THREADS;
  section->blocks = config->looks_back
                        ? config->groups * config->tiles
                        : xg_ceil_divide(config->groups * group_threads(config), XG_BLOCK_THREADS);
  section->counter_bytes = config->looks_back ? xg_look_back_bytes(config) : 0;
  section->copies = config->run * config->chunks;
  section->serial_steps = config->looks_back ? LOOK_BACK_STEPS : (double)config->tiles;
  section->extra_operations = (double)(config->lines * config->length) *
                              (OPERATIONS_PER_ELEMENT + (double)OPERATIONS_PER_RUN / config->run) *
                              config->type.count;
  double *reads = XG_NEW_ARRAY(section->arena, double, scan->operand_count);
  for (int i = 0; i < scan->operand_count; i++) reads[i] = 1;
  return xg_analyze_around_hero(section, hero, (xg_hero_usage){reads, .has_epilogue = true});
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
  site sites[SERIAL_RUN];
  xg_record values[SERIAL_RUN];  // Scanned within the run.
  xg_record before, total;       // Of the warp's earlier runs in this chunk, and of all of them.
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
  int groups_per_block = XG_BLOCK_THREADS / group_threads(config);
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
  xg_expression along = bind_clamped(
      at->emitter, position, config->tiles * tile_length(config) / width, vectors, &where.exists);
  if (config->is_reversed) along = xg_affine(algebra, along, -1, vectors - 1);
  xg_expression vector = xg_scale_add(algebra, along, config->stride, at->line_start);
  where.offset = xg_lanes_of(at->emitter, vector, width, config->lines * config->length);
  return where;
}

static int lane_of(const xg_scan_config *config, int element) {
  return config->is_reversed ? vector_width(config) - 1 - element : element;
}

static void load_chunk(const scan_thread *at, xg_value first_run, chunk *out_chunk) {
  const xg_scan_config *config = at->config;
  int width = vector_width(config), sites = config->run / width;
  xg_value first = xg_multiply_integer(at->kernel, first_run, sites);
  for (int i = 0; i < config->run; i++)
    out_chunk->values[i] = xg_new_record(at->kernel, config->type.count);
  for (int i = 0; i < sites; i++) {
    out_chunk->sites[i] = locate_site(at, xg_add_integer(at->kernel, first, i));
    for (int field = 0; field < config->type.count; field++) {
      xg_lanes lanes = xg_value_at_offset(at->emitter, config->scan->operands[field],
                                          out_chunk->sites[i].offset);
      for (int element = 0; element < width; element++)
        out_chunk->values[i + element].fields[field] = xg_lane(lanes, lane_of(config, element));
    }
  }
}

static void scan_chunk(const scan_thread *at, chunk *part) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  for (int i = 1; i < config->run; i++)
    part->values[i] = xg_scan_combine(kernel, config, part->values[i - 1], part->values[i]);
  part->before = part->total =
      xg_scan_warp(kernel, config, part->values[config->run - 1], at->place);
  if (xg_scan_warp_span(config) == 1) return;
  xg_value lane = xg_remainder_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
  xg_value last =
      xg_or_integer(kernel, lane, (int64_t)(xg_scan_warp_span(config) - 1) * config->columns);
  part->before =
      xg_shuffle_record(kernel, XG_SHUFFLE_UP, part->total, xg_s32(kernel, config->columns));
  if (config->tiles > 1 || config->chunks > 1 || group_warps(config) > 1)
    part->total = xg_shuffle_record(kernel, XG_SHUFFLE_FROM, part->total, last);
}

static void store_chunk(const scan_thread *at, const chunk *part, xg_record carry) {
  xg_kernel *kernel = at->kernel;
  const xg_scan_config *config = at->config;
  int width = vector_width(config), count = config->type.count;
  xg_record longer = xg_scan_combine(kernel, config, carry, part->before);
  carry = xg_select_record(kernel, xg_compare_integer(kernel, XG_GT, at->place, 0), longer, carry);
  for (int i = 0; i < config->run / width; i++) {
    xg_record results[SERIAL_RUN] = {0};
    for (int element = 0; element < width; element++)
      results[lane_of(config, element)] =
          xg_scan_combine(kernel, config, carry, part->values[i + element]);
    xg_lanes *lanes = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_lanes, count);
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
  xg_type type = xg_index_type(config->tiles * tile_length(config));
  xg_value in_tile =
      xg_add(kernel, xg_multiply_integer(kernel, at->warp, warp_span * config->chunks), at->place);
  in_tile = xg_cast(kernel, in_tile, type);
  xg_value first_run = xg_add(
      kernel,
      xg_multiply_integer(kernel, xg_cast(kernel, tile, type), tile_length(config) / config->run),
      in_tile);

  chunk *chunks = XG_NEW_ARRAY(xg_kernel_arena(kernel), chunk, config->chunks);
  for (int i = 0; i < config->chunks; i++)
    load_chunk(at, xg_add_integer(kernel, first_run, i * warp_span), &chunks[i]);
  for (int i = 0; i < config->chunks; i++) scan_chunk(at, &chunks[i]);
  xg_record total = chunks[0].total;
  for (int i = 1; i < config->chunks; i++)
    total = xg_scan_combine(kernel, config, total, chunks[i].total);
  const xg_record *totals = exchange_totals(at, total);
  if (config->looks_back) carry = carry_from_earlier_tiles(at, tile, carry, totals);

  xg_record own = carry;
  for (int i = 0; i < group_warps(config); i++) {
    own = xg_select_record(kernel, xg_compare_integer(kernel, XG_EQ, at->warp, i), carry, own);
    carry = xg_scan_combine(kernel, config, carry, totals[i]);
  }
  for (int i = 0; i < config->chunks; i++) {
    store_chunk(at, &chunks[i], own);
    own = xg_scan_combine(kernel, config, own, chunks[i].total);
  }
  return carry;
}

static void emit_scan(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const xg_scan_config *config = section->config;
  xg_record initial = xg_new_record(kernel, config->type.count);
  for (int i = 0; i < initial.count; i++)
    initial.fields[i] =
        xg_value_at(emitter, config->scan->operands[initial.count + i], XG_SCALAR_INDEX).values[0];
  if (config->looks_back) {
    xg_value ticket = xg_take_ticket(kernel, emitter->counters, section->blocks);
    scan_thread at =
        locate_thread(emitter, config, xg_remainder_integer(kernel, ticket, config->groups));
    scan_tile(&at, xg_divide_integer(kernel, ticket, config->groups), initial);
    XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, at.warp, 0)) {
      xg_finish_look_back(emitter, config, at.group);
    }
    return;
  }
  scan_thread at = locate_thread(emitter, config, emitter->block);
  xg_record_variable carry = xg_declare_record(kernel, initial);
  XG_FOR(kernel, tile, xg_s32(kernel, 0), xg_s32(kernel, config->tiles), 1) {
    xg_keep_rolled(kernel);
    xg_write_record(kernel, carry, scan_tile(&at, tile, xg_read_record(kernel, carry)));
  }
}

static void print_scan(xg_text *text, const xg_section *section) {
  const xg_scan_config *config = section->config;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"look_back\":%s", config->columns,
                 (int)tile_length(config), config->looks_back ? "true" : "false");
}

const xg_family xg_scan_family = {.name = "scan",
                                  .owns = xg_is_scan,
                                  .configure = configure_scan,
                                  .emit = emit_scan,
                                  .print = print_scan};
