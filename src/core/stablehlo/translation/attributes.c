// An operation's attributes as HLO's. HLO's schema says which an opcode has and what form each
// takes; StableHLO has most of them under the same name.
#include <float.h>
#include <limits.h>
#include <math.h>
#include <strings.h>

#include "core/literal/literal.h"
#include "core/stablehlo/translation/translator.h"

// The first that an operation has counts.
static const struct {
  const char *hlo, *stablehlo;
} synonyms[] = {
    {"algorithm", "rng_algorithm"},
    {"custom_call_has_side_effect", "has_side_effect"},
    {"custom_call_target", "call_target_name"},
    {"dimensions", "all_gather_dim"},
    {"dimensions", "broadcast_dimensions"},
    {"dimensions", "dimension"},
    {"dimensions", "permutation"},
    {"dimensions", "scatter_dimension"},
    {"dimensions", "split_dimension"},
    {"direction", "comparison_direction"},
    {"distribution", "rng_distribution"},
    {"dynamic_slice_sizes", "slice_sizes"},
    {"lhs_batch_dims", "lhs_batching_dimensions"},
    {"lhs_contracting_dims", "lhs_contracting_dimensions"},
    {"lhs_ragged_dims", "lhs_ragged_dimensions"},
    {"rhs_batch_dims", "rhs_batching_dimensions"},
    {"rhs_contracting_dims", "rhs_contracting_dimensions"},
    {"rhs_group_dims", "rhs_group_dimensions"},
    {"type", "compare_type"},
};

static const xg_mlir_attribute *find_by_hlo_name(const xg_mlir_attribute *attributes,
                                                 const char *name) {
  const xg_mlir_attribute *found = xg_mlir_find(attributes, name);
  for (int i = 0; i < XG_LENGTH(synonyms) && !found; i++)
    if (strcmp(synonyms[i].hlo, name) == 0) found = xg_mlir_find(attributes, synonyms[i].stablehlo);
  return found;
}

static bool holds_integers(const xg_mlir_attribute *attribute) {
  if (attribute->kind != XG_MLIR_TENSOR && attribute->kind != XG_MLIR_DENSE_ARRAY) return false;
  xg_type type = attribute->type.shape->type;
  // No list repeats one number more often than a padding does.
  return (xg_is_integer(type) || type == XG_PRED) &&
         xg_element_count(attribute->type.shape) <=
             xg_max(xg_element_count(attribute->literal.shape), 2 * (int64_t)XG_MAX_RANK);
}

static xg_list list_of_tensor(xg_arena *arena, const xg_mlir_attribute *tensor) {
  const xg_literal *literal = &tensor->literal;
  int count = (int)xg_element_count(tensor->type.shape);
  if (literal->shape->type == XG_S64 && literal->shape->rank > 0)
    return (xg_list){count, literal->data};
  int64_t *items = XG_NEW_ARRAY(arena, int64_t, count);
  for (int i = 0; i < count; i++)
    items[i] = xg_literal_get_integer(literal, literal->shape->rank ? i : 0);
  return (xg_list){count, items};
}

xg_list xg_list_of(xg_translator *translator, const xg_mlir_attribute *attribute) {
  if (!attribute) return XG_EMPTY_LIST;
  if (attribute->kind == XG_MLIR_INTEGER) return (xg_list){1, &attribute->integer};
  if (holds_integers(attribute)) return list_of_tensor(translator->arena, attribute);
  XG_VECTOR(int64_t) items = {0};
  while (xg_mlir_is(xg_mlir_item(attribute, items.count), XG_MLIR_INTEGER))
    XG_PUSH(translator->arena, &items, xg_mlir_item(attribute, items.count)->integer);
  if (attribute->kind != XG_MLIR_ARRAY || items.count != xg_mlir_count(attribute))
    xg_translation_fail(translator, xg_invalid("an attribute should be a list of integers"));
  return (xg_list){items.count, items.items};
}

