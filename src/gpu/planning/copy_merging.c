// A small copy costs a launch and little else. So from when it is ready, it waits for a kernel that
// does not depend on it, and becomes one more section of that. If some node needs it first, it and
// all others that are waiting become a kernel of their own. A constant whose elements are all equal
// is written without being read, and so stays out of the constant pool.
#include <string.h>

#include "core/passes/toolkit.h"
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/launch/kernel.h"
#include "gpu/planning/queue.h"

// These keep a kernel's parameters within what a launch can pass.
enum { MOST_COPIES_IN_KERNEL = 256, MOST_HOST_BUFFERS = 1000 };

static bool is_copy(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_COPY;
}

static bool is_uniform(const xg_literal *literal) {
  size_t width = (size_t)xg_type_bytes(literal->shape->type);
  size_t bytes = (size_t)xg_shape_bytes(literal->shape);
  return memcmp(literal->data, (const char *)literal->data + width, bytes - width) == 0;
}

static bool copies_uniform_constant(const xg_flow_node *copy) {
  const xg_literal *constant = copy->operands[0].value->constant;
  return constant && constant->shape->type == copy->instruction->shape->type &&
         is_uniform(constant);
}

static bool is_mergeable(const xg_flow_node *node) {
  return node->instruction && is_copy(node->instruction) &&
         (node->operands[0].value->bytes <= XG_SMALL_COPY_BYTES || copies_uniform_constant(node));
}

static xg_instruction *build_copied_value(xg_computation *body, const xg_flow_node *copy,
                                          xg_instruction_vector *operands) {
  const xg_shape *shape = copy->instruction->shape;
  if (copies_uniform_constant(copy)) {
    xg_literal element = {xg_scalar_shape(shape->type), copy->operands[0].value->constant->data};
    return xg_build_fill(body, xg_build_constant(body, element), xg_dimensions(shape));
  }
  XG_PUSH(xg_arena_of(body), operands, copy->instruction->operands[0]);
  return xg_build_unary(body, XG_OPCODE_COPY, xg_build_parameter(body, shape));
}

// Each copy is a section of its own, after those of `host`.
static xg_fusion_attributes configure(const xg_target *target, const xg_computation *body,
                                      const xg_instruction *host, int copies) {
  xg_arena *arena = xg_arena_of(body);
  xg_section_choice *choices = XG_NEW_ARRAY(arena, xg_section_choice, copies);
  xg_kernel_outline outline = {.body = body, .choices = choices, .choice_count = copies};
  if (host) {
    outline.inherited = xg_sections_of(host);
    outline.aliases = host->attributes.fusion->aliases;
  }
  for (int i = 0; i < copies; i++) {
    choices[i] = (xg_section_choice){.family = &xg_loop_family, .root_count = 1};
    if (outline.aliases.count)
      outline.aliases = xg_list_concatenate(arena, outline.aliases, XG_LIST(-1));
  }
  return xg_configure_kernel(target, outline);
}

// The outputs of `host`, if there is one, and then the copies.
static xg_instruction *build_kernel(const xg_target *target, xg_computation *computation,
                                    const xg_instruction *host, xg_flow_nodes copies) {
  xg_arena *arena = xg_arena_of(computation);
  xg_computation *body = host ? xg_computation_clone(computation->module, host->called[0])
                              : xg_computation_create(computation->module, "copies");
  xg_instruction_vector operands = {0}, results = {0};
  for (int i = 0; host && i < host->operand_count; i++)
    XG_PUSH(arena, &operands, host->operands[i]);
  for (int i = 0; host && i < xg_output_count(body); i++)
    XG_PUSH(arena, &results, xg_output(body, i));
  for (int i = 0; i < copies.count; i++)
    XG_PUSH(arena, &results, build_copied_value(body, copies.items[i], &operands));
  body->root =
      results.count == 1 ? results.items[0] : xg_build_tuple(body, results.count, results.items);
  xg_remove_dead_instructions(body);

  xg_fusion_attributes attributes = configure(target, body, host, copies.count);
  xg_instruction *kernel = xg_build_fusion(computation, body, operands.items, attributes);
  kernel->source = host ? host->source : NULL;
  return kernel;
}

