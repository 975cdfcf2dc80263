// The direct kernel. A thread holds a vector of neighbouring features at a *run* of neighbouring
// positions, and takes several taps along that same dimension at a time, so that each input and
// each weight that it loads serves several results. Neighbouring threads hold neighbouring vectors.
//
// With few results, as in a weight gradient, blocks split the depth.
#include <math.h>

#include "gpu/kernels/convolution/convolution.h"
#include "gpu/kernels/convolution/problem.h"
#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/splits/sums.h"
#include "gpu/kernels/tensor/consumers.h"

enum {
  LANES = 4,               // One vector of f32.
  MOST_UNROLLED_TAPS = 7,  // The widest window that networks commonly use.
  // The rest are guesses.
  RUN = 4,  // With the lanes, 16 sums, which leaves registers for several resident blocks.
  THREADS = 128,
  // The depth is split until there are this many threads, but each keeps enough steps to repay
  // that.
  SPLIT_THREADS_PER_MULTIPROCESSOR = 768,
  LEAST_SPLIT_STEPS = 16,
};

typedef struct {
  xg_consumers consumers;
  xg_convolution_problem problem;
  int axis;  // The spatial dimension of runs and of unrolled taps.
  int lanes, run, unrolled_taps;
  xg_digits runs, steps;  // Rows and depths, in whole runs and in taps taken at once.
  int64_t vectors, items, steps_per_split;
  xg_split_sums split;
} direct_config;

static xg_digits coarsen(xg_digits digits, int axis, int factor) {
  digits.count /= digits.sizes[axis];
  digits.sizes[axis] = xg_ceil_divide(digits.sizes[axis], factor);
  digits.count *= digits.sizes[axis];
  return digits;
}

static int fastest_spatial_digit(const xg_convolution_problem *problem) {
  int fastest = problem->rows.order[problem->rank];
  bool is_batch = fastest == problem->rank;
  return is_batch ? problem->rows.order[problem->rank - 1] : fastest;
}

static void divide_work(direct_config *config) {
  const xg_convolution_problem *problem = &config->problem;
  config->axis = fastest_spatial_digit(problem);
  int64_t features = problem->groups * problem->columns, taps = problem->depth.sizes[config->axis];
  config->lanes = (int)xg_gcd(features, LANES);
  config->run = (int)xg_min(problem->rows.sizes[config->axis], RUN);
  config->unrolled_taps = (int)(taps <= MOST_UNROLLED_TAPS ? taps : RUN);
  config->runs = coarsen(problem->rows, config->axis, config->run);
  config->steps = coarsen(problem->depth, config->axis, config->unrolled_taps);
  assert(config->axis < problem->rank && features % config->lanes == 0);
  config->vectors = features / config->lanes;
  config->items = config->runs.count * config->vectors;
}

static void choose_splits(xg_section *section, direct_config *config) {
  section->threads = xg_clamp(xg_ceil_power_of_two(config->items), XG_WARP_SIZE, THREADS);
  int64_t tiles = xg_ceil_divide(config->items, section->threads);
  int64_t wanted = (int64_t)SPLIT_THREADS_PER_MULTIPROCESSOR * section->target->multiprocessors;
  int64_t splits =
      xg_min(wanted / (tiles * section->threads), config->steps.count / LEAST_SPLIT_STEPS);
  config->steps_per_split = xg_ceil_divide(config->steps.count, xg_max(splits, 1));
  bool is_double = config->problem.output->type == XG_F64;
  config->split = xg_describe_split_sums(
      tiles, xg_ceil_divide(config->steps.count, config->steps_per_split), section->threads,
      config->run * config->lanes, is_double ? XG_F64 : XG_F32);
  xg_reserve_split_sums(section, &config->split);
}

// That would scatter the loads, in a way that the analysis does not see.
static bool reads_through_transpose(const xg_section *section, const xg_node *hero) {
  bool *feeds_hero = XG_NEW_ARRAY(section->arena, bool, section->node_count);
  feeds_hero[hero->position] = true;
  for (int i = hero->position; i >= 0; i--) {
    const xg_instruction *member = section->nodes[i].instruction;
    if (!feeds_hero[i] || section->nodes[i].is_input) continue;
    if (member->opcode == XG_OPCODE_TRANSPOSE) return true;
    for (int k = 0; k < member->operand_count; k++)
      feeds_hero[xg_node_of(section, member->operands[k])->position] = true;
  }
  return false;
}

