// The shape of a thin kernel's patches, tiles and grid, and what it costs. There are two variants,
// one for each way that the weights may lie; the cost model sees which of them reads them in order.
#include "gpu/kernels/thin/config.h"

#include <math.h>

#include "gpu/kernels/reduction/domain.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/target/tuning.h"

enum {
  LINE_THREADS = 8,  // That read one cache line, with a vector each.
  // Two blocks with four vectors in flight from each thread make the 32 KiB that a multiprocessor
  // of an H200 needs for its full bandwidth. Light patches have fewer, so twice as many blocks.
  LOADS_IN_PATCH = 4,
  BLOCKS_PER_MULTIPROCESSOR = 4,
  MAX_SUMS = 64,  // In one thread: half the 128 registers that each of two blocks leaves it.
  // The rest are guesses.
  MAX_PLAIN_ROWS = 8,         // Without tensor cores, more rows make arithmetic the limit.
  MAX_SPLITS = 32,            // One block adds them up, one after another.
  DEPTH_PER_STORED_ROW = 16,  // Keeps a split's sums few beside the weights that it reads.
  MAX_TOTALS = 4096,          // In a tile. They take shared memory.
  SERIAL_FOLD = 8,            // Reductions this short are left to single threads.
  SHORT_LOOP = 4,             // Trips that take no longer than merging splits would.
  SETUP_OPERATIONS = 20,      // In each thread, to find its patch.
  OPERATIONS_PER_SUM = 4,     // To clear, stage and add up.
};

static xg_type sum_type_of(const xg_thin_product *product) {
  return xg_is_float(product->hero->shape->type) ? XG_F32 : XG_S32;
}

static bool is_supported(const xg_thin_product *product) {
  const xg_instruction *arrays[] = {product->hero, product->vectors.array, product->weights.array};
  for (int i = 0; i < XG_LENGTH(arrays); i++)
    if (xg_type_bits(arrays[i]->shape->type) > 32) return false;
  bool sums_integers = xg_is_integer(arrays[0]->shape->type) &&
                       xg_is_integer(arrays[1]->shape->type) &&
                       xg_is_integer(arrays[2]->shape->type);
  return (sums_integers || sum_type_of(product) == XG_F32) &&
         product->extent.rows <= XG_THIN_ROWS && xg_index_type(product->depth) == XG_S32;
}

static bool are_alike(xg_thin_extent left, xg_thin_extent right) {
  return left.batch == right.batch && left.rows == right.rows && left.columns == right.columns &&
         left.is_transposed == right.is_transposed;
}

static bool find_products(xg_section *section, xg_thin_config *config) {
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input || !xg_is_thin_product(node->instruction)) continue;
    if (config->product_count == XG_THIN_PRODUCTS) return false;
    xg_thin_product *product = &config->products[config->product_count++];
    *product = xg_describe_thin_product(section->arena, node->instruction);
    config->extent = config->products[0].extent;
    config->sum_type = sum_type_of(config->products);
    if (!is_supported(product) || !are_alike(product->extent, config->extent) ||
        sum_type_of(product) != config->sum_type)
      return false;
  }
  return true;
}

// The weights that 16 bytes hold, in the input that has the most bytes for each. Packed integers
// show as arrays that are broadcast or concatenated on the way.
static int weight_lanes(const xg_section *section, const xg_thin_config *config) {
  double *elements = XG_NEW_ARRAY(section->arena, double, section->node_count);  // For each weight.
  for (int i = 0; i < config->product_count; i++)
    elements[xg_node_of(section, config->products[i].weights.array)->position] = 1;
  double bytes = 0;
  for (int i = section->node_count - 1; i >= 0; i--) {
    const xg_node *node = &section->nodes[i];
    const xg_instruction *instruction = node->instruction;
    if (elements[i] == 0 || !xg_is_array(instruction->shape)) continue;
    if (node->is_input) bytes = fmax(bytes, elements[i] * xg_type_bytes(instruction->shape->type));
    for (int j = 0; !node->is_input && j < instruction->operand_count; j++) {
      double share = (double)xg_list_product(xg_index_space(instruction->operands[j])) /
                     (double)xg_element_count(instruction->shape);
      double *known = &elements[xg_operand_node(section, node, j)->position];
      *known = fmax(*known, elements[i] * fmin(1, share));
    }
  }
  return (int)xg_max(1, XG_VECTOR_BYTES / xg_ceil_power_of_two((int64_t)ceil(fmax(bytes, 1))));
}

