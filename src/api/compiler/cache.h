// The disk cache: saved executables, named by a hash of their text and their job's description.
//
// An entry is used only if it decodes and holds that very text and description, so neither damage
// nor a collision can give a wrong result. Entries appear by renaming, so writers need no lock and
// may be killed. The cache is best effort: none of its failures is an error.
#ifndef XG_API_COMPILER_CACHE_H
#define XG_API_COMPILER_CACHE_H

#include "api/compiler/compile.h"

xg_executable *xg_cache_find(const xg_compile_job *job);  // Or NULL.
void xg_cache_store(const xg_compile_job *job, const xg_text *saved_bytes);

// Records are small entries of text, found by their whole heading. This returns the rest, or NULL.
const char *xg_cache_find_record(xg_arena *arena, const xg_compile_job *job, const char *heading);
void xg_cache_store_record(const xg_compile_job *job, const char *heading, const char *rest);

const char *xg_environment_setting(const char *name);  // NULL if it is unset or empty.
// Where the cache is unless the options say otherwise, or NULL if there is no place for one.
const char *xg_default_cache_directory(xg_arena *arena);

// Text that differs between any two builds of the compiler.
const char *xg_build_identity(xg_arena *arena);

#endif
