// Chooses how threads and blocks divide the lines of a scan.
#include "gpu/kernels/scan/scan.h"
#include "gpu/target/techniques.h"

enum {
  ELEMENTS_PER_THREAD = 16,  // Of 32 bits, in a tile: about what CUB's scan gives a thread.
  // A block that looks back loads nothing while it waits, which on an H200 was most of its time. So
  // the resident blocks must hold what memory delivers meanwhile, and fill shared memory with it.
  // The clock predicts that six blocks of 32 KiB overlap better than fewer and larger ones.
  WAITING_BLOCKS = 6,
  // Told nothing, ptxas keeps such a kernel to 32 registers, with few loads in flight. This many
  // blocks leave it 64, which is enough for a short body.
  PROMISED_BLOCKS = 4,
  SHORT_BODY = 24,
  SECTOR_COLUMNS = 8,    // Neighbouring lines of 32 bits that fill a sector.
  MOST_CHUNKS = 8,       // A guess that bounds the unrolled code.
  LOOK_BACK_STEPS = 12,  // Fitted: a block polls until enough earlier ones have published.
  OPERATIONS_PER_ELEMENT = 2,
  OPERATIONS_PER_RUN = 16,  // Five shuffles, each with a combination and a select.
};

// A line gets as many threads as it takes to half fill the device. If a block for each group falls
// well short of that, and lines have more than two tiles, each tile gets a block and looks back.
static void divide_lines(xg_scan_config *config, const xg_target *target, int most_columns) {
  int64_t registers = 0, widest = 4;
  for (int i = 0; i < config->type.count; i++) {
    registers += xg_ceil_divide(xg_type_bytes(config->type.types[i]), 4);
    widest = xg_max(widest, xg_type_bytes(config->type.types[i]));
  }
  int64_t budget = xg_max(1, ELEMENTS_PER_THREAD / xg_ceil_power_of_two(registers));
  config->columns = (int)xg_min(xg_ceil_power_of_two(config->stride), most_columns);
  bool fills_sectors = config->columns >= SECTOR_COLUMNS;
  config->run =
      (int)(config->stride == 1 ? xg_gcd(config->length, xg_gcd(budget, widest == 4 ? 4 : 2))
            : fills_sectors     ? xg_min(budget, XG_LONGEST_SCAN_RUN)
                                : 1);
  int64_t runs = xg_ceil_divide(config->length, config->run);
  int64_t wanted_threads =
      (int64_t)target->multiprocessors * target->threads_per_multiprocessor / 2;
  int64_t span = xg_clamp(xg_ceil_power_of_two(wanted_threads / config->lines),
                          XG_WARP_SIZE / config->columns, XG_BLOCK_THREADS / config->columns);
  config->span = (int)xg_min(span, xg_ceil_power_of_two(runs));
  bool may_widen = xg_allows(target, XG_TECHNIQUE_WIDE_COLUMN_SCANS);
  int64_t most_chunks = xg_min(budget / config->run, fills_sectors && !may_widen ? 1 : MOST_CHUNKS);
  config->chunks = (int)xg_min(most_chunks, xg_ceil_divide(runs, config->span));
  config->groups = xg_ceil_divide(config->lines, config->columns);
  config->tiles = xg_ceil_divide(config->length, xg_scan_tile_length(config));
  // With few lanes along a line, looking back climbs a deep tree, and so must gain more.
  int64_t enough_threads =
      wanted_threads * 3 / (may_widen && config->columns > SECTOR_COLUMNS ? 8 : 4);
  config->looks_back = xg_scan_group_threads(config) == XG_BLOCK_THREADS && config->tiles > 2 &&
                       config->groups * XG_BLOCK_THREADS < enough_threads;
}

