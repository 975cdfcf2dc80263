#include "support/small_device.h"

#include <string.h>

#include "gpu/cost/table.h"
#include "gpu/kernels/convolution/convolution.h"
#include "gpu/kernels/tensor/tiling.h"
#include "gpu/target/tuning.h"
#include "support/modules.h"
#include "support/test.h"

// Answers the tuner's questions, until the answers raise no new ones.
test_run run_on_small_device(const char *text, small_device device, const char *runner_choice,
                             xg_pass_options passes) {
  xg_tuning tuning = {.arena = &test_arena};
  xg_compiler_options compiler = {.passes = passes};
  xg_target *target = &compiler.target;
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(device.architecture), target));
  double share = (double)device.multiprocessors / target->multiprocessors;
  xg_resize_target(&test_arena, target, device.multiprocessors,
                   share * target->costs->bytes_per_second, 1 << 16);
  target->tuning = &tuning;
  test_options options = {.compiler = &compiler, .runs = 2};
  for (int answered = -1; answered < tuning.choices.count;) {
    answered = tuning.choices.count;
    compile_text(text, options, XG_STAGE_PLAN);
    for (int i = answered; i < tuning.choices.count; i++) {
      xg_choice *choice = tuning.choices.items[i];
      if (strcmp(choice->kind, runner_choice) == 0)
        choice->chosen = device.runner;
      else if (device.tiles)
        choice->chosen = (int)xg_random_below(device.tiles, choice->count);
      else if (strcmp(choice->kind, XG_PERSISTENCE_CHOICE) == 0 ||
               strcmp(choice->kind, XG_FOLDED_TAPS_CHOICE) == 0)
        choice->chosen = true;
    }
  }
  return run_text(text, options);
}

void assert_prints(const test_run *run, const char *part) {
  const char *printed = strstr(print_module(run->module), "ENTRY");
  ck_assert_msg(strstr(printed, part), "no %s in\n%.3000s", part, printed);
}