// With a row or two, plain arithmetic keeps up with memory, and keeps all the bits of an f32. It
// does not keep up with weights that memory holds in a byte or less.
static bool suits_tensor_cores(const xg_target *target, const xg_thin_product *product, int lanes) {
  xg_type type = product->weights.array->shape->type;
  bool is_quantized = xg_is_half(type) && lanes == XG_MAX_LANES;
  if (type != product->vectors.array->shape->type ||
      (product->extent.rows <= xg_type_bytes(type) && !is_quantized))
    return false;
  if (sum_type_of(product) == XG_S32) return type == XG_S8 && target->architecture >= 80;
  bool allows_tf32 = xg_allows_reduced_precision(target, product->precision);
  return xg_has_tensor_cores_for(target, type) && (type != XG_F32 || allows_tf32);
}

// What a patch's depths must be a multiple of for every product's mma, or zero if one has none.
static int64_t mma_depths(const xg_target *target, const xg_thin_config *config, int lanes) {
  for (int i = 0; i < config->product_count; i++)
    if (!suits_tensor_cores(target, &config->products[i], lanes)) return 0;
  return config->sum_type == XG_S32 ? 8 : 4;
}

int xg_rows_per_thread(const xg_thin_config *config) {
  int64_t rows = config->extent.rows;
  if (config->uses_tensor_cores) rows = xg_round_up(rows, XG_FRAGMENT_COLUMNS) / XG_MMA_SHARERS;
  return (int)rows;
}

static int sums_per_thread(const xg_thin_config *config) {
  return xg_rows_per_thread(config) * config->patch_columns;
}

static void shape_patch(xg_thin_config *config, int lanes, int64_t least_depths) {
  int64_t depth = 0;
  for (int i = 0; i < config->product_count; i++) depth = xg_gcd(depth, config->products[i].depth);
  if (config->is_depth_minor) {
    // More columns spread the cost of reading many rows.
    bool has_many_rows = config->extent.rows > XG_FRAGMENT_COLUMNS && lanes < XG_MAX_LANES;
    config->patch_depths = (int)xg_gcd(depth, lanes);
    config->patch_columns = has_many_rows ? 2 * LOADS_IN_PATCH : LOADS_IN_PATCH;
  } else {
    config->patch_columns = (int)xg_gcd(config->gate_columns, lanes);
    int64_t loads = config->patch_columns < 4 ? 2 * LOADS_IN_PATCH : LOADS_IN_PATCH;
    config->patch_depths = (int)xg_gcd(depth, xg_max(loads, least_depths));
  }
  assert(config->patch_depths > 0);
}

// Whether tiles on tensor cores would leave most multiprocessors without a block, even if split.
static bool leaves_device_idle(const xg_target *target, const xg_thin_config *config) {
  int64_t width = (int64_t)XG_WARP_SIZE / XG_MMA_SHARERS * config->patch_columns;
  int64_t splits = config->products->depth / (DEPTH_PER_STORED_ROW * config->extent.rows);
  int64_t tiles = config->extent.batch * xg_ceil_divide(config->extent.columns, width);
  return tiles * xg_clamp(splits, 1, MAX_SPLITS) < target->multiprocessors / 2;
}

static bool choose_patch(const xg_section *section, xg_thin_config *config) {
  int lanes = weight_lanes(section, config);
  int64_t depths = mma_depths(section->target, config, lanes);
  shape_patch(config, lanes, depths);
  config->uses_tensor_cores =
      depths && config->patch_depths % depths == 0 && config->patch_columns > 1;
  // Sums are staged in shared memory, and a GPU with 96 KiB or less has room for only half as many.
  bool has_room = section->target->shared_bytes_per_block > 96 << 10;
  int most = config->uses_tensor_cores && has_room ? MAX_SUMS : MAX_SUMS / 2;
  while (sums_per_thread(config) > most && config->patch_columns > 1) config->patch_columns /= 2;
  // A few blocks would then spend their time in adding up the sums of many rows.
  while (config->extent.rows > XG_FRAGMENT_COLUMNS && config->is_depth_minor &&
         config->patch_columns > 2 && leaves_device_idle(section->target, config))
    config->patch_columns /= 2;
  config->shares_loop = config->product_count == 2 && 2 * sums_per_thread(config) <= MAX_SUMS &&
                        config->products[0].depth == config->products[1].depth;
  return config->uses_tensor_cores || config->extent.rows <= MAX_PLAIN_ROWS;
}

