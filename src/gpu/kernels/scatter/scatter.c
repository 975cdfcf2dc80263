// The scatter kernel: threads walk the updates in order, and each works out where its own belong.
//
// Atomics that meet are slow, so they are combined first. If the operand is small, each block sums
// into a private copy in shared memory. If windows are small, each warp merges its equal targets.
#include "gpu/kernels/scatter/scatter.h"

#include <math.h>

#include "gpu/kernels/scalar/atomics.h"
#include "gpu/kernels/scalar/record.h"

enum {
  MOST_PRIVATE_BYTES = 32 << 10,          // Several such copies fit a multiprocessor of any GPU.
  PRIVATE_BLOCKS_PER_MULTIPROCESSOR = 8,  // They make the 2,048 threads that it holds at most.
  // The rest are guesses.
  UPDATES_PER_PRIVATE_ELEMENT = 4,  // Each element of a copy is cleared, and then added to memory.
  PRIVATE_UNROLLING = 2,
  LARGEST_MERGED_WINDOW = 8,   // With larger ones a warp holds too few for any to meet.
  OPERATIONS_PER_VECTOR = 12,  // To read and check its index, and find its place.
  OPERATIONS_PER_MERGED_UPDATE = 24,
};

typedef struct {
  const xg_instruction *scatter;
  xg_scatter_method method;
  xg_opcode opcode;
  int64_t updates, size;  // Elements of the updates, and of the operand.
  int lanes;
  bool is_private, merges_in_warp;
} scatter_config;

