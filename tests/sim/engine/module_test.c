// Loading modules, and what a launch tells and asks its caller.
#include <string.h>

#include "sim/engine/harness.h"

#define HEADER ".version 8.4 .target sm_80 .address_size 64\n"

static const xg_sim_target device = {90, 84};

static const struct {
  const char *statement;
  int architecture, ptx;  // The least that take it.
  int older_architecture, older_ptx;
} newer_instructions[] = {
    {"cp.async.commit_group;", 80, 70, 75, 70},
    {"max.NaN.f32 %r0, %r1, %r2;", 80, 70, 75, 70},
    {"redux.sync.add.u32 %r0, %t, -1;", 80, 70, 75, 70},
    {"add.rn.bf16 %h0, %h1, %h2;", 90, 78, 89, 78},
    {"red.global.add.noftz.bf16 [%zeros], %h0;", 90, 78, 80, 78},
    {"red.global.add.v2.f32 [%zeros], {%r0, %r1};", 90, 81, 90, 80},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, %r0, %r1;", 89, 81, 86, 81},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, %r0, %r1;", 89, 81, 89, 80},
    {"tanh.approx.f32 %r0, %r1;", 75, 70, 75, 65},
    {"max.f32 %r0, %r1, %r2, %r3;", 100, 88, 90, 88},
    {"ld.global.v4.b64 {%d0, %d1, %d2, %d3}, [%data];", 120, 88, 120, 87},
};

START_TEST(refuses_what_the_target_lacks) {
  engine_case what = {newer_instructions[_i].statement,
                      .architecture = newer_instructions[_i].architecture,
                      .ptx = newer_instructions[_i].ptx};
  run_cleanly(what);
  what.architecture = newer_instructions[_i].older_architecture;
  what.ptx = newer_instructions[_i].older_ptx;
  assert_engine_fault(&run_on_engine(what)->fault, XG_SIM_FAULT_INVALID_PTX, "' needs ");
}
END_TEST

static const struct {
  const char *body, *fragment;
} bad_bodies[] = {
    {"ret;\nfrobnicate.b32 %r0;", "PTX line 4: unknown instruction 'frobnicate.b32'"},
    {"tcgen05.fence::before_thread_sync;", "unknown instruction"},
    {"wgmma.fence.sync.aligned;", "needs the target sm_90a"},
    {"div.f32 %r0, %r1, %r2;", "unknown instruction"},
    {"add.ftz.s32 %r0, %r1, %r2;", "unknown instruction"},
    {"cvt.f32.s32 %r0, %r1;", "unknown instruction"},
    {"add.u32 %r0, %d1, 1;", "'%d1' has type .b64, where .u32 is needed"},
    {"add.u32 %r20, %r1, 1;", "expected a register, not '%r20'"},
    {"add.u32 %r0, %r1;", "expected ','"},
    {"add.f32 %r0, %r1, 1;", "does not have type .f32"},
    {"ld.global.u32 %r0, [tile];", "another state space"},
    {"ld.shared.v4.u64 {%d0, %d1, %d2, %d3}, [tile];", "no valid width"},
    {"cp.async.cg.shared.global [tile], [%data], 8;", "cannot copy 8 bytes"},
    {"bra nowhere;", "no label 'nowhere'"},
    {"a: a: ret;", "declared twice"},
    {"call elsewhere;", "nothing defines the function"},
    {"call forever;", "calls itself"},
    {".shared .b8 large[49152]; st.shared.u8 [large], 0;", "static shared memory"},
};

START_TEST(refuses_bad_bodies) {
  engine_case what = {
      bad_bodies[_i].body,
      .declarations = ".extern .func elsewhere(); .func forever() { call forever; }"};
  assert_engine_fault(&run_on_engine(what)->fault, XG_SIM_FAULT_INVALID_PTX,
                      bad_bodies[_i].fragment);
}
END_TEST