static int64_t count_trips(const xg_thin_config *config, const xg_thin_product *product) {
  return xg_ceil_divide(product->depth / config->patch_depths, config->depth_threads);
}

static const xg_thin_product *deepest_product(const xg_thin_config *config) {
  const xg_thin_product *deepest = config->products;
  for (int i = 1; i < config->product_count; i++)
    if (config->products[i].depth > deepest->depth) deepest = &config->products[i];
  return deepest;
}

static void set_column_threads(xg_thin_config *config, int64_t threads) {
  config->column_threads = threads;
  config->depth_threads = XG_BLOCK_THREADS / threads;
  assert(config->depth_threads * threads == XG_BLOCK_THREADS);
  config->width = threads * config->patch_columns;
  config->gate_width = config->width / xg_ceil_power_of_two(config->gates);
  config->tiles = xg_ceil_divide(config->gate_columns, config->gate_width);
  int64_t sharers = config->uses_tensor_cores ? XG_MMA_SHARERS
                    : config->is_depth_minor  ? XG_WARP_SIZE
                                              : 1;
  config->lines = xg_ceil_divide(config->depth_threads, sharers);
}

// Whole cache lines where columns are neighbours, and in any case whole sectors of each gate.
static int64_t fewest_column_threads(const xg_thin_config *config) {
  int64_t gates = xg_ceil_power_of_two(config->gates), threads = gates;
  if (!config->is_depth_minor) {
    int64_t vectors = xg_ceil_power_of_two(config->gate_columns / config->patch_columns);
    int64_t in_line = config->patch_columns < 4 ? XG_WARP_SIZE : LINE_THREADS;
    threads = xg_min(xg_max(in_line, 2 * gates), vectors * gates);
  }
  if (config->uses_tensor_cores) threads = xg_max(threads, XG_WARP_SIZE / XG_MMA_SHARERS);
  return xg_max(threads, config->run_length / config->patch_columns);
}

// Wider tiles share the vectors among more columns, and leave each thread more to sum. A tile
// widens if half its threads would be idle, or if enough blocks remain: by a guess, eight for each
// multiprocessor, or two if each is over quickly.
static bool should_widen(const xg_target *target, const xg_thin_config *config, int64_t most) {
  const xg_thin_product *product = deepest_product(config);
  if (config->column_threads >= most || config->tiles == 1) return false;
  if (config->depth_threads >= 2 * product->depth / config->patch_depths) return true;
  int64_t blocks = config->extent.batch * config->tiles / 2;
  int64_t wanted = (count_trips(config, product) < SHORT_LOOP ? 2 : 8) * target->multiprocessors;
  int64_t enough =
      config->is_depth_minor && !config->uses_tensor_cores ? LINE_THREADS : XG_WARP_SIZE;
  return blocks >= wanted && config->column_threads < enough;
}

static bool choose_tile(const xg_target *target, xg_thin_config *config) {
  int64_t most = XG_BLOCK_THREADS / (config->uses_tensor_cores ? XG_MMA_SHARERS : 1);
  if (fewest_column_threads(config) > most) return false;
  set_column_threads(config, fewest_column_threads(config));
  most = xg_min(most, MAX_TOTALS / (config->extent.rows * config->patch_columns));
  while (should_widen(target, config, most)) set_column_threads(config, 2 * config->column_threads);
  return true;
}

// A thread with more in its registers also has more loads in flight.
static int blocks_per_multiprocessor(const xg_thin_config *config) {
  bool is_heavy = config->shares_loop || sums_per_thread(config) > MAX_SUMS / 4 ||
                  config->patch_columns * config->patch_depths > 32;
  return is_heavy ? BLOCKS_PER_MULTIPROCESSOR / 2 : BLOCKS_PER_MULTIPROCESSOR;
}

