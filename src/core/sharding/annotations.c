#include "core/sharding/annotations.h"

#include <fnmatch.h>
#include <string.h>

#include "core/evaluator/evaluator.h"
#include "core/passes/toolkit.h"

static bool calls(const xg_instruction *instruction, const char *target) {
  return instruction->opcode == XG_OPCODE_CUSTOM_CALL &&
         strcmp(instruction->attributes.custom_call->target, target) == 0;
}

static bool passes_one_array(const xg_instruction *call) {
  return call->sharding && call->sharding->kind != XG_SHARDING_TUPLE && call->operand_count == 1 &&
         xg_is_array(call->shape) && xg_type_of(call) == xg_type_of(call->operands[0]) &&
         call->shape->rank == call->operands[0]->shape->rank;
}

bool xg_is_constraint(const xg_instruction *instruction) {
  return calls(instruction, "Sharding") && passes_one_array(instruction) &&
         xg_shape_equal(instruction->shape, instruction->operands[0]->shape);
}

static bool enters_region(const xg_instruction *call) {
  return calls(call, "SPMDFullToShardShape");
}

bool xg_is_manual_edge(const xg_instruction *instruction) {
  return enters_region(instruction) || calls(instruction, "SPMDShardToFullShape");
}

bool xg_is_batched_solver(const xg_instruction *instruction) {
  static const char *const patterns[] = {"cusolver_*_ffi",
                                         "lapack_*_ffi",
                                         "*tridiagonal_solve_perturbed*",
                                         "cusparse_gtsv2_ffi",
                                         "cuhybrid_*",
                                         "cu_lu_pivots_to_permutation",
                                         "Eigh",
                                         "Qr",
                                         "ProductOfElementaryHouseholderReflectors"};
  for (int i = 0; instruction->opcode == XG_OPCODE_CUSTOM_CALL && i < XG_LENGTH(patterns); i++)
    if (fnmatch(patterns[i], instruction->attributes.custom_call->target, 0) == 0) return true;
  return false;
}

static const xg_sharding *first_leaf(const xg_sharding *sharding) {
  return sharding && sharding->leaf_count ? sharding->leaves[0] : sharding;
}

bool xg_runs_on_one_device(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CUSTOM_CALL && instruction->sharding &&
         first_leaf(instruction->sharding)->kind == XG_SHARDING_MAXIMAL &&
         !calls(instruction, "Sharding") && !xg_is_manual_edge(instruction);
}

uint32_t xg_open_dimensions(const xg_instruction *constraint) {
  if (constraint->sharding->kind == XG_SHARDING_UNKNOWN) return UINT32_MAX;
  const char *next = strstr(constraint->attributes.custom_call->backend_config, "unspecified_dims");
  uint32_t open = 0;
  for (next = next ? strchr(next, '[') : NULL; next && (*next == '[' || *next == ',');) {
    char *end = NULL;
    unsigned long dimension = strtoul(next + 1, &end, 10);
    if (end > next + 1 && dimension < XG_MAX_RANK) open |= 1U << dimension;
    next = end;
  }
  return open;
}

// ---- Constraints

static xg_instruction *constrain_array(xg_computation *computation, xg_instruction *array,
                                       const xg_sharding *sharding) {
  static const xg_custom_call_attributes constraint = {.target = "Sharding", .backend_config = ""};
  if (!xg_is_array(array->shape) ||
      (sharding->kind == XG_SHARDING_UNKNOWN && !sharding->is_grouped))
    return array;
  xg_instruction *call = xg_append(computation, XG_OPCODE_CUSTOM_CALL, array->shape, 1, &array);
  call->attributes.custom_call = &constraint;
  call->sharding = sharding;
  return call;
}

static xg_instruction *constrain(xg_computation *computation, xg_instruction *value,
                                 const xg_sharding *sharding, int *next_leaf) {
  if (!xg_is_tuple(value->shape))
    return constrain_array(computation, value, xg_leaf_sharding(sharding, (*next_leaf)++));
  int count = value->shape->tuple_count;
  xg_instruction **elements = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  for (int i = 0; i < count; i++)
    elements[i] = constrain(computation, xg_build_get_tuple_element(computation, value, i),
                            sharding, next_leaf);
  return xg_build_tuple(computation, count, elements);
}

