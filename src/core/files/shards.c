// An index is Hugging Face's: a JSON object whose "weight_map" gives the file of each tensor.
#include "core/files/shards.h"

#include <dirent.h>

#include "core/base/map.h"
#include "core/files/formats.h"
#include "core/files/json.h"

typedef struct {
  xg_arena *arena;
  xg_file_vector *files;
} opener;

static xg_status open_bytes(const opener *self, const char *path, xg_bytes *out_bytes) {
  xg_file file;
  XG_TRY(xg_file_open(path, SIZE_MAX, &file));
  XG_PUSH(self->arena, self->files, file);
  *out_bytes = (xg_bytes){file.data, file.size};
  return XG_OK;
}

static xg_status read_bytes(const opener *self, const char *path, xg_bytes bytes,
                            xg_stored_array_vector *out_arrays) {
  int first = out_arrays->count;
  XG_TRY(xg_status_annotate(xg_read_arrays(self->arena, bytes.data, bytes.size, out_arrays), "%s",
                            path));
  for (int i = first; i < out_arrays->count; i++) out_arrays->items[i].path = path;
  return XG_OK;
}

static xg_status read_shard(const opener *self, const char *path,
                            xg_stored_array_vector *out_arrays) {
  xg_bytes bytes;
  XG_TRY(open_bytes(self, path, &bytes));
  return read_bytes(self, path, bytes, out_arrays);
}

// ---- Indexes

// From the opening brace on. Empty if the file does not start like a JSON object.
static xg_bytes find_json_object(xg_bytes bytes) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  size_t at = xg_bytes_start_with(bytes, byte_order_mark) ? strlen(byte_order_mark) : 0;
  while (at < bytes.size && bytes.data[at] && strchr(" \t\r\n", bytes.data[at])) at++;
  // The first byte of a safetensors header's length may be a brace, but its last is zero.
  if (at == bytes.size || bytes.data[at] != '{' ||
      memchr(bytes.data, 0, (size_t)xg_min((int64_t)bytes.size, 8)))
    return (xg_bytes){0};
  return (xg_bytes){bytes.data + at, bytes.size - at};
}

static bool stays_in_folder(const char *name) {
  return *name && *name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../");
}

// The tensors of a shard, by name. Each shard is read once.
static xg_status tensors_of(const opener *self, const char *path, xg_map *shards,
                            const xg_map **out_tensors) {
  void **known = xg_map_slot(self->arena, shards, path, strlen(path));
  if (!*known) {
    xg_map *tensors = *known = XG_NEW(self->arena, xg_map);
    xg_stored_array_vector arrays = {0};
    XG_TRY(read_shard(self, path, &arrays));
    for (int i = 0; i < arrays.count; i++)
      *xg_map_slot(self->arena, tensors, arrays.items[i].name, strlen(arrays.items[i].name)) =
          &arrays.items[i];
  }
  *out_tensors = *known;
  return XG_OK;
}

static xg_status read_index(const opener *self, const char *path, xg_bytes text,
                            xg_stored_array_vector *out_arrays) {
  const xg_json *index = NULL;
  XG_TRY(xg_json_parse(self->arena, text.data, text.size, &index));
  const xg_json *places = xg_json_member(index, "weight_map");
  if (!places || places->kind != XG_JSON_OBJECT)
    return xg_invalid("this JSON has no \"weight_map\", so it is not a safetensors index");
  xg_map shards = {0};
  for (int i = 0; i < places->count; i++) {
    const char *name = places->items[i].key, *shard = xg_json_string(&places->items[i], "");
    if (!stays_in_folder(shard))
      return xg_invalid("the shard of %.100s is not a file in the index's folder", name);
    const xg_map *tensors = NULL;
    XG_TRY(tensors_of(self, xg_sibling_path(self->arena, path, shard), &shards, &tensors));
    const xg_stored_array *array = xg_map_find(tensors, name, strlen(name));
    if (!array) return xg_invalid("%.100s is not in its shard, %.100s", name, shard);
    XG_PUSH(self->arena, out_arrays, *array);
  }
  return XG_OK;
}

static xg_status read_file_or_index(const opener *self, const char *path,
                                    xg_stored_array_vector *out_arrays) {
  xg_bytes bytes;
  XG_TRY(open_bytes(self, path, &bytes));
  xg_bytes json = find_json_object(bytes);
  if (!json.size) return read_bytes(self, path, bytes, out_arrays);
  return xg_status_annotate(read_index(self, path, json, out_arrays), "%s", path);
}

// ---- Folders

typedef XG_VECTOR(const char *) path_vector;

static int compare_paths(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// Hidden files are left out: macOS puts a ._NAME beside each file that it copies.
static path_vector list_folder(xg_arena *arena, DIR *listing, const char *folder,
                               const char *suffix) {
  path_vector paths = {0};
  const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
  rewinddir(listing);
  for (const struct dirent *entry; (entry = readdir(listing));) {
    size_t length = strlen(entry->d_name);
    if (*entry->d_name != '.' && length > strlen(suffix) &&
        strcmp(entry->d_name + length - strlen(suffix), suffix) == 0)
      XG_PUSH(arena, &paths, xg_arena_printf(arena, "%s%s%s", folder, separator, entry->d_name));
  }
  if (paths.count)
    qsort((void *)paths.items, (size_t)paths.count, sizeof *paths.items, compare_paths);
  return paths;
}

static xg_status read_folder(const opener *self, DIR *listing, const char *path,
                             xg_stored_array_vector *out_arrays) {
  path_vector indexes = list_folder(self->arena, listing, path, ".safetensors.index.json");
  if (indexes.count > 1)
    return xg_invalid("%s has several indexes: give one, such as %s or %s", path, indexes.items[0],
                      indexes.items[1]);
  if (indexes.count == 1) return read_file_or_index(self, indexes.items[0], out_arrays);
  path_vector shards = list_folder(self->arena, listing, path, ".safetensors");
  if (shards.count == 0) return xg_invalid("%s is a folder with no .safetensors file", path);
  for (int i = 0; i < shards.count; i++) XG_TRY(read_shard(self, shards.items[i], out_arrays));
  return XG_OK;
}

xg_status xg_open_arrays(xg_arena *arena, const char *path, xg_file_vector *files,
                         xg_stored_array_vector *out_arrays) {
  opener self = {arena, files};
  int first = out_arrays->count;
  DIR *listing = strcmp(path, "-") == 0 ? NULL : opendir(path);
  xg_status status = listing ? read_folder(&self, listing, path, out_arrays)
                             : read_file_or_index(&self, path, out_arrays);
  if (listing) closedir(listing);
  if (!status) xg_order_by_number(arena, out_arrays, first);
  return status;
}
