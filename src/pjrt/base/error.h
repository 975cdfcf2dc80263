// Errors as PJRT has them, and the helpers that every part of the plugin uses.
#ifndef XG_PJRT_BASE_ERROR_H
#define XG_PJRT_BASE_ERROR_H

#include <stdlib.h>
#include <string.h>

#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla_gpu.h"

#define PJRT_TRY(expression)                 \
  do {                                       \
    PJRT_Error *pjrt_failure = (expression); \
    if (pjrt_failure) return pjrt_failure;   \
  } while (0)
#define PJRT_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define PJRT_PRINTF(index) __attribute__((format(printf, index, (index) + 1), returns_nonnull))

PJRT_Error *pjrt_fail(PJRT_Error_Code code, const char *format, ...) PJRT_PRINTF(2);
#define pjrt_invalid(...) pjrt_fail(PJRT_Error_Code_INVALID_ARGUMENT, __VA_ARGS__)
#define pjrt_unimplemented(...) pjrt_fail(PJRT_Error_Code_UNIMPLEMENTED, __VA_ARGS__)
// As a PJRT_CallbackError. PJRT_Error_Code_OK gives NULL.
PJRT_Error *pjrt_error_create(PJRT_Error_Code code, const char *message, size_t size);

// Each consumes its argument, and passes success through.
PJRT_Error *pjrt_from_status(xg_status status);
xg_status pjrt_to_status(PJRT_Error *error);

// These accept NULL.
PJRT_Error *pjrt_error_copy(const PJRT_Error *error);
PJRT_Error_Code pjrt_error_code(const PJRT_Error *error);
void pjrt_error_free(PJRT_Error *error);

// For the plugin's own small records: as in the library, running out of memory for them aborts.
void *pjrt_allocate(size_t count, size_t size) __attribute__((returns_nonnull));  // Zeroed.
#define PJRT_NEW(type, count) ((type *)pjrt_allocate((size_t)(count), sizeof(type)))
char *pjrt_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));  // Adds a NUL.
char *pjrt_format(const char *format, ...) PJRT_PRINTF(1);

uint64_t pjrt_hash(uint64_t seed, const void *bytes, size_t size);

// Whether a string that is given by its size equals one that ends in NUL.
static inline bool pjrt_spells(const char *bytes, size_t size, const char *string) {
  return size == strlen(string) && (size == 0 || memcmp(bytes, string, size) == 0);
}

// Most of PJRT's functions only read a field into their arguments.
#define PJRT_GETTER(function, type, ...)    \
  static PJRT_Error *function(type *args) { \
    __VA_ARGS__;                            \
    return NULL;                            \
  }
#define PJRT_SET_STRING(field, string) (field) = (string), field##_size = strlen(string)

// A value for a list of attributes. It refers to `name`.
#define PJRT_NAMED(name_, kind, ...)                             \
  ((PJRT_NamedValue){.struct_size = PJRT_NamedValue_STRUCT_SIZE, \
                     .name = (name_),                            \
                     .name_size = strlen(name_),                 \
                     .type = PJRT_NamedValue_##kind,             \
                     __VA_ARGS__})

void pjrt_bind_errors(PJRT_Api *api);

#endif
