// The plan's layout in every version of the saved format. Only the newest is written. Reading an
// earlier one gives the fields that it lacks the values that its release implied.
// Once a version is released, any change here is a new one.
#include <string.h>

#include "streams/format/codec.h"
#include "streams/libraries/library.h"
#include "streams/placement.h"

static const int spaces[] = {XG_SPACE_NONE,        XG_SPACE_ARGUMENT, XG_SPACE_RESULT,
                             XG_SPACE_TEMPORARY,   XG_SPACE_CONSTANT, XG_SPACE_COUNTER,
                             XG_SPACE_CANCELLATION};
static const int tensor_map_modes[] = {XG_TENSOR_MAP_TILED, XG_TENSOR_MAP_IM2COL};
static const int step_kinds_of_version_1[] = {
    XG_STEP_KERNEL, XG_STEP_COPY,        XG_STEP_GEMM,       XG_STEP_SOLVE,
    XG_STEP_FFT,    XG_STEP_CUSTOM_CALL, XG_STEP_RECORD,     XG_STEP_WAIT,
    XG_STEP_REPEAT, XG_STEP_WHILE,       XG_STEP_CONDITIONAL};

// The fewest bytes that one item of each list takes, in any version.
enum {
  ARRAY_BYTES = 28,
  MODULE_BYTES = 16,
  PARAMETER_BYTES = 18,
  KERNEL_BYTES = 36,
  SLICE_BYTES = 21,
  SEQUENCE_BYTES = 12,
  STEP_BYTES = 69,
  GROUPING_BYTES = 8,
};

#define CODE_LIST(codec, items, count, least_bytes) \
  XG_CODE_FIELD(codec, items, xg_code_list(codec, items, &(count), sizeof *(items), least_bytes))

// A value written as its name, which is its entry in the table.
static int code_name(xg_codec *codec, int value, const char *const *names, int count) {
  const char *name = names[value];
  xg_code_string(codec, &name);
  for (int i = 0; i < count; i++)
    if (strcmp(names[i], name) == 0) return i;
  xg_codec_refuse(codec, "a kind of step or parameter is unknown");
  return 0;
}

static const int64_t *code_integers(xg_codec *codec, const int64_t *integers, int *count) {
  int64_t *coded = xg_code_list(codec, (void *)integers, count, sizeof *integers, 8);
  for (int i = 0; i < *count; i++) xg_code_int64(codec, &coded[i]);
  return coded;
}

static void code_shape(xg_codec *codec, const xg_shape **shape) {
  xg_shape fields = xg_codec_reads(codec) ? (xg_shape){0} : **shape;
  int layout_count = fields.minor_to_major ? fields.rank : 0;
  xg_code_type(codec, &fields.type);
  fields.dimensions = code_integers(codec, fields.dimensions, &fields.rank);
  fields.minor_to_major = code_integers(codec, fields.minor_to_major, &layout_count);
  if (!xg_codec_reads(codec)) return;
  if (layout_count == 0) fields.minor_to_major = NULL;
  if (layout_count && layout_count != fields.rank)
    xg_codec_refuse(codec, "a layout has another rank");
  *shape = xg_arena_copy(codec->arena, &fields, sizeof fields);
}

static void code_array(xg_codec *codec, xg_plan_array *array) {
  xg_code_string(codec, &array->name);
  code_shape(codec, &array->shape);
  xg_code_int32(codec, &array->donation);
}

// Empty data is read as NULL.
static void code_data(xg_codec *codec, const void **data, int64_t *bytes) {
  size_t size = *data ? (size_t)*bytes : 0;
  const void *contents = xg_code_bytes(codec, *data, &size);
  if (!xg_codec_reads(codec)) return;
  *data = size ? contents : NULL;
  *bytes = (int64_t)size;
}

static void code_module(xg_codec *codec, xg_plan_module *module) {
  xg_code_string(codec, &module->ptx);
  code_data(codec, &module->machine_code, &module->machine_code_size);
}

