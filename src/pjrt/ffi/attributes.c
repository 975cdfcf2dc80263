// It takes what XLA's FFI can pass: numbers, booleans, strings, arrays of numbers and dictionaries.
//   {a = 1.5 : f32, b = true, c = "x\0A", d = array<i64: 1, 2>, e = dense<7> : tensor<3xui8>}
#include "pjrt/ffi/attributes.h"

#include <ctype.h>
#include <locale.h>

enum {
  DEEPEST_NESTING = 200,    // As for modules.
  MOST_ELEMENTS = 1 << 26,  // One repeated value may stand for any number.
};

typedef struct pjrt_allocation {
  struct pjrt_allocation *next;
  max_align_t data[];
} allocation;

typedef struct {
  const char *next;
  pjrt_attributes *attributes;
  locale_t locale;  // C's, whatever the program has chosen.
} parser;

typedef struct {
  const char *name;
  XLA_FFI_DataType type;
  size_t bytes;
} number_type;

static const number_type number_types[] = {
    {"i64", XLA_FFI_DataType_S64, 8},  {"f64", XLA_FFI_DataType_F64, 8},
    {"i32", XLA_FFI_DataType_S32, 4},  {"i16", XLA_FFI_DataType_S16, 2},
    {"i8", XLA_FFI_DataType_S8, 1},    {"i1", XLA_FFI_DataType_PRED, 1},
    {"ui64", XLA_FFI_DataType_U64, 8}, {"ui32", XLA_FFI_DataType_U32, 4},
    {"ui16", XLA_FFI_DataType_U16, 2}, {"ui8", XLA_FFI_DataType_U8, 1},
    {"f32", XLA_FFI_DataType_F32, 4}};

static void *allocate(parser *self, size_t count, size_t size) {
  allocation *block = pjrt_allocate(1, sizeof *block + count * size);
  block->next = self->attributes->allocations;
  self->attributes->allocations = block;
  return block->data;
}

static bool accept(parser *self, const char *token) {
  while (isspace((unsigned char)*self->next)) self->next++;
  if (strncmp(self->next, token, strlen(token)) != 0) return false;
  self->next += strlen(token);
  return true;
}

static bool is_at(parser *self, char first) { return accept(self, "") && *self->next == first; }

// A name or a number.
static XLA_FFI_ByteSpan read_word(parser *self) {
  accept(self, "");
  const char *start = self->next;
  while (isalnum((unsigned char)*self->next) || (*self->next && strchr("_$.+-", *self->next)))
    self->next++;
  return (XLA_FFI_ByteSpan){start, (size_t)(self->next - start)};
}

static const number_type *read_type(parser *self) {
  XLA_FFI_ByteSpan word = read_word(self);
  for (int i = 0; i < PJRT_LENGTH(number_types); i++)
    if (pjrt_spells(word.ptr, word.len, number_types[i].name)) return &number_types[i];
  return NULL;
}

static bool read_hexadecimal_byte(const char *digits, char *out_byte) {
  if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1])) return false;
  *out_byte = (char)strtol((char[]){digits[0], digits[1], 0}, NULL, 16);
  return true;
}

static bool read_string(parser *self, XLA_FFI_ByteSpan *out_string) {
  if (!accept(self, "\"")) return false;
  const char *end = self->next;
  while (*end && *end != '"') end += end[0] == '\\' && end[1] ? 2 : 1;
  char *bytes = allocate(self, (size_t)(end - self->next) + 1, 1);
  size_t length = 0;
  for (; self->next < end; length++) {
    bytes[length] = *self->next++;
    if (bytes[length] != '\\' || self->next == end) continue;
    if (read_hexadecimal_byte(self->next, &bytes[length]))
      self->next++;
    else
      bytes[length] = (char)(*self->next == 'n' ? '\n' : *self->next == 't' ? '\t' : *self->next);
    self->next++;
  }
  *out_string = (XLA_FFI_ByteSpan){bytes, length};
  return accept(self, "\"");
}

