// Scatters into a private copy of one batch of the operand, in shared memory, as a histogram does.
//
// Where several blocks share a batch, each then adds its copy to the result by atomics. A block
// that has a batch to itself computes that part of the result, and whatever consumes it.
#include "gpu/kernels/scatter/config.h"
#include "gpu/target/techniques.h"

enum {
  MOST_PRIVATE_BYTES = 32 << 10,  // Several such copies fit a multiprocessor of any GPU.
  MOST_THREADS = 1024,
  // The rest are guesses.
  UPDATES_PER_PRIVATE_ELEMENT = 4,  // Each element of a copy is cleared, and then added to memory.
  SMALL_SHARE = 8192,  // A block is through so few updates in about the time of a launch.
  PRIVATE_LANES = 4,
  MOST_UNROLLING = 4,
};

static int64_t batch_size(const xg_scatter_config *config) {
  return config->size / config->batches;
}
static int64_t batch_updates(const xg_scatter_config *config) {
  return config->updates / config->batches;
}
static xg_type partial_type(const xg_scatter_config *config) {
  return xg_partial_type(config->scatter->operands[0]->shape->type);
}
static int64_t private_bytes(const xg_scatter_config *config) {
  return batch_size(config) * xg_type_bytes(partial_type(config));
}
static bool has_room(const xg_scatter_config *config) {
  return config->method == XG_SCATTER_ATOMIC && private_bytes(config) <= MOST_PRIVATE_BYTES;
}

// Shared memory has atomics for integers, and merges those that meet. For floats it has loops, and
// one update in a thread at a time keeps the lanes of a window in different banks.
static void choose_walk(xg_section *section, xg_scatter_config *config, int64_t threads) {
  bool is_float = xg_is_float(partial_type(config));
  config->merges_in_warp = is_float && config->window <= XG_LARGEST_MERGED_WINDOW;
  config->lanes = config->window > 1 ? 1 : (int)xg_gcd(batch_updates(config), PRIVATE_LANES);
  int64_t trips = xg_ceil_divide(batch_updates(config), config->splits * threads * config->lanes);
  config->unrolling = (int)xg_min(trips, is_float ? MOST_UNROLLING / 2 : MOST_UNROLLING);
  section->threads = threads;
  section->blocks = config->batches * config->splits;
  section->shared_bytes = private_bytes(config);
  section->serial_steps = 1 + (double)xg_ceil_divide(trips, config->unrolling);
}

bool xg_try_private_copies(xg_section *section, xg_scatter_config *config) {
  const xg_target *target = section->target;
  if (!xg_allows(target, XG_TECHNIQUE_BATCHED_PRIVATE_COPIES)) config->batches = 1;
  int64_t share = batch_size(config) * UPDATES_PER_PRIVATE_ELEMENT;
  if (!has_room(config) || batch_updates(config) < share ||
      (share > SMALL_SHARE / 2 && config->updates < share * target->multiprocessors))
    return false;
  // Counting keeps enough loads in flight with half the threads, and so with a quarter the copies.
  bool counts = config->window == 1 && !xg_is_float(partial_type(config));
  int64_t threads = XG_BLOCK_THREADS * (counts ? 2 : 1);
  int64_t blocks = target->multiprocessors * target->threads_per_multiprocessor / threads;
  config->splits = xg_clamp(batch_updates(config) / xg_max(share, 2 * threads), 1,
                            xg_max(1, blocks / (counts ? 2 : 1) / config->batches));
  choose_walk(section, config, threads);
  return true;
}

bool xg_suits_block_scatter(const xg_target *target, const xg_instruction *scatter) {
  xg_scatter_config config = xg_describe_scatter(target, scatter);
  int64_t updates = batch_updates(&config);
  bool is_spread = config.batches >= target->multiprocessors;
  bool keeps_blocks_busy = !is_spread || updates >= XG_BLOCK_THREADS;
  return has_room(&config) && (is_spread || updates <= SMALL_SHARE) && keeps_blocks_busy &&
         batch_size(&config) <= updates * UPDATES_PER_PRIVATE_ELEMENT;
}

// One block's copy.
typedef struct {
  xg_elemental *emitter;
  const xg_scatter_config *config;
  xg_expression batch;
  xg_pointer partials;
} private_copy;

typedef struct {
  xg_update_site site;
  xg_value value;
} located_update;

static void load_vector(const private_copy *copy, xg_value position, located_update *out_updates) {
  xg_elemental *emitter = copy->emitter;
  const xg_scatter_config *config = copy->config;
  xg_algebra *algebra = emitter->algebra;
  int64_t vectors = batch_updates(config) / config->lanes;
  xg_value exists = {0};
  xg_expression in_batch = xg_bind_existing(emitter, position, vectors,
                                            emitter->section->threads * config->unrolling, &exists);
  xg_expression vector = xg_scale_add(algebra, copy->batch, vectors, in_batch);
  xg_index lanes = xg_update_index(emitter, config,
                                   xg_lanes_of(emitter, vector, config->lanes, config->updates));
  xg_lanes values = xg_value_at(emitter, xg_scatter_updates(config->scatter, 0), lanes);
  for (int lane = 0; lane < config->lanes; lane++) {
    xg_index index =
        xg_update_index(emitter, config, xg_affine(algebra, vector, config->lanes, lane));
    xg_update_site site = xg_locate_update(emitter, config, lanes, lane, index, exists);
    site.target = xg_modulo(algebra, site.target, batch_size(config));
    out_updates[lane] = (located_update){site, xg_lane(values, lane)};
  }
}

