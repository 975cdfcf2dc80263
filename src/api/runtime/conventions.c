// What every part of the API has in common: versions, statuses, sized structs and array types.
#include <inttypes.h>
#include <string.h>

#include "api/runtime/handles.h"

#define SAME_NUMBER(name) ((int)XG_CODE_##name == (int)XG_CAUSE_##name)
static_assert(SAME_NUMBER(INVALID) && SAME_NUMBER(UNSUPPORTED) && SAME_NUMBER(MEMORY) &&
                  SAME_NUMBER(DEVICE) && SAME_NUMBER(CANCELLED) && SAME_NUMBER(INTERNAL),
              "public codes are internal causes");

const char *xg_version(void) { return XG_VERSION; }
void xg_free(void *memory) { free(memory); }

xg_code xg_status_code(xg_status status) { return (xg_code)xg_status_cause(status); }

xg_status xg_status_create(xg_code code, const char *message) {
  if (code == XG_CODE_OK) return XG_OK;
  bool is_known = code >= XG_CODE_INVALID && code <= XG_CODE_INTERNAL;
  return xg_fail(is_known ? (xg_cause)code : XG_CAUSE_INTERNAL, "%s", message ? message : "");
}

static xg_status read_struct_size(const void *theirs, size_t *out_size) {
  // Far above any struct of ours, so a larger size was most likely never set.
  enum { LARGEST_STRUCT = 4096 };
  memcpy(out_size, theirs, sizeof *out_size);
  if (*out_size >= sizeof(size_t) && *out_size <= LARGEST_STRUCT && *out_size % sizeof(size_t) == 0)
    return XG_OK;
  return xg_invalid("struct_size is %zu; set it to the sizeof of the struct", *out_size);
}

xg_status xg_read_versioned(const void *theirs, void *out_ours, size_t our_size) {
  memset(out_ours, 0, our_size);
  if (!theirs) return XG_OK;
  size_t size;
  XG_TRY(read_struct_size(theirs, &size));
  for (size_t i = our_size; i < size; i++)
    if (((const char *)theirs)[i])
      return xg_unsupported("an option is set that is newer than this library, " XG_VERSION);
  memcpy(out_ours, theirs, size < our_size ? size : our_size);
  return XG_OK;
}

xg_status xg_write_versioned(void *out_theirs, const void *ours, size_t our_size) {
  size_t size;
  XG_TRY(read_struct_size(out_theirs, &size));
  memset(out_theirs, 0, size);
  memcpy(out_theirs, ours, size < our_size ? size : our_size);
  memcpy(out_theirs, &size, sizeof size);
  return XG_OK;
}

void *xg_allocate_handle(size_t size) {
  void *handle = calloc(1, size);
  if (!handle) abort();
  return handle;
}

char *xg_hand_over_text(xg_text *text) {
  char *data = text->data ? text->data : xg_allocate_handle(1);
  *text = (xg_text){0};
  return data;
}

// The public numbers are fixed, while the internal table may be reordered.
static xg_element_type public_element(xg_type type) {
  enum { XG_ELEMENT_TOKEN = 0, XG_ELEMENT_TUPLE = 0 };
#define XG_AS_PUBLIC(identifier, ...) [XG_##identifier] = XG_ELEMENT_##identifier,
  static const uint8_t elements[XG_TYPE_COUNT] = {XG_TYPES(XG_AS_PUBLIC)};
  return elements[type];
}

static xg_type internal_element(xg_element_type element) {  // XG_TYPE_COUNT if it is unknown.
  xg_type type = element ? 0 : XG_TYPE_COUNT;
  while (type < XG_TYPE_COUNT && public_element(type) != element) type++;
  return type;
}

const char *xg_element_type_name(xg_element_type element) {
  xg_type type = internal_element(element);
  return type < XG_TYPE_COUNT ? xg_type_name(type) : NULL;
}

xg_array_type xg_public_type(const xg_shape *shape) {
  return (xg_array_type){public_element(shape->type), shape->rank, shape->dimensions};
}

xg_status xg_internal_shape(xg_array_type type, xg_shape *out_shape) {
  *out_shape = (xg_shape){
      .type = internal_element(type.element), .rank = type.rank, .dimensions = type.dimensions};
  if (out_shape->type == XG_TYPE_COUNT)
    return xg_invalid("%d is not an xg_element_type", (int)type.element);
  if (type.rank < 0 || type.rank > XG_MAX_RANK)
    return xg_invalid("an array's rank is %d, outside 0 to %d", type.rank, XG_MAX_RANK);
  if (type.rank && !type.dimensions) return xg_invalid("an array's dimensions are NULL");
  int64_t bytes = xg_type_bytes(out_shape->type);
  for (int i = 0; i < type.rank; i++) {
    if (type.dimensions[i] < 0)
      return xg_invalid("an array's dimension %d is %" PRId64, i, type.dimensions[i]);
    if (__builtin_mul_overflow(bytes, type.dimensions[i], &bytes) || bytes > (int64_t)1 << 62)
      return xg_unsupported("an array is past the limit of 2^62 bytes");
  }
  return XG_OK;
}

int64_t xg_array_bytes(xg_array_type type) {
  xg_shape shape;
  xg_status status = xg_internal_shape(type, &shape);
  int64_t bytes = status ? -1 : xg_shape_bytes(&shape);
  xg_status_free(status);
  return bytes;
}
