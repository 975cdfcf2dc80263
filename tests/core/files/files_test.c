#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files/arrays.h"
#include "core/files/file.h"
#include "support/reference.h"

static const char *folder;

static const char *path_of(const char *name) {
  return xg_arena_printf(&test_arena, "%s/%s", folder, name);
}

static void make_folder(void) {
  folder = mkdtemp(xg_arena_printf(&test_arena, "/tmp/xla-gpu-files-XXXXXX"));
  ck_assert_ptr_nonnull(folder);
}

// Returns how many files it held.
static int remove_folder(void) {
  int count = 0;
  DIR *listing = opendir(folder);
  ck_assert_ptr_nonnull(listing);
  for (const struct dirent *entry; (entry = readdir(listing));)
    count += unlink(path_of(entry->d_name)) == 0;
  closedir(listing);
  rmdir(folder);
  return count;
}

// Terminated, and writable.
static char *read_whole(const char *path, size_t *out_size) {
  xg_file file;
  XG_ASSERT_OK(xg_file_open(path, SIZE_MAX, &file));
  char *contents = memcpy(xg_arena_allocate(&test_arena, file.size + 1), file.data, file.size);
  if (out_size) *out_size = file.size;
  xg_file_close(&file);
  return contents;
}

static char *read_sample(const char *name, size_t *out_size) {
  return read_whole(xg_arena_printf(&test_arena, "tests/data/arrays/%s", name), out_size);
}

static xg_stored_array_vector arrays_in(const char *contents, size_t size) {
  xg_stored_array_vector arrays = {0};
  XG_ASSERT_OK(xg_read_arrays(&test_arena, contents, size, &arrays));
  return arrays;
}

// Each array counts from 0 to 23. A second one is bf16.
static const struct {
  const char *file, *first_name;
  xg_type type;
  int count;
} samples[] = {
    {"plain.npy", "", XG_F32, 1},           {"fortran.npy", "", XG_S16, 1},
    {"big_endian.npy", "", XG_C64, 1},      {"stored.npz", "arr_0", XG_F64, 2},
    {"compressed.npz", "arr_0", XG_F64, 2}, {"weights.safetensors", "weight", XG_F32, 2},
};

START_TEST(reads_other_writers_files) {
  size_t size = 0;
  const char *contents = read_sample(samples[_i].file, &size);
  xg_stored_array_vector arrays = arrays_in(contents, size);
  ck_assert_int_eq(arrays.count, samples[_i].count);
  ck_assert_str_eq(arrays.items[0].name, samples[_i].first_name);
  for (int i = 0; i < arrays.count; i++) {
    const xg_shape *shape =
        xg_array_shape(&test_arena, i ? XG_BF16 : samples[_i].type, XG_LIST(2, 3, 4));
    xg_literal literal;
    XG_ASSERT_OK(xg_stored_array_as(&test_arena, &arrays.items[i], shape, &literal));
    for (int j = 0; j < 24; j++) ck_assert_int_eq(xg_literal_get_integer(&literal, j), j);
  }
}
END_TEST

START_TEST(refuses_every_truncation) {
  size_t size = 0;
  const char *contents = read_sample(samples[_i].file, &size);
  while (--size > 8) {
    xg_stored_array_vector arrays = {0};
    XG_ASSERT_FAILS(
        xg_read_arrays(&test_arena, xg_arena_copy(&test_arena, contents, size), size, &arrays),
        "truncated");
  }
}
END_TEST

static const struct {
  const char *file, *before, *after, *message;
} damage[] = {
    {"plain.npy", "NUMPY", "NUMBY", "not a .npy, .npz or .safetensors file"},
    {"plain.npy", "<f4", "<U4", "type 'U4' is not supported"},
    {"plain.npy", "'<f4", "[<f4", "structured"},
    {"plain.npy", "(2, 3", "(2,-3", "negative"},
    {"plain.npy", "(2, 3", "(1, 3", "f32[1,3,4] takes 48 bytes, but there are 96"},
    {"plain.npy", "(2, 3", "(2, x", "malformed"},
    {"stored.npz", ">f8", "<f8", "arr_0.npy: its checksum does not match"},
    {"weights.safetensors", "BF16", "BF17", "bias: the type 'BF17' is not supported"},
    {"weights.safetensors", "[96, 144]", "[90, 138]", "overlap"},
};

START_TEST(refuses_damage) {
  size_t size = 0, length = strlen(damage[_i].before);
  char *contents = read_sample(damage[_i].file, &size);
  char *found = memmem(contents, size, damage[_i].before, length);
  ck_assert_ptr_nonnull(found);
  memcpy(found, damage[_i].after, length);
  xg_stored_array_vector arrays = {0};
  XG_ASSERT_FAILS(xg_read_arrays(&test_arena, contents, size, &arrays), damage[_i].message);
}
END_TEST

