// What the parts of the translation share.
//
// Instructions take the shapes that the input declares, and the verifier checks them at the end,
// so a rule checks only what it relies on itself. The first failure is kept. After it, helpers give
// harmless values, and no further operation is translated.
#ifndef XG_CORE_STABLEHLO_TRANSLATION_TRANSLATOR_H
#define XG_CORE_STABLEHLO_TRANSLATION_TRANSLATOR_H

#include "core/base/map.h"
#include "core/ir/builder.h"
#include "core/ir/sharding.h"
#include "core/stablehlo/mlir/mlir.h"
#include "core/text/schema.h"

typedef struct {
  const xg_mlir_operation *definition;
  xg_computation *computation;  // Of a function, from its first call on.
} xg_symbol;

typedef struct {
  xg_arena *arena;
  xg_module *module;
  xg_status error;
  xg_map symbols, rules, shardings;
  xg_computation *computation;  // The one being appended to.
  int depth;                    // Of the regions and calls around it.
  int64_t instruction_count;    // So far, in operations without regions.
  bool is_applied;              // It is a reducer or the like, where shardings mean nothing.
  XG_VECTOR(const char *) manual_axes;  // Of the manual computations around it.
} xg_translator;

// One operation, as it is being translated.
typedef struct {
  xg_translator *translator;
  xg_computation *computation;
  const xg_mlir_operation *operation;
  xg_opcode opcode;  // Its row's.
  int operand_count;
  xg_instruction **operands;
  const xg_shape *shape;  // Of its only result, or else a tuple of its results.
} xg_site;

// Gives the operation's value, in the site's shape. After a failure it may give NULL.
typedef xg_instruction *xg_translation_rule(xg_site *site);

// translation.c
void xg_translation_fail(xg_translator *translator, xg_status error);
#define XG_SITE_INVALID(site, ...) \
  (xg_translation_fail((site)->translator, xg_invalid(__VA_ARGS__)), NULL)
#define XG_SITE_UNSUPPORTED(site, ...) \
  (xg_translation_fail((site)->translator, xg_unsupported(__VA_ARGS__)), NULL)
static inline const xg_mlir_attribute *xg_site_attribute(const xg_site *site, const char *name) {
  return xg_mlir_find(&site->operation->attributes, name);
}
xg_symbol *xg_find_symbol(xg_translator *translator, const xg_mlir_attribute *name);  // Or NULL.
const xg_shape *xg_shape_of_value(xg_translator *translator, const xg_mlir_value *value);
xg_instruction *xg_instruction_of(xg_translator *translator, const xg_mlir_value *value);
// Appends a region's operations, given its arguments, and gives what it returns.
xg_instruction_vector xg_translate_region(xg_translator *translator, xg_computation *computation,
                                          const xg_mlir_region *region, int argument_count,
                                          xg_instruction *const *arguments);
// Whether it is a constant, or one that fills an array. It may be NULL.
static inline bool xg_is_literal_value(const xg_instruction *value) {
  if (value && value->opcode == XG_OPCODE_BROADCAST) value = value->operands[0];
  return value && value->opcode == XG_OPCODE_CONSTANT;
}
// The only value, or else a tuple of them.
xg_instruction *xg_bundle(xg_computation *computation, xg_instruction_vector values);

// functions.c
xg_computation *xg_translate_function(xg_translator *translator, const xg_mlir_attribute *name);
void xg_translate_entry(xg_translator *translator, xg_symbol *entry);

// operations.c
xg_instruction *xg_translate_operation(xg_site *site);
// The rule for most: the site's opcode, with the attributes that HLO's schema asks for.
xg_translation_rule xg_translate_plainly;
// Whether it has as many operands, and gives one array. Fails otherwise.
bool xg_expect_array_operation(xg_site *site, int operand_count);

// attributes.c
xg_attribute_values xg_translate_attributes(xg_site *site, const xg_mlir_attribute *attributes);
// The integers of a tensor, an array or a single number. What is missing is empty.
xg_list xg_list_of(xg_translator *translator, const xg_mlir_attribute *attribute);
xg_instruction *xg_append_with_values(xg_site *site, const xg_attribute_values *values);

// control.c
xg_computation *xg_translate_applied(xg_site *site, int region);
xg_translation_rule xg_translate_while, xg_translate_branches;

// calls.c
xg_translation_rule xg_translate_call, xg_translate_custom_call, xg_translate_composite;

// chlo.c. These give NULL, and no failure, for a name that they do not know.
xg_translation_rule xg_translate_chlo;
xg_instruction *xg_translate_natively(xg_site *site, const char *name,
                                      const xg_mlir_attribute *attributes);

// round_trip.c. Changes the module's one region in place, once its symbols have been declared.
void xg_restore_shardy(xg_translator *translator, const xg_mlir_operation *module);

// meshes.c
const xg_sharding *xg_sharding_on_mesh(xg_translator *translator, const xg_mlir_attribute *sharding,
                                       bool shows_manual_axes);
const xg_device_array *xg_groups_on_mesh(xg_translator *translator,
                                         const xg_mlir_attribute *groups);

// shardings.c. On one device these do nothing.
typedef struct {
  const xg_sharding *sharding;  // NULL if none is stated.
  uint64_t open_dimensions;     // Bits for those that propagation may cut further.
} xg_stated_sharding;
// From the attributes of an operation, an argument or a result.
xg_stated_sharding xg_stated_sharding_of(xg_translator *translator,
                                         const xg_mlir_attribute *attributes);
const xg_sharding *xg_tuple_sharding(xg_arena *arena, int count, const xg_sharding *const *leaves);
xg_instruction *xg_constrain(xg_computation *computation, xg_instruction *value,
                             xg_stated_sharding stated);
xg_translation_rule xg_translate_constraint, xg_translate_sharding_group,
    xg_translate_manual_computation, xg_translate_named_computation;

#endif