// A float in hexadecimal gives its bits.
static bool convert(const parser *self, XLA_FFI_ByteSpan word, const number_type *type,
                    void *out_value) {
  bool is_hexadecimal = strncmp(word.ptr, "0x", 2) == 0;
  bool is_true = pjrt_spells(word.ptr, word.len, "true");
  char *end = (char *)word.ptr + word.len;
  uint64_t bits = is_true;
  if (type->type == XLA_FFI_DataType_F64 && !is_hexadecimal) {
    *(double *)out_value = strtod_l(word.ptr, &end, self->locale);
  } else if (type->type == XLA_FFI_DataType_F32 && !is_hexadecimal) {
    *(float *)out_value = strtof_l(word.ptr, &end, self->locale);
  } else {
    if (!is_true && !pjrt_spells(word.ptr, word.len, "false"))
      bits = strtoull(word.ptr, &end, is_hexadecimal ? 16 : 10);
    memcpy(out_value, &bits, type->bytes);
  }
  return word.len && end == word.ptr + word.len;
}

static bool read_scalar(parser *self, XLA_FFI_Scalar *out_scalar) {
  XLA_FFI_ByteSpan word = read_word(self);
  bool is_boolean = word.len && isalpha((unsigned char)*word.ptr);
  parser implied = {.next = is_boolean ? "i1" : memchr(word.ptr, '.', word.len) ? "f64" : "i64"};
  const number_type *type = read_type(accept(self, ":") ? self : &implied);
  if (!type) return false;
  *out_scalar = (XLA_FFI_Scalar){type->type, allocate(self, 1, type->bytes)};
  return convert(self, word, type, out_scalar->value);
}

// Reads as far as the closing '>'. Brackets only group the elements, which come in order.
static bool read_elements(parser *self, const number_type *type, XLA_FFI_Array *out_array) {
  size_t most = 1;
  for (const char *c = self->next; *c && *c != '>'; c++) most += *c == ',';
  char *data = allocate(self, most, type->bytes);
  *out_array = (XLA_FFI_Array){type->type, 0, data};
  while (!accept(self, ">")) {
    if (accept(self, "[") || accept(self, "]") || accept(self, ",")) continue;
    if (out_array->size == most ||
        !convert(self, read_word(self), type, data + type->bytes * out_array->size++))
      return false;
  }
  return true;
}

// A large tensor is its bytes, as "0x...".
static bool read_raw_elements(parser *self, const number_type *type, XLA_FFI_Array *out_array) {
  XLA_FFI_ByteSpan digits;
  if (type->type == XLA_FFI_DataType_PRED || !read_string(self, &digits) || digits.len < 2)
    return false;
  size_t bytes = digits.len / 2 - 1;
  *out_array = (XLA_FFI_Array){type->type, bytes / type->bytes, allocate(self, bytes, 1)};
  for (size_t i = 0; i < bytes; i++)
    if (!read_hexadecimal_byte(digits.ptr + 2 + 2 * i, (char *)out_array->data + i)) return false;
  return true;
}

static const number_type *read_tensor_type(parser *self, size_t *out_count) {
  if (!accept(self, ">") || !accept(self, ":") || !accept(self, "tensor<")) return NULL;
  for (*out_count = 1; isdigit((unsigned char)*self->next);) {
    char *end = NULL;
    unsigned long long size = strtoull(self->next, &end, 10);
    self->next = end;
    if (size > MOST_ELEMENTS || (*out_count *= size) > MOST_ELEMENTS || !accept(self, "x"))
      return NULL;
  }
  const number_type *type = read_type(self);
  return accept(self, ">") ? type : NULL;
}

// The type follows the elements.
static bool read_dense(parser *self, XLA_FFI_Array *out_array) {
  parser elements = *self;
  size_t count = 0;
  self->next += strcspn(self->next, ">");
  const number_type *type = read_tensor_type(self, &count);
  if (!type ||
      !(is_at(&elements, '"') ? read_raw_elements : read_elements)(&elements, type, out_array))
    return false;
  if (out_array->size != 1) return out_array->size == count;
  char *repeated = allocate(self, count, type->bytes);
  for (size_t i = 0; i < count; i++)
    memcpy(repeated + i * type->bytes, out_array->data, type->bytes);
  *out_array = (XLA_FFI_Array){type->type, count, repeated};
  return true;
}

