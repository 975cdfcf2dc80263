#include "api/compiler/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core/base/map.h"
#include "core/files/file.h"

enum {
  DEFAULT_CACHE_BYTES = 1 << 30,
  LARGEST_RECORD = 16 << 20,
  HASH_DIGITS = 16,
  ABANDONED_SECONDS = 3600,  // A partial file so old has lost its writer.
};
static const char entry_suffix[] = ".xgx", record_suffix[] = ".xgt";

const char *xg_environment_setting(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

const char *xg_default_cache_directory(xg_arena *arena) {
  const char *own = xg_environment_setting("XLA_GPU_CACHE_DIR");
  const char *shared = xg_environment_setting("XDG_CACHE_HOME");
  const char *home = xg_environment_setting("HOME");
  if (own) return own;
  if (shared) return xg_arena_printf(arena, "%s/xla-gpu", shared);
  return home ? xg_arena_printf(arena, "%s/.cache/xla-gpu", home) : NULL;
}

static const char *cache_directory(xg_arena *arena, const xg_compile_job *job) {
  const char *named = job->options.cache_directory;
  return named ? named : xg_default_cache_directory(arena);
}

static const char *entry_name(xg_arena *arena, const xg_compile_job *job) {
  uint64_t hash = xg_hash_combine(xg_hash_bytes(job->text, job->size),
                                  xg_hash_bytes(job->description, strlen(job->description)));
  return xg_arena_printf(arena, "%0*" PRIx64 "%s", HASH_DIGITS, hash, entry_suffix);
}

static const char *record_name(xg_arena *arena, const char *heading) {
  uint64_t hash = xg_hash_bytes(heading, strlen(heading));
  return xg_arena_printf(arena, "%0*" PRIx64 "%s", HASH_DIGITS, hash, record_suffix);
}

// NULL if there is no place for a cache.
static const char *path_of(xg_arena *arena, const xg_compile_job *job, const char *name) {
  const char *directory = cache_directory(arena, job);
  return directory ? xg_arena_printf(arena, "%s/%s", directory, name) : NULL;
}

static bool is_result_of(const xg_saved *saved, const xg_compile_job *job) {
  return saved->source_size == job->size && saved->options_size == strlen(job->description) &&
         memcmp(saved->options, job->description, saved->options_size) == 0 &&
         memcmp(saved->source, job->text, job->size) == 0;
}

// An earlier job may have made do with PTX, because its ptxas was too old.
static bool lacks_machine_code(const xg_plan *plan, const xg_compile_job *job) {
  return job->options.flags & XG_COMPILE_MACHINE_CODE && plan->module_count > 0 &&
         !plan->modules[0].machine_code;
}

xg_executable *xg_cache_find(const xg_compile_job *job) {
  xg_arena scratch = {0};
  const char *path = path_of(&scratch, job, entry_name(&scratch, job));
  xg_executable *found = NULL;
  if (path) xg_status_free(xg_executable_load(path, &found));
  if (found && is_result_of(&found->contents, job) &&
      !lacks_machine_code(found->contents.plan, job)) {
    found->from_cache = true;
    utimensat(AT_FDCWD, path, NULL, 0);  // Its time says when it was last used.
  } else {
    xg_executable_destroy(found);
    found = NULL;
  }
  xg_arena_release(&scratch);
  return found;
}

const char *xg_cache_find_record(xg_arena *arena, const xg_compile_job *job, const char *heading) {
  const char *path = path_of(arena, job, record_name(arena, heading)), *rest = NULL;
  size_t length = strlen(heading);
  xg_file file = {0};
  if (path) xg_status_free(xg_file_open(path, LARGEST_RECORD, &file));
  if (file.data && file.size >= length && memcmp(file.data, heading, length) == 0) {
    rest = xg_arena_printf(arena, "%.*s", (int)(file.size - length), file.data + length);
    utimensat(AT_FDCWD, path, NULL, 0);
  }
  xg_file_close(&file);
  return rest;
}

typedef struct {
  const char *name;
  int64_t bytes, used_at;  // The time is in nanoseconds.
} entry;

static int compare_newest_first(const void *left, const void *right) {
  const entry *x = left, *y = right;
  return (x->used_at < y->used_at) - (x->used_at > y->used_at);
}

// The directory may hold files that are not ours, and those stay.
static bool is_entry(const char *name) {
  return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
         (strcmp(name + HASH_DIGITS, entry_suffix) == 0 ||
          strcmp(name + HASH_DIGITS, record_suffix) == 0);
}

static bool is_abandoned_by_writer(const char *name, const struct stat *facts) {
  return fnmatch(".xla-gpu-*.partial", name, 0) == 0 &&
         time(NULL) - facts->st_mtim.tv_sec > ABANDONED_SECONDS;
}

static void evict(xg_arena *arena, DIR *directory, int64_t limit) {
  XG_VECTOR(entry) entries = {0};
  for (const struct dirent *file; (file = readdir(directory));) {
    struct stat facts;
    if (fstatat(dirfd(directory), file->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (is_entry(file->d_name))
      XG_PUSH(arena, &entries,
              (entry){xg_arena_printf(arena, "%s", file->d_name), facts.st_size,
                      facts.st_mtim.tv_sec * 1000000000 + facts.st_mtim.tv_nsec});
    else if (is_abandoned_by_writer(file->d_name, &facts))
      unlinkat(dirfd(directory), file->d_name, 0);
  }
  if (entries.count)
    qsort(entries.items, (size_t)entries.count, sizeof(entry), compare_newest_first);
  for (int i = 0; i < entries.count; i++) {
    limit -= entries.items[i].bytes;
    if (limit < 0) unlinkat(dirfd(directory), entries.items[i].name, 0);
  }
}

static xg_status store(xg_arena *arena, const xg_compile_job *job, const char *name,
                       const xg_text *bytes) {
  const char *path = cache_directory(arena, job);
  int64_t limit = job->options.cache_bytes ? job->options.cache_bytes : DEFAULT_CACHE_BYTES;
  if (!path || (int64_t)bytes->length > limit) return XG_OK;
  XG_TRY(xg_make_directories(path, S_IRWXU));  // Entries are code, so they are private.
  XG_TRY(xg_file_replace(path_of(arena, job, name), bytes->data, bytes->length));
  DIR *directory = opendir(path);
  if (!directory) return XG_OK;
  evict(arena, directory, limit);
  closedir(directory);
  return XG_OK;
}

void xg_cache_store(const xg_compile_job *job, const xg_text *saved_bytes) {
  xg_arena scratch = {0};
  xg_status_free(store(&scratch, job, entry_name(&scratch, job), saved_bytes));
  xg_arena_release(&scratch);
}

void xg_cache_store_record(const xg_compile_job *job, const char *heading, const char *rest) {
  xg_arena scratch = {0};
  xg_text text = {0};
  xg_text_printf(&text, "%s%s", heading, rest);
  xg_status_free(store(&scratch, job, record_name(&scratch, heading), &text));
  xg_text_release(&text);
  xg_arena_release(&scratch);
}
