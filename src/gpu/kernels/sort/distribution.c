// A block ranks the records of one tile by their digits, puts them in that order in shared memory,
// and stores each digit's run in one piece.
//
// A warp takes a stretch of the tile, 32 records at a time. The lanes with one digit find each
// other by ballots, whose time does not depend on the digits, and the last of them counts them all
// in the warp's own histogram. Then thread d turns the counts of digit d into places.
#include "gpu/kernels/sort/distribution.h"

#include "gpu/kernels/sort/sort.h"

enum {
  THREADS = XG_RADIX,
  WARPS = THREADS / XG_WARP_SIZE,
  // In a thread. A digit's run is then 16 records on average, and a block needs under 48 KiB.
  MOST_ITEMS = 16,
  MOST_ITEM_BYTES = 128,
  OPERATIONS_PER_RECORD = 70,  // As ptxas gives them.
  // Beside those of its records, and one for the digit and rank of each. Unbounded, ptxas takes
  // twice as many.
  OTHER_REGISTERS = 32,
};

static int items_of(xg_record_type type) {
  return (int)xg_clamp(MOST_ITEM_BYTES / xg_ceil_power_of_two(xg_record_bytes(type)), 1,
                       MOST_ITEMS);
}

int64_t xg_distribution_tile(xg_record_type type) { return (int64_t)THREADS * items_of(type); }

typedef struct {
  const xg_instruction *hero;
  xg_record_type type;
  int items;
  int64_t rows, length, tile, tiles;
} distribution_config;

typedef struct {
  xg_elemental *emitter;
  xg_kernel *kernel;
  const distribution_config *config;
  xg_value row, start;       // `start` is the tile's first position in its row.
  xg_pointer counts;         // [warp][digit]. They become the slots of each one's first record.
  xg_pointer own_counts;     // The warp's.
  xg_pointer displacements;  // [digit]: from a slot to its position in the row.
  xg_pointer digits;         // [slot]
  xg_record_array records;   // [slot]
} block_work;

typedef struct {
  xg_record record;
  xg_value digit;
} item;

static xg_expression offset_of(const block_work *work, xg_value position) {
  const distribution_config *config = work->config;
  xg_expression row = xg_bind(work->emitter, work->row, config->rows);
  return xg_scale_add(work->emitter->algebra, row, config->length,
                      xg_bind(work->emitter, position, config->length));
}

// What lies past the row's end takes the last digit, and so the last slots.
static item load_item(const block_work *work, xg_value position) {
  xg_kernel *kernel = work->kernel;
  const distribution_config *config = work->config;
  bool is_ragged = config->length % config->tile != 0;
  xg_expression offset = offset_of(
      work, is_ragged ? xg_minimum_integer(kernel, position, config->length - 1) : position);
  xg_instruction *const *operands = config->hero->operands;
  item loaded = {.record = xg_new_record(kernel, config->type.count)};
  for (int i = 0; i < config->type.count; i++)
    loaded.record.fields[i] =
        xg_value_at_offset(work->emitter, operands[XG_DISTRIBUTION_ARRAYS + i], offset).values[0];
  loaded.digit =
      xg_value_at_offset(work->emitter, operands[XG_DISTRIBUTION_DIGITS], offset).values[0];
  if (is_ragged)
    loaded.digit = xg_select(kernel, xg_compare_integer(kernel, XG_LT, position, config->length),
                             loaded.digit, xg_s32(kernel, XG_RADIX - 1));
  return loaded;
}

// Those of `lanes` whose digits have this lane's value in one bit. LLVM would spell the negation as
// a select and an xor.
static xg_value agreeing_lanes(xg_kernel *kernel, xg_value lanes, xg_value digit, int bit) {
  xg_value operands[] = {lanes, xg_and_integer(kernel, digit, 1 << bit)}, agreeing;
  xg_assembly vote = {.text =
                          "{ .reg .pred set; .reg .b32 votes; setp.ne.u32 set, $2, 0; "
                          "vote.sync.ballot.b32 votes, set, -1; @!set not.b32 votes, votes; "
                          "and.b32 $0, $1, votes; }",
                      .result_count = 1,
                      .result_types = &lanes.type,
                      .operand_count = 2,
                      .operands = operands,
                      .has_side_effects = true};
  xg_emit_assembly(kernel, vote, &agreeing);
  return agreeing;
}