// HLO text has no spelling for an attribute that is not finite.
static double float_of(xg_site *site, const xg_mlir_attribute *number) {
  if (!xg_mlir_is(number, XG_MLIR_FLOAT)) return (double)xg_mlir_integer_or(number, 0);
  double value = xg_float_decode(number->type.shape->type, (uint64_t)number->integer);
  if (fabs(value) <= FLT_MAX) return value;
  (void)XG_SITE_INVALID(site, "a tolerance or an epsilon must be a finite f32");
  return 0;
}

static int64_t integer_of(xg_site *site, const char *name, const xg_mlir_attribute *attribute) {
  if (!xg_mlir_is(attribute, XG_MLIR_INTEGER))
    (void)XG_SITE_INVALID(site, "it needs the integer '%s'", name);
  return xg_mlir_integer_or(attribute, 0);
}

static int64_t named_integer(xg_site *site, const char *name) {
  return integer_of(site, name, xg_site_attribute(site, name));
}

// Fills one field in each of `count` structures of int64_t, from a list with `step` numbers for
// each of them. A list that is missing or empty leaves the field as it is.
static void fill_field(xg_site *site, const char *name, int count, int step, int64_t *field,
                       size_t structure_size) {
  xg_list list = xg_list_of(site->translator, xg_site_attribute(site, name));
  if (list.count != 0 && list.count != count * step) {
    (void)XG_SITE_INVALID(site, "'%s' has %d numbers, but needs %d", name, list.count,
                          count * step);
    return;
  }
  for (int i = 0; i < list.count; i++)
    field[(size_t)(i / step) * (structure_size / sizeof(int64_t)) + (size_t)(i % step)] =
        list.items[i];
}

#define FILL(site, name, count, structures, field) \
  fill_field(site, name, count, 1, &(structures)->field, sizeof *(structures))

static int operand_rank(const xg_site *site) {
  return site->operand_count ? site->operands[0]->shape->rank : 0;
}

static const xg_slice_dimension *translate_slice(xg_site *site) {
  int rank = operand_rank(site);
  xg_slice_dimension *slice = XG_NEW_ARRAY(site->translator->arena, xg_slice_dimension, rank + 1);
  FILL(site, "start_indices", rank, slice, start);
  FILL(site, "limit_indices", rank, slice, limit);
  FILL(site, "strides", rank, slice, stride);
  return slice;
}

static const xg_padding_dimension *translate_padding(xg_site *site) {
  int rank = operand_rank(site);
  xg_padding_dimension *padding =
      XG_NEW_ARRAY(site->translator->arena, xg_padding_dimension, rank + 1);
  FILL(site, "edge_padding_low", rank, padding, low);
  FILL(site, "edge_padding_high", rank, padding, high);
  FILL(site, "interior_padding", rank, padding, interior);
  return padding;
}

static xg_window_dimension *translate_window(xg_site *site, int count) {
  xg_window_dimension *window =
      XG_NEW_ARRAY(site->translator->arena, xg_window_dimension, count + 1);
  for (int i = 0; i < count; i++)
    window[i] = (xg_window_dimension){.stride = 1, .base_dilation = 1, .window_dilation = 1};
  FILL(site, "window_dimensions", count, window, size);
  FILL(site, "window_strides", count, window, stride);
  FILL(site, "base_dilations", count, window, base_dilation);
  FILL(site, "lhs_dilation", count, window, base_dilation);
  FILL(site, "window_dilations", count, window, window_dilation);
  FILL(site, "rhs_dilation", count, window, window_dilation);
  FILL(site, "window_reversal", count, window, reversed);
  fill_field(site, "padding", count, 2, &window->padding_low, sizeof *window);
  return window;
}