static bool passes_token(const xg_instruction *call) {
  return call->operand_count == 1 && xg_type_of(call) == XG_TOKEN &&
         xg_type_of(call->operands[0]) == XG_TOKEN;
}

// Empty arrays and tokens are the same everywhere, so they need no edge.
static xg_instruction *make_constraint(xg_computation *computation, xg_instruction *instruction,
                                       void *state) {
  (void)state;
  const xg_sharding *sharding = instruction->sharding;
  if (xg_is_manual_edge(instruction) && xg_is_empty_array(instruction->shape))
    return xg_build_zeros(computation, instruction->shape);
  if (xg_is_manual_edge(instruction) && passes_token(instruction)) return instruction->operands[0];
  if (xg_runs_on_one_device(instruction)) instruction->sharding = first_leaf(sharding);
  if (!sharding || xg_is_constraint(instruction) || xg_is_manual_edge(instruction) ||
      xg_runs_on_one_device(instruction))
    return NULL;
  instruction->sharding = NULL;
  if (instruction->opcode != XG_OPCODE_PARAMETER)
    instruction = xg_append_clone(computation, instruction, instruction->operands);
  return constrain(computation, instruction, sharding, &(int){0});
}

// Scalars have nothing to shard, so what is applied to them only loses its annotations.
static void make_constraints(xg_module *module) {
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  bool *is_applied = XG_NEW_ARRAY(module->arena, bool, module->computation_count);
  for (int i = computations.count - 1; i >= 0; i--) {
    xg_computation *computation = computations.items[i];
    XG_EACH(instruction, computation) {
      if (is_applied[computation->id]) instruction->sharding = NULL;
      for (int j = 0; j < instruction->called_count; j++)
        is_applied[instruction->called[j]->id] |=
            is_applied[computation->id] || xg_applies_to_scalars(instruction);
    }
    if (!is_applied[computation->id]) xg_rewrite(computation, make_constraint, NULL);
  }
}

// ---- The entry

static void list_arrays(xg_arena *arena, const xg_instruction *value,
                        xg_sharded_array_vector *arrays) {
  xg_shape_vector shapes = {0};
  xg_flatten_to_arrays(arena, value->shape, &shapes);
  for (int i = 0; i < shapes.count; i++)
    XG_PUSH(arena, arrays,
            (xg_sharded_array){shapes.items[i], xg_leaf_sharding(value->sharding, i)});
}

static void list_entry_arrays(xg_module *module) {
  const xg_computation *entry = module->entry;
  for (int i = 0; i < entry->parameters.count; i++)
    list_arrays(module->arena, entry->parameters.items[i], &module->distribution->arguments);
  list_arrays(module->arena, entry->root, &module->distribution->results);
}

// A tuple's sharding cannot leave an array out, so there a free one is written as replicated.
static xg_status settle_freedom(xg_sharded_array_vector arrays, xg_list flags, const char *what) {
  if (flags.count > 1 && flags.count != arrays.count)
    return xg_invalid("allow_spmd_sharding_propagation_to_%s has %d flags for %d arrays", what,
                      flags.count, arrays.count);
  for (int i = 0; i < arrays.count; i++) {
    const xg_sharding **sharding = &arrays.items[i].sharding;
    bool is_free = flags.count && flags.items[flags.count > 1 ? i : 0];
    if (!*sharding || (*sharding)->kind == XG_SHARDING_REPLICATED)
      *sharding = xg_plain_sharding(is_free ? XG_SHARDING_UNKNOWN : XG_SHARDING_REPLICATED);
  }
  return XG_OK;
}

xg_status xg_collect_annotations(xg_module *module) {
  xg_distribution *distribution = module->distribution;
  xg_instruction *root = module->entry->root;
  list_entry_arrays(module);
  // Such a root's sharding is its own, and binds the result only through propagation.
  bool is_own = xg_is_constraint(root) || xg_is_manual_edge(root) || xg_runs_on_one_device(root);
  bool is_free = distribution->free_results.count && distribution->free_results.items[0];
  for (int i = 0; is_own && i < distribution->results.count; i++)
    if (is_free || xg_runs_on_one_device(root)) distribution->results.items[i].sharding = NULL;
  if (!is_own) root->sharding = NULL;
  for (int i = 0; i < module->entry->parameters.count; i++)
    module->entry->parameters.items[i]->sharding = NULL;
  XG_TRY(settle_freedom(distribution->arguments, distribution->free_arguments, "parameters"));
  XG_TRY(settle_freedom(distribution->results, distribution->free_results, "output"));
  make_constraints(module);
  return XG_OK;
}

