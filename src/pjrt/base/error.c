#include "pjrt/base/error.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct {
  PJRT_Error base;
  PJRT_Error_Code code;
  char *message;
} coded_error;

void *pjrt_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) abort();
  return memory;
}

char *pjrt_copy(const void *bytes, size_t size) {
  char *copy = PJRT_NEW(char, size + 1);
  if (size) memcpy(copy, bytes, size);
  return copy;
}

static char *format_list(const char *format, va_list arguments) {
  char *text = NULL;
  if (vasprintf(&text, format, arguments) < 0) abort();
  return text;
}

char *pjrt_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = format_list(format, arguments);
  va_end(arguments);
  return text;
}

// FNV-1a.
uint64_t pjrt_hash(uint64_t seed, const void *bytes, size_t size) {
  uint64_t hash = seed ^ 0xcbf29ce484222325;
  for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
  return hash;
}

static const char *message_of(const PJRT_Error *error) {
  return ((const coded_error *)error)->message;
}

PJRT_Error_Code pjrt_error_code(const PJRT_Error *error) {
  return error ? ((const coded_error *)error)->code : PJRT_Error_Code_OK;
}

void pjrt_error_free(PJRT_Error *error) {
  if (error) free(((coded_error *)error)->message);
  free(error);
}

static void read_message(const PJRT_Error *error, const char **out_message, size_t *out_size) {
  *out_message = message_of(error);
  *out_size = strlen(*out_message);
}

// Our errors have none.
static void visit_payloads(const PJRT_Error *error, PJRT_Error_PayloadVisitor visitor,
                           void *state) {
  (void)error, (void)visitor, (void)state;
}

static const PJRT_Error_FunctionTable functions = {
    .struct_size = PJRT_Error_FunctionTable_STRUCT_SIZE,
    .instance_size = sizeof(coded_error),
    .destroy = pjrt_error_free,
    .message = read_message,
    .get_code = pjrt_error_code,
    .for_each_payload = visit_payloads};

// The length of the character of UTF-8 that the bytes begin with, or zero.
static int character_length(const unsigned char *bytes) {
  unsigned first = bytes[0], second = bytes[1];
  int length = first < 0x80 ? 1 : first < 0xc2 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  bool is_overlong = (first == 0xe0 && second < 0xa0) || (first == 0xf0 && second < 0x90);
  bool is_no_character =
      (first == 0xed && second >= 0xa0) || (first == 0xf4 && second >= 0x90) || first > 0xf4;
  for (int i = 1; i < length; i++)
    if ((bytes[i] & 0xc0) != 0x80) return 0;
  return is_overlong || is_no_character ? 0 : length;
}

// A message may quote any bytes, and Python cannot raise one that is not UTF-8.
static char *mend_text(char *text) {
  for (char *next = text; *next;) {
    int length = character_length((const unsigned char *)next);
    if (length == 0) *next = '?';
    next += length;
  }
  return text;
}

PJRT_Error *pjrt_fail(PJRT_Error_Code code, const char *format, ...) {
  coded_error *error = PJRT_NEW(coded_error, 1);
  va_list arguments;
  va_start(arguments, format);
  *error = (coded_error){{&functions}, code, mend_text(format_list(format, arguments))};
  va_end(arguments);
  return &error->base;
}

PJRT_Error *pjrt_error_create(PJRT_Error_Code code, const char *message, size_t size) {
  if (code == PJRT_Error_Code_OK) return NULL;
  return pjrt_fail(code, "%.*s", (int)size, size ? message : "");
}

PJRT_Error *pjrt_error_copy(const PJRT_Error *error) {
  return error ? pjrt_fail(pjrt_error_code(error), "%s", message_of(error)) : NULL;
}

static const struct {
  xg_code ours;
  PJRT_Error_Code theirs;
} codes[] = {{XG_CODE_INVALID, PJRT_Error_Code_INVALID_ARGUMENT},
             {XG_CODE_UNSUPPORTED, PJRT_Error_Code_UNIMPLEMENTED},
             {XG_CODE_MEMORY, PJRT_Error_Code_RESOURCE_EXHAUSTED},
             {XG_CODE_CANCELLED, PJRT_Error_Code_CANCELLED}};

PJRT_Error *pjrt_from_status(xg_status status) {
  if (!status) return NULL;
  PJRT_Error_Code code = PJRT_Error_Code_INTERNAL;
  for (int i = 0; i < PJRT_LENGTH(codes); i++)
    if (codes[i].ours == xg_status_code(status)) code = codes[i].theirs;
  PJRT_Error *error = pjrt_fail(code, "%s", xg_status_message(status));
  xg_status_free(status);
  return error;
}

xg_status pjrt_to_status(PJRT_Error *error) {
  if (!error) return XG_OK;
  xg_code code = XG_CODE_INTERNAL;
  for (int i = 0; i < PJRT_LENGTH(codes); i++)
    if (codes[i].theirs == pjrt_error_code(error)) code = codes[i].ours;
  xg_status status = xg_status_create(code, message_of(error));
  pjrt_error_free(error);
  return status;
}

static void destroy(PJRT_Error_Destroy_Args *args) { pjrt_error_free(args->error); }

static void get_message(PJRT_Error_Message_Args *args) {
  read_message(args->error, &args->message, &args->message_size);
}

PJRT_GETTER(get_code, PJRT_Error_GetCode_Args, args->code = pjrt_error_code(args->error))
PJRT_GETTER(for_each_payload, PJRT_Error_ForEachPayload_Args,
            visit_payloads(args->error, args->visitor, args->user_arg))

void pjrt_bind_errors(PJRT_Api *api) {
  api->PJRT_Error_Destroy = destroy;
  api->PJRT_Error_Message = get_message;
  api->PJRT_Error_GetCode = get_code;
  api->PJRT_Error_ForEachPayload = for_each_payload;
}
