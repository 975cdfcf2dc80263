// Which rule translates each operation, and the rules for those that differ a little from HLO's.
#include "core/stablehlo/translation/translator.h"

xg_instruction *xg_translate_plainly(xg_site *site) {
  xg_attribute_values values = xg_translate_attributes(site, &site->operation->attributes);
  return xg_append_with_values(site, &values);
}

bool xg_expect_array_operation(xg_site *site, int operand_count) {
  bool suits = site->operand_count == operand_count && xg_is_array(site->shape);
  for (int i = 0; i < site->operand_count; i++) suits &= xg_is_array(site->operands[i]->shape);
  if (!suits) (void)XG_SITE_INVALID(site, "it must take %d tensors and give one", operand_count);
  return suits;
}

static xg_instruction *pass_through(xg_site *site) {
  return xg_bundle(site->computation,
                   (xg_instruction_vector){site->operands, site->operand_count, 0});
}

static xg_instruction *translate_constant(xg_site *site) {
  const xg_mlir_attribute *value = xg_site_attribute(site, "value");
  if (!xg_mlir_is(value, XG_MLIR_TENSOR))
    return XG_SITE_UNSUPPORTED(site,
                               "only a constant whose values are given as dense<...> is supported");
  xg_instruction *constant = xg_build_constant(site->computation, value->literal);
  if (value->literal.shape->rank > 0) return constant;
  return xg_build_fill(site->computation, constant, xg_dimensions(value->type.shape));
}

static xg_instruction *append_reshape(xg_computation *computation, xg_instruction *operand,
                                      xg_list sizes) {
  const xg_shape *shape = xg_array_shape(xg_arena_of(computation), operand->shape->type, sizes);
  return xg_append(computation, XG_OPCODE_RESHAPE, shape, 1, &operand);
}

// HLO does not stretch a dimension of size one, so that is dropped first.
static xg_instruction *translate_broadcast_in_dim(xg_site *site) {
  if (!xg_expect_array_operation(site, 1)) return NULL;
  xg_attribute_values values = xg_translate_attributes(site, &site->operation->attributes);
  const xg_shape *operand = site->operands[0]->shape;
  if (values.dimensions.count != operand->rank) return xg_append_with_values(site, &values);
  int64_t sizes[XG_MAX_RANK], targets[XG_MAX_RANK];
  int rank = 0;
  for (int i = 0; i < operand->rank; i++) {
    int64_t target = values.dimensions.items[i];
    if (operand->dimensions[i] == 1 && target >= 0 && target < site->shape->rank &&
        site->shape->dimensions[target] != 1)
      continue;
    sizes[rank] = operand->dimensions[i];
    targets[rank++] = target;
  }
  if (rank < operand->rank) {
    site->operands[0] =
        append_reshape(site->computation, site->operands[0], (xg_list){rank, sizes});
    values.dimensions = xg_list_copy(site->translator->arena, (xg_list){rank, targets});
  }
  return xg_append_with_values(site, &values);
}

// The new dimensions come first.
static xg_instruction *translate_broadcast(xg_site *site) {
  if (!xg_expect_array_operation(site, 1)) return NULL;
  int rank = site->shape->rank;
  xg_attribute_values values = {
      .dimensions =
          xg_list_range(site->translator->arena, rank - site->operands[0]->shape->rank, rank)};
  return xg_append_with_values(site, &values);
}

static xg_instruction *translate_matrix_product(xg_site *site) {
  if (!xg_expect_array_operation(site, 2)) return NULL;
  xg_arena *arena = site->translator->arena;
  xg_attribute_values values = xg_translate_attributes(site, &site->operation->attributes);
  values.dot.lhs_contracting = xg_list_copy(arena, XG_LIST(site->operands[0]->shape->rank - 1));
  values.dot.rhs_contracting = xg_list_copy(arena, XG_LIST(0));
  return xg_append_with_values(site, &values);
}

// The dimension may count from the end, and is the last by default.
static xg_instruction *translate_sort(xg_site *site) {
  xg_attribute_values values = xg_translate_attributes(site, &site->operation->attributes);
  int64_t dimension = values.dimensions.count ? values.dimensions.items[0] : -1;
  if (dimension < 0 && site->operand_count > 0) dimension += site->operands[0]->shape->rank;
  values.dimensions = xg_list_copy(site->translator->arena, XG_LIST(dimension));
  return xg_append_with_values(site, &values);
}

