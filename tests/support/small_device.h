// On a small device, small products take every form that large ones take on a real one. The
// tuner's questions then decide which.
#ifndef XG_TESTS_SUPPORT_SMALL_DEVICE_H
#define XG_TESTS_SUPPORT_SMALL_DEVICE_H

#include "core/base/random.h"
#include "support/run.h"

typedef struct {
  int architecture, multiprocessors;
  int runner;        // The answer to the choice of who runs a product.
  xg_random *tiles;  // Draws the other answers. Else blocks persist and taps fold where they can.
} small_device;

// Runs twice. `runner_choice` is the kind of the choice that `device.runner` answers.
test_run run_on_small_device(const char *text, small_device device, const char *runner_choice,
                             xg_pass_options passes);
// Looks in the text of the final entry computation.
void assert_prints(const test_run *run, const char *part);

// What the tiled kernels' forms print.
#define PERSISTENT "epilogue_warpgroups"
#define SPLIT "counter_bytes"
#define ONE_TILE "\"splits\":1}"

#endif
