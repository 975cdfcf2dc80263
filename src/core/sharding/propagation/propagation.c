// Carries axes along the factors of links until nothing changes. An array only ever gains axes at
// the minor end of a dimension, so this ends after a bounded number of visits to each link.
//
// Where two dimensions of an array are offered one axis, the first offer stands, so the offers that
// are least likely to cost communication are made first:
//  1. Across direct links, where any disagreement means resharding.
//  2. Across the others, and there to dimensions that nothing reduces before those that something
//     does. This cuts attention's scores by queries and not by keys, which keeps its softmax whole.
//  3. From one operand to another along a factor that is summed.
#include "core/sharding/propagation/graph.h"

typedef enum { DIRECT, INDIRECT, ALONG_SUMS, PRIORITY_COUNT } priority;

typedef struct {
  xg_int_vector links;
  bool *is_queued;  // By link.
  int next;
} link_queue;

typedef struct {
  xg_arena arena;
  xg_sharding_graph *graph;
  uint32_t *waiting;  // By array: the stated dimensions that have not set out yet, as bits.
  link_queue queues[PRIORITY_COUNT];
  bool spares_reduced, crosses_sums;  // For the visit at hand.
  bool has_conflict;
} propagation;

static void queue_link(propagation *state, int link, priority level) {
  link_queue *queue = &state->queues[level];
  if (!queue->is_queued[link]) XG_PUSH(&state->arena, &queue->links, link);
  queue->is_queued[link] = true;
}

static void queue_links(propagation *state, int array) {
  xg_int_vector links = state->graph->arrays.items[array].links;
  for (int i = 0; i < links.count; i++)
    queue_link(state, links.items[i],
               state->graph->links.items[links.items[i]].is_direct ? DIRECT : INDIRECT);
}

// A dimension is not cut into more tiles than it has elements.
static bool extend_dimension(propagation *state, xg_graph_array *array, int dimension,
                             xg_mesh_axes offered) {
  xg_mesh_axes held = xg_get_axes(&array->sharding, dimension);
  int common = xg_common_prefix(held, offered);
  if (common == offered.count || array->closed >> dimension & 1) return false;
  xg_axis_set taken = xg_cutting_axes(&array->sharding) | array->sharding.partial | array->manual;
  xg_mesh_axes added = xg_axes_before(xg_axes_from(offered, common), taken);
  state->has_conflict |= common < held.count || common + added.count < offered.count;
  if (common < held.count) return false;
  xg_mesh_axes axes = xg_axes_joined(held, added);
  while (axes.count > held.count &&
         xg_axes_size(&state->graph->mesh, axes) > array->shape->dimensions[dimension])
    axes.count--;
  xg_put_axes(&array->sharding, dimension, axes);
  return axes.count > held.count;
}

static void extend(propagation *state, const xg_graph_link *link, int target,
                   const xg_mesh_sharding *factors) {
  xg_graph_array *array = &state->graph->arrays.items[link->arrays[target]];
  if (array->constant_depth) return;
  xg_mesh_sharding offered = xg_project_to_array(&state->graph->mesh, &link->rule, target, factors);
  if (xg_same_sharding(&offered, &array->sharding)) return;
  bool has_grown = false;
  for (int i = 0; i < array->shape->rank; i++)
    if (!state->spares_reduced || !(array->reduced >> i & 1))
      has_grown |= extend_dimension(state, array, i, xg_get_axes(&offered, i));
  if (has_grown) queue_links(state, link->arrays[target]);
}

// Among many operands, as a concatenation may have, axes go by way of the last array.
static void spread_from(propagation *state, const xg_graph_link *link, int source) {
  enum { MOST_RELATED_DIRECTLY = 8 };
  const xg_graph_array *array = &state->graph->arrays.items[link->arrays[source]];
  if (array->constant_depth) return;
  xg_mesh_sharding sharding = array->sharding;
  for (uint32_t waiting = state->waiting[link->arrays[source]]; waiting; waiting &= waiting - 1)
    xg_put_axes(&sharding, __builtin_ctz(waiting), (xg_mesh_axes){0});
  if (!xg_cutting_axes(&sharding)) return;
  xg_mesh_sharding factors =
      xg_project_to_factors(&state->graph->mesh, &link->rule, source, &sharding);
  for (int i = 0; i < link->rule.factors.count && !state->crosses_sums; i++)
    if (link->rule.factors.items[i].kind == XG_FACTOR_REDUCED)
      xg_put_axes(&factors, i, (xg_mesh_axes){0});
  int last = link->rule.array_count - 1;
  for (int i = last < MOST_RELATED_DIRECTLY || source == last ? 0 : last; i <= last; i++)
    if (i != source) extend(state, link, i, &factors);
}

// The largest array goes first, since it would be the dearest to reshard.
static void visit(propagation *state, const xg_graph_link *link) {
  int largest = 0;
  for (int i = 1; i < link->rule.array_count; i++)
    if (xg_shape_bytes(link->rule.shapes[i]) > xg_shape_bytes(link->rule.shapes[largest]))
      largest = i;
  spread_from(state, link, largest);
  for (int i = 0; i < link->rule.array_count; i++)
    if (i != largest) spread_from(state, link, i);
}

static void visit_next(propagation *state, priority level) {
  link_queue *queue = &state->queues[level];
  int number = queue->links.items[queue->next++];
  if (queue->next == queue->links.count) queue->next = queue->links.count = 0;
  queue->is_queued[number] = false;
  const xg_graph_link *link = &state->graph->links.items[number];
  state->crosses_sums = level == ALONG_SUMS;
  state->spares_reduced = level == INDIRECT;
  visit(state, link);
  if (level != INDIRECT) return;
  state->spares_reduced = false;
  visit(state, link);
  if (link->rule.operand_count > 1) queue_link(state, number, ALONG_SUMS);
}