static void code_tensor_map(xg_codec *codec, xg_plan_tensor_map *map) {
  XG_CODE_CHOICE(codec, map->mode, tensor_map_modes);
  xg_code_int32(codec, &map->buffer);
  xg_code_int64(codec, &map->offset);
  xg_code_type(codec, &map->type);
  xg_code_bool(codec, &map->tf32);
  xg_code_int32(codec, &map->rank);
  for (int i = 0; i < XG_MAX_TENSOR_MAP_RANK; i++) {
    xg_code_int64(codec, &map->dimensions[i]);
    xg_code_int64(codec, &map->byte_strides[i]);
    xg_code_int32(codec, &map->element_strides[i]);
    xg_code_int32(codec, &map->box[i]);
  }
  for (int i = 0; i < XG_LENGTH(map->lower_corner); i++) {
    xg_code_int32(codec, &map->lower_corner[i]);
    xg_code_int32(codec, &map->upper_corner[i]);
  }
  xg_code_int32(codec, &map->swizzle_bytes);
  xg_code_int32(codec, &map->l2_promotion_bytes);
}

static void code_parameter(xg_codec *codec, xg_plan_parameter *parameter) {
  static const char *const kinds[] = {
      [XG_PARAMETER_BUFFER_TABLE] = "buffer-table", [XG_PARAMETER_TENSOR_MAP] = "tensor-map"};
  XG_CODE_FIELD(codec, parameter->kind, code_name(codec, parameter->kind, kinds, XG_LENGTH(kinds)));
  if (parameter->kind == XG_PARAMETER_TENSOR_MAP) code_tensor_map(codec, &parameter->tensor_map);
}

// In version 1 every kernel took the buffer table alone, and every launch was ordinary.
static void migrate_launch(xg_codec *codec, xg_plan_kernel *kernel) {
  kernel->parameters = XG_NEW(codec->arena, xg_plan_parameter);
  kernel->parameters->kind = XG_PARAMETER_BUFFER_TABLE;
  kernel->parameter_count = 1;
}

static void code_launch(xg_codec *codec, xg_plan_kernel *kernel) {
  CODE_LIST(codec, kernel->parameters, kernel->parameter_count, PARAMETER_BYTES);
  for (int i = 0; i < kernel->parameter_count; i++) code_parameter(codec, &kernel->parameters[i]);
  xg_code_int32(codec, &kernel->attributes.cluster_blocks);
  xg_code_bool(codec, &kernel->attributes.cooperative);
  xg_code_bool(codec, &kernel->attributes.dependent);
}

static void code_kernel(xg_codec *codec, xg_plan_kernel *kernel) {
  xg_code_string(codec, &kernel->name);
  xg_code_int32(codec, &kernel->module);
  xg_code_int64(codec, &kernel->blocks);
  xg_code_int64(codec, &kernel->threads);
  xg_code_int64(codec, &kernel->dynamic_shared_bytes);
  (codec->version == 1 ? migrate_launch : code_launch)(codec, kernel);
}

static void code_slice(xg_codec *codec, xg_slice *slice) {
  XG_CODE_CHOICE(codec, slice->space, spaces);
  xg_code_int32(codec, &slice->index);
  xg_code_int64(codec, &slice->offset);
  xg_code_int64(codec, &slice->size);
}

static void code_cost(xg_codec *codec, xg_step_cost *cost) {
  xg_code_double(codec, &cost->seconds);
  xg_code_double(codec, &cost->bytes);
  xg_code_double(codec, &cost->operations);
  xg_code_double(codec, &cost->recomputed_operations);
  xg_code_double(codec, &cost->utilization);
}

static void code_custom_call(xg_codec *codec, xg_plan_custom_call *call, int buffer_count) {
  xg_code_string(codec, &call->target);
  xg_code_string(codec, &call->backend_config);
  xg_code_int32(codec, &call->operand_count);
  if (xg_codec_reads(codec))
    call->shapes = XG_NEW_ARRAY(codec->arena, const xg_shape *, buffer_count);
  for (int i = 0; i < buffer_count; i++) code_shape(codec, (const xg_shape **)&call->shapes[i]);
}

