// Where this code was installed, and what was installed around it.
#ifndef XG_CORE_BASE_LOCATION_H
#define XG_CORE_BASE_LOCATION_H

#include "core/base/arena.h"

// The folder of the shared library or the program that holds this code, and that of the running
// program. NULL if the file is gone.
const char *xg_own_folder(xg_arena *arena);
const char *xg_program_folder(xg_arena *arena);

// The first file under `folder` that matches a pattern of glob(3), which may have braces. NULL if
// there is none, or if `folder` is NULL.
const char *xg_find_under(xg_arena *arena, const char *folder, const char *pattern);

// The same among the Python packages beside ours, if this code came in a wheel.
const char *xg_find_in_packages(xg_arena *arena, const char *pattern);

#endif
