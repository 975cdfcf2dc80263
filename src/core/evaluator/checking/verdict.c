// Whether rounding explains the differences between two lists of results.
//
// An element that is more than a few last places off is a suspect. The second reference
// (perturbation.c) is then evaluated again and again, and clears a suspect once it has strayed from
// the plain reference by a fair part of the suspect's error. So each element's limit comes from how
// it was computed, and from no other element. The limits never depend on the results under test.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/evaluator/checking/perturbation.h"
#include "core/evaluator/view.h"

// An error may be so many times the farthest that the second reference has strayed. Its noise is
// twice a 16-bit rounding's or more, so one evaluation clears most right elements.
static const double spread_margin = 3;
// The worst case for a right element is a near tie, which an evaluation tips half of the time. So
// suspects should halve with each one, and are wrong when they are this many halvings behind.
enum { PATIENCE = 14 };
enum { MOST_REPORTED = 10 };

typedef struct {
  int64_t offset;
  xg_element center;  // The first finite value that either reference gave.
  double spread;      // The farthest from it that one has been since.
  unsigned seen;      // A bit for each xg_finiteness that they gave.
} suspect;

typedef struct {
  const xg_literal *actual, *expected;
  suspect *suspects;
  int64_t suspect_count, cleared_count;
} result_pair;

// What any f32 or f64 result may be off by, even an exact one, such as a power of a whole number.
static double last_places(xg_type type, xg_element value) {
  xg_type part = xg_component_type(type);
  if (part != XG_F32 && part != XG_F64) return 0;
  double unit = part == XG_F32 ? 0x1p-23 : 0x1p-52, size = xg_element_magnitude(type, value);
  return isfinite(size) ? 4 * unit * size : 0;
}

static double error_at(const result_pair *result, int64_t offset) {
  return xg_element_distance(result->expected->shape->type, xg_element_load(result->actual, offset),
                             xg_element_load(result->expected, offset));
}

static bool is_suspect(const result_pair *result, int64_t offset) {
  double error = error_at(result, offset);
  return error > 0 && error > last_places(result->expected->shape->type,
                                          xg_element_load(result->expected, offset));
}

static xg_status find_suspects(xg_arena *arena, result_pair *result) {
  size_t bytes = (size_t)xg_shape_bytes(result->expected->shape);
  if (bytes == 0 || memcmp(result->actual->data, result->expected->data, bytes) == 0) return XG_OK;
  int64_t count = xg_element_count(result->expected->shape), found = 0;
  for (int64_t i = 0; i < count; i++) found += is_suspect(result, i);
  if (found == 0) return XG_OK;
  XG_TRY(xg_allocate_items(arena, found, sizeof(suspect), (void *)&result->suspects));
  for (int64_t i = 0; i < count; i++)
    if (is_suspect(result, i)) result->suspects[result->suspect_count++].offset = i;
  return XG_OK;
}

static void observe(suspect *element, xg_type type, xg_element value) {
  xg_finiteness kind = xg_finiteness_of(type, value);
  if (kind == XG_FINITE && !(element->seen & 1U << XG_FINITE)) element->center = value;
  if (kind == XG_FINITE)
    element->spread = fmax(element->spread, xg_element_distance(type, value, element->center));
  element->seen |= 1U << kind;
}

// An integer has no error of its own. It only follows a float, as an argmax does.
static double allowance(const suspect *element, xg_type type) {
  if (!xg_is_inexact(type)) return element->spread;
  return spread_margin * element->spread + last_places(type, element->center);
}

static bool is_plausible(const suspect *element, xg_type type, xg_element value) {
  xg_finiteness kind = xg_finiteness_of(type, value);
  return (element->seen & 1U << kind) &&
         (kind != XG_FINITE ||
          xg_element_distance(type, value, element->center) <= allowance(element, type));
}

static bool is_cleared(const result_pair *result, const suspect *element) {
  xg_type type = result->expected->shape->type;
  double error = error_at(result, element->offset);
  if (isfinite(error)) return error <= allowance(element, type);
  return is_plausible(element, type, xg_element_load(result->actual, element->offset)) &&
         is_plausible(element, type, xg_element_load(result->expected, element->offset));
}

// Returns how many suspects are left.
static int64_t clear_suspects(result_pair *results, xg_literal_vector references) {
  int64_t total = 0;
  for (int i = 0; i < references.count; i++) {
    result_pair *result = &results[i];
    int64_t left = 0;
    for (int64_t k = 0; k < result->suspect_count; k++) {
      suspect element = result->suspects[k];
      observe(&element, result->expected->shape->type,
              xg_element_load(&references.items[i], element.offset));
      if (!is_cleared(result, &element)) result->suspects[left++] = element;
    }
    result->cleared_count += result->suspect_count - left;
    total += result->suspect_count = left;
  }
  return total;
}

