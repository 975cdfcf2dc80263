// A file's arrays as they are stored, for programs that pick their arguments by name themselves.
#include <string.h>

#include "api/tools/tools.h"

static xg_status read_file(xg_arrays *arrays, const char *path) {
  xg_stored_array_vector stored = {0};
  XG_TRY(xg_arrays_open_file(arrays, path, &stored));
  for (int i = 0; i < stored.count; i++) {
    if (stored.items[i].obstacle) continue;
    XG_PUSH(&arrays->arena, &arrays->list, stored.items[i].literal);
    XG_PUSH(&arrays->arena, &arrays->names, stored.items[i].name);
  }
  return XG_OK;
}

xg_status xg_arrays_read(const char *path, xg_arrays **out_arrays) {
  xg_arrays *arrays = xg_allocate_handle(sizeof *arrays);
  return xg_arrays_finish(arrays, read_file(arrays, path), out_arrays);
}

int xg_arrays_find(const xg_arrays *arrays, const char *name) {
  for (int i = 0; arrays && name && i < arrays->names.count; i++)
    if (strcmp(arrays->names.items[i], name) == 0) return i;
  return -1;
}
