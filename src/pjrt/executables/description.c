// What an executable says of itself: its arrays, its costs and its memory.
#include "pjrt/executables/executable.h"

typedef xg_status array_reader(const xg_executable *executable, int index, xg_array_info *out_info);

static void place_in(pjrt_signature *signature, int index, pjrt_memory_kind kind) {
  signature->memory_kinds[index] = pjrt_memory_kind_names[kind];
  signature->memory_kind_sizes[index] = strlen(pjrt_memory_kind_names[kind]);
}

static PJRT_Error *translate_array(pjrt_signature *signature, int index) {
  const xg_array_info *info = &signature->infos[index];
  signature->element_types[index] = pjrt_buffer_type(info->type.element);
  signature->ranks[index] = (size_t)info->type.rank;
  signature->layouts[index] = pjrt_row_major_layout(info->type.rank);
  place_in(signature, index, PJRT_ON_DEVICE);
  pjrt_message sharding = {0};
  PJRT_Error *error = pjrt_serialize_sharding(info->sharding, &sharding);
  signature->shardings[index] = sharding.data;
  signature->sharding_sizes[index] = sharding.size;
  return error;
}

static PJRT_Error *read_signature(const xg_executable *executable, array_reader *read, int count,
                                  pjrt_signature *out_signature) {
  *out_signature = (pjrt_signature){.count = count,
                                    .infos = PJRT_NEW(xg_array_info, count),
                                    .element_types = PJRT_NEW(PJRT_Buffer_Type, count),
                                    .ranks = PJRT_NEW(size_t, count),
                                    .layouts = PJRT_NEW(PJRT_Layouts_MemoryLayout *, count),
                                    .memory_kinds = PJRT_NEW(const char *, count),
                                    .memory_kind_sizes = PJRT_NEW(size_t, count),
                                    .shardings = PJRT_NEW(char *, count),
                                    .sharding_sizes = PJRT_NEW(size_t, count)};
  xg_array_info *infos = out_signature->infos;
  int dimension_count = 0;
  for (int i = 0; i < count; i++) {
    infos[i].struct_size = sizeof *infos;
    PJRT_TRY(pjrt_from_status(read(executable, i, &infos[i])));
    PJRT_TRY(translate_array(out_signature, i));
    dimension_count += infos[i].type.rank;
  }
  int64_t *next = out_signature->dimensions = PJRT_NEW(int64_t, dimension_count);
  for (int i = 0; i < count; i++)
    for (int k = 0; k < infos[i].type.rank; k++) *next++ = infos[i].type.dimensions[k];
  return NULL;
}

static PJRT_Error *place_host_results(PJRT_Executable *executable) {
  const char *list = executable->settings.host_results;
  for (char *end = NULL; list && *list; list = end + (*end == ',')) {
    long index = strtol(list, &end, 10);
    if (end == list || index < 0 || index >= executable->results.count)
      return pjrt_invalid("'%s' is not a list of results", executable->settings.host_results);
    place_in(&executable->results, (int)index, PJRT_ON_HOST);
  }
  return NULL;
}

static void release_signature(pjrt_signature *signature) {
  for (int i = 0; i < signature->count; i++) free(signature->shardings[i]);
  free(signature->shardings);
  free(signature->sharding_sizes);
  free(signature->infos);
  free(signature->element_types);
  free(signature->ranks);
  free(signature->dimensions);
  free(signature->layouts);
  free(signature->memory_kinds);
  free(signature->memory_kind_sizes);
}

static PJRT_NamedValue cost(const char *name, double value) {
  return PJRT_NAMED(name, kFloat, .float_value = (float)value, .value_size = 1);
}

PJRT_Error *pjrt_describe_executable(PJRT_Executable *executable) {
  const xg_executable *code = executable->resident.executable;
  xg_executable_info *info = &executable->info;
  info->struct_size = sizeof *info;
  PJRT_TRY(pjrt_from_status(xg_executable_describe(code, info)));
  if (!info->name) info->name = "";
  if (info->replica_count * info->partition_count != pjrt_rank_count(&executable->settings))
    return pjrt_invalid("the executable is for %d devices, and its options assign %d",
                        (int)(info->replica_count * info->partition_count),
                        pjrt_rank_count(&executable->settings));
  // The first two names are XLA's, and the first three figures the cost model's estimates.
  executable->costs[0] = cost("flops", info->operations);
  executable->costs[1] = cost("bytes accessed", info->bytes_moved);
  executable->costs[2] = cost("estimated seconds", info->estimated_seconds);
  executable->costs[3] = cost("launches", (double)info->launches);
  PJRT_TRY(read_signature(code, xg_executable_argument, xg_executable_argument_count(code),
                          &executable->arguments));
  PJRT_TRY(read_signature(code, xg_executable_result, xg_executable_result_count(code),
                          &executable->results));
  return place_host_results(executable);
}