static xg_status examine_suspects(xg_arena *arena, const xg_checked_run *run, result_pair *results,
                                  int count, int *out_evaluations) {
  int64_t first_count = 0;
  for (int i = 0; i < count; i++) {
    XG_TRY(find_suspects(arena, &results[i]));
    first_count += results[i].suspect_count;
  }
  if (first_count == 0) return XG_OK;
  xg_perturbation second;
  xg_literal_vector reference = {0};
  XG_TRY(xg_perturbation_begin(arena, run, &second, &reference));
  int64_t left = clear_suspects(results, reference);
  while (left > 0 && ldexp((double)left, second.evaluations - PATIENCE) <= (double)first_count) {
    xg_arena scratch = {0};
    xg_literal_vector perturbed = {0};
    xg_status status = xg_evaluate_perturbed(&scratch, &second, &perturbed);
    if (!status) left = clear_suspects(results, perturbed);
    xg_arena_release(&scratch);
    XG_TRY(status);
  }
  *out_evaluations = second.evaluations;
  return XG_OK;
}

// ---- Reports

// One line for each result, up to a limit.
typedef struct {
  xg_text *text;
  int count;
} listing;

XG_PRINTF(2, 3) static void add_line(listing *lines, const char *format, ...) {
  if (lines->count++ >= MOST_REPORTED) return;
  va_list arguments;
  va_start(arguments, format);
  xg_text_vprintf(lines->text, format, arguments);
  va_end(arguments);
  xg_text_append(lines->text, "\n");
}

static void end_listing(const listing *lines) {
  if (lines->count > MOST_REPORTED)
    xg_text_printf(lines->text, "and %d more\n", lines->count - MOST_REPORTED);
}

static void report_worst_suspect(listing *differences, const result_pair *result, int index) {
  xg_type type = result->expected->shape->type;
  const suspect *worst = result->suspects;
  double worst_excess = 0;
  for (int64_t i = 0; i < result->suspect_count; i++) {
    const suspect *element = &result->suspects[i];
    double excess = error_at(result, element->offset) / allowance(element, type);
    if (excess <= worst_excess) continue;
    worst_excess = excess;
    worst = element;
  }
  xg_text line = {0};
  xg_describe_difference(&line, result->actual, result->expected, result->suspect_count,
                         worst->offset);
  if (xg_is_inexact(type) && isfinite(error_at(result, worst->offset)))
    xg_text_printf(&line, " (rounding explains %.3g)", allowance(worst, type));
  add_line(differences, "result %d: %s", index, line.data);
  xg_text_release(&line);
}

// How many elements are off by more than a tenth of the result's mean magnitude.
static int64_t count_large_errors(const result_pair *result) {
  xg_type type = result->expected->shape->type;
  int64_t count = xg_element_count(result->expected->shape), large = 0;
  double mean = 0;
  for (int64_t i = 0; i < count; i++) {
    double size = xg_element_magnitude(type, xg_element_load(result->expected, i));
    if (isfinite(size)) mean += size / (double)count;
  }
  for (int64_t i = 0; i < count; i++) large += error_at(result, i) > mean / 10;
  return large;
}

// Where rounding explains large errors in many elements, a fault would pass as well.
static void warn_if_sensitive(listing *warnings, const result_pair *result, int index) {
  int64_t count = xg_element_count(result->expected->shape);
  if (!xg_is_inexact(result->expected->shape->type))
    add_line(warnings,
             "warning: near ties change %" PRId64 " of the %" PRId64 " elements of result %d",
             result->cleared_count, count, index);
  else if (count_large_errors(result) > count / 10)
    add_line(warnings,
             "warning: rounding alone changes result %d by over 10%%, so its match says little",
             index);
}

static void warn_if_not_numbers(listing *warnings, const xg_literal *result, int index) {
  int64_t count = xg_element_count(result->shape), nans = 0, finite = 0;
  if (!xg_is_inexact(result->shape->type) || count == 0) return;
  for (int64_t i = 0; i < count; i++) {
    xg_finiteness kind = xg_finiteness_of(result->shape->type, xg_element_load(result, i));
    nans += kind == XG_NOT_A_NUMBER;
    finite += kind == XG_FINITE;
  }
  const char *state = nans == count      ? "all NaN"
                      : 2 * nans > count ? "mostly NaN"
                      : finite == 0      ? "nowhere finite"
                                         : NULL;
  if (state) add_line(warnings, "warning: result %d is %s, so its match says little", index, state);
}

