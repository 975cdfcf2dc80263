#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/client.h"
#include "core/assembler/assembler.h"
#include "core/files/file.h"

static xg_compile_options cached_options(void) {
  xg_compile_options options = plain_options();
  options.flags |= XG_COMPILE_CACHE;
  options.cache_directory = scratch_path("deep/cache");
  return options;
}

static bool hits(const char *text, xg_compile_options options) {
  xg_executable *executable = compile_with(text, options);
  bool hit = describe(executable).from_cache;
  if (text == sum_and_product) assert_computes_sum_and_product(executable);
  xg_executable_destroy(executable);
  return hit;
}

// Returns their number, and the path of the first.
static size_t list_entries(const char **out_first) {
  glob_t found = {0};
  glob(scratch_path("deep/cache/*.xgx"), 0, NULL, &found);
  size_t count = found.gl_pathc;
  *out_first = xg_arena_printf(&test_arena, "%s", count ? found.gl_pathv[0] : "");
  globfree(&found);
  return count;
}

static const char *numbered_module(int number) {
  return xg_arena_printf(&test_arena, "x = f32[%d] parameter(0) y = negate(x)", 100 + number);
}

START_TEST(is_keyed_on_what_decides_the_result) {
  xg_compile_options variants[7];
  for (int i = 0; i < XG_LENGTH(variants); i++) variants[i] = cached_options();
  variants[1].compute_capability = 80;
  variants[2].fusion = "none";
  variants[3].stream_limit = 1;
  variants[4].memory_limit = 1 << 30;
  variants[5].flags |= XG_COMPILE_DETERMINISTIC;
  variants[6].flags |= XG_COMPILE_HIGHEST_PRECISION;
  for (int i = 0; i < XG_LENGTH(variants); i++) ck_assert(!hits(sum_and_product, variants[i]));
  for (int i = 0; i < XG_LENGTH(variants); i++) ck_assert(hits(sum_and_product, variants[i]));
  ck_assert(!hits(numbered_module(0), variants[0]));
  variants[0].flags &= ~(uint64_t)XG_COMPILE_CACHE;
  ck_assert(!hits(sum_and_product, variants[0]));
}
END_TEST

// Scripts that run the same ptxas stand for two releases of it.
START_TEST(is_keyed_on_the_assembler) {
  const char *assembler = NULL;
  XG_ASSERT_OK(xg_find_assembler(&test_arena, &assembler));
  xg_compile_options options = cached_options();
  options.flags ^= XG_COMPILE_PTX_ONLY | XG_COMPILE_MACHINE_CODE;
  for (int i = 0; i < 4; i++) {
    const char *script =
        xg_arena_printf(&test_arena, "#!/bin/sh\nexec '%s' \"$@\"%*s\n", assembler, i % 2, "");
    const char *path = write_scratch("ptxas", script, strlen(script));
    ck_assert(chmod(path, S_IRWXU) == 0 && setenv("XLA_GPU_PTXAS", path, true) == 0);
    ck_assert_int_eq(hits(numbered_module(0), options), i >= 2);
  }
}
END_TEST

START_TEST(rebuilds_a_bad_entry) {
  ck_assert(!hits(sum_and_product, cached_options()));
  const char *entry;
  ck_assert_uint_eq(list_entries(&entry), 1);
  if (_i == 0) {
    ck_assert_int_eq(truncate(entry, 200), 0);
  } else if (_i == 1) {
    size_t size = 0;
    char *bytes = read_whole_file(entry, &size);
    bytes[size / 2] ^= 1;
    XG_ASSERT_OK(xg_file_replace(entry, bytes, size));
  } else {  // A sound executable of another module, as after a collision.
    xg_executable *other = compile_with(numbered_module(0), plain_options());
    XG_ASSERT_OK(xg_executable_save(other, entry));
    xg_executable_destroy(other);
  }
  ck_assert(!hits(sum_and_product, cached_options()));
  ck_assert(hits(sum_and_product, cached_options()));
}
END_TEST

static void make_old(const char *path) {
  ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
}

START_TEST(evicts_only_its_own_oldest_files) {
  xg_compile_options options = cached_options();
  ck_assert(!hits(numbered_module(0), options));
  const char *oldest, *foreign = write_scratch("deep/cache/notes.txt", "mine", 4);
  const char *abandoned = write_scratch("deep/cache/.xla-gpu-1-0.partial", "half", 4);
  size_t size = 0;
  list_entries(&oldest);
  read_whole_file(oldest, &size);
  make_old(oldest), make_old(foreign), make_old(abandoned);
  options.cache_bytes = (int64_t)size * 5 / 2;
  ck_assert(!hits(numbered_module(4), options) && !hits(numbered_module(8), options));
  ck_assert(access(oldest, F_OK) != 0 && access(abandoned, F_OK) != 0 &&
            access(foreign, F_OK) == 0);
  ck_assert(hits(numbered_module(4), options) && hits(numbered_module(8), options));
}
END_TEST

START_TEST(works_without_a_usable_directory) {
  write_scratch("deep", "a file", 6);
  for (int i = 0; i < 2; i++) ck_assert(!hits(sum_and_product, cached_options()));
}
END_TEST

static void *compile_through_cache(void *options) {
  xg_executable *executable;
  xg_status status = xg_compile(sum_and_product, strlen(sum_and_product), options, &executable);
  xg_executable_destroy(executable);
  return status;
}

START_TEST(concurrent_writers_leave_one_sound_entry) {
  xg_compile_options options = cached_options();
  pthread_t threads[8];
  for (int i = 0; i < XG_LENGTH(threads); i++)
    ck_assert_int_eq(pthread_create(&threads[i], NULL, compile_through_cache, &options), 0);
  for (int i = 0; i < XG_LENGTH(threads); i++) {
    void *status;
    pthread_join(threads[i], &status);
    XG_ASSERT_OK(status);
  }
  const char *entry;
  ck_assert_uint_eq(list_entries(&entry), 1);
  ck_assert(hits(sum_and_product, options));
}
END_TEST

static void die(int signal_number) {
  (void)signal_number;
  (void)raise(SIGKILL);
}

// The limit on a file's size has the writer killed in the middle of the entry, every time.
START_TEST(a_killed_writer_leaves_no_entry) {
  xg_compile_options options = cached_options();
  pid_t writer = fork();
  if (writer == 0) {
    (void)signal(SIGXFSZ, die);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){300, 300});
    _exit(compile_through_cache(&options) != NULL);
  }
  int ending = 0;
  ck_assert(waitpid(writer, &ending, 0) == writer && WIFSIGNALED(ending) &&
            WTERMSIG(ending) == SIGKILL);
  const char *entry;
  ck_assert_uint_eq(list_entries(&entry), 0);
  ck_assert(!hits(sum_and_product, options) && hits(sum_and_product, options));
}
END_TEST

XG_TEST_SUITE(cache, cases) {
  tcase_add_test(cases, a_killed_writer_leaves_no_entry);
  tcase_add_test(cases, is_keyed_on_what_decides_the_result);
  tcase_add_test(cases, is_keyed_on_the_assembler);
  tcase_add_loop_test(cases, rebuilds_a_bad_entry, 0, 3);
  tcase_add_test(cases, evicts_only_its_own_oldest_files);
  tcase_add_test(cases, works_without_a_usable_directory);
  tcase_add_test(cases, concurrent_writers_leave_one_sound_entry);
}