void pjrt_release_description(PJRT_Executable *executable) {
  release_signature(&executable->arguments);
  release_signature(&executable->results);
}

static int64_t count_bytes(const pjrt_signature *signature, bool only_donated) {
  int64_t bytes = 0;
  for (int i = 0; i < signature->count; i++)
    if (!only_donated || signature->infos[i].donation >= 0)
      bytes += xg_array_bytes(signature->infos[i].type);
  return bytes;
}

// Older callers have a shorter struct.
static PJRT_Error *get_memory(PJRT_Executable_GetCompiledMemoryStats_Args *args) {
  const PJRT_Executable *executable = args->executable;
  const xg_executable_info *info = &executable->info;
  PJRT_Executable_GetCompiledMemoryStats_Args stats = {
      .struct_size = args->struct_size,
      .extension_start = args->extension_start,
      .executable = args->executable,
      .argument_size_in_bytes = count_bytes(&executable->arguments, false),
      .output_size_in_bytes = count_bytes(&executable->results, false),
      .alias_size_in_bytes = count_bytes(&executable->results, true),
      .temp_size_in_bytes = info->temporary_bytes,
      .peak_memory_in_bytes = info->peak_bytes,
      .total_size_in_bytes = info->peak_bytes,
      .total_allocation_bytes = info->peak_bytes};
  memcpy(args, &stats, args->struct_size < sizeof stats ? args->struct_size : sizeof stats);
  return NULL;
}

PJRT_GETTER(get_name, PJRT_Executable_Name_Args,
            PJRT_SET_STRING(args->executable_name, args->executable->info.name))
PJRT_GETTER(get_fingerprint, PJRT_Executable_Fingerprint_Args,
            PJRT_SET_STRING(args->executable_fingerprint, args->executable->fingerprint))
PJRT_GETTER(get_replicas, PJRT_Executable_NumReplicas_Args,
            args->num_replicas = (size_t)args->executable->settings.replica_count)
PJRT_GETTER(get_partitions, PJRT_Executable_NumPartitions_Args,
            args->num_partitions = (size_t)args->executable->settings.partition_count)
// The size of the code is not public, and -1 is XLA's word for unknown.
PJRT_GETTER(get_code_size, PJRT_Executable_SizeOfGeneratedCodeInBytes_Args,
            args->size_in_bytes = -1)
PJRT_GETTER(get_costs, PJRT_Executable_GetCostAnalysis_Args,
            args->properties = args->executable->costs,
            args->num_properties = PJRT_LENGTH(args->executable->costs))
PJRT_GETTER(get_result_count, PJRT_Executable_NumOutputs_Args,
            args->num_outputs = (size_t)args->executable->results.count)
PJRT_GETTER(get_result_types, PJRT_Executable_OutputElementTypes_Args,
            args->output_types = args->executable->results.element_types,
            args->num_output_types = (size_t)args->executable->results.count)
PJRT_GETTER(get_result_dimensions, PJRT_Executable_OutputDimensions_Args,
            args->num_outputs = (size_t)args->executable->results.count,
            args->dims = args->executable->results.dimensions,
            args->dim_sizes = args->executable->results.ranks)
PJRT_GETTER(get_result_memories, PJRT_Executable_OutputMemoryKinds_Args,
            args->num_outputs = (size_t)args->executable->results.count,
            args->memory_kinds = args->executable->results.memory_kinds,
            args->memory_kind_sizes = args->executable->results.memory_kind_sizes)
PJRT_GETTER(get_argument_memories, PJRT_Executable_ParameterMemoryKinds_Args,
            args->num_parameters = (size_t)args->executable->arguments.count,
            args->memory_kinds = args->executable->arguments.memory_kinds,
            args->memory_kind_sizes = args->executable->arguments.memory_kind_sizes)

void pjrt_bind_descriptions(PJRT_Api *api) {
  api->PJRT_Executable_Name = get_name;
  api->PJRT_Executable_Fingerprint = get_fingerprint;
  api->PJRT_Executable_NumReplicas = get_replicas;
  api->PJRT_Executable_NumPartitions = get_partitions;
  api->PJRT_Executable_SizeOfGeneratedCodeInBytes = get_code_size;
  api->PJRT_Executable_GetCostAnalysis = get_costs;
  api->PJRT_Executable_GetCompiledMemoryStats = get_memory;
  api->PJRT_Executable_NumOutputs = get_result_count;
  api->PJRT_Executable_OutputElementTypes = get_result_types;
  api->PJRT_Executable_OutputDimensions = get_result_dimensions;
  api->PJRT_Executable_OutputMemoryKinds = get_result_memories;
  api->PJRT_Executable_ParameterMemoryKinds = get_argument_memories;
}
