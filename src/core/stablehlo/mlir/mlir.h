// MLIR operations in memory: what the readers of bytecode and of text make, and the translation
// takes. It keeps no more than HLO needs, and hides how the two formats differ:
// - an operation has its StableHLO name without dialect or version, and VHLO's flat attributes;
// - an enumeration's value and a symbol are strings, and any structured attribute is a dictionary;
// - a region is one block, and every operand is defined before its use.
// All of it lives in one arena, and none of it points into the input.
#ifndef XG_CORE_STABLEHLO_MLIR_MLIR_H
#define XG_CORE_STABLEHLO_MLIR_MLIR_H

#include "core/ir/graph.h"
#include "core/text/reader/scanner.h"

typedef struct {
  const xg_shape *shape;  // NULL if HLO has no such type. An element type has a scalar's shape.
  const char *name;       // An element type's spelling, or else what it is that HLO lacks.
  int depth, size;        // Of a tuple's tree, whose parts may be shared.
} xg_mlir_type;

// Where the front end's source has an operation. Any part may be missing.
typedef struct {
  const char *name, *file;
  int line, column;
} xg_mlir_location;

typedef enum {
  XG_MLIR_OPAQUE,   // Something that means nothing to us.
  XG_MLIR_INTEGER,  // Also a boolean. A unit attribute is true.
  XG_MLIR_FLOAT,
  XG_MLIR_STRING,
  XG_MLIR_TENSOR,
  XG_MLIR_DENSE_ARRAY,  // array<i64: 1, 2>, which is held like a tensor.
  XG_MLIR_ARRAY,
  XG_MLIR_DICTIONARY,
  XG_MLIR_TYPE,
  XG_MLIR_LOCATION,
} xg_mlir_kind;

typedef struct xg_mlir_attribute xg_mlir_attribute;
typedef struct {
  const char *name;  // NULL in an array.
  const xg_mlir_attribute *value;
} xg_mlir_entry;

struct xg_mlir_attribute {
  xg_mlir_kind kind;
  xg_mlir_type type;  // Of a number or a tensor, or the type that it names.
  union {
    int64_t integer;     // For a float, its bits.
    xg_span string;      // It ends in NUL, and may hold others.
    xg_literal literal;  // A scalar, if all elements of the tensor are alike.
    XG_VECTOR(xg_mlir_entry) entries;
    xg_mlir_location location;
  };
};

typedef struct {
  xg_mlir_type type;
  xg_mlir_location location;  // Only a region's arguments have one.
  // Private to the translation.
  xg_instruction *instruction;
  const void *captor;
} xg_mlir_value;

typedef struct xg_mlir_operation xg_mlir_operation;
typedef XG_VECTOR(xg_mlir_value *) xg_mlir_value_vector;

typedef struct {
  xg_mlir_value_vector arguments;
  XG_VECTOR(xg_mlir_operation *) operations;
} xg_mlir_region;

struct xg_mlir_operation {
  const char *name;      // "add", "func", "module"; but "sdy.mesh" and "chlo.erf".
  const char *spelling;  // As the input has it, for messages.
  xg_mlir_location location;
  xg_mlir_value_vector operands, results;
  xg_mlir_attribute attributes;  // A dictionary.
  XG_VECTOR(xg_mlir_region) regions;
};

// types.c
xg_mlir_type xg_mlir_element_type(const char *spelling);  // Keeps the string.
xg_mlir_type xg_mlir_complex_type(xg_mlir_type component);
xg_mlir_type xg_mlir_tensor_type(xg_arena *arena, xg_mlir_type element, xg_list sizes);
xg_mlir_type xg_mlir_tuple_type(xg_arena *arena, int count, const xg_mlir_type *elements);
const char *xg_mlir_spelling(xg_type type);

// attributes.c
xg_mlir_attribute *xg_mlir_attribute_create(xg_arena *arena, xg_mlir_kind kind);
const xg_mlir_attribute *xg_mlir_integer(xg_arena *arena, int64_t value);
const xg_mlir_attribute *xg_mlir_number(xg_arena *arena, xg_mlir_type type, uint64_t bits);
const xg_mlir_attribute *xg_mlir_type_attribute(xg_arena *arena, xg_mlir_type type);
const xg_mlir_attribute *xg_mlir_string(xg_arena *arena, const char *string);  // Keeps it.
// Adds to an array or a dictionary, unless the value is NULL.
void xg_mlir_add(xg_arena *arena, xg_mlir_attribute *container, const char *name,
                 const xg_mlir_attribute *value);
// A tensor from MLIR's raw form: all its elements or one for all, with booleans perhaps as bits.
xg_status xg_mlir_tensor(xg_arena *arena, xg_mlir_type type, xg_span bytes,
                         xg_mlir_attribute *out_tensor);
// A name around a location, as in loc("jit(f)/add"("model.py":1:2)).
xg_mlir_location xg_mlir_named_location(const char *name, xg_mlir_location child);

// These accept NULL and attributes of other kinds, which hold nothing.
static inline bool xg_mlir_is(const xg_mlir_attribute *attribute, xg_mlir_kind kind) {
  return attribute && attribute->kind == kind;
}
int xg_mlir_count(const xg_mlir_attribute *array);
const xg_mlir_attribute *xg_mlir_item(const xg_mlir_attribute *array, int index);
const xg_mlir_attribute *xg_mlir_find(const xg_mlir_attribute *dictionary, const char *name);
const char *xg_mlir_string_of(const xg_mlir_attribute *string);  // Or "".
int64_t xg_mlir_integer_or(const xg_mlir_attribute *integer, int64_t otherwise);

// printer.c. As MLIR prints it, which is how HLO holds the attributes of a custom call.
xg_status xg_mlir_print_attribute(xg_text *text, const xg_mlir_attribute *attribute);

#endif
