// The scatter kernel: threads walk the updates in order, and each works out where its own belong.
//
// Atomics that meet are slow, so they are combined first. If the operand is small, each block sums
// into a private copy in shared memory (private.c). If windows are small, each warp merges its
// equal targets.
#include <math.h>

#include "gpu/kernels/scalar/atomics.h"
#include "gpu/kernels/scalar/record.h"
#include "gpu/kernels/scatter/config.h"
#include "gpu/target/techniques.h"

enum {
  // A device starts blocks of one vector a thread hardly faster than memory serves them, and far
  // slower than they end if their updates are dropped. So past some waves, threads take several.
  MANY_BLOCKS_PER_MULTIPROCESSOR = 128,
  LONG_GRID_UNROLLING = 4,
};

// Lanes must be neighbours in the operand too, and aligned there wherever the window starts.
static int choose_lanes(const xg_scatter_config *config, const xg_target *target) {
  const xg_instruction *scatter = config->scatter;
  const xg_shape *operand = scatter->operands[0]->shape,
                 *updates = xg_scatter_updates(scatter, 0)->shape;
  int last = operand->rank - 1;
  if (last < 0 || updates->rank == 0 ||
      xg_scatter_window_dimension(scatter, last) != updates->rank - 1 ||
      xg_list_contains(scatter->attributes.indexed->index_map, last))
    return 1;
  int64_t most = config->method == XG_SCATTER_ATOMIC
                     ? xg_native_atomic_width(target, config->opcode, operand->type)
                     : XG_VECTOR_BYTES / xg_type_bytes(operand->type);
  return (int)xg_gcd(most,
                     xg_gcd(operand->dimensions[last], updates->dimensions[updates->rank - 1]));
}

// The indices are not known, so the updates are taken to fall evenly. A warp that merges its equal
// targets updates each of them once.
static double atomic_seconds(const xg_target *target, const xg_scatter_config *config,
                             double touched) {
  xg_type type = config->scatter->operands[0]->shape->type;
  double size = (double)config->size, bytes = xg_type_bytes(type);
  if (config->merges_in_warp && !config->splits) touched *= fmin(1, size / XG_WARP_SIZE);
  double run = config->splits ? size : (double)config->window;
  // A 16-bit float by itself has no instruction: ptxas writes a loop.
  bool is_lone = xg_type_bits(type) < 32 && (config->splits || config->lanes == 1);
  return xg_atomic_seconds(
      target,
      (xg_atomic_usage){.sectors = touched / fmin(run, XG_SECTOR_BYTES / bytes),
                        .collisions = touched / size,
                        .retries = is_lone || !xg_has_native_atomic(target, config->opcode, type)});
}

static void walk_updates(xg_section *section, xg_scatter_config *config) {
  const xg_target *target = section->target;
  bool is_atomic = config->method == XG_SCATTER_ATOMIC;
  config->merges_in_warp = is_atomic && config->window <= XG_LARGEST_MERGED_WINDOW;
  config->lanes = config->merges_in_warp ? 1 : choose_lanes(config, target);
  int64_t blocks = xg_ceil_divide(config->updates / config->lanes, XG_BLOCK_THREADS);
  bool is_long = blocks > (int64_t)target->multiprocessors * MANY_BLOCKS_PER_MULTIPROCESSOR &&
                 xg_allows(target, XG_TECHNIQUE_UNROLLED_SCATTERS);
  config->unrolling = is_atomic && is_long && config->lanes > 1 ? LONG_GRID_UNROLLING : 1;
  section->blocks = xg_ceil_divide(blocks, config->unrolling);
  section->serial_steps = 1 + config->unrolling;  // The indices, and then each vector.
}

static xg_scatter_config *choose_config(xg_section *section, const xg_instruction *scatter) {
  xg_scatter_config *config = XG_NEW(section->arena, xg_scatter_config);
  *config = xg_describe_scatter(section->target, scatter);
  if (!xg_try_private_copies(section, config)) walk_updates(section, config);
  double touched = (double)(config->splits ? config->splits * config->size : config->updates);
  int64_t bytes = xg_record_bytes(xg_result_record_type(section->arena, scatter));
  section->extra_bytes = fmin(touched, (double)config->size) * (double)bytes;
  if (config->method == XG_SCATTER_ATOMIC)
    section->overlapped_seconds = atomic_seconds(section->target, config, touched);
  xg_adopt_scatter_config(section, config);
  return config;
}

// A result that nobody needs has no buffer. Its operand is only read, for the combiner's sake.
static bool configure_scatter(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *scatter = hero->instruction;
  xg_scatter_config *config = choose_config(section, scatter);
  int count = xg_scattered_count(scatter);
  double *reads = XG_NEW_ARRAY(section->arena, double, scatter->operand_count);
  for (int i = 0; i < count; i++) {
    reads[i] = (double)config->updates / (double)config->size;
    reads[count + 1 + i] = 1;
  }
  reads[count] = xg_index_reads(config);
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    int result = xg_result_number(root->instruction, scatter);
    root->updates =
        result < 0 ? NULL : xg_input_behind_reshapes(section, scatter->operands[result]);
    if (!root->updates) return false;
    for (int other = 0; other < i; other++)
      if (section->roots.items[other]->updates == root->updates) return false;
    reads[result] = 0;
    root->reach = (double)config->updates;
  }
  if (!xg_analyze_around_hero(section, hero, (xg_hero_usage){reads, .has_epilogue = false}))
    return false;
  for (int i = 0; i < section->roots.count; i++)
    if (section->roots.items[i]->updates->demands.count > 0) return false;
  return true;
}