// XLA leaves a partitioned module's shardings on the shapes of shards.
static void describe_shards(xg_module *module, xg_sharded_array_vector arrays) {
  for (int i = 0; i < arrays.count; i++) {
    xg_sharded_array *array = &arrays.items[i];
    if (!array->sharding || array->sharding->kind == XG_SHARDING_UNKNOWN ||
        module->distribution->replica_count > 1)
      array->sharding = xg_plain_sharding(XG_SHARDING_MANUAL);
    int64_t sizes[XG_MAX_RANK];
    for (int j = 0; j < array->whole->rank; j++)
      sizes[j] = (int64_t)((uint64_t)array->whole->dimensions[j] *
                           (uint64_t)xg_tile_count(array->sharding, j));
    array->whole =
        xg_array_shape(module->arena, array->whole->type, (xg_list){array->whole->rank, sizes});
  }
}

void xg_describe_partitioned_entry(xg_module *module) {
  list_entry_arrays(module);
  describe_shards(module, module->distribution->arguments);
  describe_shards(module, module->distribution->results);
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      instruction->sharding = NULL;
    }
  }
}

// ---- Manual regions

// An edge's operand states its sharding by being a constraint, or another edge.
static const xg_sharding *operand_sharding(const xg_instruction *edge) {
  const xg_sharding *stated = edge->operands[0]->sharding;
  if (stated && stated->kind != XG_SHARDING_UNKNOWN) return stated;
  return xg_plain_sharding(enters_region(edge) ? XG_SHARDING_REPLICATED : XG_SHARDING_MANUAL);
}

xg_manual_edge xg_manual_edge_of(const xg_mesh *mesh, const xg_instruction *instruction) {
  xg_manual_edge edge = {.enters = enters_region(instruction)};
  const xg_sharding *before = operand_sharding(instruction), *after = instruction->sharding;
  edge.outer_text = edge.enters ? before : after;
  edge.outer = xg_sharding_to_mesh(mesh, edge.outer_text);
  edge.inner = xg_sharding_to_mesh(mesh, edge.enters ? after : before);
  for (int i = 0; i < instruction->shape->rank; i++)
    xg_put_axes(&edge.becoming_manual, i,
                xg_axes_before(xg_get_axes(&edge.outer.sharding, i), ~edge.inner.manual));
  return edge;
}

static xg_status check_edge(const xg_mesh *mesh, const xg_instruction *instruction) {
  if (!passes_one_array(instruction))
    return xg_invalid("it needs a sharding, and one operand of its own type and rank");
  xg_manual_edge edge = xg_manual_edge_of(mesh, instruction);
  if (edge.inner.is_permuted ||
      (edge.outer.is_permuted && (edge.outer.manual || edge.inner.manual != xg_all_axes(mesh))))
    return xg_unsupported(
        "a partly manual region needs the devices in the order of one mesh, as the others have");
  const xg_shape *outer = edge.enters ? instruction->operands[0]->shape : instruction->shape;
  const xg_shape *inner = edge.enters ? instruction->shape : instruction->operands[0]->shape;
  for (int i = 0; i < outer->rank; i++) {
    int64_t tiles = xg_tiles_along(mesh, &edge.becoming_manual, i);
    if (outer->dimensions[i] % tiles != 0 || outer->dimensions[i] / tiles != inner->dimensions[i])
      return xg_invalid("its shardings do not cut dimension %d to the size inside the region", i);
  }
  return XG_OK;
}

xg_status xg_check_manual_edges(const xg_mesh *mesh, const xg_module *module) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      xg_status fault = xg_is_manual_edge(instruction) ? check_edge(mesh, instruction) : XG_OK;
      if (fault) return xg_blame(instruction, fault);
    }
  }
  return XG_OK;
}