// Unless it is told how many registers it may use, ptxas saves some by waiting for a patch's first
// loads before it starts the others. Many sums leave it no such choice, and must not be spilled.
static int promised_blocks(const xg_thin_config *config) {
  if (sums_per_thread(config) * (1 + config->shares_loop) > MAX_SUMS / 2) return 0;
  return (int)xg_max(2, blocks_per_multiprocessor(config) - 1);
}

// As many as fill the device, with at least two trips each, and then as few as take no more trips.
static int64_t choose_splits(const xg_target *target, const xg_thin_config *config) {
  const xg_thin_product *product = deepest_product(config);
  int64_t trips = count_trips(config, product);
  int64_t wanted = (int64_t)target->multiprocessors * blocks_per_multiprocessor(config);
  int64_t most = xg_min(xg_min(trips / 2, MAX_SPLITS),
                        product->depth / (DEPTH_PER_STORED_ROW * config->extent.rows));
  int64_t splits = xg_min(wanted / (config->extent.batch * config->tiles), most);
  if (splits < 2 || trips <= SHORT_LOOP) return 1;
  return xg_ceil_divide(trips, xg_ceil_divide(trips, splits));
}

// The tuner may also try twice as many splits, or half as many.
static int64_t tune_splits(const xg_target *target, const xg_thin_config *config, int64_t splits) {
  const xg_thin_product *product = deepest_product(config);
  if (splits == 1) return 1;
  int64_t candidates[] = {splits, splits / 2, xg_min(2 * splits, count_trips(config, product))};
  return candidates[xg_choose(target, "thin splits", product->hero, XG_LENGTH(candidates), 0)];
}

// See xg_offset_of_sum for the gaps within a row. Rows two apart then start eight banks apart.
int64_t xg_pitch_of_sums(const xg_thin_config *config) {
  return xg_round_up(config->width + config->width / 8, 8) + 4;
}

// A warp's roots span several rows where gates are narrow or rows vary fastest.
int64_t xg_pitch_of_totals(const xg_thin_config *config) {
  if (config->extent.is_transposed)
    return config->width + xg_ceil_divide(XG_WARP_SIZE, config->extent.rows);
  return config->width + (config->gates > 1 ? config->gate_width % XG_WARP_SIZE : 0);
}

static void reserve_memory(xg_section *section, xg_thin_config *config) {
  int64_t rows = config->extent.rows, groups = config->extent.batch * config->tiles;
  int64_t totals = config->product_count * rows * xg_pitch_of_totals(config);
  section->blocks = groups * config->splits.count;
  section->shared_bytes =
      (config->lines * rows * xg_pitch_of_sums(config) + totals) * sizeof(float);
  config->splits.tiles = groups;
  config->splits.slot_bytes = xg_sums_per_block(config) * xg_type_bytes(config->sum_type);
  config->splits.max_fan_in = config->splits.count;
  xg_reserve_splits(section, &config->splits);
}

// For each weight: a share of a load, and either packing and a share of an mma for every eight
// rows, or widening and one multiplication for each row.
static double operations_per_weight(const xg_thin_config *config) {
  double rows = (double)config->extent.rows;
  double loads = 2.0 / (config->is_depth_minor ? config->patch_depths : config->patch_columns);
  return loads + (config->uses_tensor_cores ? 1 + ceil(rows / XG_FRAGMENT_COLUMNS) / 2
                                            : 1 + rows + rows / config->patch_columns);
}

static void add_own_costs(xg_section *section, const xg_thin_config *config) {
  double columns = (double)config->extent.batch * (double)(config->tiles * config->width);
  double threads = (double)section->blocks * (double)section->threads;
  section->serial_steps = 1;
  for (int i = 0; i < config->product_count; i++) {
    const xg_thin_product *product = &config->products[i];
    section->extra_operations +=
        columns * (double)product->depth * operations_per_weight(config) +
        threads * (double)(SETUP_OPERATIONS + OPERATIONS_PER_SUM * sums_per_thread(config));
    if (i == 0 || !config->shares_loop)
      section->serial_steps +=
          (double)xg_ceil_divide(count_trips(config, product), config->splits.count);
  }
  section->registers =
      XG_REGISTERS_PER_MULTIPROCESSOR / (XG_BLOCK_THREADS * blocks_per_multiprocessor(config));
  // Patches share what is broadcast, but roots are computed one element at a time.
  section->fast_sharing = 2;
  section->copies = 2;
}

