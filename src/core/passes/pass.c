#include "core/passes/pass.h"

#include <string.h>

#include "core/verifier/verifier.h"

bool xg_is_pass_disabled(const xg_pass_options *options, const char *name) {
  for (int i = 0; i < options->disabled_count; i++)
    if (strcmp(options->disabled[i], name) == 0) return true;
  return false;
}

// The input was verified when it was parsed, so a fault now is the pass's.
static xg_status verify_after(const xg_pass *pass, const xg_module *module) {
  xg_status fault = xg_module_verify(module);
  if (!fault) return XG_OK;
  xg_status status =
      xg_internal("pass '%s' left an invalid module: %s", pass->name, xg_status_message(fault));
  xg_status_free(fault);
  return status;
}

xg_status xg_run_passes(xg_module *module, xg_pipeline pipeline, const xg_pass_options *options,
                        void *context) {
  static const xg_pass_options defaults = {0};
  if (!options) options = &defaults;
  for (int i = 0; i < pipeline.count; i++) {
    const xg_pass *pass = &pipeline.passes[i];
    if (xg_is_pass_disabled(options, pass->name)) {
      if (!pass->required) continue;
      return xg_invalid("pass '%s' cannot be disabled: later stages depend on it", pass->name);
    }
    if (pass->applies && !pass->applies(context)) continue;
    XG_TRY(pass->run(module, context));
    XG_TRY(verify_after(pass, module));
    if (options->observe) XG_TRY(options->observe(options->observer, pass->name, module));
  }
  return XG_OK;
}