static bool configure_direct(xg_section *section, xg_node *hero, int variant) {
  direct_config *config = section->config = XG_NEW(section->arena, direct_config);
  const xg_convolution_problem *problem = &config->problem;
  config->problem = xg_describe_convolution(hero->instruction->called[0]->root, false);
  config->consumers =
      xg_start_consumers(section, hero, (int)problem->numbers->output_feature, variant);
  divide_work(config);
  choose_splits(section, config);
  double products = xg_multiplication_count(problem);
  int loads = config->run + config->unrolled_taps - 1;
  section->copies = config->lanes * loads;
  section->extra_operations = 2 * products;
  section->serial_steps = (double)config->steps_per_split;
  double inputs = products / config->split.sums / config->unrolled_taps * loads *
                  fmax(1, (double)config->lanes / (double)problem->columns);
  xg_consumer_usage usage = {
      .reads = {inputs / (double)xg_element_count(problem->input),
                products / config->run / (double)xg_element_count(problem->kernel)}};
  return !reads_through_transpose(section, hero) &&
         xg_analyze_consumers(section, &config->consumers, usage);
}

// What one thread works on.
typedef struct {
  const direct_config *config;
  xg_convolution_part part;
  xg_expression column;  // With lanes, as the group may have.
  xg_index run;
  xg_variable *sums;  // By position, then by lane.
} worker;

// The element at `place` within a run or a step.
static xg_index refine(xg_algebra *algebra, const direct_config *config, xg_index coarse,
                       int factor, xg_expression place) {
  return xg_index_with(algebra, coarse, config->axis,
                       xg_scale_add(algebra, coarse.at[config->axis], factor, place));
}

static bool is_always_a_hole(xg_padded_index element) {
  for (int i = 0; i < element.hole_count; i++)
    if (element.holes[i]->low > 0) return true;
  return false;
}

// Two 16-bit values are kept or cleared together, while they still share a register.
static xg_lanes value_or_zero(xg_elemental *emitter, const worker *self, int operand,
                              xg_padded_index element) {
  xg_kernel *kernel = emitter->kernel;
  const xg_instruction *array = self->config->consumers.heroes[0]->operands[operand];
  xg_type type = array->shape->type;
  xg_lanes exists = xg_emit_exists(emitter, array->shape, element);
  xg_lanes loaded = xg_value_at(emitter, array, element.index);
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, loaded.count, &values);
  bool is_paired = xg_type_bits(type) == 16 && lanes.count > 1;
  for (int lane = 0; lane < lanes.count; lane += is_paired ? 2 : 1) {
    xg_value value = is_paired ? xg_pack_word(kernel, &loaded.values[lane]) : loaded.values[lane];
    values[lane] = xg_select(kernel, exists.values[0], value, xg_integer(kernel, value.type, 0));
    if (is_paired) xg_unpack_word(kernel, values[lane], type, &values[lane]);
  }
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] = xg_emit_convert(kernel, values[lane], self->config->split.type);
  return lanes;
}

static void accumulate_tap(xg_elemental *emitter, const worker *self, xg_index depth) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const direct_config *config = self->config;
  xg_padded_index weight = {.index = xg_part_kernel(algebra, &self->part, self->column, depth)};
  xg_lanes weights = value_or_zero(emitter, self, 1, weight);
  for (int position = 0; position < config->run; position++) {
    xg_index row = refine(algebra, config, self->run, config->run, xg_number(algebra, position));
    xg_padded_index element = xg_part_input(algebra, &self->part, row, depth);
    if (is_always_a_hole(element)) continue;
    xg_lanes inputs = value_or_zero(emitter, self, 0, element);
    for (int lane = 0; lane < config->lanes; lane++) {
      xg_variable sum = self->sums[position * config->lanes + lane];
      xg_write(kernel, sum,
               xg_fused_multiply_add(kernel, xg_lane(inputs, lane), xg_lane(weights, lane),
                                     xg_read(kernel, sum)));
    }
  }
}

// The last step along a long window may have fewer taps.
static void accumulate_step(xg_elemental *emitter, const worker *self, xg_expression step) {
  xg_algebra *algebra = emitter->algebra;
  const direct_config *config = self->config;
  xg_index first = xg_split_digits(algebra, &config->problem, &config->steps, step);
  int64_t taps = config->problem.depth.sizes[config->axis];
  for (int tap = 0; tap < config->unrolled_taps; tap++) {
    xg_index depth = refine(algebra, config, first, config->unrolled_taps, xg_number(algebra, tap));
    if (xg_is_within(depth.at[config->axis], taps)) {
      accumulate_tap(emitter, self, depth);
      continue;
    }
    XG_IF(emitter->kernel, xg_emit_is_within(emitter, depth.at[config->axis], taps).values[0]) {
      accumulate_tap(emitter, self, depth);
    }
  }
}

