#include <math.h>
#include <string.h>
#include <zlib.h>

#include "core/files/file.h"
#include "streams/fixture.h"
#include "streams/format/saved.h"
#include "streams/format/validation.h"
#include "streams/reports/listing.h"

static const char source[] =
    "HloModule by_hand\n"
    "ENTRY main {\n"
    "  x = s32[4] parameter(0)\n"
    "  y = s32[4] parameter(1)\n"
    "  seven = s32[4] constant({7, 7, 7, 7})\n"
    "  product = s32[4] multiply(seven, y)\n"
    "  ROOT sum = s32[4] add(x, product)\n"
    "}\n";

typedef struct {
  char *bytes;
  size_t size;
} file;

static file encode(const xg_saved *saved) {
  xg_text text = {0};
  xg_saved_encode(saved, &text);
  file encoded = {xg_arena_copy(&test_arena, text.data, text.length + 1), text.length};
  xg_text_release(&text);
  return encoded;
}

static file encode_plan(const xg_plan *plan) {
  return encode(&(xg_saved){plan, source, strlen(source), "a\0b", 3});
}

// Makes the checksum right again, as a faulty writer would have.
static void seal(file encoded) {
  uint32_t checksum = (uint32_t)crc32_z(0, (uint8_t *)encoded.bytes + 12, encoded.size - 12);
  memcpy(encoded.bytes + 8, &checksum, sizeof checksum);
}

static const char *listing(const xg_plan *plan) {
  xg_text text = {0};
  xg_plan_print(&text, plan);
  const char *copied = xg_arena_copy(&test_arena, text.data, text.length + 1);
  xg_text_release(&text);
  return copied;
}

START_TEST(round_trips) {
  xg_plan *plan = make_plan_for_hopper();
  plan->modules[0].machine_code = "\177ELF\0code";
  plan->modules[0].machine_code_size = 9;
  plan->arguments[1].donation = plan->portable->arguments[1].donation = 0;
  plan->results[0].donation = plan->portable->results[0].donation = 1;
  bool shares_constants = _i;
  plan->portable->constant_bytes -= shares_constants ? 0 : VECTOR_BYTES;
  file encoded = encode_plan(plan);
  xg_saved saved;
  XG_ASSERT_OK(xg_saved_decode(&test_arena, encoded.bytes, encoded.size, &saved));
  ck_assert_str_eq(saved.source, source);
  ck_assert(saved.options_size == 3 && memcmp(saved.options, "a\0b", 3) == 0);
  ck_assert_str_eq(saved.plan->modules[0].ptx, plan->modules[0].ptx);
  ck_assert_mem_eq(saved.plan->modules[0].machine_code, "\177ELF\0code", 9);
  ck_assert(strcmp(listing(saved.plan), listing(plan)) == 0);
  ck_assert_int_eq(saved.plan->portable->constants == saved.plan->constants, shares_constants);
  file again = encode(&saved);
  ck_assert(again.size == encoded.size && memcmp(again.bytes, encoded.bytes, again.size) == 0);
}
END_TEST

// Each was written once, by the first release of its version, and is never written again.
static xg_saved decode_stored(int version, file *out_bytes) {
  xg_file stored;
  xg_saved saved;
  XG_ASSERT_OK(xg_file_open(
      xg_arena_printf(&test_arena, "tests/data/executables/every-step-%d.xge", version), SIZE_MAX,
      &stored));
  *out_bytes = (file){xg_arena_copy(&test_arena, stored.data, stored.size), stored.size};
  xg_file_close(&stored);
  ck_assert_int_eq(out_bytes->bytes[12], version);
  XG_ASSERT_OK(xg_saved_decode(&test_arena, out_bytes->bytes, out_bytes->size, &saved));
  ck_assert_str_eq(saved.source, source);
  return saved;
}