static void demand_operands(xg_section *section, const xg_thin_config *config,
                            const xg_thin_product *product) {
  int64_t columns = config->extent.columns, depth = product->depth;
  int64_t minor = config->is_depth_minor ? depth : columns;
  xg_expression fast = xg_fast_variable(section, minor);
  xg_expression slow = xg_slow_variable(section, config->is_depth_minor ? columns : depth, minor);
  xg_expression batch = xg_slow_variable(section, config->extent.batch, 0);
  const xg_instruction *weights = product->weights.array, *vectors = product->vectors.array;
  xg_demand_at(
      section, weights,
      xg_thin_index(&section->algebra, &product->weights, batch,
                    config->is_depth_minor ? slow : fast, config->is_depth_minor ? fast : slow),
      (double)xg_element_count(weights->shape));
  if (config->shares_loop && product != config->products &&
      vectors == config->products->vectors.array)
    return;
  int64_t count = xg_element_count(vectors->shape);
  int64_t readers = config->column_threads / (config->uses_tensor_cores ? XG_FRAGMENT_COLUMNS : 1);
  xg_demand_offset(section, vectors, xg_fast_variable(section, count),
                   (double)count * (double)(config->tiles * readers));
}

// This depends on nothing but the reduction, so every thin kernel folds it in the same order.
static bool is_folded_by_block(const xg_instruction *reduce) {
  return reduce->opcode == XG_OPCODE_REDUCE && xg_is_array(reduce->shape) &&
         xg_element_count(reduce->shape) <= XG_THIN_ROWS && xg_fold_length(reduce) > SERIAL_FOLD &&
         xg_index_type(xg_fold_length(reduce)) == XG_S32;
}

static void demand_fold(xg_section *section, const xg_instruction *reduce) {
  // A thread has two vectors of 16-bit values in flight. The bytes hold the results and those of
  // warps.
  enum { ELEMENTS_PER_TRIP = 16 * XG_BLOCK_THREADS, SHARED_BYTES = 512 };
  int64_t results = xg_element_count(reduce->shape), length = xg_fold_length(reduce);
  xg_expression result = xg_slow_variable(section, results, length);
  xg_expression position = xg_fast_variable(section, length);
  xg_demand_at(section, reduce->operands[0],
               xg_folded_index(&section->algebra, reduce, result, position),
               (double)(results * length) * (double)section->blocks);
  xg_demand_at(section, reduce->operands[1], XG_SCALAR_INDEX, 1);
  section->extra_seconds += section->target->costs->memory_latency_seconds *
                            (double)xg_ceil_divide(results * length, ELEMENTS_PER_TRIP);
  section->shared_bytes += SHARED_BYTES;
}

static bool claim_hero(xg_section *section, xg_node *node) {
  const xg_thin_config *config = section->config;
  for (int i = 0; i < config->product_count; i++) {
    if (config->products[i].hero != node->instruction) continue;
    demand_operands(section, config, &config->products[i]);
    return true;
  }
  if (!is_folded_by_block(node->instruction)) return false;
  demand_fold(section, node->instruction);
  return true;
}

bool xg_configure_thin(xg_section *section, xg_node *hero, int variant) {
  enum { SPARE_SHARED_BYTES = 256 };  // For the ticket, and for aligning each array.
  (void)hero;
  xg_thin_config *config = section->config = XG_NEW(section->arena, xg_thin_config);
  config->is_depth_minor = variant == 1;
  if (!find_products(section, config) || !xg_arrange_thin_roots(section, config) ||
      !choose_patch(section, config) || !choose_tile(section->target, config))
    return false;
  config->splits.count =
      tune_splits(section->target, config, choose_splits(section->target, config));
  section->resident_blocks = promised_blocks(config);
  reserve_memory(section, config);
  add_own_costs(section, config);
  return xg_demand_thin_roots(section, config, claim_hero) &&
         section->shared_bytes + SPARE_SHARED_BYTES <= section->target->shared_bytes_per_block;
}