// The sums move down after each position, so that the consumers' code is there only once.
static void finish_run(xg_elemental *emitter, const worker *self) {
  xg_kernel *kernel = emitter->kernel;
  const direct_config *config = self->config;
  XG_FOR(kernel, position, xg_s32(kernel, 0), xg_s32(kernel, config->run), 1) {
    xg_keep_rolled(kernel);
    xg_value *values = NULL;
    xg_lanes results = xg_new_lanes(emitter, config->lanes, &values);
    for (int lane = 0; lane < config->lanes; lane++)
      values[lane] =
          xg_emit_convert(kernel, xg_read(kernel, self->sums[lane]), config->problem.output->type);
    for (int i = config->lanes; i < config->split.sums; i++)
      xg_write(kernel, self->sums[i - config->lanes], xg_read(kernel, self->sums[i]));
    xg_index row = refine(emitter->algebra, config, self->run, config->run,
                          xg_bind(emitter, position, config->run));
    xg_index index = xg_part_output(emitter->algebra, &self->part, row, self->column);
    xg_consume_results(emitter, &config->consumers, (xg_padded_index){.index = index}, &results,
                       (xg_accumulators){0});
  }
}

static worker locate_worker(xg_elemental *emitter, const direct_config *config,
                            xg_expression item) {
  xg_algebra *algebra = emitter->algebra;
  const xg_convolution_problem *problem = &config->problem;
  xg_expression feature = xg_scale_add(algebra, xg_modulo(algebra, item, config->vectors),
                                       config->lanes, xg_lane_number(algebra, config->lanes));
  worker self = {.config = config, .column = xg_modulo(algebra, feature, problem->columns)};
  self.part = xg_part_of(algebra, problem, xg_quotient(algebra, feature, problem->columns));
  self.run =
      xg_split_digits(algebra, problem, &config->runs, xg_quotient(algebra, item, config->vectors));
  self.sums = XG_NEW_ARRAY(algebra->arena, xg_variable, config->split.sums);
  for (int i = 0; i < config->split.sums; i++)
    self.sums[i] = xg_declare(emitter->kernel, xg_float(emitter->kernel, config->split.type, 0));
  return self;
}

static void emit_direct(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const direct_config *config = section->config;
  xg_index block = xg_delinearize(algebra, xg_bind(emitter, emitter->block, section->blocks),
                                  XG_LIST(config->split.splits.count, config->split.splits.tiles));
  xg_expression item = xg_scale_add(algebra, block.at[1], section->threads, emitter->thread);
  xg_value has_work = xg_emit_is_within(emitter, item, config->items).values[0];
  worker self = locate_worker(emitter, config, xg_define(algebra, item, config->items, 0));
  xg_type type = xg_index_type(config->steps.count);
  xg_value begin =
      xg_materialize(emitter, xg_affine(algebra, block.at[0], config->steps_per_split, 0), 0, type);
  xg_value end = xg_minimum_integer(kernel, xg_add_integer(kernel, begin, config->steps_per_split),
                                    config->steps.count);
  XG_IF(kernel, has_work) {
    XG_FOR(kernel, step, begin, end, 1) {
      xg_keep_rolled(kernel);
      accumulate_step(emitter, &self, xg_bind(emitter, step, config->steps.count));
    }
  }
  xg_add_split_sums(emitter, &config->split, block.at[1], block.at[0], self.sums);
  XG_IF(kernel, has_work) {
    finish_run(emitter, &self);
  }
}

static void print_direct(xg_text *text, const xg_section *section) {
  const direct_config *config = section->config;
  xg_text_printf(text, ",\"lanes\":%d,\"run\":%d,\"unrolled_taps\":%d", config->lanes, config->run,
                 config->unrolled_taps);
  xg_print_splits(text, &config->split.splits);
}

static bool owns(const xg_instruction *instruction) {
  return xg_has_family(instruction, xg_direct_convolution_family.name);
}

const xg_family xg_direct_convolution_family = {.name = "direct_convolution",
                                                .owns = owns,
                                                .configure = configure_direct,
                                                .count_variants = xg_count_root_orders,
                                                .emit = emit_direct,
                                                .print = print_direct,
                                                .stands_alone = true};