// Lanes must be neighbours in the operand too, and aligned there wherever the window starts.
static int choose_lanes(const scatter_config *config, const xg_target *target) {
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

// How many blocks with private copies the updates can keep busy, or zero if that is too few. By a
// guess, a block is through a small share so soon that idle multiprocessors do not matter.
static int64_t private_blocks(const scatter_config *config, const xg_target *target) {
  enum { STEP = XG_BLOCK_THREADS * PRIVATE_UNROLLING, SMALL_SHARE = 4096 };
  xg_type partial = xg_partial_type(config->scatter->operands[0]->shape->type);
  if (config->size * xg_type_bytes(partial) > MOST_PRIVATE_BYTES) return 0;
  int64_t share = config->size * UPDATES_PER_PRIVATE_ELEMENT;
  if (config->updates < share * (share > SMALL_SHARE ? target->multiprocessors : 1)) return 0;
  return xg_clamp(config->updates / xg_max(share, STEP), 1,
                  (int64_t)target->multiprocessors * PRIVATE_BLOCKS_PER_MULTIPROCESSOR);
}

static int64_t window_elements(const xg_instruction *scatter) {
  int64_t count = 1;
  for (int i = 0; i < scatter->operands[0]->shape->rank; i++)
    count *= xg_scatter_window_size(scatter, i);
  return count;
}

// The indices are not known, so the updates are taken to fall evenly. A warp that merges its equal
// targets updates each of them once.
static double atomic_seconds(const xg_target *target, const scatter_config *config,
                             double touched) {
  xg_type type = config->scatter->operands[0]->shape->type;
  double size = (double)config->size, bytes = xg_type_bytes(type);
  if (config->merges_in_warp && !config->is_private) touched *= fmin(1, size / XG_WARP_SIZE);
  double run = config->is_private ? size : (double)window_elements(config->scatter);
  return xg_atomic_seconds(
      target, (xg_atomic_usage){.sectors = touched / fmin(run, XG_SECTOR_BYTES / bytes),
                                .collisions = touched / size,
                                .retries = xg_type_bits(type) < 32 ||
                                           !xg_has_native_atomic(target, config->opcode, type)});
}

static scatter_config *choose_config(xg_section *section, const xg_instruction *scatter) {
  scatter_config *config = XG_NEW(section->arena, scatter_config);
  *config = (scatter_config){scatter, xg_choose_scatter_method(section->target, scatter),
                             xg_scatter_operation(scatter),
                             .updates = xg_element_count(xg_scatter_updates(scatter, 0)->shape),
                             .size = xg_element_count(scatter->operands[0]->shape)};
  if (config->method == XG_SCATTER_ATOMIC) {
    section->blocks = private_blocks(config, section->target);
    config->is_private = section->blocks > 0;
    // Shared memory merges integers by itself.
    config->merges_in_warp = window_elements(scatter) <= LARGEST_MERGED_WINDOW &&
                             (!config->is_private || xg_is_float(scatter->shape->type));
  }
  config->lanes =
      config->is_private || config->merges_in_warp ? 1 : choose_lanes(config, section->target);
  assert(config->updates % config->lanes == 0);
  if (!config->is_private)
    section->blocks = xg_ceil_divide(config->updates / config->lanes, XG_BLOCK_THREADS);
  section->threads = XG_BLOCK_THREADS;
  section->copies = config->is_private ? PRIVATE_UNROLLING : config->lanes;
  section->serial_steps = 2;  // The index, and then the element.
  double touched = (double)(config->is_private ? section->blocks * config->size : config->updates);
  int64_t bytes = xg_record_bytes(xg_result_record_type(section->arena, scatter));
  section->extra_bytes = fmin(touched, (double)config->size) * (double)bytes;
  if (config->method == XG_SCATTER_ATOMIC)
    section->overlapped_seconds = atomic_seconds(section->target, config, touched);
  section->extra_operations =
      (double)config->updates * (config->merges_in_warp
                                     ? OPERATIONS_PER_MERGED_UPDATE
                                     : (double)OPERATIONS_PER_VECTOR / config->lanes);
  return config;
}

// A result that nobody needs has no buffer. Its operand is only read, for the combiner's sake.
static bool configure_scatter(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *scatter = hero->instruction;
  scatter_config *config = choose_config(section, scatter);
  section->config = config;
  int count = xg_scattered_count(scatter);
  double *reads = XG_NEW_ARRAY(section->arena, double, scatter->operand_count);
  for (int i = 0; i < count; i++) {
    reads[i] = (double)config->updates / (double)config->size;
    reads[count + 1 + i] = 1;
  }
  reads[count] = (double)window_elements(scatter) / config->lanes;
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

// A vector of updates, and where it goes.
typedef struct {
  xg_index index;
  xg_expression target;  // In bounds even if the update is dropped.
  xg_value is_kept;
} update_site;

static xg_expression read_start(xg_elemental *emitter, const xg_instruction *scatter, int component,
                                update_site *site) {
  xg_kernel *kernel = emitter->kernel;
  const xg_indexed_attributes *numbers = scatter->attributes.indexed;
  const xg_instruction *indices = xg_scatter_indices(scatter);
  int dimension = (int)numbers->index_map.items[component];
  int64_t starts = scatter->operands[0]->shape->dimensions[dimension] -
                   xg_scatter_window_size(scatter, dimension) + 1;
  xg_index index =
      xg_start_component_index(emitter->algebra, numbers, indices->shape, site->index, component);
  xg_value start = xg_value_at(emitter, indices, index).values[0];
  // As unsigned, a negative start is too large.
  start = xg_cast(kernel, start,
                  xg_type_bits(start.type) == 64 || starts > INT32_MAX ? XG_U64 : XG_U32);
  site->is_kept = xg_and(kernel, site->is_kept, xg_compare_integer(kernel, XG_LT, start, starts));
  start = xg_minimum_integer(kernel, start, starts - 1);
  return xg_bind(emitter, xg_cast(kernel, start, xg_index_type(starts)), starts);
}

static update_site locate(xg_elemental *emitter, const scatter_config *config, xg_index index,
                          xg_value exists) {
  const xg_instruction *scatter = config->scatter;
  const xg_indexed_attributes *numbers = scatter->attributes.indexed;
  const xg_shape *operand = scatter->operands[0]->shape;
  update_site site = {.index = index, .is_kept = exists};
  xg_expression starts[XG_MAX_RANK];
  for (int i = 0; i < numbers->index_map.count; i++)
    starts[i] = read_start(emitter, scatter, i, &site);
  xg_index target = xg_indexed_operand_index(emitter->algebra, numbers, operand,
                                             xg_scatter_indices(scatter)->shape, index, starts);
  site.target = xg_linearize(emitter->algebra, target, xg_dimensions(operand));
  return site;
}

// Threads past the end stay for their warp's sake, with the last vector and nothing to keep.
static update_site locate_vector(xg_elemental *emitter, const scatter_config *config,
                                 xg_value vector, int64_t granularity) {
  xg_kernel *kernel = emitter->kernel;
  int64_t vectors = config->updates / config->lanes;
  xg_value exists = xg_integer(kernel, XG_PRED, true);
  if (vectors % granularity != 0) {
    exists = xg_compare_integer(kernel, XG_LT, vector, vectors);
    vector = xg_minimum_integer(kernel, vector, vectors - 1);
  }
  xg_expression offset =
      xg_lanes_of(emitter, xg_bind(emitter, vector, vectors), config->lanes, config->updates);
  xg_list sizes = xg_dimensions(xg_scatter_updates(config->scatter, 0)->shape);
  return locate(emitter, config, xg_delinearize(emitter->algebra, offset, sizes), exists);
}

static xg_value first_target(xg_elemental *emitter, const scatter_config *config,
                             const update_site *site) {
  return xg_materialize(emitter, site->target, 0, xg_index_type(config->size));
}

// Lanes of each array, as one record for each lane.
typedef struct {
  xg_record at[XG_MAX_LANES];
} lane_records;

static lane_records new_lane_records(xg_kernel *kernel, const scatter_config *config) {
  lane_records records = {0};
  for (int lane = 0; lane < config->lanes; lane++)
    records.at[lane] = xg_new_record(kernel, xg_scattered_count(config->scatter));
  return records;
}

static lane_records read_updates(xg_elemental *emitter, const scatter_config *config,
                                 xg_index index) {
  lane_records records = new_lane_records(emitter->kernel, config);
  for (int i = 0; i < xg_scattered_count(config->scatter); i++) {
    xg_lanes lanes = xg_value_at(emitter, xg_scatter_updates(config->scatter, i), index);
    for (int lane = 0; lane < config->lanes; lane++)
      records.at[lane].fields[i] = xg_lane(lanes, lane);
  }
  return records;
}

static lane_records read_targets(xg_elemental *emitter, const scatter_config *config,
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

static void write_targets(xg_elemental *emitter, const scatter_config *config, xg_expression target,
                          const lane_records *records) {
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
static void apply_directly(xg_elemental *emitter, const scatter_config *config,
                           const update_site *site) {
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
static void apply_in_order(xg_elemental *emitter, const scatter_config *config,
                           const update_site *site) {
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

static void apply_atomically(xg_elemental *emitter, const scatter_config *config,
                             xg_pointer destination, const update_site *site, xg_lanes updates) {
  xg_kernel *kernel = emitter->kernel;
  xg_value target = first_target(emitter, config, site), is_kept = site->is_kept;
  xg_value values[XG_MAX_LANES] = {0};
  for (int lane = 0; lane < config->lanes; lane++) values[lane] = xg_lane(updates, lane);
  if (config->merges_in_warp) {
    xg_value key = xg_select(kernel, is_kept, target, xg_integer(kernel, target.type, -1));
    values[0] = xg_emit_convert(kernel, values[0], xg_partial_type(destination.type));
    is_kept = xg_and(kernel, is_kept, xg_combine_in_warp(kernel, config->opcode, key, &values[0]));
  }
  XG_IF(kernel, is_kept) {
    if (config->lanes > 1)
      xg_atomic_update(kernel, config->opcode, destination, target, config->lanes, values);
    else
      xg_combine_into_memory(kernel, config->opcode, destination, target,
                             xg_emit_convert(kernel, values[0], destination.type));
  }
}

static void accumulate_privately(xg_elemental *emitter, const scatter_config *config,
                                 xg_pointer partials) {
  enum { STEP = XG_BLOCK_THREADS * PRIVATE_UNROLLING };
  xg_kernel *kernel = emitter->kernel;
  int64_t stride = emitter->section->blocks * STEP;
  xg_type type = xg_index_type(config->updates + stride);
  xg_value thread = xg_cast(kernel, xg_thread_index(kernel), type);
  xg_value first = xg_multiply_integer(kernel, xg_cast(kernel, emitter->block, type), STEP);
  XG_FOR(kernel, start, first, xg_integer(kernel, type, config->updates), stride) {
    xg_keep_rolled(kernel);
    update_site sites[PRIVATE_UNROLLING];
    xg_lanes updates[PRIVATE_UNROLLING];
    xg_value own = xg_add(kernel, start, thread);
    for (int i = 0; i < PRIVATE_UNROLLING; i++) {
      sites[i] = locate_vector(emitter, config,
                               xg_add_integer(kernel, own, (int64_t)i * XG_BLOCK_THREADS), STEP);
      updates[i] = xg_value_at(emitter, xg_scatter_updates(config->scatter, 0), sites[i].index);
    }
    for (int i = 0; i < PRIVATE_UNROLLING; i++)
      apply_atomically(emitter, config, partials, &sites[i], updates[i]);
  }
}

static void scatter_privately(xg_elemental *emitter, const scatter_config *config) {
  xg_kernel *kernel = emitter->kernel;
  xg_pointer result = *xg_result_buffer(emitter, config->scatter, 0);
  xg_pointer partials = xg_shared_array(kernel, xg_partial_type(result.type), config->size);
  xg_value identity = xg_identity_of(kernel, config->opcode, partials.type);
  xg_value thread = xg_thread_index(kernel), size = xg_s32(kernel, config->size);
  XG_FOR(kernel, element, thread, size, XG_BLOCK_THREADS) {
    xg_keep_rolled(kernel);
    xg_store(kernel, partials, element, identity);
  }
  xg_barrier(kernel);
  accumulate_privately(emitter, config, partials);
  xg_barrier(kernel);
  XG_FOR(kernel, element, thread, size, XG_BLOCK_THREADS) {
    xg_keep_rolled(kernel);
    xg_value partial = xg_load(kernel, partials, element),
             bits = xg_to_stored_bits(kernel, partial);
    XG_IF(kernel, xg_compare(kernel, XG_NE, bits, xg_to_stored_bits(kernel, identity))) {
      xg_combine_into_memory(kernel, config->opcode, result, element,
                             xg_emit_convert(kernel, partial, result.type));
    }
  }
}

static void emit_scatter(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const scatter_config *config = section->config;
  if (config->is_private) {
    scatter_privately(emitter, config);
    return;
  }
  xg_type type = xg_index_type(section->blocks * XG_BLOCK_THREADS);
  xg_value first =
      xg_multiply_integer(kernel, xg_cast(kernel, emitter->block, type), XG_BLOCK_THREADS);
  xg_value vector = xg_add(kernel, first, xg_cast(kernel, xg_thread_index(kernel), type));
  update_site site = locate_vector(emitter, config, vector, XG_BLOCK_THREADS);
  if (config->method == XG_SCATTER_ATOMIC) {
    xg_lanes updates = xg_value_at(emitter, xg_scatter_updates(config->scatter, 0), site.index);
    apply_atomically(emitter, config, *xg_result_buffer(emitter, config->scatter, 0), &site,
                     updates);
  } else {
    (config->method == XG_SCATTER_ORDERED ? apply_in_order : apply_directly)(emitter, config,
                                                                             &site);
  }
}

static bool is_scatter(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_SCATTER;
}

static void print_scatter(xg_text *text, const xg_section *section) {
  static const char *const methods[] = {[XG_SCATTER_UNIQUE] = "unique",
                                        [XG_SCATTER_OVERWRITE] = "overwrite",
                                        [XG_SCATTER_ATOMIC] = "atomic",
                                        [XG_SCATTER_ORDERED] = "ordered"};
  const scatter_config *config = section->config;
  xg_text_printf(text, ",\"method\":\"%s\",\"lanes\":%d", methods[config->method], config->lanes);
  if (config->is_private) xg_text_append(text, ",\"private_copies\":true");
}

const xg_family xg_scatter_family = {.name = "scatter",
                                     .owns = is_scatter,
                                     .configure = configure_scatter,
                                     .emit = emit_scatter,
                                     .print = print_scatter};