// Among the warp's records with that digit.
static xg_value rank_in_warp(const block_work *work, xg_value digit) {
  xg_kernel *kernel = work->kernel;
  xg_value lane = xg_remainder_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
  xg_value peers = xg_integer(kernel, XG_U32, -1);
  for (int bit = 0; bit < XG_RADIX_BITS; bit++) peers = agreeing_lanes(kernel, peers, digit, bit);
  xg_value lower = xg_not(kernel, xg_shift_left(kernel, xg_integer(kernel, XG_U32, -1), lane));
  xg_value before = xg_cast(
      kernel, xg_apply(kernel, XG_PRIMITIVE_POPULATION, xg_and(kernel, peers, lower)), XG_S32);
  xg_value last = xg_cast(kernel, xg_apply(kernel, XG_PRIMITIVE_LEADING_ZEROS, peers), XG_S32);
  last = xg_subtract(kernel, xg_s32(kernel, XG_WARP_SIZE - 1), last);
  xg_variable earlier = xg_declare(kernel, before);
  XG_IF(kernel, xg_compare(kernel, XG_EQ, lane, last)) {
    xg_write(kernel, earlier,
             xg_atomic_add(kernel, work->own_counts, digit, xg_add_integer(kernel, before, 1)));
  }
  xg_warp_barrier(kernel);
  return xg_add(kernel, before,
                xg_shuffle(kernel, XG_SHUFFLE_FROM, xg_read(kernel, earlier), last));
}

// The compilers cannot see through this, so they do not keep the parts alive in its place.
static xg_value pack_halves(xg_kernel *kernel, xg_value low, xg_value high) {
  xg_value operands[] = {low, high}, packed;
  xg_emit_assembly(kernel,
                   (xg_assembly){"prmt.b32 $0, $1, $2, 0x5410;", 1, &low.type, 2, operands,
                                 .has_side_effects = true},
                   &packed);
  return packed;
}

static void stage_record(const block_work *work, xg_record record, xg_value ranked) {
  xg_kernel *kernel = work->kernel;
  xg_value digit = xg_and_integer(kernel, ranked, XG_RADIX - 1);
  xg_value rank = xg_divide_integer(kernel, ranked, 1 << 16);
  xg_value slot = xg_add(kernel, rank, xg_load(kernel, work->own_counts, digit));
  xg_store(kernel, work->digits, slot, xg_cast(kernel, digit, XG_U8));
  xg_store_record(kernel, work->records, slot, record);
}

static void turn_counts_into_slots(const block_work *work, xg_value start_in_row) {
  xg_kernel *kernel = work->kernel;
  xg_value digit = xg_thread_index(kernel), count = xg_s32(kernel, 0), before[WARPS], total;
  for (int warp = 0; warp < WARPS; warp++) {
    before[warp] = count;
    count = xg_add(
        kernel, count,
        xg_load(kernel, work->counts, xg_add_integer(kernel, digit, (int64_t)warp * XG_RADIX)));
  }
  xg_value first = xg_sum_before_thread(kernel, count, &total);
  for (int warp = 0; warp < WARPS; warp++) {
    xg_value slot = xg_add(kernel, first, before[warp]);
    xg_store(kernel, work->counts, xg_add_integer(kernel, digit, (int64_t)warp * XG_RADIX), slot);
  }
  xg_store(kernel, work->displacements, digit, xg_subtract(kernel, start_in_row, first));
}

static void store_slot(const block_work *work, xg_value slot) {
  xg_kernel *kernel = work->kernel;
  const distribution_config *config = work->config;
  xg_value digit = xg_cast(kernel, xg_load(kernel, work->digits, slot), XG_S32);
  xg_value position = xg_add(kernel, slot, xg_load(kernel, work->displacements, digit));
  xg_record record = xg_load_record(kernel, work->records, slot);
  xg_lanes *results = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_lanes, record.count);
  for (int i = 0; i < record.count; i++) results[i] = xg_uniform(work->emitter, record.fields[i]);
  // The padding comes after all of the row. Without any, a bound is cheaper than a branch.
  xg_value exists = xg_integer(kernel, XG_PRED, true);
  position = xg_cast(kernel, position, XG_U32);
  if (config->length % config->tile != 0)
    exists = xg_compare_integer(kernel, XG_LT, position, config->length);
  else
    position = xg_minimum_integer(kernel, position, config->length - 1);
  XG_IF(kernel, exists) {
    xg_emit_epilogue(work->emitter, offset_of(work, xg_cast(kernel, position, XG_S32)), results);
  }
}

