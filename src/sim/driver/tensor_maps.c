// Encodes tensor maps, by the rules that cuda.h gives for each argument. Like the driver, it does
// not look at the memory: a map that reaches outside its allocation faults only when it is used.
#include <inttypes.h>
#include <string.h>

#include "sim/driver/call.h"
#include "sim/engine/tensor_map.h"

enum { GRAIN_BYTES = 16, MOST_BOX = 256, MOST_PIXELS = 1024, MOST_STEP = 8 };

// The arguments that both kinds of map take.
typedef struct {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void *address;
  const cuuint64_t *sizes, *strides;
  const cuuint32_t *steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
} tensor_request;

static const uint8_t element_types[] = {
    [CU_TENSOR_MAP_DATA_TYPE_UINT8] = XG_SIM_U8,
    [CU_TENSOR_MAP_DATA_TYPE_UINT16] = XG_SIM_U16,
    [CU_TENSOR_MAP_DATA_TYPE_UINT32] = XG_SIM_U32,
    [CU_TENSOR_MAP_DATA_TYPE_INT32] = XG_SIM_S32,
    [CU_TENSOR_MAP_DATA_TYPE_UINT64] = XG_SIM_U64,
    [CU_TENSOR_MAP_DATA_TYPE_INT64] = XG_SIM_S64,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT16] = XG_SIM_F16,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT32] = XG_SIM_F32,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT64] = XG_SIM_F64,
    [CU_TENSOR_MAP_DATA_TYPE_BFLOAT16] = XG_SIM_BF16,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ] = XG_SIM_F32,
    [CU_TENSOR_MAP_DATA_TYPE_TFLOAT32] = XG_SIM_TF32,
    [CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ] = XG_SIM_TF32,
};

static CUresult check_addresses(const CUtensorMap *map, const void *address) {
  XG_SIM_REQUIRE_SUPPORT(xg_sim.settings.compute_capability >= 90, "tensor maps need sm_90");
  XG_SIM_REQUIRE(map && (uintptr_t)map % XG_SIM_TENSOR_MAP_ALIGNMENT == 0,
                 "the tensor map is NULL or not aligned to 64 bytes");
  XG_SIM_REQUIRE(address && (uintptr_t)address % GRAIN_BYTES == 0,
                 "the tensor's address %p is NULL or not aligned to 16 bytes", address);
  return CUDA_SUCCESS;
}

static CUresult encode_format(const tensor_request *request, xg_sim_tensor_map *map) {
  XG_SIM_REQUIRE((unsigned)request->type < XG_LENGTH(element_types), "there is no data type %d",
                 request->type);
  XG_SIM_REQUIRE_SUPPORT(request->interleave == CU_TENSOR_MAP_INTERLEAVE_NONE,
                         "interleaved layouts are not simulated");
  XG_SIM_REQUIRE((unsigned)request->swizzle <= CU_TENSOR_MAP_SWIZZLE_128B,
                 "sm_90 has no swizzle %d", request->swizzle);
  XG_SIM_REQUIRE((unsigned)request->promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                 "there is no L2 promotion %d", request->promotion);
  map->type = element_types[request->type];
  map->flushes_subnormals = request->type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ ||
                            request->type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
  map->swizzle_bytes = request->swizzle ? GRAIN_BYTES << request->swizzle : 0;
  map->fills_with_nan = request->fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
  XG_SIM_REQUIRE(request->fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ||
                     (map->fills_with_nan && xg_sim_is_float(map->type)),
                 "fill %d does not exist for data type %d", request->fill, request->type);
  return CUDA_SUCCESS;
}

static CUresult encode_dimension(const tensor_request *request, unsigned axis,
                                 xg_sim_tensor_map *map) {
  uint64_t size = map->sizes[axis] = request->sizes[axis];
  XG_SIM_REQUIRE(size - 1 <= UINT32_MAX, "dimension %u has size %" PRIu64 ", not 1 to 2^32", axis,
                 size);
  XG_SIM_REQUIRE(request->steps[axis] - 1 < MOST_STEP,
                 "dimension %u has an element stride of %u, not 1 to 8", axis,
                 request->steps[axis]);
  map->steps[axis] = axis ? (uint8_t)request->steps[axis] : 1;
  if (axis == 0) return CUDA_SUCCESS;
  uint64_t stride = map->outer_strides[axis - 1] = request->strides[axis - 1];
  XG_SIM_REQUIRE(stride % GRAIN_BYTES == 0 && stride >> 40 == 0,
                 "dimension %u has a stride of %" PRIu64 " bytes, not a multiple of 16 below 2^40",
                 axis, stride);
  return CUDA_SUCCESS;
}

