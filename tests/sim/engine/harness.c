#include "sim/engine/harness.h"

#include <string.h>

static const char prologue[] =
    ".reg .pred %p<10>, %first; .reg .b16 %h<10>; .reg .b32 %r<20>, %t, %b, %g, %tile, %slot;"
    ".reg .b64 %d<10>, %data, %zeros, %out, %mine, %result; .shared .align 16 .b32 tile[128];"
    "ld.param.u64 %data, [data]; ld.param.u64 %zeros, [zeros]; ld.param.u64 %out, [out];"
    "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %g, %ntid.x; mad.lo.u32 %g, %b, %g, %t;"
    "mad.wide.u32 %mine, %g, 4, %data; mad.wide.u32 %result, %g, 4, %out;"
    "mov.u32 %tile, tile; mad.lo.u32 %slot, %t, 4, %tile; setp.eq.u32 %first, %t, 0;";

static const char map_parameter[] = ", .param .align 64 .b8 map[128]";
static const char map_prologue[] = ".reg .b64 %map; mov.b64 %map, map; cvta.param.u64 %map, %map;";

static void launch_case(xg_sim_memory *memory, const xg_sim_kernel *kernel, engine_case what,
                        engine_outcome *outcome) {
  uint64_t buffers[8 + XG_SIM_TENSOR_MAP_BYTES / 8] = {0}, size = sizeof outcome->out;
  for (int index = 0; index < 3; index++) buffers[index] = xg_sim_allocate(memory, size);
  xg_sim_mark_written(memory, buffers[0], size);
  xg_sim_mark_written(memory, buffers[1], size);
  uint32_t *data = xg_sim_resolve(memory, buffers[0], size, NULL);
  for (uint32_t index = 0; index < BUFFER_WORDS; index++) data[index] = index;
  if (what.data) memcpy(data, what.data, size);
  if (what.map) {
    xg_sim_tensor_map map = *what.map;
    map.signature = XG_SIM_TENSOR_MAP_SIGNATURE;
    map.address = buffers[map.address];
    memcpy(&buffers[8], &map, sizeof map);
  }
  xg_sim_launch launch = {.kernel = kernel,
                          .grid = {what.blocks ? what.blocks : 1, 1, 1},
                          .block = {what.threads ? what.threads : 32, 1, 1},
                          .dynamic_shared_bytes = what.dynamic_shared_bytes,
                          .attributes = what.attributes,
                          .parameters = buffers,
                          .seed = what.seed,
                          .sampled_blocks = what.sampled_blocks};
  bool succeeded = xg_sim_run(memory, &launch, &outcome->counters, NULL, &outcome->fault);
  ck_assert(succeeded == (outcome->fault.kind == XG_SIM_FAULT_NONE));
  memcpy(outcome->zeros, xg_sim_resolve(memory, buffers[1], size, NULL), size);
  memcpy(outcome->out, xg_sim_resolve(memory, buffers[2], size, NULL), size);
}

const engine_outcome *run_on_engine(engine_case what) {
  xg_sim_target target = {what.architecture ? what.architecture : 90, what.ptx ? what.ptx : 84};
  const char *ptx = xg_arena_printf(
      &test_arena,
      ".version %d.%d .target sm_%d%s .address_size 64 %s\n"
      ".entry test(.param .u64 data, .param .u64 zeros, .param .u64 out%s) %s {%s%s\n%s\n}",
      target.newest_ptx / 10, target.newest_ptx % 10, target.architecture,
      what.is_architecture_specific ? "a" : "", what.declarations ? what.declarations : "",
      what.map ? map_parameter : "", what.directives ? what.directives : "", prologue,
      what.map ? map_prologue : "", what.body);
  engine_outcome *outcome = XG_NEW(&test_arena, engine_outcome);
  xg_sim_memory *memory = xg_sim_memory_create();
  xg_sim_module *module = xg_sim_module_load(memory, ptx, target, &outcome->fault);
  if (module) launch_case(memory, xg_sim_module_find_kernel(module, "test"), what, outcome);
  xg_sim_module_unload(module);
  xg_sim_memory_destroy(memory);
  return outcome;
}

const engine_outcome *run_cleanly(engine_case what) {
  const engine_outcome *outcome = run_on_engine(what);
  ck_assert_msg(!outcome->fault.kind, "%s\nin: %.2000s", outcome->fault.message, what.body);
  return outcome;
}

void assert_engine_fault(const xg_sim_fault *fault, xg_sim_fault_kind kind, const char *fragment) {
  ck_assert_msg(fault->kind == kind && strstr(fault->message, fragment),
                "expected fault %d with '%s', not %d: '%s'", kind, fragment, fault->kind,
                fault->message);
}

static const char *fill_holes(const char *body, const char *filling) {
  const char *hole = strchr(body, '#');
  if (!hole) return body;
  return xg_arena_printf(&test_arena, "%.*s%s%s", (int)(hole - body), body, filling,
                         fill_holes(hole + 1, filling));
}

void check_twins(const twins *row, engine_case what) {
  enum { SEEDS = 6 };
  what.blocks = row->blocks;
  what.threads = row->threads;
  for (what.seed = 0; what.seed < SEEDS; what.seed++) {
    what.body = fill_holes(row->body, row->right);
    run_cleanly(what);
    what.body = fill_holes(row->body, row->wrong);
    const xg_sim_fault *fault = &run_on_engine(what)->fault;
    assert_engine_fault(fault, row->kind, row->fragment);
    assert_engine_fault(fault, row->kind, "kernel test, PTX line 3, block (");
  }
}
