// The page that --report writes, and the data that it draws.
#include <string.h>

#include "core/files/json.h"
#include "support/scratch.h"

// Markup, a comment, a control code, a broken UTF-8 character and a good one.
#define HOSTILE "</script><img src=x><!-- & \x01 \xed\xa0\x80 \xc3\xa9"
// Broken bytes are read as Latin-1.
#define HOSTILE_AS_READ "</script><img src=x><!-- & \x01 \xc3\xad\xc2\xa0\xc2\x80 \xc3\xa9"

static const char module[] =
    "x = f32[256,256] parameter(0) e = tanh(negate(x)), metadata={op_name=\"" HOSTILE
    "\"}\n"
    "d = f32[256,256] dot(e, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}, "
    "operand_precision={highest,highest}";

static const char *page;
static const xg_json *data;

static void write_page(void) {
  static const char opening[] = "<script id=\"data\" type=\"application/json\">";
  write_scratch("<b>.hlo", module, strlen(module));
  // NOLINTNEXTLINE(cert-env33-c): the paths are the test's own.
  ck_assert_int_eq(system(xg_arena_printf(&test_arena, "'%s' '%s' --device=sim --report='%s' >'%s'",
                                          build_product("xla-gpu-run"), scratch_path("<b>.hlo"),
                                          scratch_path("page.html"), scratch_path("printed"))),
                   0);
  page = read_whole_file(scratch_path("page.html"), NULL);
  const char *start = strstr(page, opening);
  ck_assert_ptr_nonnull(start);
  start += strlen(opening);
  XG_ASSERT_OK(xg_json_parse(&test_arena, start, strstr(start, "</script>") - start, &data));
}

static const char *string_of(const xg_json *object, const char *key) {
  return xg_json_string(xg_json_member(object, key), "");
}

static const xg_json *default_strategy(void) {
  const xg_json *strategies = xg_json_member(data, "strategies");
  ck_assert_int_eq(xg_json_count(strategies), 4);
  return &strategies->items[3];
}

// An instruction is [opcode, name, shape, bytes, operands, facts].
static const xg_json *facts_of(const char *opcode) {
  const xg_json *computations =
      xg_json_member(xg_json_member(default_strategy(), "graph"), "computations");
  for (int i = 0; i < xg_json_count(computations); i++) {
    const xg_json *instructions = xg_json_member(&computations->items[i], "instructions");
    for (int j = 0; j < xg_json_count(instructions); j++)
      if (strcmp(instructions->items[j].items[0].text, opcode) == 0)
        return &instructions->items[j].items[5];
  }
  ck_abort_msg("the graph has no %s", opcode);
}

START_TEST(a_users_text_stays_text) {
  ck_assert_ptr_null(strstr(page, "<img"));
  ck_assert_ptr_null(strstr(page, "<!--"));
  ck_assert_ptr_null(strstr(page, "<b>"));
  ck_assert_str_eq(string_of(data, "file"), "<b>.hlo");
  ck_assert_str_eq(string_of(xg_json_member(default_strategy(), "steps")->items, "source"),
                   HOSTILE_AS_READ);
  ck_assert_str_eq(string_of(facts_of("fusion"), "source"), HOSTILE_AS_READ);
}
END_TEST

// Its scripts make no markup from strings, and it neither names nor may fetch anything else.
START_TEST(the_page_stands_alone) {
  static const char *const forbidden[] = {
      "innerHTML", "insertAdjacentHTML", "<link", "<script src", "@import", "url(", "fetch(",
      "https:"};
  for (int i = 0; i < XG_LENGTH(forbidden); i++)
    ck_assert_msg(!strstr(page, forbidden[i]), "the page holds %s", forbidden[i]);
  ck_assert_ptr_nonnull(strstr(page, "default-src 'none'"));
}
END_TEST

START_TEST(it_says_why_an_array_stays_in_memory) {
  ck_assert_ptr_nonnull(strstr(string_of(facts_of("tanh"), "remark"), "library call"));
  ck_assert_str_eq(string_of(facts_of("negate"), "remark"), "");
  ck_assert_str_eq(string_of(facts_of("fusion"), "family"), "loop");
}
END_TEST

START_TEST(the_simulators_times_are_estimates) {
  const xg_json *kernel = xg_json_member(default_strategy(), "steps")->items;
  ck_assert_ptr_null(strstr(strstr(page, "\"strategies\": ["), "measured_ms"));
  ck_assert(xg_json_number(xg_json_member(kernel, "estimated_ms"), 0) > 0);
  ck_assert_int_eq(
      xg_json_integer(xg_json_member(xg_json_member(kernel, "simulator"), "sector_bytes"), 0),
      2 * 256 * 256 * 4);
}
END_TEST

XG_TEST_SUITE(report, cases) {
  tcase_add_checked_fixture(cases, write_page, NULL);
  tcase_add_test(cases, a_users_text_stays_text);
  tcase_add_test(cases, the_page_stands_alone);
  tcase_add_test(cases, it_says_why_an_array_stays_in_memory);
  tcase_add_test(cases, the_simulators_times_are_estimates);
}
