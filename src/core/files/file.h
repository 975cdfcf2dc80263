// Whole files in and out. Every error names the path.
#ifndef XG_CORE_FILES_FILE_H
#define XG_CORE_FILES_FILE_H

#include <sys/types.h>

#include "core/base/arena.h"
#include "core/base/status.h"

// A file's contents, read-only and not NUL-terminated. Zeroed, it is closed.
typedef struct {
  const char *data;
  size_t size;
  bool is_mapped;
} xg_file;

// Maps a regular file, and reads anything else to its end. "-" is standard input.
// Refuses more than `size_limit` bytes; SIZE_MAX means no limit.
xg_status xg_file_open(const char *path, size_t size_limit, xg_file *out_file);
void xg_file_close(xg_file *file);

// An output that replaces the file at its path whole or not at all. A symbolic link is followed,
// and a device, a pipe or /dev/stdout is written through.
typedef struct xg_output_file xg_output_file;

xg_status xg_output_file_open(const char *path, xg_output_file **out_file);
// A failure to write is kept, and reported when the file is committed.
void xg_output_file_write(xg_output_file *file, const void *data, size_t size);
// Each of these frees the output.
xg_status xg_output_file_commit(xg_output_file *file);
void xg_output_file_abandon(xg_output_file *file);  // Accepts NULL.

// Opens, writes and commits.
xg_status xg_file_replace(const char *path, const void *data, size_t size);

// The path of `name` in the folder that holds `path`.
const char *xg_sibling_path(xg_arena *arena, const char *path, const char *name);

// Creates the directory, and those above it.
xg_status xg_make_directories(const char *path, mode_t mode);

#endif