START_TEST(does_not_copy_safetensors) {
  size_t size = 0;
  const char *contents = read_sample("weights.safetensors", &size);
  ck_assert_ptr_eq(arrays_in(contents, size).items[1].literal.data, contents + size - 48);
}
END_TEST

START_TEST(a_mismatch_gives_both_shapes) {
  size_t size = 0;
  const char *contents = read_sample("stored.npz", &size);
  const xg_stored_array *arrays = arrays_in(contents, size).items;
  xg_literal literal;
  XG_ASSERT_FAILS(xg_stored_array_as(&test_arena, &arrays[0],
                                     xg_array_shape(&test_arena, XG_F64, XG_LIST(24)), &literal),
                  "expected f64[24], but the file has f64[2,3,4]");
  XG_ASSERT_FAILS(
      xg_stored_array_as(&test_arena, &arrays[1],
                         xg_array_shape(&test_arena, XG_F16, XG_LIST(2, 3, 4)), &literal),
      "expected f16[2,3,4], but the file has V2[2,3,4]");
}
END_TEST

static const struct {
  const char *stored;
  xg_type wanted;
  const char *outcome;  // The last element, or the error.
} narrowings[] = {
    {"f64[2] constant({inf, 0.1})", XG_F32, "element [1] is 0.100000001"},
    {"f64[2] constant({nan, 1e39})", XG_F32,
     "element [1] is 9.9999999999999994e+38, which does not fit f32"},
    {"c128[1] constant({(1, 0.5)})", XG_C64, "element [0] is 1+0.5i"},
    {"s64[2] constant({2147483647, -2147483648})", XG_S32, "element [1] is -2147483648"},
    {"s64[1,2] constant({{0, 2147483648}})", XG_S32,
     "element [0,1] is 2147483648, which does not fit s32"},
    {"s64[1] constant({4294967295})", XG_U32, "element [0] is 4294967295"},
    {"s64[1] constant({-1})", XG_U32, "element [0] is -1, which does not fit u32"},
    {"u64[1] constant({18446744073709551615})", XG_S32,
     "element [0] is 18446744073709551615, which does not fit s32"},
    {"s64[1] constant({1})", XG_F32, "expected f32[1], but the file has s64[1]"},
    {"f64[1] constant({1})", XG_S32, "expected s32[1], but the file has f64[1]"},
    {"c128[1] constant({(1, 0)})", XG_F32, "expected f32[1], but the file has c128[1]"},
};

START_TEST(wide_types_are_narrowed_if_they_fit) {
  const char *text = xg_arena_printf(&test_arena, "x = %s", narrowings[_i].stored);
  xg_stored_array array = {.literal = evaluate_text(text, 0).items[0]};
  const xg_shape *shape =
      xg_shape_with_type(&test_arena, array.literal.shape, narrowings[_i].wanted);
  xg_literal literal;
  xg_status status = xg_stored_array_as(&test_arena, &array, shape, &literal);
  xg_text outcome = {0};
  xg_text_append(&outcome, xg_status_message(status));
  if (!status) xg_describe_element(&outcome, &literal, xg_element_count(shape) - 1);
  ck_assert_str_eq(outcome.data, narrowings[_i].outcome);
  xg_text_release(&outcome);
  xg_status_free(status);
}
END_TEST

START_TEST(every_type_survives_a_file) {
  xg_literal written[XG_TOKEN + 1];
  for (xg_type type = 0; type <= XG_TOKEN; type++) {
    xg_list sizes = {type == XG_TOKEN ? 0 : (int)type % 3, (const int64_t[]){3, type % 4}};
    XG_ASSERT_OK(
        xg_literal_allocate(&test_arena, xg_array_shape(&test_arena, type, sizes), &written[type]));
    if (xg_shape_bytes(written[type].shape) > 0) xg_literal_set_integer(&written[type], 0, 1);
  }
  make_folder();
  XG_ASSERT_OK(xg_write_npz(path_of("all.npz"), XG_LENGTH(written), written));
  XG_ASSERT_OK(xg_write_npz(path_of("none.npz"), 0, NULL));
  XG_ASSERT_OK(xg_write_npy(path_of("one.npy"), written[XG_S32]));
  xg_stored_array_vector arrays = {0};
  for (int i = 0; i < 3; i++) {
    size_t size = 0;
    const char *contents =
        read_whole(path_of((const char *[]){"all.npz", "none.npz", "one.npy"}[i]), &size);
    XG_ASSERT_OK(xg_read_arrays(&test_arena, contents, size, &arrays));
  }
  ck_assert_int_eq(arrays.count, XG_LENGTH(written) + 1);
  for (int i = 0; i < arrays.count; i++) {
    xg_literal expected = written[i < XG_LENGTH(written) ? i : XG_S32], literal;
    XG_ASSERT_OK(xg_stored_array_as(&test_arena, &arrays.items[i], expected.shape, &literal));
    ck_assert(memcmp(literal.data, expected.data, (size_t)xg_shape_bytes(expected.shape)) == 0);
  }
  ck_assert_int_eq(remove_folder(), 3);
}
END_TEST

