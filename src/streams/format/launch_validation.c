// Checks a kernel's launch and parameters. A tensor map must lie within its buffer and survive the
// conversion to the driver's types. The driver applies its other rules when it encodes the map.
#include "streams/format/checks.h"

// CUDA's limits.
enum {
  MOST_BLOCK_THREADS = 1024,
  MOST_CLUSTER_BLOCKS = 16,
  FIRST_ARCHITECTURE_WITH_TMA = 90,  // And with clusters and dependent launch.
  TENSOR_MAP_ALIGNMENT = 16,         // Of the first element, and of strides.
};

static bool is_zero_or_power_of_two(int bytes, int low, int high) {
  return bytes == 0 || (xg_within(bytes, low, high) && (bytes & (bytes - 1)) == 0);
}

static xg_status check_tensor_map(const xg_plan_tensor_map *map) {
  bool is_im2col = map->mode == XG_TENSOR_MAP_IM2COL;
  XG_VALIDATE(xg_within(xg_type_bits(map->type), 8, 64) && (!map->tf32 || map->type == XG_F32),
              "TMA has no such element type");
  XG_VALIDATE(xg_within(map->rank, is_im2col ? 3 : 1, XG_MAX_TENSOR_MAP_RANK),
              "a tensor map's rank is out of range");
  XG_VALIDATE(is_zero_or_power_of_two(map->swizzle_bytes, 32, 128) &&
                  is_zero_or_power_of_two(map->l2_promotion_bytes, 64, 256),
              "TMA has no such swizzle or L2 promotion");
  for (int i = 0; i < map->rank; i++)
    XG_VALIDATE(map->dimensions[i] > 0 && map->element_strides[i] > 0 &&
                    (i == 0 || map->byte_strides[i] >= 0) &&
                    (map->box[i] > 0 || (is_im2col && i >= 2)),
                "dimension %d of a tensor map is out of range", i);
  return XG_OK;
}

static xg_status check_attributes(const xg_plan *plan, const xg_plan_kernel *kernel) {
  int cluster = kernel->attributes.cluster_blocks;
  int most = plan->architecture_specific ? MOST_CLUSTER_BLOCKS : XG_PORTABLE_CLUSTER_BLOCKS;
  XG_VALIDATE(cluster == 0 || (xg_within(cluster, 1, most) && kernel->blocks % cluster == 0),
              "a kernel's blocks make no clusters of %d", cluster);
  return XG_OK;
}

// A plan with no modules at all is one whose code is yet to be made.
xg_status xg_check_kernel(const xg_plan *plan, const xg_plan_kernel *kernel) {
  XG_VALIDATE(xg_within(kernel->module, 0, xg_max(plan->module_count - 1, 0)),
              "there is no module %d", kernel->module);
  XG_VALIDATE(xg_within(kernel->blocks, 0, INT32_MAX) &&
                  xg_within(kernel->threads, 1, MOST_BLOCK_THREADS) &&
                  xg_within(kernel->dynamic_shared_bytes, 0, INT32_MAX),
              "a kernel's launch is out of range");
  XG_VALIDATE(kernel->parameter_count > 0, "a kernel has no parameters");
  bool needs_sm_90 = kernel->attributes.cluster_blocks != 0 || kernel->attributes.dependent;
  for (int i = 0; i < kernel->parameter_count; i++) {
    if (kernel->parameters[i].kind != XG_PARAMETER_TENSOR_MAP) continue;
    XG_TRY(check_tensor_map(&kernel->parameters[i].tensor_map));
    needs_sm_90 = true;
  }
  XG_VALIDATE(!needs_sm_90 || plan->architecture >= FIRST_ARCHITECTURE_WITH_TMA,
              "tensor maps, clusters and dependent launch need sm_90");
  return check_attributes(plan, kernel);
}

static xg_status check_mapped_buffer(const xg_step *step, const xg_plan_tensor_map *map) {
  XG_VALIDATE(xg_within(map->buffer, 0, step->buffer_count - 1), "there is no buffer %d to map",
              map->buffer);
  const xg_slice *slice = &step->buffers[map->buffer];
  XG_VALIDATE(xg_within(map->offset, 0, slice->size) &&
                  (slice->offset + map->offset) % TENSOR_MAP_ALIGNMENT == 0,
              "a tensor map starts outside buffer %d, or is misaligned", map->buffer);
  int64_t bytes = xg_saturating_multiply(map->dimensions[0], xg_type_bytes(map->type));
  for (int i = 1; i < map->rank; i++)
    bytes = xg_saturating_add(bytes,
                              xg_saturating_multiply(map->dimensions[i] - 1, map->byte_strides[i]));
  return xg_check_holds(step, map->buffer, xg_saturating_add(map->offset, bytes));
}

xg_status xg_check_kernel_step(const xg_plan *plan, const xg_step *step) {
  XG_VALIDATE(xg_within(step->kernel, 0, plan->kernel_count - 1), "there is no kernel %d",
              step->kernel);
  const xg_plan_kernel *kernel = &plan->kernels[step->kernel];
  for (int i = 0; i < kernel->parameter_count; i++)
    if (kernel->parameters[i].kind == XG_PARAMETER_TENSOR_MAP)
      XG_TRY(check_mapped_buffer(step, &kernel->parameters[i].tensor_map));
  return XG_OK;
}
