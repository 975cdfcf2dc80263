// Launches kernels: turns a plan's parameters and attributes into the driver's.
#include "streams/run/run.h"

// TMA only moves most types, so for those the width is all that matters. It also adds the rest.
static CUtensorMapDataType data_type(const xg_plan_tensor_map *map) {
  switch (map->type) {
    case XG_F16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case XG_BF16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case XG_F32:
      return map->tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case XG_F64: return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    case XG_S32: return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case XG_S64: return CU_TENSOR_MAP_DATA_TYPE_INT64;
    default: break;
  }
  switch (xg_type_bytes(map->type)) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

static CUtensorMapSwizzle swizzle(const xg_plan_tensor_map *map) {
  switch (map->swizzle_bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

static CUtensorMapL2promotion l2_promotion(const xg_plan_tensor_map *map) {
  switch (map->l2_promotion_bytes) {
    case 64: return CU_TENSOR_MAP_L2_PROMOTION_L2_64B;
    case 128: return CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    case 256: return CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
    default: return CU_TENSOR_MAP_L2_PROMOTION_NONE;
  }
}

// An encoded map is opaque and holds its address, so a new address means encoding it again.
static xg_status encode_tensor_map(xg_scope *scope, const xg_plan_tensor_map *map,
                                   xg_device_address buffer, CUtensorMap *out_map) {
  cuuint64_t dimensions[XG_MAX_TENSOR_MAP_RANK], strides[XG_MAX_TENSOR_MAP_RANK];
  cuuint32_t box[XG_MAX_TENSOR_MAP_RANK], element_strides[XG_MAX_TENSOR_MAP_RANK];
  for (int i = 0; i < XG_MAX_TENSOR_MAP_RANK; i++) {
    dimensions[i] = (cuuint64_t)map->dimensions[i];
    strides[i] = (cuuint64_t)map->byte_strides[i];
    box[i] = (cuuint32_t)map->box[i];
    element_strides[i] = (cuuint32_t)map->element_strides[i];
  }
#define TENSOR                                                                                     \
  out_map, data_type(map), (cuuint32_t)map->rank, xg_as_pointer(buffer + map->offset), dimensions, \
      &strides[1]
#define TRAVERSAL                                                                  \
  element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle(map), l2_promotion(map), \
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
  if (map->mode == XG_TENSOR_MAP_TILED)
    return XG_CUDA(scope, cuTensorMapEncodeTiled, TENSOR, box, TRAVERSAL);
  return XG_CUDA(scope, cuTensorMapEncodeIm2col, TENSOR, map->lower_corner, map->upper_corner,
                 box[0], box[1], TRAVERSAL);
}

xg_status xg_describe_launch(xg_run *run, const xg_step *step,
                             CUDA_KERNEL_NODE_PARAMS *out_launch) {
  const xg_plan_kernel *kernel = &run->program->plan->kernels[step->kernel];
  xg_run_resources *resources = run->resources;
  xg_device_address *table = xg_run_buffer_table(run, step);
  for (int i = 0; i < kernel->parameter_count; i++) {
    const xg_plan_tensor_map *map = &kernel->parameters[i].tensor_map;
    bool is_table = kernel->parameters[i].kind == XG_PARAMETER_BUFFER_TABLE;
    resources->arguments[i] = is_table ? (void *)table : &resources->tensor_maps[i];
    if (!is_table)
      XG_TRY(encode_tensor_map(&run->scope, map, table[map->buffer], &resources->tensor_maps[i]));
  }
  *out_launch = xg_linear_launch(run->program->functions[step->kernel], kernel->blocks,
                                 kernel->threads, resources->arguments);
  out_launch->sharedMemBytes = (unsigned)kernel->dynamic_shared_bytes;
  return XG_OK;
}

enum { MOST_ATTRIBUTES = 3 };

static unsigned list_attributes(xg_launch_attributes attributes,
                                CUlaunchAttribute out_list[MOST_ATTRIBUTES]) {
  unsigned count = 0;
  if (attributes.cluster_blocks)
    out_list[count++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value.clusterDim = {(unsigned)attributes.cluster_blocks, 1, 1}};
  if (attributes.cooperative)
    out_list[count++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  if (attributes.dependent)
    out_list[count++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                            .value.programmaticStreamSerializationAllowed = 1};
  return count;
}

xg_status xg_scope_launch(xg_scope *scope, const CUDA_KERNEL_NODE_PARAMS *launch,
                          xg_launch_attributes attributes, CUstream stream) {
  CUlaunchAttribute list[MOST_ATTRIBUTES];
  unsigned count = list_attributes(attributes, list);
  CUlaunchConfig configuration = {
      .gridDimX = launch->gridDimX,
      .gridDimY = 1,
      .gridDimZ = 1,
      .blockDimX = launch->blockDimX,
      .blockDimY = 1,
      .blockDimZ = 1,
      .sharedMemBytes = launch->sharedMemBytes,
      .hStream = stream,
      .attrs = count ? list : NULL,
      .numAttrs = count,
  };
  return XG_CUDA(scope, cuLaunchKernelEx, &configuration, launch->func, launch->kernelParams, NULL);
}

// A graph has programmatic edges only from one kernel to another, and what a library or the caller
// queued last is unknown. So a launch is dependent only behind a kernel of our own. Nothing
// promises such edges in the body of a conditional node, and a refusal would cost the whole node.
xg_status xg_issue_kernel(xg_run *run, const xg_placed_step *placed) {
  const xg_plan_kernel *kernel = &run->program->plan->kernels[placed->step->kernel];
  xg_launch_attributes attributes = kernel->attributes;
  attributes.dependent &= placed->follows_kernel && !run->records_body;
  CUDA_KERNEL_NODE_PARAMS launch;
  XG_TRY(xg_describe_launch(run, placed->step, &launch));
  return xg_scope_launch(&run->scope, &launch, attributes, xg_run_stream(run, placed->stream));
}
