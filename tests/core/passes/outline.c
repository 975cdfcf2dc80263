#include "core/passes/outline.h"

#include <math.h>

#include "core/base/random.h"
#include "core/passes/pass.h"
#include "core/passes/toolkit.h"

// Small integers keep sums exact in any order.
static void plant_special_values(xg_literal_vector arguments) {
  static const double specials[] = {0.0, -0.0, -0.0, -0.0, 1, -2, 3, 4, INFINITY, -INFINITY, NAN};
  xg_random random = {1};
  for (int i = 0; i < arguments.count; i++) {
    const xg_literal *argument = &arguments.items[i];
    if (!xg_is_float(argument->shape->type)) continue;
    for (int64_t j = 0; j < xg_element_count(argument->shape); j++)
      xg_literal_set_double(argument, j, specials[xg_random_below(&random, XG_LENGTH(specials))]);
  }
}

static void assert_identical(xg_literal_vector actual, xg_literal_vector expected,
                             const char *text) {
  for (int i = 0; i < expected.count; i++) {
    for (int64_t j = 0; j < xg_element_count(expected.items[i].shape); j++) {
      double got = xg_literal_get_double(&actual.items[i], j);
      double wanted = xg_literal_get_double(&expected.items[i], j);
      if (isnan(wanted) ? !isnan(got) : got != wanted || !signbit(got) != !signbit(wanted))
        ck_abort_msg("result %d, element %lld: %g, not %g\n%.3000s", i, (long long)j, got, wanted,
                     text);
    }
  }
}

xg_module *optimize_and_check(const char *text, bool is_exact) {
  const xg_module *original = parse_text(text);
  xg_module *module = xg_module_clone(&test_arena, original);
  XG_ASSERT_OK(xg_run_passes(module, xg_core_pipeline, NULL, NULL));
  xg_literal_vector arguments = random_arguments(original, 1);
  assert_only_rounding_differs(evaluate_module(module, arguments),
                               evaluate_module(original, arguments),
                               (xg_checked_run){.module = original, .arguments = &arguments}, text);
  if (!is_exact) return module;
  plant_special_values(arguments);
  assert_identical(evaluate_module(module, arguments), evaluate_module(original, arguments), text);
  return module;
}

static void describe(xg_text *text, const xg_instruction *instruction) {
  if (xg_splat_of(instruction)) {
    xg_text_printf(text, "%g", xg_literal_get_double(xg_splat_of(instruction), 0));
  } else if (instruction->opcode == XG_OPCODE_PARAMETER) {
    xg_text_append(text, instruction->name);
  } else if (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT) {
    describe(text, instruction->operands[0]);
    xg_text_printf(text, ".%d", (int)instruction->attributes.number);
  } else {
    if (instruction->opcode != XG_OPCODE_TUPLE)
      xg_text_append(text, xg_opcode_name(instruction->opcode));
    for (int i = 0; i < instruction->operand_count; i++) {
      xg_text_append(text, i == 0 ? "(" : ", ");
      describe(text, instruction->operands[i]);
    }
    if (instruction->operand_count > 0) xg_text_append(text, ")");
  }
}

const char *outline(const xg_computation *computation) {
  xg_text text = {0};
  for (int i = 0; i < xg_output_count(computation); i++) {
    if (i > 0) xg_text_append(&text, "; ");
    describe(&text, xg_output(computation, i));
  }
  const char *copy = xg_arena_printf(&test_arena, "%s", xg_text_string(&text));
  xg_text_release(&text);
  return copy;
}

const xg_instruction *find_opcode(const xg_computation *computation, xg_opcode opcode) {
  XG_EACH(instruction, computation) {
    if (instruction->opcode == opcode) return instruction;
  }
  return NULL;
}