// Lanes of each array, as one record for each lane.
typedef struct {
  xg_record at[XG_MAX_LANES];
} lane_records;

static lane_records new_lane_records(xg_kernel *kernel, const xg_scatter_config *config) {
  lane_records records = {0};
  for (int lane = 0; lane < config->lanes; lane++)
    records.at[lane] = xg_new_record(kernel, xg_scattered_count(config->scatter));
  return records;
}

static lane_records read_updates(xg_elemental *emitter, const xg_scatter_config *config,
                                 xg_index index) {
  lane_records records = new_lane_records(emitter->kernel, config);
  for (int i = 0; i < xg_scattered_count(config->scatter); i++) {
    xg_lanes lanes = xg_value_at(emitter, xg_scatter_updates(config->scatter, i), index);
    for (int lane = 0; lane < config->lanes; lane++)
      records.at[lane].fields[i] = xg_lane(lanes, lane);
  }
  return records;
}

static lane_records read_targets(xg_elemental *emitter, const xg_scatter_config *config,
                                 xg_expression target) {
  lane_records records = new_lane_records(emitter->kernel, config);
  for (int i = 0; i < xg_scattered_count(config->scatter); i++) {
    const xg_pointer *buffer = xg_result_buffer(emitter, config->scatter, i);
    xg_lanes lanes = buffer ? xg_load_lanes(emitter, *buffer, target)
                            : xg_value_at_offset(emitter, config->scatter->operands[i], target);
    for (int lane = 0; lane < config->lanes; lane++)
      records.at[lane].fields[i] = xg_lane(lanes, lane);
  }
  return records;
}

static void write_targets(xg_elemental *emitter, const xg_scatter_config *config,
                          xg_expression target, const lane_records *records) {
  for (int i = 0; i < xg_scattered_count(config->scatter); i++) {
    const xg_pointer *buffer = xg_result_buffer(emitter, config->scatter, i);
    if (!buffer) continue;
    xg_pointer pointer = *buffer;
    pointer.is_contended = config->method == XG_SCATTER_OVERWRITE;
    xg_value *values = NULL;
    xg_lanes lanes = xg_new_lanes(emitter, config->lanes, &values);
    for (int lane = 0; lane < config->lanes; lane++) values[lane] = records->at[lane].fields[i];
    xg_store_lanes(emitter, pointer, target, lanes);
  }
}

// If the combiner ignores what was there, the load is dead and goes.
static void apply_directly(xg_elemental *emitter, const xg_scatter_config *config,
                           const xg_update_site *site) {
  lane_records updates = read_updates(emitter, config, site->index);
  XG_IF(emitter->kernel, site->is_kept) {
    lane_records values = read_targets(emitter, config, site->target);
    for (int lane = 0; lane < config->lanes; lane++)
      values.at[lane] = xg_combine_records(emitter->kernel, config->scatter->called[0],
                                           values.at[lane], updates.at[lane]);
    write_targets(emitter, config, site->target, &values);
  }
}

static xg_value key_of_row(xg_elemental *emitter, const xg_instruction *scatter, xg_value row) {
  const xg_instruction *keys = xg_scatter_indices(scatter);
  return xg_value_at_offset(emitter, keys, xg_bind(emitter, row, xg_element_count(keys->shape)))
      .values[0];
}

// The thread of the first row with some key applies all the rows that have it.
static void apply_in_order(xg_elemental *emitter, const xg_scatter_config *config,
                           const xg_update_site *site) {
  xg_kernel *kernel = emitter->kernel;
  const xg_instruction *scatter = config->scatter;
  int64_t rows = xg_scatter_updates(scatter, 0)->shape->dimensions[0];
  xg_value first = xg_materialize(emitter, site->index.at[0], 0, xg_index_type(rows));
  xg_value key = key_of_row(emitter, scatter, first);
  xg_value previous = key_of_row(emitter, scatter,
                                 xg_maximum_integer(kernel, xg_add_integer(kernel, first, -1), 0));
  xg_value is_first = xg_compare(kernel, XG_NE, previous, key);
  is_first = xg_or(kernel, is_first, xg_compare_integer(kernel, XG_EQ, first, 0));
  XG_IF(kernel, xg_and(kernel, is_first, site->is_kept)) {
    lane_records values = read_targets(emitter, config, site->target);
    xg_record_variable held[XG_MAX_LANES] = {0};
    for (int lane = 0; lane < config->lanes; lane++)
      held[lane] = xg_declare_record(kernel, values.at[lane]);
    xg_variable row = xg_declare(kernel, first), continues = xg_declare(kernel, is_first);
    XG_WHILE(kernel, xg_read(kernel, continues)) {
      xg_keep_rolled(kernel);
      xg_value current = xg_read(kernel, row);
      xg_index index =
          xg_index_with(emitter->algebra, site->index, 0, xg_bind(emitter, current, rows));
      lane_records updates = read_updates(emitter, config, index);
      for (int lane = 0; lane < config->lanes; lane++) {
        xg_record so_far = xg_read_record(kernel, held[lane]);
        xg_write_record(kernel, held[lane],
                        xg_combine_records(kernel, scatter->called[0], so_far, updates.at[lane]));
      }
      xg_value next = xg_minimum_integer(kernel, xg_add_integer(kernel, current, 1), rows - 1);
      xg_value has_key = xg_compare(kernel, XG_EQ, key_of_row(emitter, scatter, next), key);
      xg_write(kernel, continues,
               xg_and(kernel, has_key, xg_compare(kernel, XG_NE, next, current)));
      xg_write(kernel, row, next);
    }
    for (int lane = 0; lane < config->lanes; lane++)
      values.at[lane] = xg_read_record(kernel, held[lane]);
    write_targets(emitter, config, site->target, &values);
  }
}

