// The walk over computations, and what happens at their edges: control flow, and the entry's
// arguments and results.
#include "core/passes/control/control.h"
#include "core/sharding/annotations.h"
#include "core/sharding/rewriting/rewriter.h"

static xg_graph_array *arrays_of(const xg_shard_rewriter *rewriter,
                                 const xg_instruction *instruction) {
  return xg_array_of(rewriter->graph, rewriter->original, instruction);
}

static xg_shard_vector *begin_shards(xg_shard_rewriter *rewriter,
                                     const xg_instruction *instruction) {
  return rewriter->shards[instruction->id] =
             XG_NEW_ARRAY(rewriter->scratch, xg_shard_vector, xg_result_count(instruction->shape));
}

// For a tuple whose elements are sharded as propagation found.
static void record_elements(xg_shard_rewriter *rewriter, const xg_instruction *original,
                            xg_instruction *local) {
  xg_shard_vector *shards = begin_shards(rewriter, original);
  for (int i = 0; i < original->shape->tuple_count; i++)
    XG_PUSH(rewriter->scratch, &shards[i],
            (xg_shard){arrays_of(rewriter, original)[i].sharding,
                       xg_build_get_tuple_element(rewriter->builder.computation, local, i)});
}

static xg_instruction *fetch_tuple(xg_shard_rewriter *rewriter, const xg_instruction *tuple,
                                   const xg_graph_array *wanted) {
  xg_instruction **shards = XG_NEW_ARRAY(rewriter->scratch, xg_instruction *, tuple->operand_count);
  for (int i = 0; i < tuple->operand_count; i++)
    shards[i] = xg_fetch_shard(rewriter, tuple->operands[i], &wanted[i].sharding);
  return xg_build_tuple(rewriter->builder.computation, tuple->operand_count, shards);
}

static xg_shard_rewriter begin_computation(xg_shard_rewriter outer, xg_module *module,
                                           const xg_computation *original) {
  outer.original = original;
  outer.builder.computation = xg_computation_create(module, original->name);
  outer.shards = XG_NEW_ARRAY(outer.scratch, xg_shard_vector *, original->instructions.count);
  return outer;
}

static void rewrite_instructions(xg_shard_rewriter *rewriter);

// `results` is NULL for a loop's condition.
static xg_shard_rewriter rewrite_callee(const xg_shard_rewriter *caller,
                                        const xg_computation *callee, const xg_shape *argument,
                                        const xg_graph_array *results) {
  xg_shard_rewriter rewriter =
      begin_computation(*caller, caller->builder.computation->module, callee);
  xg_computation *computation = rewriter.builder.computation;
  xg_instruction *parameter = xg_build_parameter(computation, argument);
  parameter->name = callee->parameters.items[0]->name;
  record_elements(&rewriter, callee->parameters.items[0], parameter);
  rewrite_instructions(&rewriter);
  computation->root = results ? fetch_tuple(&rewriter, callee->root, results)
                              : xg_fetch_shard(&rewriter, callee->root, &(xg_mesh_sharding){0});
  xg_remove_dead_instructions(computation);
  return rewriter;
}

// How often a loop's condition and body read each element of its state.
static int *count_reads(xg_arena *scratch, const xg_instruction *loop) {
  int *reads = XG_NEW_ARRAY(scratch, int, loop->shape->tuple_count);
  for (int i = 0; i < loop->called_count; i++) {
    XG_EACH(instruction, loop->called[i]) {
      if (xg_element_read(instruction) >= 0)
        reads[xg_element_read(instruction)] += instruction->use_count;
    }
  }
  return reads;
}

// An element to which each trip only adds a partial sum can itself stay partial, and be reduced
// once after the loop. Returns whether there is a new one, in a body that was just rewritten.
static bool find_accumulators(const xg_shard_rewriter *body, const xg_instruction *loop,
                              xg_graph_array *state) {
  const int *reads = count_reads(body->scratch, loop);
  bool has_found = false;
  for (int i = 0; i < loop->shape->tuple_count; i++) {
    const xg_instruction *sum = body->original->root->operands[i];
    if (sum->opcode != XG_OPCODE_ADD || sum->use_count > 1 || reads[i] != 1 ||
        state[i].sharding.partial)
      continue;
    int own = xg_element_read(sum->operands[1]) == i;
    if (xg_element_read(sum->operands[own]) != i || sum->operands[!own]->use_count > 1) continue;
    xg_axis_set partial = xg_computed_sharding(body, sum->operands[!own]).partial;
    state[i].sharding.partial = partial & ~xg_cutting_axes(&state[i].sharding);
    has_found |= state[i].sharding.partial != 0;
  }
  return has_found;
}