// Tiles grow until the device holds all of them at once.
static void add_rounds(xg_scan_config *config, const xg_target *target) {
  int64_t room = target->shared_bytes_per_block / WAITING_BLOCKS;
  int64_t wave = (int64_t)target->multiprocessors * PROMISED_BLOCKS;
  int64_t rounds = xg_min(room / xg_record_array_bytes(config->type, xg_scan_stash_length(config)),
                          xg_ceil_divide(config->groups * config->tiles, wave));
  config->rounds = (int)xg_clamp(rounds, 1, xg_ceil_divide(config->tiles, 3));
  config->tiles = xg_ceil_divide(config->length, xg_scan_tile_length(config));
}

static xg_scan_config *choose_config(xg_section *section, const xg_instruction *scan) {
  const xg_shape *shape = scan->operands[0]->shape;
  int axis = xg_window_axis(scan);
  xg_scan_config *config = XG_NEW(section->arena, xg_scan_config);
  config->scan = scan;
  config->rounds = 1;
  config->type = xg_result_record_type(section->arena, scan);
  config->is_flagged = xg_is_flagged_scan(scan) &&
                       !xg_node_of(section, scan->operands[config->type.count - 1])->is_input;
  config->type.count -= config->is_flagged;
  config->is_reversed = scan->attributes.window[axis].padding_low == 0;
  config->length = shape->dimensions[axis];
  config->lines = xg_element_count(shape) / config->length;
  config->stride = xg_list_product((xg_list){shape->rank - axis - 1, shape->dimensions + axis + 1});
  divide_lines(config, section->target, XG_WARP_SIZE);
  // Looking back is quicker with more lanes along each line. But that narrows each access to one
  // sector, of which memory delivers half as many bytes a second, so it is for what L2 holds.
  bool is_narrow = xg_shape_bytes(shape) < section->target->cache_bytes / 4 ||
                   !xg_allows(section->target, XG_TECHNIQUE_WIDE_COLUMN_SCANS);
  if (config->looks_back)
    divide_lines(config, section->target, is_narrow ? SECTOR_COLUMNS : 2 * SECTOR_COLUMNS);
  if (config->looks_back && xg_allows(section->target, XG_TECHNIQUE_SCAN_TILES))
    add_rounds(config, section->target);
  return config;
}

static bool configure_scan(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_instruction *scan = hero->instruction;
  xg_scan_config *config = choose_config(section, scan);
  assert(config->run <= XG_LONGEST_SCAN_RUN &&
         XG_BLOCK_THREADS % xg_scan_group_threads(config) == 0);
  section->config = config;
  section->threads = XG_BLOCK_THREADS;
  section->blocks =
      config->looks_back
          ? config->groups * config->tiles
          : xg_ceil_divide(config->groups * xg_scan_group_threads(config), XG_BLOCK_THREADS);
  section->counter_bytes = config->looks_back ? xg_look_back_bytes(config) : 0;
  section->copies = config->run * config->chunks;
  if (config->rounds > 1)
    section->shared_bytes = xg_record_array_bytes(config->type, xg_scan_stash_length(config));
  section->serial_steps =
      config->looks_back ? LOOK_BACK_STEPS + config->rounds - 1 : (double)config->tiles;
  section->extra_operations = (double)(config->lines * config->length) *
                              (OPERATIONS_PER_ELEMENT + (double)OPERATIONS_PER_RUN / config->run) *
                              config->type.count;
  double *reads = XG_NEW_ARRAY(section->arena, double, scan->operand_count);
  for (int i = 0; i < scan->operand_count; i++)
    reads[i] = i % (scan->operand_count / 2) < config->type.count;
  if (!xg_analyze_around_hero(section, hero, (xg_hero_usage){reads, .has_epilogue = true}))
    return false;
  if (config->rounds > 1 && section->code_size <= SHORT_BODY)
    section->resident_blocks = PROMISED_BLOCKS;
  return true;
}

static void print_scan(xg_text *text, const xg_section *section) {
  const xg_scan_config *config = section->config;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"look_back\":%s", config->columns,
                 (int)xg_scan_tile_length(config), config->looks_back ? "true" : "false");
}

const xg_family xg_scan_family = {.name = "scan",
                                  .owns = xg_is_scan,
                                  .configure = configure_scan,
                                  .emit = xg_emit_scan,
                                  .print = print_scan};
