// Puts random shardings on random modules, and compares the devices' results with one device's.
// The test's number is the seed, and XLA_GPU_TEST_SEEDS=FIRST-LAST chooses others than the usual.
// A module that fails is left in XLA_GPU_TEST_FAILURES.
#include "support/sharded.h"

#include <string.h>
#include <unistd.h>

#include "core/base/random.h"
#include "core/evaluator/lock_step.h"
#include "core/files/file.h"
#include "core/passes/toolkit.h"
#include "core/sharding/shards.h"
#include "random/checking.h"
#include "support/devices.h"
#include "support/modules.h"

enum { EVALUATED_SEED_COUNT = 250, COMPILED_SEED_COUNT = 16, MOST_AXES = 3 };

typedef struct {
  xg_random random;
  xg_list mesh;
} sharder;

static int64_t below(sharder *self, int64_t limit) { return xg_random_below(&self->random, limit); }

static void shuffle(sharder *self, int64_t *items, int count) {
  for (int i = count - 1; i > 0; i--) {
    int64_t other = below(self, i + 1), moved = items[i];
    items[i] = items[other];
    items[other] = moved;
  }
}

static xg_device_array shuffle_devices(sharder *self, xg_list sizes) {
  int count = (int)xg_list_product(sizes);
  int64_t *devices = XG_COPY_ARRAY(&test_arena, xg_list_range(&test_arena, 0, count).items, count);
  shuffle(self, devices, count);
  return xg_listed_devices(&test_arena, sizes, (xg_list){count, devices});
}

// Each axis cuts any dimension, evenly or not, or none. A few are of another mesh, or of none.
static const xg_sharding *draw_sharding(sharder *self, const xg_shape *shape) {
  xg_sharding *sharding = XG_NEW(&test_arena, xg_sharding);
  if (below(self, 40) == 0) {
    *sharding = (xg_sharding){.kind = XG_SHARDING_MAXIMAL,
                              .device = below(self, xg_list_product(self->mesh))};
    return sharding;
  }
  int count = self->mesh.count, placed = 0;
  int64_t mesh[MOST_AXES], axes[MOST_AXES], cuts[MOST_AXES], order[MOST_AXES];
  int64_t sizes[XG_MAX_RANK + 1];
  for (int i = 0; i < count; i++) {
    mesh[i] = self->mesh.items[i];
    axes[i] = i;
    cuts[i] = shape->rank == 0 || below(self, 5) == 0 ? shape->rank : below(self, shape->rank);
  }
  if (below(self, 15) == 0) shuffle(self, mesh, count);
  shuffle(self, axes, count);
  for (int dimension = 0; dimension <= shape->rank; dimension++) {
    sizes[dimension] = 1;
    for (int i = 0; i < count; i++)
      if (cuts[i] == dimension) sizes[dimension] *= mesh[order[placed++] = axes[i]];
  }
  xg_list tiles = {shape->rank + 1, sizes};
  sharding->kind = XG_SHARDING_TILED;
  sharding->subgroups = xg_list_copy(&test_arena, XG_LIST(XG_SHARDING_REPLICATED));
  sharding->tiles =
      below(self, 20) == 0
          ? shuffle_devices(self, tiles)
          : xg_iota_devices(&test_arena, tiles, (xg_list){count, mesh}, (xg_list){count, order});
  return sharding;
}

static const xg_sharding *draw_results(sharder *self, const xg_shape *tuple) {
  const xg_sharding **leaves = XG_NEW_ARRAY(&test_arena, const xg_sharding *, tuple->tuple_count);
  for (int i = 0; i < tuple->tuple_count; i++)
    leaves[i] = below(self, 2) ? draw_sharding(self, tuple->tuple[i])
                               : xg_plain_sharding(XG_SHARDING_UNKNOWN);
  xg_sharding sharding = {
      .kind = XG_SHARDING_TUPLE, .leaf_count = tuple->tuple_count, .leaves = leaves};
  return XG_COPY_ARRAY(&test_arena, &sharding, 1);
}