static CUresult encode_tensor(const tensor_request *request, unsigned least_rank,
                              xg_sim_tensor_map *out_map) {
  XG_SIM_REQUIRE(request->rank >= least_rank && request->rank <= XG_SIM_MOST_TENSOR_RANK,
                 "the rank is %u, not %u to 5", request->rank, least_rank);
  XG_SIM_REQUIRE(request->sizes && request->strides && request->steps,
                 "the sizes, the strides or the element strides are NULL");
  memset(out_map, 0, sizeof *out_map);  // Padding too, since callers may compare maps.
  out_map->signature = XG_SIM_TENSOR_MAP_SIGNATURE;
  out_map->address = (uintptr_t)request->address;
  out_map->rank = (uint8_t)request->rank;
  for (unsigned axis = 0; axis < request->rank; axis++)
    XG_SIM_TRY(encode_dimension(request, axis, out_map));
  return encode_format(request, out_map);
}

static CUresult encode_extent(xg_sim_tensor_map *map, unsigned axis, uint32_t extent,
                              uint32_t most) {
  XG_SIM_REQUIRE(extent - 1 < most, "dimension %u of the box has %u elements, not 1 to %u", axis,
                 extent, most);
  map->box[axis] = (uint16_t)extent;
  return CUDA_SUCCESS;
}

static CUresult finish_map(const xg_sim_tensor_map *map, CUtensorMap *out_map) {
  int row_bytes = map->box[0] * xg_sim_bytes(map->type);
  XG_SIM_REQUIRE(row_bytes % GRAIN_BYTES == 0, "a row of the box has %d bytes, no multiple of 16",
                 row_bytes);
  XG_SIM_REQUIRE(!map->swizzle_bytes || row_bytes <= map->swizzle_bytes,
                 "a row of the box has %d bytes, over the swizzle's %d", row_bytes,
                 map->swizzle_bytes);
  memset(out_map, 0, sizeof *out_map);
  memcpy(out_map, map, sizeof *map);
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *out_map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_TRY(check_addresses(out_map, address));
  XG_SIM_REQUIRE_POINTER(box);
  tensor_request request = {type,  rank,       address, sizes,     strides,
                            steps, interleave, swizzle, promotion, fill};
  xg_sim_tensor_map map;
  XG_SIM_TRY(encode_tensor(&request, 1, &map));
  for (unsigned axis = 0; axis < rank; axis++)
    XG_SIM_TRY(encode_extent(&map, axis, box[axis], MOST_BOX));
  return finish_map(&map, out_map);
}

// The corners share 16 bits among the spatial dimensions.
static CUresult encode_corners(xg_sim_tensor_map *map, const int *lower, const int *upper) {
  XG_SIM_REQUIRE(lower && upper, "a corner is NULL");
  int limit = 1 << (16 / (map->rank - 2) - 1);
  for (int axis = 0; axis < map->rank - 2; axis++) {
    XG_SIM_REQUIRE(
        xg_min(lower[axis], upper[axis]) >= -limit && xg_max(lower[axis], upper[axis]) < limit,
        "the corners %d and %d are not both in [%d, %d]", lower[axis], upper[axis], -limit,
        limit - 1);
    XG_SIM_REQUIRE((int64_t)map->sizes[axis + 1] + upper[axis] > lower[axis],
                   "the corners %d and %d leave no pixel in dimension %d", lower[axis], upper[axis],
                   axis + 1);
    map->lower[axis] = (int16_t)lower[axis];
    map->upper[axis] = (int16_t)upper[axis];
  }
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *out_map, CUtensorMapDataType type, cuuint32_t rank,
                                 void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
                                 const int *lower, const int *upper, cuuint32_t channels,
                                 cuuint32_t pixels, const cuuint32_t *steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_TRY(check_addresses(out_map, address));
  tensor_request request = {type,  rank,       address, sizes,     strides,
                            steps, interleave, swizzle, promotion, fill};
  xg_sim_tensor_map map;
  XG_SIM_TRY(encode_tensor(&request, 3, &map));
  map.is_im2col = true;
  XG_SIM_TRY(encode_corners(&map, lower, upper));
  XG_SIM_TRY(encode_extent(&map, 0, channels, MOST_BOX));
  XG_SIM_TRY(encode_extent(&map, 1, pixels, MOST_PIXELS));
  return finish_map(&map, out_map);
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *opaque, void *address) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_TRY(check_addresses(opaque, address));
  xg_sim_tensor_map map;
  memcpy(&map, opaque, sizeof map);
  XG_SIM_REQUIRE(map.signature == XG_SIM_TENSOR_MAP_SIGNATURE, "the tensor map was never encoded");
  map.address = (uintptr_t)address;
  return finish_map(&map, opaque);
}