static void code_collective(xg_codec *codec, xg_plan_collective *collective) {
  static const int reductions[] = {XG_BY_SUM, XG_BY_PRODUCT, XG_BY_MAXIMUM, XG_BY_MINIMUM};
  XG_CODE_FIELD(
      codec, collective->kind,
      code_name(codec, collective->kind, xg_collective_names, XG_LENGTH(xg_collective_names)));
  xg_code_int32(codec, &collective->grouping);
  xg_code_type(codec, &collective->type);
  XG_CODE_CHOICE(codec, collective->reduction, reductions);
  xg_code_int64(codec, &collective->row_bytes);
}

static void code_details(xg_codec *codec, xg_step *step) {
  switch (step->kind) {
    case XG_STEP_KERNEL: xg_code_int32(codec, &step->kernel); break;
    case XG_STEP_CUSTOM_CALL:
      code_custom_call(codec, &step->custom_call, step->buffer_count);
      break;
    case XG_STEP_COLLECTIVE: code_collective(codec, &step->collective); break;
    case XG_STEP_RECORD:
    case XG_STEP_WAIT: xg_code_int32(codec, &step->event); break;
    case XG_STEP_REPEAT: xg_code_int64(codec, &step->trip_count); break;
    case XG_STEP_COPY:
    case XG_STEP_WHILE:
    case XG_STEP_CONDITIONAL: break;
    default: xg_find_library_call(step->kind)->code(codec, step);
  }
}

// By name, so that a new library call needs no code.
static void code_step_kind(xg_codec *codec, xg_step_kind *kind) {
  if (codec->version == 1)
    XG_CODE_CHOICE(codec, *kind, step_kinds_of_version_1);
  else
    XG_CODE_FIELD(codec, *kind, code_name(codec, *kind, xg_step_kind_names, XG_STEP_KIND_COUNT));
}

static void code_sequence(xg_codec *codec, xg_sequence *sequence, int depth);

static void code_step(xg_codec *codec, xg_step *step, int depth) {
  code_step_kind(codec, &step->kind);
  xg_code_int32(codec, &step->stream);
  xg_code_string(codec, &step->name);
  xg_code_string(codec, &step->source);
  code_cost(codec, &step->cost);
  CODE_LIST(codec, step->buffers, step->buffer_count, SLICE_BYTES);
  for (int i = 0; i < step->buffer_count; i++) code_slice(codec, &step->buffers[i]);
  code_details(codec, step);
  CODE_LIST(codec, step->sequences, step->sequence_count, SEQUENCE_BYTES);
  for (int i = 0; i < step->sequence_count; i++)
    code_sequence(codec, &step->sequences[i], depth + 1);
}

static void code_sequence(xg_codec *codec, xg_sequence *sequence, int depth) {
  if (xg_codec_reads(codec) && depth > XG_MAX_NESTING)
    xg_codec_refuse(codec, "it nests too deeply");
  xg_code_int32(codec, &sequence->stream_count);
  xg_code_int32(codec, &sequence->event_count);
  CODE_LIST(codec, sequence->steps, sequence->step_count, STEP_BYTES);
  for (int i = 0; i < sequence->step_count; i++) code_step(codec, &sequence->steps[i], depth);
}

static bool have_same_constants(const xg_plan *plan, const xg_plan *other) {
  return plan->constant_bytes > 0 && plan->constant_bytes == other->constant_bytes &&
         memcmp(plan->constants, other->constants, (size_t)plan->constant_bytes) == 0;
}