// The last operand holds the result's sizes, which its type states too, since that is not dynamic.
static xg_instruction *translate_without_sizes(xg_site *site) {
  if (site->operand_count == 0) return XG_SITE_INVALID(site, "it lacks its sizes");
  site->operand_count--;
  return site->opcode == XG_OPCODE_BROADCAST ? translate_broadcast_in_dim(site)
                                             : xg_translate_plainly(site);
}

static xg_instruction *translate_barrier(xg_site *site) {
  xg_instruction *operand = pass_through(site);
  return xg_append(site->computation, XG_OPCODE_OPT_BARRIER, operand->shape, 1, &operand);
}

// HLO joins what it receives along the dimension that it split. Those parts are then moved.
static xg_instruction *exchange(xg_site *site, xg_attribute_values *values, int64_t count,
                                int64_t joined) {
  xg_computation *computation = site->computation;
  const xg_shape *operand = site->operands[0]->shape, *result = site->shape;
  int64_t split = values->dimensions.count == 1 ? values->dimensions.items[0] : -1;
  if (split < 0 || split >= operand->rank || joined < 0 || joined >= operand->rank || count < 1 ||
      operand->dimensions[split] % count != 0 || operand->rank == XG_MAX_RANK ||
      !xg_is_array(result))
    return XG_SITE_INVALID(site, "its dimensions and split_count do not suit its operand");
  site->shape = operand;
  xg_instruction *received = xg_append_with_values(site, values);
  if (split == joined) return received;
  int64_t sizes[XG_MAX_RANK], order[XG_MAX_RANK];
  for (int i = 0, next = 0; i < operand->rank; i++) {
    sizes[i + (i >= split)] = operand->dimensions[i] / (i == split ? count : 1);
    if (i == joined) order[next++] = split;
    order[next++] = i + (i >= split);
  }
  sizes[split] = xg_element_count(operand) ? count : 1;
  xg_instruction *parts =
      append_reshape(computation, received, (xg_list){operand->rank + 1, sizes});
  parts = xg_build_transpose(computation, parts, (xg_list){operand->rank + 1, order});
  return append_reshape(computation, parts, xg_dimensions(result));
}

static xg_instruction *translate_all_to_all(xg_site *site) {
  xg_attribute_values values = xg_translate_attributes(site, &site->operation->attributes);
  int64_t count = xg_mlir_integer_or(xg_site_attribute(site, "split_count"), 0);
  int64_t joined = xg_mlir_integer_or(xg_site_attribute(site, "concat_dimension"), -1);
  xg_instruction_vector results = {0};
  for (int i = 0; i < xg_min(site->operand_count, xg_result_count(site->shape)); i++) {
    xg_site part = *site;
    part.operand_count = 1;
    part.operands += i;
    part.shape = xg_result_shape(site->shape, i);
    XG_PUSH(site->translator->arena, &results, exchange(&part, &values, count, joined));
  }
  return site->translator->error ? NULL : xg_bundle(site->computation, results);
}

// A root that is chosen at run time is a position in the group: all gather, and pick that part.
static xg_instruction *translate_collective_broadcast(xg_site *site) {
  if (!xg_mlir_integer_or(xg_site_attribute(site, "has_dynamic_root"), 0))
    return xg_translate_plainly(site);
  if (!xg_expect_array_operation(site, 2)) return NULL;
  xg_computation *computation = site->computation;
  xg_arena *arena = site->translator->arena;
  site->opcode = XG_OPCODE_ALL_GATHER;
  xg_attribute_values values = xg_translate_attributes(site, &site->operation->attributes);
  xg_collective_attributes *collective = &values.direct.collective;
  if (!collective->groups) return XG_SITE_INVALID(site, "it needs replica_groups");
  collective->use_global_device_ids = collective->channel_id != XG_NO_CHANNEL;
  int64_t count = xg_element_count(site->shape), size = collective->groups->sizes.items[1];
  xg_instruction *row = append_reshape(computation, site->operands[0], XG_LIST(1, count));
  xg_instruction *rows =
      xg_append(computation, XG_OPCODE_ALL_GATHER,
                xg_array_shape(arena, row->shape->type, XG_LIST(size, count)), 1, &row);
  rows->attributes = values.direct;
  rows->dimensions = xg_list_copy(arena, XG_LIST(0));
  xg_instruction *starts[] = {append_reshape(computation, site->operands[1], XG_EMPTY_LIST), NULL};
  starts[1] = xg_build_integer(computation, starts[0]->shape->type, 0);
  row = xg_build_dynamic_slice(computation, rows, starts, XG_LIST(1, count));
  return append_reshape(computation, row, xg_dimensions(site->shape));
}

