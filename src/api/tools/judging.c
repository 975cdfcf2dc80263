// Whether a module's results agree with those that were expected.
#include "api/tools/tools.h"
#include "core/evaluator/checking/checking.h"

static bool may_have_used_tf32(const xg_executable *executable) {
  return executable && executable->contents.plan->architecture >= 80 &&
         !(xg_saved_number(&executable->contents, "flags") & XG_COMPILE_HIGHEST_PRECISION);
}

xg_status xg_arrays_compare(xg_source *source, const xg_arrays *actual, const xg_arrays *expected,
                            const xg_compare_options *options, char **out_difference) {
  XG_REQUIRE(actual);
  XG_REQUIRE(expected);
  XG_REQUIRE(out_difference);
  xg_compare_options settings;
  XG_TRY(xg_read_versioned(options, &settings, sizeof settings));
  xg_tolerance tolerance = {.is_explicit = true,
                            .relative = settings.relative ? *settings.relative : 0,
                            .absolute = settings.absolute ? *settings.absolute : 0};
  xg_checked_run run = {.arguments = settings.arguments ? &settings.arguments->list : NULL,
                        .allows_tf32 = may_have_used_tf32(settings.executable),
                        .tolerance = settings.relative || settings.absolute ? &tolerance : NULL};
  XG_TRY(xg_source_module(source, &run.module));
  if (actual->list.count != expected->list.count)
    return xg_invalid("cannot compare %d arrays with %d", actual->list.count, expected->list.count);
  if (run.arguments && !run.tolerance)
    XG_TRY(xg_arrays_check_arguments(settings.arguments, run.module));
  xg_verdict verdict = xg_judge_results(&run, actual->list, expected->list);
  *out_difference = verdict.differences.data;
  if (settings.out_remarks)
    *settings.out_remarks = verdict.remarks.data;
  else
    xg_text_release(&verdict.remarks);
  return XG_OK;
}