START_TEST(a_failed_write_leaves_the_old_file) {
  make_folder();
  XG_ASSERT_OK(xg_file_replace(path_of("out"), "old", 3));
  xg_output_file *file = NULL;
  XG_ASSERT_OK(xg_output_file_open(path_of("out"), &file));
  xg_output_file_write(file, "new", 3);
  ck_assert_str_eq(read_whole(path_of("out"), NULL), "old");
  xg_output_file_abandon(file);

  struct rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
  xg_status status = xg_file_replace(path_of("out"), "too long", 8);
  setrlimit(RLIMIT_FSIZE, &usual);
  XG_ASSERT_FAILS(status, "/out: File too large");
  ck_assert_str_eq(read_whole(path_of("out"), NULL), "old");
  XG_ASSERT_FAILS(xg_file_replace(path_of("absent/out"), "", 0), "absent/out: No such file");
  XG_ASSERT_FAILS(xg_file_replace(folder, "", 0), "Is a directory");
  ck_assert_int_eq(remove_folder(), 1);
}
END_TEST

START_TEST(replacing_keeps_links_and_permissions) {
  make_folder();
  ck_assert_int_eq(symlink("target", path_of("link")), 0);
  XG_ASSERT_OK(xg_file_replace(path_of("link"), "first", 5));
  ck_assert_int_eq(chmod(path_of("target"), 0640), 0);
  XG_ASSERT_OK(xg_file_replace(path_of("link"), "second", 6));
  ck_assert_str_eq(read_whole(path_of("target"), NULL), "second");
  struct stat facts;
  ck_assert(stat(path_of("target"), &facts) == 0 && (facts.st_mode & 0777) == 0640);
  ck_assert_int_eq(remove_folder(), 2);
}
END_TEST

START_TEST(pipes_and_descriptors_are_written_through) {
  make_folder();
  ck_assert_int_eq(mkfifo(path_of("fifo"), 0600), 0);
  int reader = open(path_of("fifo"), O_RDONLY | O_NONBLOCK);
  XG_ASSERT_OK(xg_file_replace(path_of("fifo"), "piped", 5));
  char received[8] = {0};
  ck_assert_int_eq(read(reader, received, sizeof received), 5);
  close(reader);

  int log = open(path_of("log"), O_WRONLY | O_CREAT, 0600);
  for (int i = 0; i < 2; i++)
    XG_ASSERT_OK(xg_file_replace(xg_arena_printf(&test_arena, "/dev/fd/%d", log), "ab", 2));
  close(log);
  ck_assert_str_eq(read_whole(path_of("log"), NULL), "abab");
  ck_assert_int_eq(remove_folder(), 2);
}
END_TEST

START_TEST(reading_names_the_cause) {
  xg_file file;
  XG_ASSERT_FAILS(xg_file_open("tests/absent", SIZE_MAX, &file), "tests/absent: No such file");
  XG_ASSERT_FAILS(xg_file_open("tests", SIZE_MAX, &file), "tests: Is a directory");
  XG_ASSERT_FAILS(xg_file_open("Makefile", 10, &file), "size limit of 10 bytes");
  XG_ASSERT_FAILS(xg_file_open("/dev/zero", 1 << 20, &file), "size limit");
}
END_TEST

XG_TEST_SUITE(files, cases) {
  tcase_add_loop_test(cases, reads_other_writers_files, 0, XG_LENGTH(samples));
  tcase_add_loop_test(cases, refuses_every_truncation, 0, XG_LENGTH(samples));
  tcase_add_loop_test(cases, refuses_damage, 0, XG_LENGTH(damage));
  tcase_add_test(cases, does_not_copy_safetensors);
  tcase_add_test(cases, a_mismatch_gives_both_shapes);
  tcase_add_loop_test(cases, wide_types_are_narrowed_if_they_fit, 0, XG_LENGTH(narrowings));
  tcase_add_test(cases, every_type_survives_a_file);
  tcase_add_test(cases, a_failed_write_leaves_the_old_file);
  tcase_add_test(cases, replacing_keeps_links_and_permissions);
  tcase_add_test(cases, pipes_and_descriptors_are_written_through);
  tcase_add_test(cases, reading_names_the_cause);
}