static void accumulate(const private_copy *copy) {
  xg_elemental *emitter = copy->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_scatter_config *config = copy->config;
  int64_t threads = emitter->section->threads, step = threads * config->unrolling;
  int64_t vectors = batch_updates(config) / config->lanes;
  xg_type type = xg_index_type(vectors + config->splits * step);
  xg_value split = xg_remainder_integer(kernel, emitter->block, config->splits);
  xg_value first = xg_multiply_integer(kernel, xg_cast(kernel, split, type), step);
  xg_value thread = xg_cast(kernel, xg_thread_index(kernel), type);
  XG_FOR(kernel, start, first, xg_integer(kernel, type, vectors), config->splits * step) {
    xg_keep_rolled(kernel);
    located_update updates[MOST_UNROLLING][PRIVATE_LANES] = {0};
    xg_value own = xg_add(kernel, start, thread);
    for (int i = 0; i < config->unrolling; i++)
      load_vector(copy, xg_add_integer(kernel, own, i * threads), updates[i]);
    for (int i = 0; i < config->unrolling; i++)
      for (int lane = 0; lane < config->lanes; lane++)
        xg_apply_atomically(emitter, config, copy->partials, &updates[i][lane].site,
                            updates[i][lane].value);
  }
}

// Deals with one element of the finished copy, which stands for this offset in the operand.
typedef void finisher(const private_copy *copy, xg_expression offset, xg_value partial);

static void scatter_privately(xg_elemental *emitter, finisher *finish) {
  xg_kernel *kernel = emitter->kernel;
  const xg_scatter_config *config = emitter->section->config;
  int64_t threads = emitter->section->threads;
  private_copy copy = {.emitter = emitter, .config = config};
  copy.batch =
      xg_bind(emitter, xg_divide_integer(kernel, emitter->block, config->splits), config->batches);
  copy.partials = xg_shared_array(kernel, partial_type(config), batch_size(config));
  xg_value thread = xg_thread_index(kernel), size = xg_s32(kernel, batch_size(config));
  XG_FOR(kernel, element, thread, size, threads) {
    xg_keep_rolled(kernel);
    xg_store(kernel, copy.partials, element,
             xg_identity_of(kernel, config->opcode, copy.partials.type));
  }
  xg_barrier(kernel);
  accumulate(&copy);
  xg_barrier(kernel);
  XG_FOR(kernel, element, thread, size, threads) {
    xg_keep_rolled(kernel);
    xg_expression offset = xg_scale_add(emitter->algebra, copy.batch, batch_size(config),
                                        xg_bind(emitter, element, batch_size(config)));
    finish(&copy, offset, xg_load(kernel, copy.partials, element));
  }
}

static xg_value was_updated(const private_copy *copy, xg_value partial) {
  xg_kernel *kernel = copy->emitter->kernel;
  xg_value identity = xg_identity_of(kernel, copy->config->opcode, partial.type);
  xg_value bits = xg_to_stored_bits(kernel, partial);
  return xg_compare(kernel, XG_NE, bits, xg_to_stored_bits(kernel, identity));
}

static void add_to_result(const private_copy *copy, xg_expression offset, xg_value partial) {
  xg_kernel *kernel = copy->emitter->kernel;
  const xg_scatter_config *config = copy->config;
  xg_pointer result = *xg_result_buffer(copy->emitter, config->scatter, 0);
  XG_IF(kernel, was_updated(copy, partial)) {
    xg_value target = xg_materialize(copy->emitter, offset, 0, xg_index_type(config->size));
    xg_combine_into_memory(kernel, config->opcode, result, target,
                           xg_emit_convert(kernel, partial, result.type));
  }
}

void xg_emit_private_scatter(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  scatter_privately(emitter, add_to_result);
}

static void compute_result(const private_copy *copy, xg_expression offset, xg_value partial) {
  xg_elemental *emitter = copy->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_value old = xg_value_at_offset(emitter, copy->config->scatter->operands[0], offset).values[0];
  xg_value combined = xg_emit_binary(kernel, copy->config->opcode,
                                     xg_emit_convert(kernel, old, partial.type), partial);
  combined = xg_emit_convert(kernel, combined, old.type);
  xg_lanes result =
      xg_uniform(emitter, xg_select(kernel, was_updated(copy, partial), combined, old));
  xg_emit_epilogue(emitter, offset, &result);
}

static void emit_block_scatter(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  scatter_privately(emitter, compute_result);
}

static bool configure_block_scatter(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_target *target = section->target;
  xg_instruction *scatter = XG_COPY_ARRAY(section->arena, hero->instruction->called[0]->root, 1);
  scatter->operands = hero->instruction->operands;
  xg_scatter_config *config = XG_NEW(section->arena, xg_scatter_config);
  *config = xg_describe_scatter(target, scatter);
  config->splits = 1;
  int64_t room = target->multiprocessors * target->threads_per_multiprocessor / 2;
  int64_t wanted = xg_min(room / config->batches, batch_updates(config) / PRIVATE_LANES);
  choose_walk(section, config,
              xg_clamp(xg_ceil_power_of_two(wanted), XG_BLOCK_THREADS, MOST_THREADS));
  xg_adopt_scatter_config(section, config);
  const double reads[] = {1, xg_index_reads(config), 1};
  return xg_analyze_around_hero(section, hero, (xg_hero_usage){reads, .has_epilogue = true});
}

static bool is_block_scatter(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_BLOCK_SCATTER);
}

const xg_family xg_block_scatter_family = {.name = XG_BLOCK_SCATTER,
                                           .owns = is_block_scatter,
                                           .configure = configure_block_scatter,
                                           .emit = emit_block_scatter};