static bool read_array(parser *self, XLA_FFI_Array *out_array) {
  const number_type *type = read_type(self);
  accept(self, ":");
  return type && read_elements(self, type, out_array);
}

typedef struct entry {
  struct entry *next;
  XLA_FFI_ByteSpan name;
  XLA_FFI_AttrType type;
  union {
    XLA_FFI_Scalar scalar;
    XLA_FFI_Array array;
    XLA_FFI_ByteSpan string;
    XLA_FFI_Attrs dictionary;
  } value;
} entry;

static bool read_dictionary(parser *self, int depth, XLA_FFI_Attrs *out_dictionary);

static bool read_entry(parser *self, int depth, entry *out_entry) {
  if (!is_at(self, '"')) {
    XLA_FFI_ByteSpan word = read_word(self);
    char *name = allocate(self, word.len + 1, 1);
    out_entry->name = (XLA_FFI_ByteSpan){memcpy(name, word.ptr, word.len), word.len};
  } else if (!read_string(self, &out_entry->name)) {
    return false;
  }
  if (!accept(self, "=")) return false;
  out_entry->type = XLA_FFI_AttrType_ARRAY;
  if (accept(self, "array<")) return read_array(self, &out_entry->value.array);
  if (accept(self, "dense<")) return read_dense(self, &out_entry->value.array);
  out_entry->type = XLA_FFI_AttrType_DICTIONARY;
  if (is_at(self, '{')) return read_dictionary(self, depth + 1, &out_entry->value.dictionary);
  out_entry->type = XLA_FFI_AttrType_STRING;
  if (is_at(self, '"')) return read_string(self, &out_entry->value.string);
  out_entry->type = XLA_FFI_AttrType_SCALAR;
  return read_scalar(self, &out_entry->value.scalar);
}

static bool precedes(XLA_FFI_ByteSpan left, XLA_FFI_ByteSpan right) {
  int order = memcmp(left.ptr, right.ptr, left.len < right.len ? left.len : right.len);
  return order ? order < 0 : left.len < right.len;
}

// Handlers search the names, so those are sorted. MLIR prints them so, which makes this linear.
static bool read_dictionary(parser *self, int depth, XLA_FFI_Attrs *out_dictionary) {
  entry *last = NULL;
  size_t count = 0;
  if (depth > DEEPEST_NESTING || !accept(self, "{")) return false;
  for (; !accept(self, "}"); count++) {
    entry *added = allocate(self, 1, sizeof *added), **place = &last;
    if ((count && !accept(self, ",")) || !read_entry(self, depth, added)) return false;
    while (*place && precedes(added->name, (*place)->name)) place = &(*place)->next;
    added->next = *place;
    *place = added;
  }
  *out_dictionary = (XLA_FFI_Attrs){.struct_size = XLA_FFI_Attrs_STRUCT_SIZE,
                                    .size = (int64_t)count,
                                    .types = allocate(self, count, sizeof(XLA_FFI_AttrType)),
                                    .names = allocate(self, count, sizeof(XLA_FFI_ByteSpan *)),
                                    .attrs = allocate(self, count, sizeof(void *))};
  for (; last; last = last->next) {
    out_dictionary->types[--count] = last->type;
    out_dictionary->names[count] = &last->name;
    out_dictionary->attrs[count] = &last->value;
  }
  return true;
}

PJRT_Error *pjrt_attributes_parse(const char *text, pjrt_attributes *out_attributes) {
  *out_attributes = (pjrt_attributes){0};
  parser self = {*text ? text : "{}", out_attributes, newlocale(LC_ALL_MASK, "C", NULL)};
  if (!self.locale) abort();
  bool is_read = read_dictionary(&self, 0, &out_attributes->dictionary) && is_at(&self, '\0');
  freelocale(self.locale);
  if (is_read) return NULL;
  return pjrt_invalid(
      "a handler takes a dictionary of numbers, booleans, strings, arrays and dictionaries, and "
      "its attributes are something else before '%.30s'",
      self.next);
}

void pjrt_attributes_release(pjrt_attributes *attributes) {
  for (allocation *each = attributes->allocations, *next; each; each = next) {
    next = each->next;
    free(each);
  }
}
