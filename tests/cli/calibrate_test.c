// Where --calibrate puts its file, and which compilations then find it.
#include <string.h>
#include <sys/wait.h>

#include "support/scratch.h"

// The script runs in the scratch folder, which is also the cache.
static void assert_prints(const char *script, int status, const char *fragment) {
  static const char module[] = "x = f32[4096,4096] parameter(0) y = negate(x)";
  static const char slow[] = "name Slow\ncompute_capability 90\nmemory_bandwidth 1\n";
  write_scratch("m.hlo", module, strlen(module));
  write_scratch("slow", slow, strlen(slow));
  int ending = system(xg_arena_printf(  // NOLINT(cert-env33-c): the commands are this file's.
      &test_arena,
      "command=$(realpath '%s'); cd '%s'; export XLA_GPU_CACHE_DIR=.\n"
      "unset XLA_GPU_CALIBRATION XLA_GPU_SIM_ARCH XLA_GPU_SIM_MODEL\n"
      "run() { \"$command\" --device=sim \"$@\"; }\n"
      "estimate() { XLA_GPU_SIM_ARCH=${arch:-sm_90} run m.hlo --compile-only --bench; }\n"
      "(%s) >printed 2>&1",
      build_product("xla-gpu-run"), scratch_path(""), script));
  const char *printed = read_whole_file(scratch_path("printed"), NULL);
  ck_assert_msg(WEXITSTATUS(ending) == status && strstr(printed, fragment),
                "%s\nended with %d, and printed:\n%.2000s", script, WEXITSTATUS(ending), printed);
}

#define OWN "Simulated-H100-132.calibration"
#define SLOW " ms "  // The module takes 0.14 s at 1 GB/s, and otherwise microseconds.
#define FAST " us "

static const struct {
  const char *script;
  int status;
  const char *fragment;
} uses[] = {
    {"run --calibrate", 3, "calibrating needs a GPU"},
    {"run --calibrate m.hlo", 2, "--calibrate takes no module"},
    {"run --calibrate --device=reference", 2, "not the reference evaluator"},
    {"XLA_GPU_SIM_MODEL=l4 XLA_GPU_SIM_MEMORY=100M run --calibrate", 3, "needs 512 MiB of free"},
    {"XLA_GPU_SIM_MODEL=l4 XLA_GPU_SIM_SAMPLE=0 run --calibrate", 2, "set XLA_GPU_SIM_SAMPLE"},
    {"XLA_GPU_SIM_MODEL=l5 run --calibrate", 3, "data sheets: t4 a100"},
    {"XLA_GPU_SIM_MODEL=l4 run m.hlo --bench --sample=2", 0, "for the L4 (from its data sheet)"},
    // The file replaces a damaged one, says what it is, and serves both the compiler and the clock.
    {"file=Simulated-H200-132.calibration; echo '?' >$file; export XLA_GPU_SIM_MODEL=h200\n"
     "! estimate && run --calibrate && estimate && grep '^# Predicted' $file &&\n"
     "XLA_GPU_SIM_MODEL=$file run m.hlo --bench --sample=2",
     0, "clock for the H200 (predicted)"},
    // The first compilation is in the cache, and must not be taken for the second.
    {"estimate >/dev/null; cp slow " OWN "; estimate", 0, SLOW},
    {"cp slow " OWN "; XLA_GPU_CALIBRATION=off estimate", 0, FAST},
    {"cp slow " OWN "; arch=sm_80 estimate", 0, FAST},
    {"cp slow " OWN "; run m.hlo --compile-only --bench --arch=sm_90", 0, FAST},
    {"XLA_GPU_CALIBRATION=slow run m.hlo --compile-only --bench --arch=sm_90", 0, SLOW},
    {"XLA_GPU_SIM_MODEL=slow estimate", 0, SLOW},
    {"export XLA_GPU_CALIBRATION=slow; arch=sm_80 estimate", 2, "but the target is sm_80"},
    {"XLA_GPU_CALIBRATION=lost estimate", 2, "XLA_GPU_CALIBRATION: cannot open lost"},
    {"(cat slow; echo launch_time 9x) >" OWN "; estimate", 2, OWN ": line 4: launch_time must"},
    {": >" OWN "; estimate", 2, "so it is no calibration"},
};

START_TEST(behaves_as_documented) {
  assert_prints(uses[_i].script, uses[_i].status, uses[_i].fragment);
}
END_TEST

XG_TEST_SUITE(calibrate, cases) {
  tcase_add_loop_test(cases, behaves_as_documented, 0, XG_LENGTH(uses));
}