typedef struct {
  const xg_target *target;
  xg_flow *flow;
  xg_flow_nodes order, pending;
  bool *is_pending;
  xg_instruction **replacements;  // By instruction.
} merger;

static void replace_pending(merger *self, const xg_instruction *host) {
  xg_computation *computation = self->flow->routine->computation;
  xg_instruction *kernel = build_kernel(self->target, computation, host, self->pending);
  XG_PUSH(self->flow->arena, &self->pending.items[0]->prelude, kernel);
  if (host)
    self->replacements[host->id] =
        xg_is_tuple(host->shape) ? kernel : xg_build_result(computation, kernel, 0);
  int first = host ? xg_result_count(host->shape) : 0;
  for (int i = 0; i < self->pending.count; i++)
    self->replacements[self->pending.items[i]->instruction->id] =
        xg_build_result(computation, kernel, first + i);
}

static void flush(merger *self, const xg_instruction *host) {
  assert(self->pending.count > 0);
  if (host || self->pending.count > 1 || copies_uniform_constant(self->pending.items[0]))
    replace_pending(self, host);
  for (int i = 0; i < self->pending.count; i++) {
    XG_PUSH(self->flow->arena, &self->order, self->pending.items[i]);
    self->is_pending[self->pending.items[i]->index] = false;
  }
  self->pending.count = 0;
}

static bool takes_more_sections(const xg_flow_node *node) {
  if (!node->facts->is_kernel || node->operand_count + node->outputs.count > MOST_HOST_BUFFERS)
    return false;
  const xg_section *first = xg_sections_of(node->instruction).items[0];
  return !first->family->stands_alone && first->threads == XG_BLOCK_THREADS;
}

static void place(merger *self, xg_flow_node *node, bool may_wait) {
  for (int i = 0; i < node->predecessors.count; i++)
    if (self->is_pending[node->predecessors.items[i]->index]) flush(self, NULL);
  if (!may_wait) {
    if (self->pending.count > 0 && takes_more_sections(node)) flush(self, node->instruction);
    XG_PUSH(self->flow->arena, &self->order, node);
    return;
  }
  if (self->pending.count == MOST_COPIES_IN_KERNEL) flush(self, NULL);
  XG_PUSH(self->flow->arena, &self->pending, node);
  self->is_pending[node->index] = true;
}

// Mergeable copies are taken as soon as they are ready, and all else in its present order.
static void place_nodes(merger *self) {
  enum { COPY_KEY, OTHER_KEY };
  xg_flow *flow = self->flow;
  int *missing = xg_count_predecessors(flow->arena, flow);
  int64_t *keys = XG_NEW_ARRAY(flow->arena, int64_t, flow->nodes.count);
  for (int i = 0; i < flow->nodes.count; i++)
    keys[i] = is_mergeable(flow->nodes.items[i]) ? COPY_KEY : OTHER_KEY;
  xg_flow_queue ready = {0};
  xg_enqueue(flow->arena, &ready, (xg_queue_entry){OTHER_KEY, 0, flow->start});
  for (int arrivals = 1; ready.count > 0;) {
    xg_flow_node *node = xg_dequeue(&ready);
    place(self, node, keys[node->index] == COPY_KEY);
    for (int i = 0; i < node->successors.count; i++) {
      xg_flow_node *next = node->successors.items[i];
      if (--missing[next->index] > 0) continue;
      int64_t key = keys[next->index];
      int rank = key == COPY_KEY ? arrivals++ : next->index;
      xg_enqueue(flow->arena, &ready, (xg_queue_entry){key, rank, next});
    }
  }
}

void xg_merge_copies(xg_planner *planner, const xg_routine *routine) {
  xg_computation *computation = routine->computation;
  if (!xg_contains(computation, is_copy)) return;
  xg_arena arena = {0};
  int count = computation->instructions.count;
  merger self = {.target = planner->target, .flow = xg_build_flow(&arena, planner, routine)};
  xg_order_overwrites(self.flow);
  self.is_pending = XG_NEW_ARRAY(&arena, bool, self.flow->nodes.count);
  self.replacements = XG_NEW_ARRAY(&arena, xg_instruction *, count);
  place_nodes(&self);
  xg_apply_replacements(computation, self.replacements, count);
  xg_adopt_order(self.flow, self.order.items);
  xg_arena_release(&arena);
}