static bool are_same_files(file left, file right) {
  return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

// The file holds this plan, so nothing of it may be lost or differ from what is written today.
START_TEST(version_1_migrates_whole) {
  xg_saved saved = decode_stored(1, &(file){0});
  ck_assert(are_same_files(encode_plan(saved.plan), encode_plan(make_plan_of_everything())));
}
END_TEST

START_TEST(version_2_is_written_as_it_was) {
  file stored;
  xg_saved saved = decode_stored(2, &stored);
  ck_assert(are_same_files(encode(&saved), stored));
}
END_TEST

static const struct { int version, architecture; } stored_runs[] = {{1, 90}, {2, 90}, {2, 120}};

START_TEST(stored_files_still_run) {
  xg_saved saved = decode_stored(stored_runs[_i].version, &(file){0});
  open_device_as(DEFAULT_SETTING, stored_runs[_i].architecture);
  xg_program *program = load_plan(saved.plan);
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, 7);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(refuses_truncation_and_damage) {
  file encoded = encode_plan(make_plan(SEQUENCE(copy(argument(0), result(0)))));
  xg_saved saved;
  for (size_t size = 2; size < encoded.size; size++)
    XG_ASSERT_FAILS(xg_saved_decode(&test_arena, encoded.bytes, size, &saved), "truncated");
  XG_ASSERT_FAILS(xg_saved_decode(&test_arena, encoded.bytes, encoded.size + 1, &saved), "damaged");
  for (size_t i = 0; i < encoded.size; i++) {
    const char *cause = i < 8 ? "not a saved" : i >= 16 && i < 24 ? "its header says" : "checksum";
    encoded.bytes[i] ^= 0x10;
    XG_ASSERT_FAILS(xg_saved_decode(&test_arena, encoded.bytes, encoded.size, &saved), cause);
    encoded.bytes[i] ^= 0x10;
  }
  ck_assert(!xg_saved_recognize(source, strlen(source)) && !xg_saved_recognize("", 0));
}
END_TEST

START_TEST(a_newer_file_gives_only_its_source) {
  file encoded = encode_plan(make_plan((xg_sequence){0}));
  encoded.bytes[12] = XG_SAVED_VERSION + 1;
  seal(encoded);
  xg_saved saved;
  xg_status status = xg_saved_decode(&test_arena, encoded.bytes, encoded.size, &saved);
  ck_assert_int_eq(xg_status_cause(status), XG_CAUSE_UNSUPPORTED);
  XG_ASSERT_FAILS(status, "from a newer release");
  XG_ASSERT_OK(xg_saved_decode_source(&test_arena, encoded.bytes, encoded.size, &saved));
  ck_assert_str_eq(saved.source, source);
}
END_TEST

START_TEST(damage_behind_a_good_checksum_is_refused_or_harmless) {
  file encoded = encode_plan(make_plan_for_hopper());
  int refused = 0;
  for (size_t i = 24; i < encoded.size; i++) {
    xg_arena arena = {0};
    xg_saved saved;
    encoded.bytes[i] = (char)~encoded.bytes[i];
    seal(encoded);
    xg_status status = xg_saved_decode(&arena, encoded.bytes, encoded.size, &saved);
    refused += status != XG_OK;
    if (status)
      XG_ASSERT_FAILS(status, "damaged");
    else
      ck_assert(xg_plan_estimate(&arena, saved.plan).seconds >= 0);
    encoded.bytes[i] = (char)~encoded.bytes[i];
    xg_arena_release(&arena);
  }
  ck_assert_int_gt(refused, 1000);
}
END_TEST

static void assert_invalid(xg_sequence main, const char *fragment) {
  XG_ASSERT_FAILS(xg_plan_validate(make_plan(main)), fragment);
}

START_TEST(validates_steps) {
  xg_step good = copy(argument(0), result(0)), bad = good;
  XG_ASSERT_OK(xg_plan_validate(make_plan(SEQUENCE(good, copy(temporary(15), result(0))))));
  assert_invalid(SEQUENCE(good, copy(temporary(16), result(0))),
                 "step 1 (step): buffer 0 is out of range");
  assert_invalid(SEQUENCE(copy(argument(2), result(0))), "buffer 0 is out of range");
  assert_invalid(SEQUENCE(copy(argument(0), resized(result(0), 17))), "buffer 1 is out of range");
  assert_invalid(SEQUENCE(copy(argument(0), resized(result(0), 15))), "buffer 1 is too small");
  assert_invalid(SEQUENCE(copy(result(0), argument(0))), "read-only");
  assert_invalid(SEQUENCE(STEP(XG_STEP_GEMM, result(0))), "wrong buffers");
  assert_invalid(SEQUENCE(CONDITIONAL(resized(constant(0), 1), SEQUENCE(good))), "wrong buffers");
  assert_invalid(SEQUENCE(repeat(-1, SEQUENCE(good))), "negative");
  bad.cost.seconds = NAN;
  assert_invalid(SEQUENCE(bad), "cost");
  bad = add(argument(0), argument(1), result(0));
  bad.kernel = 2;
  assert_invalid(SEQUENCE(repeat(1, SEQUENCE(bad))), "there is no kernel 2");
}
END_TEST

START_TEST(saves_and_validates_factorizations) {
  xg_plan *plan = make_plan_of_factorizations();
  file encoded = encode_plan(plan);
  xg_saved saved;
  XG_ASSERT_OK(xg_saved_decode(&test_arena, encoded.bytes, encoded.size, &saved));
  ck_assert_str_eq(listing(saved.plan), listing(plan));
  ck_assert_ptr_nonnull(strstr(listing(plan), "cusolver sgeqrf m=2 n=2 batch=1"));
  xg_step *step = plan->main.steps;
  while (step->kind != XG_STEP_CUSOLVER) step++;
  step->cusolver.batch = INT64_MAX;
  XG_ASSERT_FAILS(xg_plan_validate(plan), "buffer 0 is too small");
  step->cusolver.routine = XG_LAPACK_EIG;
  XG_ASSERT_FAILS(xg_plan_validate(plan), "no such factorization");
}
END_TEST

START_TEST(validates_forks_and_joins) {
  xg_step aside = on(1, copy(argument(0), result(0)));
  XG_ASSERT_OK(xg_plan_validate(make_plan(SEQUENCE(record(0, 0), await(1, 0), aside, record(1, 1),
                                                   await(2, 1), record(2, 2), await(0, 2)))));
  assert_invalid(SEQUENCE(aside, record(1, 0), await(0, 0)), "stream 1 starts without waiting");
  assert_invalid(SEQUENCE(await(0, 0), record(0, 0)), "before it is recorded");
  assert_invalid(SEQUENCE(record(0, 0), await(0, 1)), "there is no event 1");
  assert_invalid(SEQUENCE(record(0, 0), await(1, 0), record(1, 1), aside, await(0, 1)),
                 "the end of stream 1 is never awaited");
}
END_TEST

START_TEST(limits_nesting) {
  xg_sequence nest = {0};
  for (int i = 0; i < XG_MAX_NESTING; i++) nest = SEQUENCE(repeat(1, nest));
  xg_saved saved;
  file encoded = encode_plan(make_plan(nest));
  XG_ASSERT_OK(xg_saved_decode(&test_arena, encoded.bytes, encoded.size, &saved));
  nest = SEQUENCE(repeat(1, nest));
  assert_invalid(nest, "200 deep");
  encoded = encode_plan(make_plan(nest));
  XG_ASSERT_FAILS(xg_saved_decode(&test_arena, encoded.bytes, encoded.size, &saved), "too deeply");
}
END_TEST

XG_TEST_SUITE(format, cases) {
  tcase_add_test(cases, saves_and_validates_factorizations);
  tcase_add_loop_test(cases, round_trips, 0, 2);
  tcase_add_test(cases, version_1_migrates_whole);
  tcase_add_loop_test(cases, stored_files_still_run, 0, XG_LENGTH(stored_runs));
  tcase_add_test(cases, version_2_is_written_as_it_was);
  tcase_add_test(cases, refuses_truncation_and_damage);
  tcase_add_test(cases, a_newer_file_gives_only_its_source);
  tcase_add_test(cases, damage_behind_a_good_checksum_is_refused_or_harmless);
  tcase_add_test(cases, validates_steps);
  tcase_add_test(cases, validates_forks_and_joins);
  tcase_add_test(cases, limits_nesting);
}