static void rewrite_loop(xg_shard_rewriter *rewriter, const xg_instruction *loop) {
  xg_graph_array *state = arrays_of(rewriter, loop);
  xg_instruction *initial = NULL;
  xg_shard_rewriter body;
  int gathered_count = rewriter->distribution->gathered.count;
  do {
    rewriter->distribution->gathered.count = gathered_count;
    initial = fetch_tuple(rewriter, loop->operands[0], state);
    body = rewrite_callee(rewriter, loop->called[1], initial->shape, state);
  } while (find_accumulators(&body, loop, state));
  xg_instruction *local = xg_append_clone(rewriter->builder.computation, loop, &initial);
  local->shape = initial->shape;
  local->called[0] =
      rewrite_callee(rewriter, loop->called[0], initial->shape, NULL).builder.computation;
  local->called[1] = body.builder.computation;
  record_elements(rewriter, loop, local);
}

static void rewrite_conditional(xg_shard_rewriter *rewriter, const xg_instruction *conditional) {
  xg_instruction **operands =
      XG_NEW_ARRAY(rewriter->scratch, xg_instruction *, conditional->operand_count);
  operands[0] = xg_fetch_shard(rewriter, conditional->operands[0], &(xg_mesh_sharding){0});
  for (int i = 0; i < conditional->called_count; i++) {
    const xg_computation *branch = conditional->called[i];
    operands[i + 1] =
        fetch_tuple(rewriter, conditional->operands[i + 1],
                    xg_array_of(rewriter->graph, branch, branch->parameters.items[0]));
  }
  xg_instruction *local = xg_append_clone(rewriter->builder.computation, conditional, operands);
  for (int i = 0; i < local->called_count; i++)
    local->called[i] = rewrite_callee(rewriter, conditional->called[i], operands[i + 1]->shape,
                                      arrays_of(rewriter, conditional))
                           .builder.computation;
  local->shape = local->called[0]->root->shape;
  record_elements(rewriter, conditional, local);
}

// Whether an operand is cut in a way that the operation can do nothing with.
static bool lacks_rule(const xg_shard_rewriter *rewriter, const xg_instruction *instruction) {
  const xg_sharding_rule *rule = xg_rule_of(rewriter, instruction);
  for (int i = 0; i < instruction->operand_count && !xg_is_manual_edge(instruction); i++) {
    xg_mesh_sharding computed = xg_computed_sharding(rewriter, instruction->operands[i]);
    xg_mesh_sharding factors = xg_project_to_factors(rewriter->builder.mesh, rule, i, &computed);
    xg_make_feasible(rewriter->builder.mesh, rule, &factors);
    if (xg_cutting_axes(&computed) && !xg_cutting_axes(&factors)) return true;
  }
  return false;
}

static void note_gathering(const xg_shard_rewriter *rewriter, const xg_instruction *instruction) {
  xg_arena *arena = xg_arena_of(rewriter->builder.computation);
  xg_status note = xg_blame(
      instruction, xg_unsupported("%s", xg_shape_string(rewriter->scratch, instruction->shape)));
  XG_PUSH(arena, &rewriter->distribution->gathered,
          xg_arena_printf(arena, "%s", xg_status_message(note)));
  xg_status_free(note);
}

static void rewrite_operation(xg_shard_rewriter *rewriter, const xg_instruction *instruction) {
  xg_shard_vector *shards = begin_shards(rewriter, instruction);
  if (xg_is_constraint(instruction)) {
    const xg_mesh_sharding *stated = &arrays_of(rewriter, instruction)->sharding;
    XG_PUSH(rewriter->scratch, shards,
            (xg_shard){*stated, xg_fetch_shard(rewriter, instruction->operands[0], stated)});
  } else if (!xg_is_made_on_demand(rewriter, instruction)) {
    xg_mesh_sharding factors = xg_choose_factor_axes(rewriter, instruction);
    if (!xg_cutting_axes(&factors) && lacks_rule(rewriter, instruction))
      note_gathering(rewriter, instruction);
    xg_compute_shards(rewriter, instruction, &factors);
  }
}