static void settle(propagation *state) {
  for (int level = DIRECT; level < PRIORITY_COUNT;) {
    bool is_empty = state->queues[level].links.count == 0;
    if (!is_empty) visit_next(state, (priority)level);
    level = is_empty ? level + 1 : DIRECT;
  }
}

// ---- The order in which stated dimensions set out

// Dimensions that factors connect form a class. Each of an array's has a place in these tables.
typedef struct {
  int *first_places;  // By array.
  int *parents;
  double *bytes;  // At a class's root: of the arrays that have a dimension in it.
} dimension_classes;

static int root_of(const dimension_classes *classes, int place) {
  int *parents = classes->parents;
  for (; parents[place] != place; place = parents[place]) parents[place] = parents[parents[place]];
  return place;
}

static int class_of(const dimension_classes *classes, int array, int dimension) {
  return root_of(classes, classes->first_places[array] + dimension);
}

static void unite_by_factors(const dimension_classes *classes, const xg_sharding_graph *graph,
                             const xg_graph_link *link) {
  int roots[UINT8_MAX];
  for (int i = 0; i < link->rule.factors.count; i++) roots[i] = -1;
  for (int i = 0; i < link->rule.array_count; i++) {
    xg_factor_use_vector uses = link->rule.uses[i];
    for (int j = 0; j < uses.count && !graph->arrays.items[link->arrays[i]].constant_depth; j++) {
      if (j > 0 && uses.items[j].dimension == uses.items[j - 1].dimension) continue;
      int own = class_of(classes, link->arrays[i], uses.items[j].dimension);
      int *root = &roots[uses.items[j].factor];
      if (*root >= 0) classes->parents[root_of(classes, *root)] = own;
      *root = own;
    }
  }
}

static dimension_classes classify(xg_arena *arena, const xg_sharding_graph *graph) {
  dimension_classes classes = {.first_places = XG_NEW_ARRAY(arena, int, graph->arrays.count + 1)};
  for (int i = 0; i < graph->arrays.count; i++)
    classes.first_places[i + 1] = classes.first_places[i] + graph->arrays.items[i].shape->rank;
  int count = classes.first_places[graph->arrays.count];
  classes.parents = XG_NEW_ARRAY(arena, int, count);
  classes.bytes = XG_NEW_ARRAY(arena, double, count);
  for (int i = 0; i < count; i++) classes.parents[i] = i;
  for (int i = 0; i < graph->links.count; i++)
    unite_by_factors(&classes, graph, &graph->links.items[i]);
  for (int i = 0; i < graph->arrays.count; i++) {
    const xg_shape *shape = graph->arrays.items[i].shape;
    for (int j = 0; j < shape->rank; j++)
      classes.bytes[class_of(&classes, i, j)] += (double)xg_shape_bytes(shape);
  }
  return classes;
}

typedef struct {
  int array, dimension;
  int class_root;  // Those of one class set out together.
  double bytes;
} seed;
typedef XG_VECTOR(seed) seed_vector;

static int compare_seeds(const void *left_seed, const void *right_seed) {
  const seed *left = left_seed, *right = right_seed;
  if (left->bytes != right->bytes) return left->bytes > right->bytes ? -1 : 1;
  if (left->class_root != right->class_root) return left->class_root - right->class_root;
  return left->array != right->array ? left->array - right->array
                                     : left->dimension - right->dimension;
}

static void order_seeds(propagation *state, seed_vector seeds, bool puts_widest_last) {
  dimension_classes classes = classify(&state->arena, state->graph);
  double widest = 0;
  for (int i = 0; i < seeds.count; i++) {
    seed *next = &seeds.items[i];
    next->class_root = class_of(&classes, next->array, next->dimension);
    next->bytes = classes.bytes[next->class_root];
    if (next->bytes > widest) widest = next->bytes;
  }
  for (int i = 0; puts_widest_last && i < seeds.count; i++)
    if (seeds.items[i].bytes == widest) seeds.items[i].bytes = -1;
  qsort(seeds.items, seeds.count, sizeof(seed), compare_seeds);
}

static seed_vector reset_arrays(propagation *state) {
  seed_vector seeds = {0};
  for (int i = 0; i < state->graph->arrays.count; i++) {
    xg_graph_array *array = &state->graph->arrays.items[i];
    array->sharding = array->stated;
    for (int j = 0; j < array->shape->rank; j++) {
      if (!xg_get_axes(&array->stated, j).count) continue;
      state->waiting[i] |= 1U << j;
      XG_PUSH(&state->arena, &seeds, (seed){.array = i, .dimension = j});
    }
  }
  return seeds;
}

bool xg_propagate_shardings(xg_sharding_graph *graph, xg_propagation_order order) {
  propagation state = {.graph = graph};
  state.waiting = XG_NEW_ARRAY(&state.arena, uint32_t, graph->arrays.count);
  for (int i = 0; i < PRIORITY_COUNT; i++)
    state.queues[i].is_queued = XG_NEW_ARRAY(&state.arena, bool, graph->links.count);
  seed_vector seeds = reset_arrays(&state);
  if (order != XG_ALL_AT_ONCE && seeds.count) order_seeds(&state, seeds, order == XG_WIDEST_LAST);
  for (int i = 0; i < seeds.count; i++) {
    seed next = seeds.items[i];
    state.waiting[next.array] &= ~(1U << next.dimension);
    queue_links(&state, next.array);
    if (i + 1 == seeds.count || seeds.items[i + 1].class_root != next.class_root) settle(&state);
  }
  xg_arena_release(&state.arena);
  return state.has_conflict;
}
