// How each opcode spells its attributes. The parser and the printer both follow these tables.
#ifndef XG_CORE_TEXT_SCHEMA_H
#define XG_CORE_TEXT_SCHEMA_H

#include "core/ir/graph.h"

// Every attribute of every opcode, side by side, so that a table can address any of them.
typedef struct {
  xg_attributes direct;  // Those that an instruction holds by value.
  xg_list dimensions;
  xg_dot_attributes dot;
  xg_ragged_dot_attributes ragged_dot;
  xg_convolution_attributes convolution;
  xg_indexed_attributes indexed;
  xg_custom_call_attributes custom_call;  // Also holds a fusion's aliases.
  xg_computation *called[2];
  xg_computation_vector branches;
  const xg_slice_dimension *slice;
  const xg_padding_dimension *padding;
  const xg_window_dimension *window;
  int dimension_count;  // Of the slice, the padding or the window.
  bool has_labels;
  // The text states these two, which the graph keeps only in the result's shape.
  xg_list dynamic_slice_sizes;
  int64_t k;
} xg_attribute_values;

typedef enum {
  XG_SYNTAX_BOOLEAN,
  XG_SYNTAX_INTEGER,
  XG_SYNTAX_SMALL_INTEGER,  // Held in an int.
  XG_SYNTAX_FLOAT,
  XG_SYNTAX_LIST,
  XG_SYNTAX_DIMENSION,  // An integer, held in a list of one.
  XG_SYNTAX_CHOICE,     // One of `words`, held in an enumeration.
  XG_SYNTAX_STRING,
  XG_SYNTAX_CONFIGURATION,  // A string, or bare JSON.
  XG_SYNTAX_COMPUTATION,
  XG_SYNTAX_BRANCHES,
  XG_SYNTAX_SLICE,
  XG_SYNTAX_PADDING,
  XG_SYNTAX_WINDOW,
  XG_SYNTAX_LABELS,
  XG_SYNTAX_ORDER,
  XG_SYNTAX_PRECISION,
  XG_SYNTAX_ACCURACY,
  XG_SYNTAX_ALIASES,
  XG_SYNTAX_DEVICE_GROUPS,
  XG_SYNTAX_DEVICE_PAIRS,
  XG_SYNTAX_FIXED,  // Means nothing to us, but XLA wants it: printed as the first of `words`.
} xg_syntax;

typedef enum {
  XG_PRESENCE_OPTIONAL,  // Printed unless it has its default value.
  XG_PRESENCE_USUAL,     // Always printed, yet may be left out.
  XG_PRESENCE_REQUIRED,
  XG_PRESENCE_ALTERNATIVE,  // Another way to state an attribute. Never printed.
} xg_presence;

typedef struct {
  const char *name;
  xg_presence presence;
  xg_syntax syntax;
  size_t offset;             // In xg_attribute_values.
  const char *const *words;  // Ends in NULL.
} xg_attribute_schema;

// Ends in a row without a name.
const xg_attribute_schema *xg_schema_of(xg_opcode opcode);

xg_attribute_values xg_default_attribute_values(xg_opcode opcode);
// These two are inverses. Storing copies what it needs into the arena.
xg_attribute_values xg_load_attribute_values(const xg_instruction *instruction);
void xg_store_attribute_values(xg_arena *arena, const xg_attribute_values *values,
                               xg_instruction *instruction);

// By xg_sharding_kind, but for tuples. Ends in NULL.
extern const char *const xg_sharding_words[];

// The fields of `window={...}`. All but `pad` give one number for each dimension.
typedef struct {
  const char *name;
  size_t offset;  // In xg_window_dimension.
  int64_t default_value;
} xg_window_field;

enum { XG_WINDOW_FIELD_COUNT = 6 };
extern const xg_window_field xg_window_fields[XG_WINDOW_FIELD_COUNT];

static inline bool xg_is_window_padding(const xg_window_field *field) {
  return field->offset == offsetof(xg_window_dimension, padding_low);
}

#endif