// Parameters are in place already, and tuples are built by whoever takes them.
static void rewrite_instructions(xg_shard_rewriter *rewriter) {
  XG_EACH(instruction, rewriter->original) {
    rewriter->builder.computation->origin = instruction;
    if (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
      rewriter->shards[instruction->id] =
          &rewriter->shards[instruction->operands[0]->id][instruction->attributes.number];
    else if (instruction->opcode == XG_OPCODE_WHILE)
      rewrite_loop(rewriter, instruction);
    else if (instruction->opcode == XG_OPCODE_CONDITIONAL)
      rewrite_conditional(rewriter, instruction);
    else if (instruction->opcode != XG_OPCODE_PARAMETER && instruction->opcode != XG_OPCODE_TUPLE)
      rewrite_operation(rewriter, instruction);
  }
  rewriter->builder.computation->origin = NULL;
}

// ---- The entry

// A front end can describe only tiles without padding, cut by whole axes of its own.
static xg_mesh_axes presentable_axes(const xg_mesh *mesh, xg_mesh_axes axes, int64_t size) {
  axes = xg_axes_dividing(mesh, axes, size);
  xg_axis_set edges = mesh->leading | 1U << mesh->count;
  int kept = 0;
  for (int i = 0; i < axes.count; i++) {
    int axis = axes.items[i];
    if (i == kept ? !(edges >> axis & 1) : axis != axes.items[i - 1] + 1) break;
    if (edges >> (axis + 1) & 1) kept = i + 1;
  }
  return xg_axes_range(axes, 0, kept);
}

// The stated sharding on the mesh. If none is stated, what can be kept of `offered` becomes it.
static xg_mesh_sharding settle_sharding(const xg_shard_rewriter *rewriter, xg_sharded_array *array,
                                        const xg_mesh_sharding *offered) {
  const xg_mesh *mesh = rewriter->builder.mesh;
  if (array->sharding->kind != XG_SHARDING_UNKNOWN)
    return xg_sharding_to_mesh(mesh, array->sharding).sharding;
  xg_mesh_sharding chosen = {0};
  for (int i = 0; i < array->whole->rank; i++)
    xg_put_axes(&chosen, i,
                presentable_axes(mesh, xg_get_axes(offered, i), array->whole->dimensions[i]));
  array->sharding = xg_sharding_from_mesh(xg_arena_of(rewriter->builder.computation), mesh, &chosen,
                                          array->whole->rank);
  return chosen;
}

static void receive_argument(xg_shard_rewriter *rewriter, const xg_instruction *original,
                             xg_sharded_array *array) {
  xg_computation *entry = rewriter->builder.computation;
  xg_mesh_sharding sharding =
      settle_sharding(rewriter, array, &arrays_of(rewriter, original)->sharding);
  entry->origin = original;
  xg_instruction *shard =
      xg_build_parameter(entry, xg_shard_shape(xg_arena_of(entry), array->sharding, array->whole));
  shard->name = original->name;
  shard = array->sharding->kind == XG_SHARDING_MAXIMAL
              ? xg_build_broadcast_from(rewriter->builder, shard, array->sharding->device)
              : xg_build_reordering(rewriter->builder, shard, array->sharding, true);
  xg_shard_vector *shards = begin_shards(rewriter, original);
  XG_PUSH(rewriter->scratch, shards, (xg_shard){sharding, shard});
}

static xg_instruction *deliver_result(xg_shard_rewriter *rewriter, int index) {
  const xg_sharding_graph *graph = rewriter->graph;
  xg_sharded_array *array = &rewriter->distribution->results.items[index];
  xg_mesh_sharding sharding =
      settle_sharding(rewriter, array, &graph->arrays.items[graph->first_result + index].sharding);
  xg_instruction *shard = xg_fetch_shard(rewriter, xg_output(rewriter->original, index), &sharding);
  return xg_build_reordering(rewriter->builder, shard, array->sharding, false);
}

// Recurses as deep as control flow nests. Loops' trips are not known yet, so a body counts as
// often as a small model has layers.
static void add_cost(xg_device_cost *cost, const xg_computation *computation, double trips) {
  const double assumed_trips = 8;
  XG_EACH(instruction, computation) {
    cost->multiplications += trips * xg_count_multiplications(instruction);
    if (xg_has_trait(instruction->opcode, XG_COLLECTIVE))
      cost->bytes += trips * (double)xg_max(xg_shape_bytes(instruction->shape),
                                            xg_shape_bytes(instruction->operands[0]->shape));
    for (int i = 0; xg_is_control_flow(instruction) && i < instruction->called_count; i++)
      add_cost(cost, instruction->called[i],
               instruction->opcode == XG_OPCODE_WHILE ? trips * assumed_trips : trips);
  }
}

static void unshare(xg_arena *arena, xg_sharded_array_vector *arrays) {
  arrays->items = XG_COPY_ARRAY(arena, arrays->items, arrays->count);
  arrays->capacity = arrays->count;
}

xg_rewritten_module xg_rewrite_for_one_device(xg_module *module, xg_sharding_graph *graph) {
  xg_arena scratch = {0};
  xg_rewritten_module rewritten = {.distribution = *module->distribution};
  xg_distribution *distribution = &rewritten.distribution;
  unshare(module->arena, &distribution->arguments);
  unshare(module->arena, &distribution->results);
  xg_shard_rewriter rewriter = {.scratch = &scratch,
                                .graph = graph,
                                .distribution = distribution,
                                .builder = {.mesh = &graph->mesh}};
  rewriter = begin_computation(rewriter, module, module->entry);
  xg_computation *entry = rewritten.entry = rewriter.builder.computation;
  for (int i = 0; i < distribution->arguments.count; i++)
    receive_argument(&rewriter, module->entry->parameters.items[i],
                     &distribution->arguments.items[i]);
  rewrite_instructions(&rewriter);
  xg_instruction **results = XG_NEW_ARRAY(&scratch, xg_instruction *, distribution->results.count);
  for (int i = 0; i < distribution->results.count; i++) results[i] = deliver_result(&rewriter, i);
  entry->root = xg_build_tuple(entry, distribution->results.count, results);
  xg_remove_dead_instructions(entry);
  add_cost(&rewritten.cost, entry, 1);
  xg_arena_release(&scratch);
  return rewritten;
}