static block_work begin_block(xg_elemental *emitter, const distribution_config *config) {
  xg_kernel *kernel = emitter->kernel;
  block_work work = {emitter, kernel, config,
                     .row = xg_divide_integer(kernel, emitter->block, config->tiles)};
  work.start = xg_multiply_integer(
      kernel, xg_remainder_integer(kernel, emitter->block, config->tiles), config->tile);
  work.counts = xg_shared_array(kernel, XG_S32, (int64_t)WARPS * XG_RADIX);
  work.displacements = xg_shared_array(kernel, XG_S32, XG_RADIX);
  work.digits = xg_shared_array(kernel, XG_U8, config->tile);
  work.records = xg_shared_records(kernel, config->type, config->tile);
  xg_value warp = xg_divide_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
  work.own_counts = xg_advance(kernel, work.counts, xg_multiply_integer(kernel, warp, XG_RADIX));
  return work;
}

static void emit_distribution(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const distribution_config *config = section->config;
  block_work work = begin_block(emitter, config);
  xg_value thread = xg_thread_index(kernel),
           lane = xg_remainder_integer(kernel, thread, XG_WARP_SIZE);
  xg_value first = xg_multiply_integer(kernel, xg_subtract(kernel, thread, lane), config->items);
  first = xg_add(kernel, work.start, xg_add(kernel, first, lane));
  item items[MOST_ITEMS] = {0};
  for (int i = 0; i < config->items; i++)
    items[i] = load_item(&work, xg_add_integer(kernel, first, (int64_t)i * XG_WARP_SIZE));
  xg_expression own_start =
      xg_scale_add(emitter->algebra, xg_bind(emitter, emitter->block, section->blocks), XG_RADIX,
                   emitter->thread);
  xg_value start_in_row =
      xg_value_at_offset(emitter, config->hero->operands[XG_DISTRIBUTION_STARTS], own_start)
          .values[0];
  for (int digit = 0; digit < XG_RADIX; digit += XG_WARP_SIZE)
    xg_store(kernel, work.own_counts, xg_add_integer(kernel, lane, digit), xg_s32(kernel, 0));
  xg_warp_barrier(kernel);
  xg_value ranked[MOST_ITEMS] = {0};
  for (int i = 0; i < config->items; i++)
    ranked[i] = pack_halves(kernel, items[i].digit, rank_in_warp(&work, items[i].digit));
  xg_barrier(kernel);
  turn_counts_into_slots(&work, start_in_row);
  xg_barrier(kernel);
  for (int i = 0; i < config->items; i++) stage_record(&work, items[i].record, ranked[i]);
  xg_barrier(kernel);
  for (int i = 0; i < config->items; i++)
    store_slot(&work, xg_add_integer(kernel, thread, (int64_t)i * THREADS));
}

static bool configure_distribution(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *instruction = hero->instruction;
  const int64_t *sizes = instruction->operands[XG_DISTRIBUTION_DIGITS]->shape->dimensions;
  distribution_config *config = XG_NEW(section->arena, distribution_config);
  xg_record_type type = xg_result_record_type(section->arena, instruction);
  *config = (distribution_config){instruction,        type,
                                  items_of(type),     .rows = sizes[0],
                                  .length = sizes[1], .tile = xg_distribution_tile(type)};
  config->tiles = xg_ceil_divide(config->length, config->tile);
  assert(config->tiles == instruction->operands[XG_DISTRIBUTION_STARTS]->shape->dimensions[1]);
  section->config = config;
  section->threads = THREADS;
  section->blocks = config->rows * config->tiles;
  section->copies = config->items;
  section->registers =
      OTHER_REGISTERS +
      config->items * (1 + (int)xg_max(type.count, xg_ceil_divide(xg_record_bytes(type), 4)));
  section->shared_bytes = config->tile * (1 + xg_record_bytes(type)) +
                          (WARPS + 1) * XG_RADIX * (int64_t)sizeof(int32_t);
  section->resident_blocks = xg_blocks_per_multiprocessor(
      section->target, THREADS, section->registers, section->shared_bytes);
  section->serial_steps = 2;  // Its loads, and its stores.
  section->extra_operations = (double)(section->blocks * config->tile) * OPERATIONS_PER_RECORD;
  section->extra_weight = (int64_t)config->items * OPERATIONS_PER_RECORD;
  double *reads = XG_NEW_ARRAY(section->arena, double, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++) reads[i] = 1;
  return xg_analyze_around_hero(section, hero, (xg_hero_usage){reads, .has_epilogue = true});
}

static bool is_distribution(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_DISTRIBUTION);
}

const xg_family xg_distribution_family = {.name = XG_DISTRIBUTION,
                                          .owns = is_distribution,
                                          .configure = configure_distribution,
                                          .emit = emit_distribution,
                                          .stands_alone = true};