static const char *print_with_shardings(const xg_module *original, uint64_t seed) {
  static const int64_t meshes[][MOST_AXES] = {{2}, {3},    {4},    {2, 2},   {2, 2},
                                              {8}, {2, 3}, {4, 2}, {2, 2, 2}};
  sharder self = {.random = {~seed}};
  self.mesh.items = meshes[below(&self, XG_LENGTH(meshes))];
  while (self.mesh.count < MOST_AXES && self.mesh.items[self.mesh.count]) self.mesh.count++;
  xg_module *module = xg_module_clone(&test_arena, original);
  xg_distribute(module)->partition_count = (int)xg_list_product(self.mesh);
  module->distribution->free_arguments = xg_list_copy(&test_arena, XG_LIST(below(&self, 2)));
  int64_t odds = 2 + below(&self, 20);
  xg_computation_vector computations = xg_module_control_computations(&test_arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      bool is_argument = instruction->opcode == XG_OPCODE_PARAMETER;
      if (xg_is_array(instruction->shape) && (is_argument ? below(&self, 5) : !below(&self, odds)))
        instruction->sharding = draw_sharding(&self, instruction->shape);
    }
  }
  module->entry->root->sharding = draw_results(&self, module->entry->root->shape);
  return print_module(module);
}

// Each device rounds its term of a 16-bit product, which one device does not. There it is the
// roundings of the partitioned module that must explain the difference.
static bool sums_narrow_floats(const xg_instruction *instruction) {
  for (int i = 0; i < instruction->called_count; i++)
    if (xg_contains(instruction->called[i], sums_narrow_floats)) return true;
  return xg_has_trait(instruction->opcode, XG_COLLECTIVE) && xg_is_half(xg_type_of(instruction)) &&
         instruction->called_count && xg_combiner_opcode(instruction->called[0]) == XG_OPCODE_ADD;
}

// Copies of the shards that keep only their padding, and take the rest from the whole arrays.
static xg_literal_vector with_tiles_of(const xg_module *partitioned, xg_literal_vector shards,
                                       xg_literal_vector wholes) {
  xg_literal_vector copies = {0};
  for (int i = 0; i < shards.count; i++) {
    xg_literal copy = shards.items[i];
    copy.data = xg_arena_copy(&test_arena, copy.data, (size_t)xg_shape_bytes(copy.shape));
    xg_cut_shard(&wholes.items[i % wholes.count],
                 partitioned->distribution->results.items[i % wholes.count].sharding,
                 i / wholes.count, &copy);
    XG_PUSH(&test_arena, &copies, copy);
  }
  return copies;
}

static xg_literal_vector run_on_simulator(const char *text, const xg_module *partitioned,
                                          xg_literal_vector arguments) {
  test_run run = compile_text(text, (test_options){.highest_precision = true}, XG_STAGE_PTX);
  test_devices opened = open_devices(xg_count_devices(partitioned));
  xg_executable *executable = executable_of(run.plan);
  XG_ASSERT_OK(run_on_devices(&opened, executable, arguments, NULL, &run.results));
  xg_executable_destroy(executable);
  close_devices(&opened);
  return run.results;
}

static void check_seed(int seed, bool compiles) {
  random_program program = generate_program(&test_arena, (uint64_t)seed);
  const char *text = print_with_shardings(program.module, (uint64_t)seed);
  const char *folder = getenv("XLA_GPU_TEST_FAILURES");
  const char *path = xg_arena_printf(&test_arena, "%s/sharded-%d.hlo", folder ? folder : "", seed);
  if (folder) XG_ASSERT_OK(xg_file_replace(path, text, strlen(text)));
  const xg_module *partitioned = partition_text(text);
  const xg_module *lock_step = xg_build_lock_step(&test_arena, partitioned);
  xg_literal_vector arguments = cut_arguments(partitioned, program.arguments);
  xg_literal_vector shards = compiles ? run_on_simulator(text, partitioned, arguments)
                                      : evaluate_module(lock_step, arguments);
  xg_literal_vector actual = join_results(partitioned, shards);
  xg_literal_vector expected = evaluate_module(program.module, program.arguments);
  if (xg_contains(partitioned->entry, sums_narrow_floats)) {
    check_bounds(&program, actual, expected, "with 16-bit terms");
    assert_only_rounding_differs(shards, with_tiles_of(partitioned, shards, expected),
                                 (xg_checked_run){lock_step, &arguments, false, NULL},
                                 "with 16-bit terms");
  } else {
    check_results(&program, actual, expected, false, "sharded");
  }
  if (folder) ck_assert(unlink(path) == 0);
}

START_TEST(equals_one_device_in_lock_step) { check_seed(_i, false); }
END_TEST

START_TEST(equals_one_device_when_compiled) { check_seed(_i, true); }
END_TEST

XG_TEST_SUITE(random_shardings, cases) {
  add_seeded_test(cases, equals_one_device_in_lock_step, EVALUATED_SEED_COUNT);
}

XG_TEST_SUITE(compiled_shardings, cases) {
  add_seeded_test(cases, equals_one_device_when_compiled, COMPILED_SEED_COUNT);
}