// Constants may be a model's weights, so a portable plan does not repeat those of the `first`.
static void code_constants(xg_codec *codec, xg_plan *plan, const xg_plan *first) {
  bool is_shared = first && !xg_codec_reads(codec) && have_same_constants(plan, first);
  if (first) xg_code_bool(codec, &is_shared);
  if (!first || !is_shared) {
    code_data(codec, &plan->constants, &plan->constant_bytes);
    return;
  }
  XG_CODE_FIELD(codec, plan->constants, first->constants);
  XG_CODE_FIELD(codec, plan->constant_bytes, first->constant_bytes);
}

static void code_shardings(xg_codec *codec, xg_plan_sharding **shardings, int count) {
  if (xg_codec_reads(codec)) *shardings = XG_NEW_ARRAY(codec->arena, xg_plan_sharding, count);
  for (int i = 0; i < count; i++) {
    code_shape(codec, &(*shardings)[i].whole);
    xg_code_string(codec, &(*shardings)[i].sharding);
  }
}

static void code_grouping(xg_codec *codec, xg_plan_grouping *grouping) {
  xg_code_int32(codec, &grouping->group_size);
  CODE_LIST(codec, grouping->ranks, grouping->rank_count, sizeof(int32_t));
  for (int i = 0; i < grouping->rank_count; i++) xg_code_int32(codec, &grouping->ranks[i]);
}

static void code_distribution(xg_codec *codec, xg_plan *plan) {
  bool is_distributed = plan->distribution != NULL;
  xg_code_bool(codec, &is_distributed);
  if (!is_distributed) return;
  if (xg_codec_reads(codec)) plan->distribution = XG_NEW(codec->arena, xg_plan_distribution);
  xg_plan_distribution *distribution = plan->distribution;
  xg_code_int32(codec, &distribution->replica_count);
  xg_code_int32(codec, &distribution->partition_count);
  code_shardings(codec, &distribution->arguments, plan->argument_count);
  code_shardings(codec, &distribution->results, plan->result_count);
  CODE_LIST(codec, distribution->groupings, distribution->grouping_count, GROUPING_BYTES);
  for (int i = 0; i < distribution->grouping_count; i++)
    code_grouping(codec, &distribution->groupings[i]);
  code_slice(codec, &distribution->rank);
}

// `first` is the plan whose portable one this is, or NULL.
static void code_one_plan(xg_codec *codec, xg_plan *plan, const xg_plan *first) {
  xg_code_string(codec, &plan->name);
  xg_code_int32(codec, &plan->architecture);
  if (codec->version >= 2) xg_code_bool(codec, &plan->architecture_specific);
  xg_code_bool(codec, &plan->deterministic);
  CODE_LIST(codec, plan->arguments, plan->argument_count, ARRAY_BYTES);
  for (int i = 0; i < plan->argument_count; i++) code_array(codec, &plan->arguments[i]);
  CODE_LIST(codec, plan->results, plan->result_count, ARRAY_BYTES);
  for (int i = 0; i < plan->result_count; i++) code_array(codec, &plan->results[i]);
  CODE_LIST(codec, plan->modules, plan->module_count, MODULE_BYTES);
  for (int i = 0; i < plan->module_count; i++) code_module(codec, &plan->modules[i]);
  CODE_LIST(codec, plan->kernels, plan->kernel_count, KERNEL_BYTES);
  for (int i = 0; i < plan->kernel_count; i++) code_kernel(codec, &plan->kernels[i]);
  code_constants(codec, plan, first);
  xg_code_int64(codec, &plan->temporary_bytes);
  xg_code_int64(codec, &plan->counter_bytes);
  code_sequence(codec, &plan->main, 0);
  if (codec->version >= 2) code_distribution(codec, plan);
}

void xg_code_plan(xg_codec *codec, xg_plan *plan) {
  code_one_plan(codec, plan, NULL);
  bool has_portable = plan->portable != NULL;
  if (codec->version >= 2) xg_code_bool(codec, &has_portable);
  if (!has_portable) return;
  if (xg_codec_reads(codec)) plan->portable = XG_NEW(codec->arena, xg_plan);
  code_one_plan(codec, plan->portable, plan);
}