// ---- The three ways to judge

typedef struct {
  xg_arena arena;
  const xg_checked_run *run;
  xg_literal_vector actual, expected;
  listing differences, warnings;
} comparison;

static xg_status judge_by_second_reference(comparison *self) {
  int count = self->actual.count, evaluations = 0;
  result_pair *results = XG_NEW_ARRAY(&self->arena, result_pair, count);
  for (int i = 0; i < count; i++)
    results[i] =
        (result_pair){.actual = &self->actual.items[i], .expected = &self->expected.items[i]};
  XG_TRY(examine_suspects(&self->arena, self->run, results, count, &evaluations));
  int64_t cleared = 0, elements = 0;
  for (int i = 0; i < count; i++) {
    if (results[i].suspect_count) report_worst_suspect(&self->differences, &results[i], i);
    cleared += results[i].cleared_count;
    elements += xg_element_count(results[i].expected->shape);
  }
  if (self->differences.count || cleared == 0) return XG_OK;
  xg_text_printf(self->warnings.text,
                 "that rests on a second reference for %" PRId64 " of %" PRId64
                 " elements: %d evaluation%s with perturbed roundings\n",
                 cleared, elements, evaluations, evaluations == 1 ? "" : "s");
  for (int i = 0; i < count; i++)
    if (results[i].cleared_count) warn_if_sensitive(&self->warnings, &results[i], i);
  return XG_OK;
}

static void judge_by_tolerance(comparison *self, int index, xg_tolerance tolerance) {
  xg_text line = {0};
  if (!xg_literals_agree(&self->actual.items[index], &self->expected.items[index], tolerance,
                         &line))
    add_line(&self->differences, "result %d: %s", index, line.data);
  xg_text_release(&line);
}

// Rounding errors add up through a module, so it is allowed several times its narrowest type's
// tolerance. That of a type narrower than f32 is loose already, and needs less of a margin.
static void judge_by_types(comparison *self, const char *reason) {
  const double wide_type_margin = 10, narrow_type_margin = 2.5;
  const xg_module *module = self->run->module;
  const double *tolerances = xg_result_tolerances(&self->arena, module, self->run->allows_tf32);
  xg_shape_vector shapes = {0};
  xg_flatten_to_arrays(&self->arena, module->entry->root->shape, &shapes);
  for (int i = 0; i < self->actual.count; i++) {
    double own = i < shapes.count ? tolerances[i] : 0;
    double margin = own <= xg_type_tolerance(XG_F32) ? wide_type_margin : narrow_type_margin;
    judge_by_tolerance(self, i, (xg_tolerance){.least = margin * own});
  }
  xg_text_printf(self->warnings.text,
                 "the limits are only those of each result's narrowest type: %s\n", reason);
}

static bool are_results_of_module(comparison *self) {
  xg_shape_vector shapes = {0};
  xg_flatten_to_arrays(&self->arena, self->run->module->entry->root->shape, &shapes);
  bool matches = shapes.count == self->actual.count;
  for (int i = 0; matches && i < shapes.count; i++)
    matches = xg_shape_equal(shapes.items[i], self->actual.items[i].shape) &&
              xg_shape_equal(shapes.items[i], self->expected.items[i].shape);
  return matches;
}

static void judge(comparison *self) {
  if (self->run->tolerance) {
    for (int i = 0; i < self->actual.count; i++) judge_by_tolerance(self, i, *self->run->tolerance);
  } else if (!are_results_of_module(self)) {
    judge_by_types(self, "the arrays are not the module's results");
  } else if (!self->run->arguments) {
    judge_by_types(self, "the reference evaluator was not run");
  } else {
    xg_status status = judge_by_second_reference(self);
    if (status) judge_by_types(self, xg_status_message(status));
    xg_status_free(status);
  }
}

xg_verdict xg_judge_results(const xg_checked_run *run, xg_literal_vector actual,
                            xg_literal_vector expected) {
  assert(actual.count == expected.count);
  xg_verdict verdict = {0};
  comparison self = {.run = run,
                     .actual = actual,
                     .expected = expected,
                     .differences.text = &verdict.differences,
                     .warnings.text = &verdict.remarks};
  judge(&self);
  for (int i = 0; i < actual.count && !self.differences.count; i++)
    warn_if_not_numbers(&self.warnings, &actual.items[i], i);
  end_listing(&self.differences);
  end_listing(&self.warnings);
  xg_arena_release(&self.arena);
  return verdict;
}

void xg_verdict_release(xg_verdict *verdict) {
  xg_text_release(&verdict->differences);
  xg_text_release(&verdict->remarks);
}