static const struct {
  const char *text;
  xg_sim_fault_kind kind;
  const char *fragment;
} bad_modules[] = {
    {"", XG_SIM_FAULT_INVALID_PTX, "expected '.version'"},
    {".version 8.5 .target sm_80 .address_size 64", XG_SIM_FAULT_PTX_VERSION, "newer than 8.4"},
    {".version 8.4 .target sm_100 .address_size 64", XG_SIM_FAULT_INVALID_PTX, "needs PTX 8.6"},
    {".version 8.4 .target sm_81 .address_size 64", XG_SIM_FAULT_INVALID_PTX, "unknown target"},
    {HEADER ".entry k(.param .b8 p[32765]) {}", XG_SIM_FAULT_INVALID_PTX, "allows 32764"},
    {".version 8.0 .target sm_80 .address_size 64 .entry k(.param .b8 p[4353]) {}",
     XG_SIM_FAULT_INVALID_PTX, "allows 4352"},
    {HEADER ".entry k() .reqntid 32 .maxntid 32 {}", XG_SIM_FAULT_INVALID_PTX, "both"},
    {HEADER ".entry fusion.1() {}", XG_SIM_FAULT_INVALID_PTX, "not a valid name"},
    {HEADER ".global .b8 x[1] = {1, 2};", XG_SIM_FAULT_INVALID_PTX, "too many initial values"},
};

START_TEST(refuses_bad_modules) {
  xg_sim_memory *memory = xg_sim_memory_create();
  xg_sim_fault fault;
  ck_assert_ptr_null(xg_sim_module_load(memory, bad_modules[_i].text, device, &fault));
  assert_engine_fault(&fault, bad_modules[_i].kind, bad_modules[_i].fragment);
  xg_sim_memory_destroy(memory);
}
END_TEST

START_TEST(code_runs_only_on_devices_that_have_its_target) {
  static const char text[] = ".version 8.4 .target sm_90a .address_size 64";
  xg_sim_memory *memory = xg_sim_memory_create();
  for (int architecture = 80; architecture <= 100; architecture += 10) {
    xg_sim_fault fault = {0};
    xg_sim_module_unload(
        xg_sim_module_load(memory, text, (xg_sim_target){architecture, 90}, &fault));
    ck_assert_int_eq(fault.kind,
                     architecture == 90 ? XG_SIM_FAULT_NONE : XG_SIM_FAULT_WRONG_TARGET);
  }
  xg_sim_memory_destroy(memory);
}
END_TEST

// Two threads set a condition to the first and the last word of `table`, and use global memory.
static const char sample[] = HEADER
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"
    ".visible .global .align 4 .b32 words[40] = {5};\n"
    ".visible .entry sample(.param .u8 flag, .param .align 8 .b8 table[32000], .param .u64 .ptr "
    ".global .align 16 out)\n"
    ".reqntid 2, 1 .maxnreg 40 { .reg .b32 %r<2>; .reg .b64 %d<3>; .shared .b8 tile[100];\n"
    "  st.shared.u8 [tile], 0; mov.u32 %r0, %tid.x; mov.u64 %d0, table; mad.wide.u32 %d0, %r0, "
    "31996, %d0;\n"
    "  ld.param.u32 %r1, [%d0]; ld.param.u64 %d1, [out]; mad.wide.u32 %d2, %r0, 3, %d1; "
    "st.global.u8 [%d2], %r1;\n"
    "  ld.global.nc.u32 %r0, [words+60]; ld.global.u16 %r0, [words+64]; red.global.add.u32 "
    "[words], %r1;\n"
    "  { .param .b64 handle; .param .b32 value; st.param.b64 [handle], 77; st.param.b32 [value], "
    "%r1;\n"
    "    call cudaGraphSetConditional, (handle, value); } }\n"
    ".entry endless() { again: bra again; }";

static bool add_condition(void *sum, uint64_t handle, uint32_t value) {
  *(uint32_t *)sum += value;
  return handle == 77;
}

static bool always(void *user) { return !user; }

static void assert_range(xg_sim_range range, uint64_t begin, uint64_t size) {
  ck_assert_uint_eq(range.begin, begin);
  ck_assert_uint_eq(range.end, begin + size);
}