// The window of a convolution has the sizes of its kernel.
static void translate_labels(xg_site *site, xg_attribute_values *values) {
  xg_translator *translator = site->translator;
  xg_convolution_attributes *labels = &values->convolution;
  if (!xg_expect_array_operation(site, 2)) return;
  labels->input_batch = named_integer(site, "input_batch_dimension");
  labels->input_feature = named_integer(site, "input_feature_dimension");
  labels->kernel_input_feature = named_integer(site, "kernel_input_feature_dimension");
  labels->kernel_output_feature = named_integer(site, "kernel_output_feature_dimension");
  labels->output_batch = named_integer(site, "output_batch_dimension");
  labels->output_feature = named_integer(site, "output_feature_dimension");
  labels->input_spatial =
      xg_list_of(translator, xg_site_attribute(site, "input_spatial_dimensions"));
  labels->kernel_spatial =
      xg_list_of(translator, xg_site_attribute(site, "kernel_spatial_dimensions"));
  labels->output_spatial =
      xg_list_of(translator, xg_site_attribute(site, "output_spatial_dimensions"));
  const xg_shape *kernel = site->operands[1]->shape;
  int count = (int)xg_min(labels->kernel_spatial.count, XG_MAX_RANK);
  xg_window_dimension *window = translate_window(site, count);
  for (int i = 0; i < count; i++) {
    int64_t dimension = labels->kernel_spatial.items[i];
    if (dimension >= 0 && dimension < kernel->rank) window[i].size = kernel->dimensions[dimension];
  }
  values->window = window;
  values->has_labels = true;
}

static bool is_word(const xg_mlir_attribute *attribute, const char *word) {
  return strcmp(xg_mlir_string_of(attribute), word) == 0;
}

// As in HLO text, what promises more than TF32 counts as highest.
static xg_precision translate_precision(const xg_mlir_attribute *attributes) {
  const xg_mlir_attribute *operands = xg_mlir_find(attributes, "precision_config");
  const xg_mlir_attribute *rounded = xg_mlir_find(attributes, "lhs_precision_type");
  bool is_highest = is_word(xg_mlir_item(operands, 0), "HIGHEST") ||
                    is_word(xg_mlir_item(operands, 1), "HIGHEST");
  if (xg_mlir_is(rounded, XG_MLIR_TYPE) && rounded->type.shape)
    is_highest |= xg_type_bits(rounded->type.shape->type) >= 32;
  is_highest |= xg_mlir_integer_or(xg_mlir_find(attributes, "num_primitive_operations"), 1) > 1;
  return is_highest ? XG_PRECISION_HIGHEST : XG_PRECISION_DEFAULT;
}

static const xg_accuracy *translate_accuracy(xg_site *site, const xg_mlir_attribute *attribute) {
  const xg_mlir_attribute *mode = xg_mlir_find(attribute, "mode");
  if (!is_word(mode, "HIGHEST") && !is_word(mode, "TOLERANCE")) return NULL;
  xg_accuracy *accuracy = XG_NEW(site->translator->arena, xg_accuracy);
  *accuracy =
      (xg_accuracy){.is_highest = is_word(mode, "HIGHEST"),
                    .absolute = float_of(site, xg_mlir_find(attribute, "atol")),
                    .relative = float_of(site, xg_mlir_find(attribute, "rtol")),
                    .ulps = xg_max(xg_mlir_integer_or(xg_mlir_find(attribute, "ulps"), 0), 0)};
  return accuracy;
}

// HLO spells some in small letters, after "rng_".
static unsigned translate_choice(xg_site *site, const xg_attribute_schema *schema,
                                 const xg_mlir_attribute *attribute) {
  for (unsigned i = 0; schema->words[i]; i++) {
    const char *word = schema->words[i];
    if (strncmp(word, "rng_", strlen("rng_")) == 0) word += strlen("rng_");
    if (strcasecmp(word, xg_mlir_string_of(attribute)) == 0) return i;
  }
  (void)XG_SITE_INVALID(site, "its %s cannot be '%.40s'", schema->name,
                        xg_mlir_string_of(attribute));
  return 0;
}

// Groups of unequal sizes are padded with -1.
static const xg_device_array *translate_groups(xg_site *site, const xg_mlir_attribute *groups) {
  xg_translator *translator = site->translator;
  if (groups->kind == XG_MLIR_DICTIONARY) return xg_groups_on_mesh(translator, groups);
  xg_list devices = xg_list_of(translator, groups);
  if (devices.count == 0) return NULL;
  if (groups->kind != XG_MLIR_TENSOR || groups->type.shape->rank != 2)
    return XG_SITE_INVALID(site, "its replica_groups must be a matrix");
  for (int i = 0; i < devices.count; i++)
    if (devices.items[i] < 0 || devices.items[i] >= XG_MAX_DEVICES || i >= XG_MAX_DEVICES)
      return XG_SITE_UNSUPPORTED(site, "its replica_groups must be groups of devices, of one size");
  xg_device_array array =
      xg_listed_devices(translator->arena, xg_dimensions(groups->type.shape), devices);
  return xg_arena_copy(translator->arena, &array, sizeof array);
}

