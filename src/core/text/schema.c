#include "core/text/schema.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ROW(presence, name, syntax, field) \
  { name, XG_PRESENCE_##presence, XG_SYNTAX_##syntax, offsetof(xg_attribute_values, field), NULL }
#define CHOICE(presence, name, field, ...)                                                \
  {                                                                                       \
    name, XG_PRESENCE_##presence, XG_SYNTAX_CHOICE, offsetof(xg_attribute_values, field), \
        WORDS(__VA_ARGS__)                                                                \
  }
#define FIXED(name, value) \
  { name, XG_PRESENCE_USUAL, XG_SYNTAX_FIXED, 0, WORDS(value) }
#define SCHEMA(...) ((const xg_attribute_schema[]){__VA_ARGS__, {0}})

#define DIMENSIONS(presence) ROW(presence, "dimensions", LIST, dimensions)
#define TO_APPLY ROW(REQUIRED, "to_apply", COMPUTATION, called[0])
#define WINDOW ROW(OPTIONAL, "window", WINDOW, window)
#define CHANNEL ROW(OPTIONAL, "channel_id", INTEGER, direct.collective.channel_id)
#define GROUPS                                                                    \
  CHANNEL, ROW(USUAL, "replica_groups", DEVICE_GROUPS, direct.collective.groups), \
      ROW(OPTIONAL, "use_global_device_ids", BOOLEAN, direct.collective.use_global_device_ids)
#define PAIRS CHANNEL, ROW(REQUIRED, "source_target_pairs", DEVICE_PAIRS, dimensions)
#define ALIASES ROW(OPTIONAL, "output_to_operand_aliasing", ALIASES, custom_call.aliases)
#define PRECISION(field)                                \
  ROW(OPTIONAL, "operand_precision", PRECISION, field), \
      ROW(ALTERNATIVE, "algorithm", PRECISION, field)
#define CONVOLUTION(labels)                                                           \
  WINDOW, ROW(labels, "dim_labels", LABELS, convolution),                             \
      ROW(OPTIONAL, "feature_group_count", INTEGER, convolution.feature_group_count), \
      ROW(OPTIONAL, "batch_group_count", INTEGER, convolution.batch_group_count),     \
      PRECISION(convolution.precision)
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name.
#define DOT(numbers)                                                     \
  ROW(OPTIONAL, "lhs_batch_dims", LIST, numbers.lhs_batch),              \
      ROW(USUAL, "lhs_contracting_dims", LIST, numbers.lhs_contracting), \
      ROW(OPTIONAL, "rhs_batch_dims", LIST, numbers.rhs_batch),          \
      ROW(USUAL, "rhs_contracting_dims", LIST, numbers.rhs_contracting), \
      PRECISION(numbers.precision)
// NOLINTEND(bugprone-macro-parentheses)
#define BATCH_NORM                                        \
  SCHEMA(ROW(REQUIRED, "epsilon", FLOAT, direct.epsilon), \
         ROW(REQUIRED, "feature_index", DIMENSION, dimensions))

// clang-format off
static const xg_attribute_schema *const schemas[XG_OPCODE_COUNT] = {
  [XG_OPCODE_ALL_GATHER] = SCHEMA(GROUPS, DIMENSIONS(REQUIRED)),
  [XG_OPCODE_ALL_GATHER_START] = SCHEMA(GROUPS, DIMENSIONS(REQUIRED)),
  [XG_OPCODE_ALL_REDUCE] = SCHEMA(GROUPS, TO_APPLY),
  [XG_OPCODE_ALL_REDUCE_START] = SCHEMA(GROUPS, TO_APPLY),
  [XG_OPCODE_ALL_TO_ALL] = SCHEMA(GROUPS, DIMENSIONS(OPTIONAL)),
  [XG_OPCODE_BATCH_NORM_GRAD] = BATCH_NORM,
  [XG_OPCODE_BATCH_NORM_INFERENCE] = BATCH_NORM,
  [XG_OPCODE_BATCH_NORM_TRAINING] = BATCH_NORM,
  [XG_OPCODE_BROADCAST] = SCHEMA(DIMENSIONS(USUAL)),
  [XG_OPCODE_CALL] = SCHEMA(
    ROW(USUAL, "to_apply", COMPUTATION, called[0]),
    ROW(ALTERNATIVE, "calls", COMPUTATION, called[0])),
  [XG_OPCODE_CHOLESKY] = SCHEMA(ROW(OPTIONAL, "lower", BOOLEAN, direct.triangular.lower)),
  [XG_OPCODE_COLLECTIVE_BROADCAST] = SCHEMA(GROUPS),
  [XG_OPCODE_COLLECTIVE_PERMUTE] = SCHEMA(PAIRS),
  [XG_OPCODE_COLLECTIVE_PERMUTE_START] = SCHEMA(PAIRS),
  [XG_OPCODE_COMPARE] = SCHEMA(
    CHOICE(REQUIRED, "direction", direct.comparison.direction, "EQ", "NE", "LT", "LE", "GT", "GE"),
    ROW(OPTIONAL, "type", ORDER, direct.comparison.total_order),
    ROW(ALTERNATIVE, "order", ORDER, direct.comparison.total_order)),
  [XG_OPCODE_CONCATENATE] = SCHEMA(DIMENSIONS(REQUIRED)),
  [XG_OPCODE_CONDITIONAL] = SCHEMA(
    ROW(OPTIONAL, "true_computation", COMPUTATION, called[0]),
    ROW(OPTIONAL, "false_computation", COMPUTATION, called[1]),
    ROW(OPTIONAL, "branch_computations", BRANCHES, branches)),
  [XG_OPCODE_CONVOLUTION] = SCHEMA(CONVOLUTION(REQUIRED)),
  [XG_OPCODE_CUSTOM_CALL] = SCHEMA(
    ROW(REQUIRED, "custom_call_target", STRING, custom_call.target),
    CONVOLUTION(OPTIONAL),
    ROW(OPTIONAL, "called_computations", BRANCHES, branches),
    ROW(ALTERNATIVE, "to_apply", COMPUTATION, called[0]),
    ROW(OPTIONAL, "custom_call_has_side_effect", BOOLEAN, custom_call.has_side_effect),
    ALIASES,
    ROW(OPTIONAL, "backend_config", CONFIGURATION, custom_call.backend_config)),
  [XG_OPCODE_DOMAIN] = SCHEMA(
    FIXED("domain", "{kind=\"sharding\", entry={replicated}, exit={replicated}}")),
  [XG_OPCODE_DOT] = SCHEMA(DOT(dot)),
  [XG_OPCODE_DYNAMIC_SLICE] = SCHEMA(
    ROW(REQUIRED, "dynamic_slice_sizes", LIST, dynamic_slice_sizes)),
  [XG_OPCODE_FFT] = SCHEMA(
    CHOICE(REQUIRED, "fft_type", direct.fft_type, "FFT", "IFFT", "RFFT", "IRFFT"),
    ROW(REQUIRED, "fft_length", LIST, dimensions)),
  [XG_OPCODE_FUSION] = SCHEMA(ALIASES, ROW(REQUIRED, "calls", COMPUTATION, called[0])),
  [XG_OPCODE_GATHER] = SCHEMA(
    ROW(REQUIRED, "offset_dims", LIST, indexed.window_dimensions),
    ROW(REQUIRED, "collapsed_slice_dims", LIST, indexed.collapsed_dimensions),
    ROW(REQUIRED, "start_index_map", LIST, indexed.index_map),
    ROW(OPTIONAL, "operand_batching_dims", LIST, indexed.operand_batching),
    ROW(OPTIONAL, "start_indices_batching_dims", LIST, indexed.indices_batching),
    ROW(REQUIRED, "index_vector_dim", INTEGER, indexed.index_vector_dimension),
    ROW(REQUIRED, "slice_sizes", LIST, indexed.slice_sizes),
    ROW(OPTIONAL, "indices_are_sorted", BOOLEAN, indexed.indices_are_sorted)),
  [XG_OPCODE_GET_DIMENSION_SIZE] = SCHEMA(DIMENSIONS(REQUIRED)),
  [XG_OPCODE_GET_TUPLE_ELEMENT] = SCHEMA(ROW(REQUIRED, "index", INTEGER, direct.number)),
  [XG_OPCODE_IOTA] = SCHEMA(ROW(REQUIRED, "iota_dimension", DIMENSION, dimensions)),
  [XG_OPCODE_MAP] = SCHEMA(DIMENSIONS(USUAL), TO_APPLY),
  [XG_OPCODE_PAD] = SCHEMA(ROW(OPTIONAL, "padding", PADDING, padding)),
  [XG_OPCODE_RAGGED_ALL_TO_ALL] = SCHEMA(GROUPS),
  [XG_OPCODE_RAGGED_DOT] = SCHEMA(
    DOT(ragged_dot.dot),
    ROW(REQUIRED, "lhs_ragged_dims", LIST, ragged_dot.lhs_ragged),
    ROW(OPTIONAL, "rhs_group_dims", LIST, ragged_dot.rhs_group)),
  [XG_OPCODE_REDUCE] = SCHEMA(DIMENSIONS(REQUIRED), TO_APPLY),
  [XG_OPCODE_REDUCE_PRECISION] = SCHEMA(
    ROW(REQUIRED, "exponent_bits", SMALL_INTEGER, direct.precision.exponent_bits),
    ROW(REQUIRED, "mantissa_bits", SMALL_INTEGER, direct.precision.mantissa_bits)),
  [XG_OPCODE_REDUCE_SCATTER] = SCHEMA(GROUPS, DIMENSIONS(REQUIRED), TO_APPLY),
  [XG_OPCODE_REDUCE_WINDOW] = SCHEMA(WINDOW, TO_APPLY),
  [XG_OPCODE_REVERSE] = SCHEMA(DIMENSIONS(REQUIRED)),
  [XG_OPCODE_RNG] = SCHEMA(
    CHOICE(REQUIRED, "distribution", direct.rng_distribution, "rng_uniform", "rng_normal")),
  [XG_OPCODE_RNG_BIT_GENERATOR] = SCHEMA(
    CHOICE(REQUIRED, "algorithm", direct.rng_algorithm, "rng_default", "rng_three_fry", "rng_philox")),
  [XG_OPCODE_RNG_GET_AND_UPDATE_STATE] = SCHEMA(ROW(REQUIRED, "delta", INTEGER, direct.number)),
  [XG_OPCODE_SCAN] = SCHEMA(
    DIMENSIONS(REQUIRED),
    ROW(REQUIRED, "num_carries", SMALL_INTEGER, direct.scan.carry_count),
    ROW(OPTIONAL, "is_reverse", BOOLEAN, direct.scan.is_reverse),
    ROW(OPTIONAL, "is_associative", BOOLEAN, direct.scan.is_associative),
    TO_APPLY),
  [XG_OPCODE_SCATTER] = SCHEMA(
    ROW(REQUIRED, "update_window_dims", LIST, indexed.window_dimensions),
    ROW(REQUIRED, "inserted_window_dims", LIST, indexed.collapsed_dimensions),
    ROW(REQUIRED, "scatter_dims_to_operand_dims", LIST, indexed.index_map),
    ROW(OPTIONAL, "input_batching_dims", LIST, indexed.operand_batching),
    ROW(OPTIONAL, "scatter_indices_batching_dims", LIST, indexed.indices_batching),
    ROW(REQUIRED, "index_vector_dim", INTEGER, indexed.index_vector_dimension),
    ROW(OPTIONAL, "indices_are_sorted", BOOLEAN, indexed.indices_are_sorted),
    ROW(OPTIONAL, "unique_indices", BOOLEAN, indexed.unique_indices),
    TO_APPLY),
  [XG_OPCODE_SELECT_AND_SCATTER] = SCHEMA(
    WINDOW,
    ROW(REQUIRED, "select", COMPUTATION, called[0]),
    ROW(REQUIRED, "scatter", COMPUTATION, called[1])),
  [XG_OPCODE_SET_DIMENSION_SIZE] = SCHEMA(DIMENSIONS(REQUIRED)),
  [XG_OPCODE_SLICE] = SCHEMA(ROW(REQUIRED, "slice", SLICE, slice)),
  [XG_OPCODE_SORT] = SCHEMA(
    DIMENSIONS(REQUIRED), ROW(OPTIONAL, "is_stable", BOOLEAN, direct.is_stable), TO_APPLY),
  [XG_OPCODE_TOPK] = SCHEMA(
    ROW(REQUIRED, "k", INTEGER, k), ROW(USUAL, "largest", BOOLEAN, direct.largest)),
  [XG_OPCODE_TRANSPOSE] = SCHEMA(DIMENSIONS(REQUIRED)),
  [XG_OPCODE_TRIANGULAR_SOLVE] = SCHEMA(
    ROW(OPTIONAL, "left_side", BOOLEAN, direct.triangular.left_side),
    ROW(OPTIONAL, "lower", BOOLEAN, direct.triangular.lower),
    ROW(OPTIONAL, "unit_diagonal", BOOLEAN, direct.triangular.unit_diagonal),
    CHOICE(USUAL, "transpose_a", direct.triangular.transpose_a, "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")),
  [XG_OPCODE_WHILE] = SCHEMA(
    ROW(REQUIRED, "condition", COMPUTATION, called[0]),
    ROW(REQUIRED, "body", COMPUTATION, called[1])),
};
// clang-format on
static const xg_attribute_schema *const approximated =
    SCHEMA(ROW(OPTIONAL, "result_accuracy", ACCURACY, direct.accuracy));

const xg_window_field xg_window_fields[XG_WINDOW_FIELD_COUNT] = {
    {"size", offsetof(xg_window_dimension, size), 0},
    {"stride", offsetof(xg_window_dimension, stride), 1},
    {"pad", offsetof(xg_window_dimension, padding_low), 0},
    {"lhs_dilate", offsetof(xg_window_dimension, base_dilation), 1},
    {"rhs_dilate", offsetof(xg_window_dimension, window_dilation), 1},
    {"rhs_reversal", offsetof(xg_window_dimension, reversed), 0},
};

const char *const xg_sharding_words[] = {"replicated", "manual",  "unreduced", "maximal",
                                         "devices",    "unknown", NULL};

const xg_attribute_schema *xg_schema_of(xg_opcode opcode) {
  static const xg_attribute_schema none = {0};
  if (xg_takes_accuracy(opcode)) return approximated;
  return schemas[opcode] ? schemas[opcode] : &none;
}

xg_attribute_values xg_default_attribute_values(xg_opcode opcode) {
  xg_attribute_values values = {
      .convolution = {.feature_group_count = 1, .batch_group_count = 1},
      .custom_call = {.target = "", .backend_config = ""},
  };
  if (opcode == XG_OPCODE_TOPK) values.direct.largest = true;
  if (opcode == XG_OPCODE_WHILE) values.direct.number = -1;
  if (xg_has_trait(opcode, XG_COLLECTIVE)) values.direct.collective.channel_id = XG_NO_CHANNEL;
  return values;
}

static void load_convolution(xg_attribute_values *values, const xg_convolution_attributes *source) {
  if (!source) return;
  values->convolution = *source;
  values->window = source->window;
  values->dimension_count = source->input_spatial.count;
  values->has_labels = true;
}

static void load_called(xg_attribute_values *values, const xg_instruction *instruction) {
  bool is_list = instruction->opcode == XG_OPCODE_CUSTOM_CALL ||
                 (instruction->opcode == XG_OPCODE_CONDITIONAL &&
                  instruction->operands[0]->shape->type != XG_PRED);
  if (is_list) {
    values->branches.items = instruction->called;
    values->branches.count = instruction->called_count;
    return;
  }
  for (int i = 0; i < xg_min(instruction->called_count, XG_LENGTH(values->called)); i++)
    values->called[i] = instruction->called[i];
}

xg_attribute_values xg_load_attribute_values(const xg_instruction *instruction) {
  xg_attributes attributes = instruction->attributes;
  xg_attribute_values values = xg_default_attribute_values(instruction->opcode);
  values.direct = attributes;
  values.dimensions = instruction->dimensions;
  load_called(&values, instruction);
  int rank = instruction->operand_count ? instruction->operands[0]->shape->rank : 0;
  switch (instruction->opcode) {
    case XG_OPCODE_SLICE: values.slice = attributes.slice, values.dimension_count = rank; break;
    case XG_OPCODE_PAD: values.padding = attributes.padding, values.dimension_count = rank; break;
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SELECT_AND_SCATTER:
      values.window = attributes.window, values.dimension_count = rank;
      break;
    case XG_OPCODE_DOT: values.dot = *attributes.dot; break;
    case XG_OPCODE_RAGGED_DOT: values.ragged_dot = *attributes.ragged_dot; break;
    case XG_OPCODE_CONVOLUTION: load_convolution(&values, attributes.convolution); break;
    case XG_OPCODE_GATHER:
    case XG_OPCODE_SCATTER: values.indexed = *attributes.indexed; break;
    case XG_OPCODE_CUSTOM_CALL:
      values.custom_call = *attributes.custom_call;
      load_convolution(&values, attributes.custom_call->convolution);
      break;
    case XG_OPCODE_FUSION: values.custom_call.aliases = attributes.fusion->aliases; break;
    case XG_OPCODE_DYNAMIC_SLICE:
      values.dynamic_slice_sizes = xg_dimensions(instruction->shape);
      break;
    case XG_OPCODE_TOPK:
      values.k = xg_result_shape(instruction->shape, 0)->dimensions[rank - 1];
      break;
    default: break;
  }
  return values;
}

#define COPY(arena, value) xg_arena_copy(arena, &(value), sizeof(value))

static const xg_convolution_attributes *store_convolution(xg_arena *arena,
                                                          const xg_attribute_values *values) {
  if (!values->has_labels) return NULL;
  xg_convolution_attributes convolution = values->convolution;
  convolution.window = values->window;
  return COPY(arena, convolution);
}

static xg_attributes store_attributes(xg_arena *arena, const xg_attribute_values *values,
                                      xg_opcode opcode) {
  switch (opcode) {
    case XG_OPCODE_SLICE: return (xg_attributes){.slice = values->slice};
    case XG_OPCODE_PAD: return (xg_attributes){.padding = values->padding};
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SELECT_AND_SCATTER: return (xg_attributes){.window = values->window};
    case XG_OPCODE_DOT: return (xg_attributes){.dot = COPY(arena, values->dot)};
    case XG_OPCODE_RAGGED_DOT:
      return (xg_attributes){.ragged_dot = COPY(arena, values->ragged_dot)};
    case XG_OPCODE_CONVOLUTION:
      return (xg_attributes){.convolution = store_convolution(arena, values)};
    case XG_OPCODE_GATHER:
    case XG_OPCODE_SCATTER: return (xg_attributes){.indexed = COPY(arena, values->indexed)};
    case XG_OPCODE_CUSTOM_CALL: {
      xg_custom_call_attributes call = values->custom_call;
      call.convolution = store_convolution(arena, values);
      return (xg_attributes){.custom_call = COPY(arena, call)};
    }
    case XG_OPCODE_FUSION: {
      xg_fusion_attributes fusion = {.aliases = values->custom_call.aliases};
      return (xg_attributes){.fusion = COPY(arena, fusion)};
    }
    default: return values->direct;
  }
}

void xg_store_attribute_values(xg_arena *arena, const xg_attribute_values *values,
                               xg_instruction *instruction) {
  instruction->attributes = store_attributes(arena, values, instruction->opcode);
  instruction->dimensions = values->dimensions;
  if (values->branches.count > 0)
    xg_set_called(arena, instruction, values->branches.count, values->branches.items);
  else if (values->called[0])
    xg_set_called(arena, instruction, values->called[1] ? 2 : 1, values->called);
}
