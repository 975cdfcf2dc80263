// An output goes to a temporary file beside its target, and is renamed over it once complete.
#include "core/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/arena.h"
#include "core/base/text.h"

static xg_status system_error(const char *action, const char *path, int error) {
  char description[128];
  return xg_fail(error == ENOMEM ? XG_CAUSE_MEMORY : XG_CAUSE_INVALID, "cannot %s %s: %s", action,
                 path, strerror_r(error, description, sizeof description));
}

// The functions that return an int give zero or an errno.
static int read_to_end(int descriptor, size_t size_limit, xg_file *file) {
  for (size_t capacity = 0; file->size <= size_limit;) {
    if (file->size == capacity) {
      capacity = 2 * capacity + (1 << 16);
      char *grown = realloc((char *)file->data, capacity);
      if (!grown) return ENOMEM;
      file->data = grown;
    }
    ssize_t count = read(descriptor, (char *)file->data + file->size, capacity - file->size);
    if (count == 0) return 0;
    if (count < 0 && errno != EINTR) return errno;
    file->size += (size_t)xg_max(count, 0);
  }
  return EFBIG;
}

static int load(int descriptor, size_t size_limit, xg_file *file) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return errno;
  if (S_ISREG(facts.st_mode) && facts.st_size > 0 && lseek(descriptor, 0, SEEK_CUR) == 0) {
    size_t size = (size_t)facts.st_size;
    if (size > size_limit) return EFBIG;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data != MAP_FAILED) {
      *file = (xg_file){data, size, true};
      return 0;
    }
  }
  return read_to_end(descriptor, size_limit, file);
}

xg_status xg_file_open(const char *path, size_t size_limit, xg_file *out_file) {
  *out_file = (xg_file){0};
  bool is_standard_input = strcmp(path, "-") == 0;
  int descriptor = is_standard_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return system_error("open", path, errno);
  int error = load(descriptor, size_limit, out_file);
  if (!is_standard_input) close(descriptor);
  if (!error) return XG_OK;
  xg_file_close(out_file);
  const char *name = is_standard_input ? "standard input" : path;
  if (error != EFBIG) return system_error("read", name, error);
  bool is_large = size_limit >= 1 << 30;
  return xg_unsupported("%s exceeds the size limit of %zu %s", name,
                        is_large ? (size_limit + 1) >> 30 : size_limit, is_large ? "GiB" : "bytes");
}

void xg_file_close(xg_file *file) {
  if (file->is_mapped)
    munmap((void *)file->data, file->size);
  else
    free((void *)file->data);
  *file = (xg_file){0};
}

struct xg_output_file {
  xg_arena arena;                         // Holds this structure too.
  const char *path, *target, *temporary;  // No temporary when writing through.
  int descriptor;
  int error;
};

// Reopening such a path would truncate a file that the descriptor was redirected to.
static int descriptor_named_by(const char *path) {
  if (strcmp(path, "/dev/stdout") == 0) return STDOUT_FILENO;
  if (strcmp(path, "/dev/stderr") == 0) return STDERR_FILENO;
  static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
  for (int i = 0; i < XG_LENGTH(folders); i++) {
    if (strncmp(path, folders[i], strlen(folders[i])) != 0) continue;
    char *end = NULL;
    long number = strtol(path + strlen(folders[i]), &end, 10);
    if (!*end && number > 0 && number <= INT_MAX) return (int)number;
  }
  return -1;
}

const char *xg_sibling_path(xg_arena *arena, const char *path, const char *name) {
  const char *slash = strrchr(path, '/');
  return xg_arena_printf(arena, "%.*s%s", slash ? (int)(slash - path) + 1 : 0, path, name);
}

// The last link may name a file that does not exist yet.
static const char *follow_links(xg_arena *arena, const char *path) {
  enum { MOST_LINKS = 40 };
  char link[PATH_MAX];
  for (int i = 0; i < MOST_LINKS && descriptor_named_by(path) < 0; i++) {
    ssize_t length = readlink(path, link, sizeof link - 1);
    if (length < 0) break;
    link[length] = '\0';
    path = xg_sibling_path(arena, link[0] == '/' ? "" : path, link);
  }
  return path;
}

static int create_temporary(xg_output_file *file) {
  for (int attempt = 0;; attempt++) {
    const char *name = xg_arena_printf(&file->arena, ".xla-gpu-%d-%d.partial", gettid(), attempt);
    file->temporary = xg_sibling_path(&file->arena, file->target, name);
    int descriptor = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0 || errno != EEXIST) return descriptor;
  }
}

// Returns a descriptor, or -1 with errno set.
static int open_output(xg_output_file *file) {
  int inherited = descriptor_named_by(file->target);
  if (inherited >= 0) return fcntl(inherited, F_DUPFD_CLOEXEC, 0);
  struct stat existing;
  if (stat(file->path, &existing) != 0)
    return errno == ENOENT && *file->path ? create_temporary(file) : -1;
  if (!S_ISREG(existing.st_mode)) return open(file->path, O_WRONLY | O_CLOEXEC);
  if (access(file->path, W_OK) != 0) return -1;
  int descriptor = create_temporary(file);
  if (descriptor >= 0) fchmod(descriptor, existing.st_mode & 0777);
  return descriptor;
}

static void free_output(xg_output_file *file) {
  xg_arena arena = file->arena;
  xg_arena_release(&arena);
}

xg_status xg_output_file_open(const char *path, xg_output_file **out_file) {
  xg_arena arena = {0};
  xg_output_file *file = XG_NEW(&arena, xg_output_file);
  file->arena = arena;
  file->path = xg_sibling_path(&file->arena, "", path);
  file->target = follow_links(&file->arena, file->path);
  file->descriptor = open_output(file);
  if (file->descriptor >= 0) {
    *out_file = file;
    return XG_OK;
  }
  xg_status failure = system_error("write", path, errno);
  free_output(file);
  return failure;
}

void xg_output_file_write(xg_output_file *file, const void *data, size_t size) {
  for (size_t done = 0; done < size && !file->error;) {
    ssize_t count = write(file->descriptor, (const char *)data + done, size - done);
    if (count < 0 && errno != EINTR) file->error = errno;
    done += (size_t)xg_max(count, 0);
  }
}

xg_status xg_output_file_commit(xg_output_file *file) {
  if (close(file->descriptor) != 0 && !file->error) file->error = errno;
  if (file->temporary && !file->error && rename(file->temporary, file->target) != 0)
    file->error = errno;
  if (file->temporary && file->error) unlink(file->temporary);
  xg_status status = file->error ? system_error("write", file->path, file->error) : XG_OK;
  free_output(file);
  return status;
}

void xg_output_file_abandon(xg_output_file *file) {
  if (!file) return;
  file->error = ECANCELED;
  xg_status_free(xg_output_file_commit(file));
}

xg_status xg_file_replace(const char *path, const void *data, size_t size) {
  xg_output_file *file = NULL;
  XG_TRY(xg_output_file_open(path, &file));
  xg_output_file_write(file, data, size);
  return xg_output_file_commit(file);
}

xg_status xg_make_directories(const char *path, mode_t mode) {
  xg_text prefix = {0};
  int failure = 0;
  for (const char *rest = path; *rest;) {
    size_t length = 1 + strcspn(rest + 1, "/");
    xg_text_append_bytes(&prefix, rest, length);
    rest += length;
    failure = mkdir(prefix.data, mode) && errno != EEXIST ? errno : 0;
  }
  xg_text_release(&prefix);
  return failure ? system_error("create the directory", path, failure) : XG_OK;
}
