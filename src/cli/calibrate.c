// --calibrate, which needs a device and no module.
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

xg_status calibrate_device(invocation *state) {
  const char *output = state->given.output;
  // A probe's blocks are all alike, so a few tell the simulator's clock as much as all of them.
  if (!getenv("XLA_GPU_SIM_SAMPLE")) setenv("XLA_GPU_SIM_SAMPLE", "4", true);
  TRY(choose_device(state));
  char *text, *path;
  TRY(blame_device(xg_calibrate(state->opened_device, output, &text, &path)));
  if (strcmp(path, STANDARD_OUTPUT_PATH) != 0) {
    fputs(text, stdout);
    fflush(stdout);
    if (output)
      notify("wrote %s; the compiler uses it if XLA_GPU_CALIBRATION names it", path);
    else
      notify("wrote %s; compilations for this device now use it", path);
  }
  xg_free(text);
  xg_free(path);
  return flush_standard_output();
}
