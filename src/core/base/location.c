#include "core/base/location.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#include "core/base/text.h"

static const char *folder_of(xg_arena *arena, const char *file) {
  char path[PATH_MAX];
  const char *name = realpath(file, path) ? strrchr(path, '/') : NULL;
  return name ? xg_arena_printf(arena, "%.*s", (int)(name - path), path) : NULL;
}

const char *xg_program_folder(xg_arena *arena) { return folder_of(arena, "/proc/self/exe"); }

const char *xg_own_folder(xg_arena *arena) {
  static const char anchor = 0;
  Dl_info symbol;
  struct link_map *object = NULL;
  bool found = dladdr1(&anchor, &symbol, (void **)&object, RTLD_DL_LINKMAP) && object;
  return found && object->l_name[0] ? folder_of(arena, object->l_name) : xg_program_folder(arena);
}

const char *xg_find_under(xg_arena *arena, const char *folder, const char *pattern) {
  if (!folder) return NULL;
  xg_text whole = {0};
  for (const char *c = folder; *c; c++)
    xg_text_printf(&whole, strchr("*?[]{},\\", *c) ? "\\%c" : "%c", *c);
  xg_text_printf(&whole, "/%s", pattern);
  glob_t matches = {0};
  bool is_found = glob(xg_text_string(&whole), GLOB_BRACE, NULL, &matches) == 0;
  const char *path = is_found ? xg_arena_printf(arena, "%s", matches.gl_pathv[0]) : NULL;
  globfree(&matches);
  xg_text_release(&whole);
  return path;
}

// A wheel puts this code in xla_gpu/lib.
const char *xg_find_in_packages(xg_arena *arena, const char *pattern) {
  const char *folder = xg_own_folder(arena);
  if (!xg_find_under(arena, folder, "../py.typed")) return NULL;
  return xg_find_under(arena, folder, xg_arena_printf(arena, "../../%s", pattern));
}