START_TEST(describes_and_launches_a_kernel) {
  xg_sim_memory *memory = xg_sim_memory_create();
  xg_sim_fault fault = {0};
  xg_sim_module *module = xg_sim_module_load(memory, sample, device, &fault);
  ck_assert_msg(module, "%s", fault.message);
  const xg_sim_kernel *kernel = xg_sim_module_find_kernel(module, "sample");
  ck_assert_ptr_null(xg_sim_module_find_kernel(module, "words"));
  ck_assert(kernel->parameter_count == 3 && kernel->parameters[1].offset == 8 &&
            kernel->parameter_bytes == 32016);
  ck_assert(kernel->required_block[0] == 2 && kernel->required_block[2] == 1 &&
            kernel->max_registers == 40);
  ck_assert(kernel->static_shared_bytes == 100 && kernel->sets_conditional);
  xg_sim_range words;
  ck_assert(xg_sim_module_find_variable(module, "words", &words));

  uint64_t out = xg_sim_allocate(memory, 4),
           *parameters = XG_NEW_ARRAY(&test_arena, uint64_t, 4002);
  parameters[1] = 10;
  parameters[4000] = (uint64_t)20 << 32;
  parameters[4001] = out;
  uint32_t sum = 0;
  xg_sim_launch launch = {kernel,       {1, 1, 1},
                          {2, 1, 1},    .parameters = parameters,
                          .user = &sum, .set_conditional = add_condition};
  xg_sim_footprint footprint;
  ck_assert_msg(xg_sim_run(memory, &launch, NULL, &footprint, &fault), "%s", fault.message);
  ck_assert_uint_eq(sum, 30);
  ck_assert_uint_eq(*(uint32_t *)xg_sim_resolve(memory, words.begin, 4, NULL), 35);
  ck_assert(footprint.read.count == 1 && footprint.written.count == 2 &&
            footprint.updated.count == 1);
  assert_range(footprint.read.items[0], words.begin + 60, 6);
  assert_range(footprint.written.items[1], out + 3, 1);
  assert_range(footprint.updated.items[0], words.begin, 4);

  launch.set_conditional = NULL;
  ck_assert(!xg_sim_run(memory, &launch, NULL, NULL, &fault));
  assert_engine_fault(&fault, XG_SIM_FAULT_ILLEGAL_INSTRUCTION, "cudaGraphSetConditional");
  ck_assert(xg_sim_free(memory, out, NULL));
  ck_assert(!xg_sim_run(memory, &launch, NULL, NULL, &fault));
  assert_engine_fault(&fault, XG_SIM_FAULT_USE_AFTER_FREE,
                      "kernel sample, PTX line 7, block (0,0,0), thread (0,0,0): use after free");

  launch = (xg_sim_launch){
      xg_sim_module_find_kernel(module, "endless"), {1, 1, 1}, {1, 1, 1}, .is_cancelled = always};
  ck_assert(!xg_sim_run(memory, &launch, NULL, NULL, &fault));
  assert_engine_fault(&fault, XG_SIM_FAULT_CANCELLED, "endless");
  xg_sim_module_unload(module);
  xg_sim_memory_destroy(memory);
}
END_TEST

START_TEST(a_module_cut_short_is_refused_or_loads) {
  xg_sim_memory *memory = xg_sim_memory_create();
  for (int length = 0; length < (int)sizeof sample; length++) {
    xg_sim_fault fault = {0};
    xg_sim_module *module = xg_sim_module_load(
        memory, xg_arena_printf(&test_arena, "%.*s", length, sample), device, &fault);
    if (!module) assert_engine_fault(&fault, XG_SIM_FAULT_INVALID_PTX, "PTX line ");
    xg_sim_module_unload(module);
  }
  xg_sim_memory_destroy(memory);
}
END_TEST

XG_TEST_SUITE(engine_modules, cases) {
  tcase_add_loop_test(cases, refuses_what_the_target_lacks, 0, XG_LENGTH(newer_instructions));
  tcase_add_loop_test(cases, refuses_bad_bodies, 0, XG_LENGTH(bad_bodies));
  tcase_add_loop_test(cases, refuses_bad_modules, 0, XG_LENGTH(bad_modules));
  tcase_add_test(cases, code_runs_only_on_devices_that_have_its_target);
  tcase_add_test(cases, describes_and_launches_a_kernel);
  tcase_add_test(cases, a_module_cut_short_is_refused_or_loads);
}
