#include "sim/driver/launch_attributes.h"

#include <inttypes.h>
#include <string.h>

#include "sim/driver/device.h"

enum { PORTABLE_CLUSTER_BLOCKS = 8 };

CUresult xg_sim_apply_attribute(CUlaunchAttributeID name, const CUlaunchAttributeValue *value,
                                xg_sim_launch_attributes *attributes) {
  switch (name) {
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      attributes->cluster[0] = value->clusterDim.x;
      attributes->cluster[1] = value->clusterDim.y;
      attributes->cluster[2] = value->clusterDim.z;
      return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
      attributes->is_cooperative = value->cooperative;
      return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      attributes->is_dependent = value->programmaticStreamSerializationAllowed;
      return CUDA_SUCCESS;
    case CU_LAUNCH_ATTRIBUTE_IGNORE:  // These change no result.
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: return CUDA_SUCCESS;
    default:
      return XG_SIM_REFUSE(CUDA_ERROR_NOT_SUPPORTED, "launch attribute %d is not simulated", name);
  }
}

#define REQUIRE_CLUSTER(...) XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_CLUSTER_SIZE, __VA_ARGS__)

static CUresult check_cluster(const xg_sim_loaded_function *function, const xg_sim_launch *launch) {
  const xg_sim_kernel *kernel = function->kernel;
  const uint32_t *asked = launch->attributes.cluster, *required = kernel->required_cluster;
  bool asks = asked[0] | asked[1] | asked[2];
  REQUIRE_CLUSTER(asks || required[0] || !kernel->needs_cluster,
                  "kernel %s: .explicitcluster asks for a launch with clusters", kernel->name);
  if (!asks && !required[0]) return CUDA_SUCCESS;
  XG_SIM_REQUIRE_SUPPORT(xg_sim.settings.compute_capability >= 90, "clusters need sm_90");
  const uint32_t *cluster = asks ? asked : required;
  REQUIRE_CLUSTER(!required[0] || memcmp(required, cluster, sizeof kernel->required_cluster) == 0,
                  "kernel %s: .reqnctapercluster asks for (%u, %u, %u), not (%u, %u, %u)",
                  kernel->name, required[0], required[1], required[2], asked[0], asked[1],
                  asked[2]);
  uint64_t blocks = 1;
  for (int axis = 0; axis < 3; axis++) {
    REQUIRE_CLUSTER(cluster[axis] && launch->grid[axis] % cluster[axis] == 0,
                    "kernel %s: clusters of %u blocks do not divide a grid of %u", kernel->name,
                    cluster[axis], launch->grid[axis]);
    blocks *= cluster[axis];
  }
  int64_t most =
      function->allows_large_clusters ? XG_SIM_MOST_CLUSTER_BLOCKS : PORTABLE_CLUSTER_BLOCKS;
  if (kernel->max_cluster_blocks) most = xg_min(most, kernel->max_cluster_blocks);
  REQUIRE_CLUSTER(blocks <= (uint64_t)most,
                  "kernel %s: a cluster of %" PRIu64 " blocks is over its limit of %" PRId64,
                  kernel->name, blocks, most);
  return CUDA_SUCCESS;
}

static CUresult check_residence(const xg_sim_loaded_function *function,
                                const xg_sim_launch *launch) {
  uint64_t blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
  int threads = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
  int room = xg_sim_device()->multiprocessors *
             xg_sim_resident_blocks(function, threads, launch->dynamic_shared_bytes);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, blocks <= (uint64_t)room,
                    "kernel %s: a cooperative launch has %" PRIu64
                    " blocks, and only %d can be resident",
                    function->kernel->name, blocks, room);
  return CUDA_SUCCESS;
}

CUresult xg_sim_check_attributes(const xg_sim_loaded_function *function,
                                 const xg_sim_launch *launch) {
  XG_SIM_REQUIRE_SUPPORT(
      !launch->attributes.is_dependent || xg_sim.settings.compute_capability >= 90,
      "a dependent launch needs sm_90");
  XG_SIM_TRY(check_cluster(function, launch));
  return launch->attributes.is_cooperative ? check_residence(function, launch) : CUDA_SUCCESS;
}
