// Positions and masks often arrive as constant arrays, made by NumPy or by constant folding. A
// launch computes those from indices again, which saves their loads and lets it skip tiles.
#include <string.h>

#include "core/literal/literal.h"
#include "gpu/passes/attention/region.h"

typedef struct {
  int rank;  // Without dimensions of size one.
  int64_t sizes[2];
  int64_t start, step;  // A vector is a progression.
  // A matrix has one value on the diagonals from `first` to `last`, and another elsewhere.
  int64_t first, last;
  double inside, outside;
} pattern;

static bool match_progression(const xg_literal *literal, pattern *form) {
  if (literal->shape->type != XG_S32) return false;
  form->start = xg_literal_get_integer(literal, 0);
  form->step = xg_literal_get_integer(literal, 1) - form->start;
  for (int64_t i = 2; i < form->sizes[0]; i++)
    if (xg_literal_get_integer(literal, i) != form->start + i * form->step) return false;
  return true;
}

static bool have_same_bits(const xg_literal *literal, int64_t left, int64_t right, int64_t count) {
  int64_t bytes = xg_type_bytes(literal->shape->type);
  const char *data = literal->data;
  return memcmp(data + left * bytes, data + right * bytes, count * bytes) == 0;
}

// A diagonal is numbered by column minus row.
static int64_t start_of_diagonal(const pattern *form, int64_t diagonal) {
  return diagonal < 0 ? -diagonal * form->sizes[1] : diagonal;
}

// The first diagonal after this one that has another value, or the number past the last.
static int64_t end_of_run(const xg_literal *literal, const pattern *form, int64_t diagonal) {
  int64_t start = start_of_diagonal(form, diagonal);
  while (diagonal < form->sizes[1] &&
         have_same_bits(literal, start, start_of_diagonal(form, diagonal), 1))
    diagonal++;
  return diagonal;
}

static bool match_band(const xg_literal *literal, pattern *form) {
  xg_type type = literal->shape->type;
  int64_t rows = form->sizes[0], columns = form->sizes[1];
  if (type != XG_PRED && type != XG_S32 && !xg_is_score_type(type)) return false;
  for (int64_t row = 1; row < rows; row++)
    if (!have_same_bits(literal, (row - 1) * columns, row * columns + 1, columns - 1)) return false;
  int64_t corner = start_of_diagonal(form, 1 - rows);
  form->first = end_of_run(literal, form, 1 - rows);
  if (form->first == columns) return false;
  int64_t end = end_of_run(literal, form, form->first);
  form->last = end - 1;
  form->outside = xg_literal_get_double(literal, corner);
  form->inside = xg_literal_get_double(literal, start_of_diagonal(form, form->first));
  return end == columns || (end_of_run(literal, form, end) == columns &&
                            have_same_bits(literal, corner, start_of_diagonal(form, end), 1));
}

static bool match_pattern(const xg_instruction *constant, pattern *out_form) {
  *out_form = (pattern){0};
  if (xg_element_count(constant->shape) == 0) return false;
  for (int i = 0; i < constant->shape->rank; i++) {
    if (constant->shape->dimensions[i] == 1) continue;
    if (out_form->rank == 2) return false;
    out_form->sizes[out_form->rank++] = constant->shape->dimensions[i];
  }
  const xg_literal *literal = constant->attributes.literal;
  if (out_form->rank == 1) return match_progression(literal, out_form);
  return out_form->rank == 2 && match_band(literal, out_form);
}

bool xg_follows_from_indices(const xg_instruction *constant) {
  pattern form;
  return match_pattern(constant, &form);
}

static xg_instruction *build_progression(xg_computation *body, const pattern *form) {
  xg_instruction *value = xg_build_iota(body, XG_S32, XG_LIST(form->sizes[0]), 0);
  if (form->step != 1)
    value = xg_build_binary(body, XG_OPCODE_MULTIPLY, value,
                            xg_build_integer_like(body, value, form->step));
  if (form->start == 0) return value;
  return xg_build_binary(body, XG_OPCODE_ADD, value,
                         xg_build_integer_like(body, value, form->start));
}

static xg_instruction *build_band(xg_computation *body, const pattern *form, xg_type type) {
  xg_list sizes = {2, form->sizes};
  xg_instruction *row = xg_build_iota(body, XG_S32, sizes, 0);
  xg_instruction *diagonal =
      xg_build_binary(body, XG_OPCODE_SUBTRACT, xg_build_iota(body, XG_S32, sizes, 1), row);
  xg_instruction *is_inside =
      xg_build_compare(body, XG_GE, diagonal, xg_build_integer_like(body, row, form->first));
  if (form->last < form->sizes[1] - 1) {
    xg_instruction *limit = xg_build_integer_like(body, row, form->last);
    is_inside = xg_build_binary(body, XG_OPCODE_AND, is_inside,
                                xg_build_compare(body, XG_LE, diagonal, limit));
  }
  xg_instruction *inside = xg_build_fill(body, xg_build_scalar(body, type, form->inside), sizes);
  return xg_build_select(body, is_inside, inside,
                         xg_build_fill(body, xg_build_scalar(body, type, form->outside), sizes));
}

xg_instruction *xg_build_from_indices(xg_computation *body, const xg_instruction *constant) {
  pattern form;
  match_pattern(constant, &form);
  xg_instruction *value = form.rank == 1 ? build_progression(body, &form)
                                         : build_band(body, &form, xg_type_of(constant));
  return xg_build_reshape(body, value, xg_sizes_of(constant));
}