// Updates that are dropped are not read.
static void apply_vector_atomically(xg_elemental *emitter, const xg_scatter_config *config,
                                    const xg_update_site *site) {
  xg_kernel *kernel = emitter->kernel;
  XG_IF(kernel, site->is_kept) {
    xg_lanes updates = xg_value_at(emitter, xg_scatter_updates(config->scatter, 0), site->index);
    xg_value values[XG_MAX_LANES] = {0};
    for (int lane = 0; lane < config->lanes; lane++) values[lane] = xg_lane(updates, lane);
    xg_value target = xg_materialize(emitter, site->target, 0, xg_index_type(config->size));
    xg_atomic_update(kernel, config->opcode, *xg_result_buffer(emitter, config->scatter, 0), target,
                     config->lanes, values);
  }
}

static void apply(xg_elemental *emitter, const xg_scatter_config *config,
                  const xg_update_site *site) {
  if (config->method == XG_SCATTER_ORDERED) {
    apply_in_order(emitter, config, site);
  } else if (config->method != XG_SCATTER_ATOMIC) {
    apply_directly(emitter, config, site);
  } else if (config->lanes > 1) {
    apply_vector_atomically(emitter, config, site);
  } else {
    xg_lanes update = xg_value_at(emitter, xg_scatter_updates(config->scatter, 0), site->index);
    xg_apply_atomically(emitter, config, *xg_result_buffer(emitter, config->scatter, 0), site,
                        update.values[0]);
  }
}

// Threads past the end stay for their warp's sake, with the last vector and nothing to keep.
static xg_update_site locate_vector(xg_elemental *emitter, const xg_scatter_config *config,
                                    xg_value vector) {
  xg_value exists = {0};
  xg_expression bound = xg_bind_existing(emitter, vector, config->updates / config->lanes,
                                         (int64_t)XG_BLOCK_THREADS * config->unrolling, &exists);
  xg_index index =
      xg_update_index(emitter, config, xg_lanes_of(emitter, bound, config->lanes, config->updates));
  return xg_locate_update(emitter, config, index, 0, index, exists);
}

static void emit_scatter(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const xg_scatter_config *config = section->config;
  if (config->splits) {
    xg_emit_private_scatter(emitter, section);
    return;
  }
  int64_t step = (int64_t)XG_BLOCK_THREADS * config->unrolling;
  xg_type type = xg_index_type(section->blocks * step);
  xg_value first = xg_multiply_integer(kernel, xg_cast(kernel, emitter->block, type), step);
  first = xg_add(kernel, first, xg_cast(kernel, xg_thread_index(kernel), type));
  xg_update_site sites[LONG_GRID_UNROLLING];
  for (int i = 0; i < config->unrolling; i++)
    sites[i] = locate_vector(emitter, config,
                             xg_add_integer(kernel, first, (int64_t)i * XG_BLOCK_THREADS));
  for (int i = 0; i < config->unrolling; i++) apply(emitter, config, &sites[i]);
}

static bool is_scatter(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_SCATTER;
}

static void print_scatter(xg_text *text, const xg_section *section) {
  static const char *const methods[] = {[XG_SCATTER_UNIQUE] = "unique",
                                        [XG_SCATTER_OVERWRITE] = "overwrite",
                                        [XG_SCATTER_ATOMIC] = "atomic",
                                        [XG_SCATTER_ORDERED] = "ordered"};
  const xg_scatter_config *config = section->config;
  xg_text_printf(text, ",\"method\":\"%s\",\"lanes\":%d", methods[config->method], config->lanes);
  if (config->splits) xg_text_printf(text, ",\"private_copies\":%d", (int)config->splits);
}

const xg_family xg_scatter_family = {.name = "scatter",
                                     .owns = is_scatter,
                                     .configure = configure_scatter,
                                     .emit = emit_scatter,
                                     .print = print_scatter};