static xg_instruction *refuse_dynamic_shapes(xg_site *site) {
  return XG_SITE_UNSUPPORTED(site,
                             "dynamic shapes are not supported. Export the program with "
                             "fixed sizes, padding its inputs to their bounds");
}

static xg_instruction *refuse_transfer(xg_site *site) {
  return XG_SITE_UNSUPPORTED(site,
                             "unsupported operation: it talks to the host or another device. "
                             "Pass that data as an argument or a result instead");
}

typedef struct {
  const char *name;  // NULL for the opcode's own, with underscores.
  xg_translation_rule *translate;
  xg_opcode opcode;
} operation_row;

// clang-format off
#define OWN(name, rule) {name, rule, XG_OPCODE_COUNT}  // The rule chooses the opcodes.
#define SAME(opcode) {NULL, xg_translate_plainly, XG_OPCODE_##opcode}
static const operation_row rows[] = {
  SAME(ABS), SAME(ADD), SAME(AFTER_ALL), SAME(ALL_GATHER), SAME(ALL_REDUCE), SAME(AND), SAME(ATAN2),
  SAME(BATCH_NORM_GRAD), SAME(BATCH_NORM_INFERENCE), SAME(BATCH_NORM_TRAINING),
  SAME(BITCAST_CONVERT), SAME(CBRT), SAME(CEIL), SAME(CHOLESKY), SAME(CLAMP),
  SAME(COLLECTIVE_PERMUTE), SAME(COMPARE), SAME(COMPLEX), SAME(CONCATENATE), SAME(CONVERT),
  SAME(CONVOLUTION), SAME(COSINE), SAME(COUNT_LEADING_ZEROS), SAME(DIVIDE), SAME(DYNAMIC_SLICE),
  SAME(DYNAMIC_UPDATE_SLICE), SAME(EXP2), SAME(EXPONENTIAL), SAME(EXPONENTIAL_MINUS_ONE), SAME(FFT),
  SAME(FLOOR), SAME(FMA), SAME(GATHER), SAME(GET_DIMENSION_SIZE), SAME(GET_TUPLE_ELEMENT),
  SAME(IMAG), SAME(IOTA), SAME(IS_FINITE), SAME(LOG), SAME(LOG2), SAME(LOG_PLUS_ONE),
  SAME(LOGISTIC), SAME(MAP), SAME(MAXIMUM), SAME(MINIMUM), SAME(MULTIPLY), SAME(NEGATE), SAME(NOT),
  SAME(OR), SAME(PAD), SAME(PARTITION_ID), SAME(POPCNT), SAME(POWER), SAME(REAL), SAME(REDUCE),
  SAME(REDUCE_PRECISION), SAME(REDUCE_SCATTER), SAME(REDUCE_WINDOW), SAME(REMAINDER),
  SAME(REPLICA_ID), SAME(RESHAPE), SAME(REVERSE), SAME(RNG_BIT_GENERATOR), SAME(ROUND_NEAREST_AFZ),
  SAME(ROUND_NEAREST_EVEN), SAME(RSQRT), SAME(SCATTER), SAME(SELECT), SAME(SELECT_AND_SCATTER),
  SAME(SET_DIMENSION_SIZE), SAME(SHIFT_LEFT), SAME(SHIFT_RIGHT_ARITHMETIC),
  SAME(SHIFT_RIGHT_LOGICAL), SAME(SIGN), SAME(SINE), SAME(SLICE), SAME(SQRT), SAME(SUBTRACT),
  SAME(TAN), SAME(TANH), SAME(TRANSPOSE), SAME(TRIANGULAR_SOLVE), SAME(TUPLE), SAME(XOR),

  {"all_to_all", translate_all_to_all, XG_OPCODE_ALL_TO_ALL},
  {"broadcast", translate_broadcast, XG_OPCODE_BROADCAST},
  {"broadcast_in_dim", translate_broadcast_in_dim, XG_OPCODE_BROADCAST},
  OWN("call", xg_translate_call),
  OWN("case", xg_translate_branches),
  {"collective_broadcast", translate_collective_broadcast, XG_OPCODE_COLLECTIVE_BROADCAST},
  OWN("composite", xg_translate_composite),
  OWN("constant", translate_constant),
  {"create_token", xg_translate_plainly, XG_OPCODE_AFTER_ALL},
  {"custom_call", xg_translate_custom_call, XG_OPCODE_CUSTOM_CALL},
  {"dot", translate_matrix_product, XG_OPCODE_DOT},
  {"dot_general", xg_translate_plainly, XG_OPCODE_DOT},
  {"dynamic_broadcast_in_dim", translate_without_sizes, XG_OPCODE_BROADCAST},
  {"dynamic_iota", translate_without_sizes, XG_OPCODE_IOTA},
  {"dynamic_reshape", translate_without_sizes, XG_OPCODE_RESHAPE},
  OWN("if", xg_translate_branches),
  OWN("optimization_barrier", translate_barrier),
  {"rng", translate_without_sizes, XG_OPCODE_RNG},
  {"sort", translate_sort, XG_OPCODE_SORT},
  OWN("unrealized_conversion_cast", pass_through),  // Between VHLO's types and Shardy's.
  OWN("while", xg_translate_while),

  // Shardy's collectives change how a value is sharded, and nothing else.
  OWN("sdy.all_gather", xg_translate_constraint),
  OWN("sdy.all_reduce", xg_translate_constraint),
  OWN("sdy.all_slice", xg_translate_constraint),
  OWN("sdy.all_to_all", xg_translate_constraint),
  OWN("sdy.collective_permute", xg_translate_constraint),
  OWN("sdy.constant", translate_constant),
  OWN("sdy.data_flow_edge", pass_through),
  OWN("sdy.manual_computation", xg_translate_manual_computation),
  OWN("sdy.named_computation", xg_translate_named_computation),
  OWN("sdy.propagation_barrier", pass_through),
  OWN("sdy.reduce_scatter", xg_translate_constraint),
  OWN("sdy.replicated_to_unreduced", xg_translate_constraint),
  OWN("sdy.reshard", xg_translate_constraint),
  OWN("sdy.sharded_to_unreduced", xg_translate_constraint),
  OWN("sdy.sharding_constraint", xg_translate_constraint),
  OWN("sdy.sharding_group", xg_translate_sharding_group),

  OWN("dynamic_conv", refuse_dynamic_shapes), OWN("dynamic_gather", refuse_dynamic_shapes),
  OWN("dynamic_pad", refuse_dynamic_shapes), OWN("real_dynamic_slice", refuse_dynamic_shapes),
  OWN("infeed", refuse_transfer), OWN("outfeed", refuse_transfer),
  OWN("recv", refuse_transfer), OWN("send", refuse_transfer),
};
// clang-format on

static bool has_name(const operation_row *row, const char *name) {
  if (row->name) return strcmp(row->name, name) == 0;
  const char *own = xg_opcode_name(row->opcode);
  while (*own && *name == (*own == '-' ? '_' : *own)) own++, name++;
  return !*own && !*name;
}

static const operation_row *find_row(xg_translator *translator, const char *name) {
  void **slot = xg_map_slot(translator->arena, &translator->rules, name, strlen(name));
  for (int i = 0; i < XG_LENGTH(rows) && !*slot; i++)
    if (has_name(&rows[i], name)) *slot = (void *)&rows[i];
  return *slot;
}

xg_instruction *xg_translate_operation(xg_site *site) {
  const operation_row *row = find_row(site->translator, site->operation->name);
  xg_instruction *expanded = row ? NULL : xg_translate_chlo(site);
  if (!row && !expanded)
    return XG_SITE_UNSUPPORTED(site,
                               "unknown or unsupported operation. Express it with the "
                               "supported operations that docs/support.md lists");
  if (!row) return expanded;
  site->opcode = row->opcode;
  return row->translate(site);
}