static void translate_stated(xg_site *site, const xg_attribute_schema *schema,
                             const xg_mlir_attribute *attribute, void *field) {
  switch (schema->syntax) {
    case XG_SYNTAX_BOOLEAN: *(bool *)field = integer_of(site, schema->name, attribute) != 0; break;
    case XG_SYNTAX_INTEGER: *(int64_t *)field = integer_of(site, schema->name, attribute); break;
    case XG_SYNTAX_SMALL_INTEGER:
      *(int *)field = (int)xg_clamp(integer_of(site, schema->name, attribute), INT_MIN, INT_MAX);
      break;
    case XG_SYNTAX_FLOAT: *(float *)field = (float)float_of(site, attribute); break;
    case XG_SYNTAX_LIST:
    case XG_SYNTAX_DIMENSION:
    case XG_SYNTAX_DEVICE_PAIRS: *(xg_list *)field = xg_list_of(site->translator, attribute); break;
    case XG_SYNTAX_CHOICE: *(unsigned *)field = translate_choice(site, schema, attribute); break;
    case XG_SYNTAX_STRING: *(const char **)field = xg_mlir_string_of(attribute); break;
    case XG_SYNTAX_ORDER: *(bool *)field = is_word(attribute, "TOTALORDER"); break;
    case XG_SYNTAX_ACCURACY:
      *(const xg_accuracy **)field = translate_accuracy(site, attribute);
      break;
    case XG_SYNTAX_DEVICE_GROUPS:
      *(const xg_device_array **)field = translate_groups(site, attribute);
      break;
    default: break;
  }
}

// Returns whether HLO's attribute is one that several of StableHLO's, or a region, make up.
static bool translate_composed(xg_site *site, const xg_attribute_schema *schema,
                               const xg_mlir_attribute *attributes, xg_attribute_values *values) {
  void *field = (char *)values + schema->offset;
  switch (schema->syntax) {
    case XG_SYNTAX_SLICE: values->slice = translate_slice(site); return true;
    case XG_SYNTAX_PADDING: values->padding = translate_padding(site); return true;
    case XG_SYNTAX_LABELS: translate_labels(site, values); return true;
    case XG_SYNTAX_PRECISION: *(xg_precision *)field = translate_precision(attributes); return true;
    case XG_SYNTAX_WINDOW:
      if (site->opcode != XG_OPCODE_CONVOLUTION)
        values->window = translate_window(site, operand_rank(site));
      return true;
    case XG_SYNTAX_COMPUTATION:
      *(xg_computation **)field = xg_translate_applied(site, field != &values->called[0]);
      return true;
    default: return false;
  }
}

xg_attribute_values xg_translate_attributes(xg_site *site, const xg_mlir_attribute *attributes) {
  xg_attribute_values values = xg_default_attribute_values(site->opcode);
  for (const xg_attribute_schema *schema = xg_schema_of(site->opcode); schema->name; schema++) {
    if (schema->presence == XG_PRESENCE_ALTERNATIVE ||
        translate_composed(site, schema, attributes, &values))
      continue;
    const xg_mlir_attribute *attribute = find_by_hlo_name(attributes, schema->name);
    if (attribute) translate_stated(site, schema, attribute, (char *)&values + schema->offset);
  }
  // VHLO gives channel 0 to a collective that has none.
  if (xg_has_trait(site->opcode, XG_COLLECTIVE) && values.direct.collective.channel_id <= 0)
    values.direct.collective.channel_id = XG_NO_CHANNEL;
  return values;
}

xg_instruction *xg_append_with_values(xg_site *site, const xg_attribute_values *values) {
  xg_instruction *instruction =
      xg_append(site->computation, site->opcode, site->shape, site->operand_count, site->operands);
  xg_store_attribute_values(site->translator->arena, values, instruction);
  return instruction;
}
