#include "streams/libraries/factorization.h"

#include <inttypes.h>

#include "streams/format/checks.h"

void xg_code_factorization(xg_codec *codec, xg_step *step) {
#define AS_CHOICE(identifier, ...) XG_LAPACK_##identifier,
  static const int routines[] = {XG_LAPACK_ROUTINES(AS_CHOICE)};
  xg_factorization *problem = step->kind == XG_STEP_CUSOLVER ? &step->cusolver : &step->lapack;
  XG_CODE_CHOICE(codec, problem->routine, routines);
  xg_code_bool(codec, &problem->is_complex);
  xg_code_bool(codec, &problem->is_double);
  xg_code_int64(codec, &problem->batch);
  xg_code_int64(codec, &problem->rows);
  xg_code_int64(codec, &problem->columns);
  xg_code_int64(codec, &problem->reflections);
  xg_code_bool(codec, &problem->has_vectors);
  xg_code_bool(codec, &problem->has_left_vectors);
}

xg_status xg_check_factorization(const xg_step *step) {
  const xg_factorization *problem = xg_factorization_of(step);
  XG_VALIDATE(
      xg_is_valid_factorization(problem) &&
          xg_lapack_routines[problem->routine].is_on_device == (step->kind == XG_STEP_CUSOLVER),
      "its library has no such factorization");
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_array_use use = xg_array_use_of(problem, i);
    int64_t bytes = xg_saturating_multiply(use.bytes, problem->batch);
    XG_TRY(use.is_written ? xg_check_written(step, i, bytes) : xg_check_holds(step, i, bytes));
  }
  return XG_OK;
}

void xg_print_factorization(xg_text *text, const xg_step *step) {
  const xg_factorization *problem = xg_factorization_of(step);
  xg_text_printf(text, " %s m=%" PRId64 " n=%" PRId64 " batch=%" PRId64 "%s%s",
                 xg_name_routine(problem).text, problem->rows, problem->columns, problem->batch,
                 problem->has_left_vectors ? " left-vectors" : "",
                 problem->has_vectors ? " vectors" : "");
}
