// Kernels for stacked results: a thread computes every layer of a stack, such as the elements of
// one small matrix. Each layer's index is then a constant, so the thread does the work that the
// layers share only once. A loop kernel would branch on the layer, and repeat that work in each.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"

enum {
  MOST_LAYERS = 64,  // A matrix of order 8, which is as many demands as a member may have.
  // With less arithmetic there is nothing worth sharing, and a loop kernel's accesses are better.
  LEAST_ARITHMETIC = 8,
};

// A root is [outer, its layers, inner], and there is a thread for each outer and inner position.
typedef struct {
  int64_t outer, inner;
} stack_config;

static bool is_stack(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CONCATENATE &&
         instruction->shape->dimensions[instruction->dimensions.items[0]] ==
             instruction->operand_count;
}

static int64_t elements_after(const xg_instruction *stack) {
  int first = (int)stack->dimensions.items[0] + 1;
  return xg_list_product((xg_list){stack->shape->rank - first, stack->shape->dimensions + first});
}

// By size, and then by all else that decides the walk, since the members' order must not matter.
static bool outranks(const xg_instruction *one, const xg_instruction *other) {
  int64_t margin = xg_element_count(one->shape) - xg_element_count(other->shape);
  if (margin == 0) margin = elements_after(one) - elements_after(other);
  return margin ? margin > 0 : one->operand_count > other->operand_count;
}

// The largest stack of a section that has enough arithmetic, or NULL.
static const xg_instruction *find_stack(const xg_section *section) {
  const xg_instruction *stack = NULL;
  int arithmetic = 0;
  for (int i = 0; i < section->node_count; i++) {
    const xg_instruction *instruction = section->nodes[i].instruction;
    if (section->nodes[i].is_input) continue;
    arithmetic += xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
    if (is_stack(instruction) && (!stack || outranks(instruction, stack))) stack = instruction;
  }
  return arithmetic >= LEAST_ARITHMETIC ? stack : NULL;
}

// The second variant gives a thread the dimensions after the stacked one too.
static int count_stack_variants(const xg_section *section) {
  const xg_instruction *stack = find_stack(section);
  return !stack ? 0 : elements_after(stack) == 1 ? 1 : 2;
}

static int64_t layers_of(const stack_config *config, const xg_node *root) {
  return xg_stored_count(root) / (config->outer * config->inner);
}

static xg_expression offset_of(xg_algebra *algebra, const stack_config *config, const xg_node *root,
                               xg_expression thread, int64_t layer) {
  xg_expression within =
      xg_affine(algebra, xg_modulo(algebra, thread, config->inner), 1, layer * config->inner);
  return xg_scale_add(algebra, xg_quotient(algebra, thread, config->inner),
                      layers_of(config, root) * config->inner, within);
}

static bool configure_stack(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  const xg_instruction *stack = find_stack(section);
  int dimension = (int)stack->dimensions.items[0];
  stack_config *config = section->config = XG_NEW(section->arena, stack_config);
  config->outer = xg_list_product((xg_list){dimension, stack->shape->dimensions});
  config->inner = variant ? 1 : elements_after(stack);
  int64_t threads = config->outer * config->inner;
  if (section->updates_in_place) return false;
  xg_expression thread = xg_fast_variable(section, threads);
  section->fast_sharing = 1;
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (xg_stored_count(root) % threads != 0 || layers_of(config, root) > MOST_LAYERS) return false;
    for (int64_t layer = 0; layer < layers_of(config, root); layer++) {
      root->offset = offset_of(&section->algebra, config, root, thread, layer);
      xg_demand_offset(section, root->instruction, root->offset, (double)threads);
    }
  }
  section->blocks = xg_ceil_divide(threads, section->threads);
  section->serial_steps += 1;
  return xg_spread_demands(section, NULL);
}

// Neighbouring layers are stored as one vector where every thread's are aligned for that.
static void store_layers(xg_elemental *emitter, const stack_config *config, const xg_node *root,
                         xg_expression thread, const xg_value *values) {
  xg_algebra *algebra = emitter->algebra;
  int64_t layers = layers_of(config, root);
  int width =
      config->inner > 1
          ? 1
          : (int)xg_gcd(layers, XG_VECTOR_BYTES / xg_type_bytes(root->instruction->shape->type));
  for (int64_t layer = 0; layer < layers; layer += width) {
    xg_expression first = offset_of(algebra, config, root, thread, layer);
    xg_store_lanes(emitter, xg_buffer_of(emitter, root->instruction),
                   xg_scale_add(algebra, xg_lane_number(algebra, width), 1, first),
                   (xg_lanes){width, values + layer});
  }
}

// Stores come last, so that no load has to wait behind one.
static void emit_layers(xg_elemental *emitter, const stack_config *config, xg_expression thread) {
  xg_node_vector roots = emitter->section->roots;
  xg_value *values =
      XG_NEW_ARRAY(emitter->algebra->arena, xg_value, (int64_t)roots.count * MOST_LAYERS);
  for (int64_t i = 0; i < roots.count; i++) {
    for (int64_t layer = 0; layer < layers_of(config, roots.items[i]); layer++) {
      xg_expression offset = offset_of(emitter->algebra, config, roots.items[i], thread, layer);
      values[i * MOST_LAYERS + layer] =
          xg_value_at_offset(emitter, roots.items[i]->instruction, offset).values[0];
    }
  }
  for (int64_t i = 0; i < roots.count; i++)
    store_layers(emitter, config, roots.items[i], thread, values + i * MOST_LAYERS);
}

static void emit_stack(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const stack_config *config = section->config;
  int64_t threads = config->outer * config->inner;
  xg_type type = xg_index_type(section->blocks * section->threads);
  xg_value first =
      xg_multiply_integer(kernel, xg_cast(kernel, emitter->block, type), section->threads);
  xg_value thread = xg_add(kernel, first, xg_cast(kernel, xg_thread_index(kernel), type));
  XG_IF(kernel, xg_compare_integer(kernel, XG_LT, thread, threads)) {
    emit_layers(emitter, config, xg_bind(emitter, thread, threads));
  }
}

static void print_stack(xg_text *text, const xg_section *section) {
  const stack_config *config = section->config;
  xg_text_printf(text, ",\"outer\":%lld,\"inner\":%lld", (long long)config->outer,
                 (long long)config->inner);
}

const xg_family xg_stack_family = {.name = "stack",
                                   .configure = configure_stack,
                                   .count_variants = count_stack_variants,
                                   .emit = emit_stack,
                                   .print = print_stack,
                                   .reads_runs = true};
