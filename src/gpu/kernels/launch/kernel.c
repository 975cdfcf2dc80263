#include "gpu/kernels/launch/kernel.h"

#include <ctype.h>
#include <string.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"

typedef XG_VECTOR(xg_slice) slice_vector;

// Sections that share their code.
typedef struct {
  const xg_section *section;
  const bool *is_overwritten;  // For each input.
  int count;
  slice_vector buffers;  // Of all of them, one after another.
} section_class;

typedef XG_VECTOR(section_class *) class_vector;

static bool overlap(xg_slice left, xg_slice right) {
  return left.space == right.space && left.index == right.index &&
         left.offset < right.offset + right.size && right.offset < left.offset + left.size;
}

static xg_slice take_part(xg_slice *whole, int64_t size, int64_t alignment) {
  assert(size <= whole->size && "buffer assignment has read the same sections");
  xg_slice part = *whole;
  part.size = size;
  whole->offset += xg_round_up(size, alignment);
  whole->size -= xg_round_up(size, alignment);
  return part;
}

// Takes the section's outputs, scratch and counters off the front of `remaining`.
static void append_buffers(xg_arena *arena, slice_vector *table, const xg_section *section,
                           xg_step_buffers *remaining) {
  for (int i = 0; i < section->inputs.count; i++)
    XG_PUSH(arena, table,
            remaining->operands[section->inputs.items[i]->instruction->attributes.number]);
  for (int i = 0; i < section->roots.count; i++) XG_PUSH(arena, table, *remaining->outputs++);
  if (section->scratch_bytes)
    XG_PUSH(arena, table,
            take_part(&remaining->scratch, section->scratch_bytes, XG_BUFFER_ALIGNMENT));
  if (section->counter_bytes)
    XG_PUSH(arena, table, take_part(&remaining->counters, section->counter_bytes, XG_VECTOR_BYTES));
  if (section->is_cancellable)
    XG_PUSH(arena, table, (xg_slice){.space = XG_SPACE_CANCELLATION, .size = sizeof(uint32_t)});
}

static const bool *find_overwritten(xg_arena *arena, const xg_section *section,
                                    const xg_step_buffers *buffers) {
  bool *is_overwritten = XG_NEW_ARRAY(arena, bool, section->inputs.count);
  for (int i = 0; i < section->inputs.count; i++)
    for (int j = 0; j < section->roots.count; j++)
      is_overwritten[i] |=
          overlap(buffers->operands[section->inputs.items[i]->instruction->attributes.number],
                  buffers->outputs[j]);
  return is_overwritten;
}

// Also appends the kernel's structure to `key`.
static class_vector classify(xg_arena *arena, xg_section_vector sections, xg_step_buffers remaining,
                             xg_text *key) {
  class_vector classes = {0};
  xg_map known = {0};
  for (int i = 0; i < sections.count; i++) {
    const xg_section *section = sections.items[i];
    const bool *is_overwritten = find_overwritten(arena, section, &remaining);
    size_t start = key->length;
    xg_append_section_key(key, section);
    xg_text_append_bytes(key, is_overwritten, section->inputs.count);
    void **slot = xg_map_slot(arena, &known, key->data + start, key->length - start);
    if (*slot) {
      key->length = start;
    } else {
      *slot = xg_arena_copy(arena,
                            &(section_class){.section = section, .is_overwritten = is_overwritten},
                            sizeof(section_class));
      XG_PUSH(arena, &classes, *slot);
    }
    section_class *class = *slot;
    class->count++;
    append_buffers(arena, &class->buffers, section, &remaining);
  }
  for (int i = 0; i < classes.count; i++)
    xg_text_append_bytes(key, &classes.items[i]->count, sizeof(int));
  return classes;
}

void xg_emit_section(xg_kernel *kernel, const xg_section *section, xg_value block,
                     xg_pointer *buffers) {
  xg_algebra algebra = {.arena = xg_kernel_arena(kernel)};
  xg_elemental emitter = {.kernel = kernel,
                          .section = section,
                          .algebra = &algebra,
                          .block = block,
                          .buffers = buffers};
  emitter.provided = XG_NEW_ARRAY(algebra.arena, xg_lanes *, section->node_count);
  emitter.thread = xg_bind(&emitter, xg_thread_index(kernel), section->threads);
  const xg_pointer *next = buffers + section->inputs.count + section->roots.count;
  if (section->scratch_bytes) emitter.scratch = *next++;
  if (section->counter_bytes) emitter.counters = xg_retype(*next++, XG_U32);
  if (section->is_cancellable) emitter.cancellation = *next;
  section->family->emit(&emitter, section);
}

// `block` counts from the first block of the class's first section.
static void emit_class(xg_kernel *kernel, const section_class *class, xg_value block,
                       int first_buffer) {
  const xg_section *section = class->section;
  int count = xg_section_buffer_count(section),
      arrays = section->inputs.count + section->roots.count;
  xg_value first = xg_s32(kernel, first_buffer);
  if (class->count > 1) {
    xg_value which = xg_divide(kernel, xg_cast(kernel, block, XG_U32),
                               xg_integer(kernel, XG_U32, section->blocks));
    which = xg_cast(kernel, which, XG_S32);
    block = xg_subtract(kernel, block, xg_multiply_integer(kernel, which, section->blocks));
    first = xg_add(kernel, first, xg_multiply_integer(kernel, which, count));
  }
  xg_pointer *buffers = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_pointer, count);
  for (int i = 0; i < count; i++) {
    bool is_input = i < section->inputs.count;
    const xg_node *node = is_input     ? section->inputs.items[i]
                          : i < arrays ? section->roots.items[i - section->inputs.count]
                                       : NULL;
    buffers[i] = xg_buffer_pointer(kernel, xg_add_integer(kernel, first, i),
                                   node ? node->instruction->shape->type : XG_U8,
                                   is_input && !class->is_overwritten[i]);
  }
  xg_reuse_shared_memory(kernel);
  xg_emit_section(kernel, section, section->blocks == 1 ? xg_s32(kernel, 0) : block, buffers);
}

static int64_t count_blocks(section_class *const *classes, int count) {
  int64_t blocks = 0;
  for (int i = 0; i < count; i++) blocks += classes[i]->section->blocks * classes[i]->count;
  return blocks;
}

// A binary search for the class that the block belongs to.
static void emit_classes(xg_kernel *kernel, const class_vector *classes, int first, int end) {
  if (end - first == 1) {
    int first_buffer = 0;
    for (int i = 0; i < first; i++) first_buffer += classes->items[i]->buffers.count;
    xg_value block =
        xg_add_integer(kernel, xg_block_index(kernel), -count_blocks(classes->items, first));
    emit_class(kernel, classes->items[first], block, first_buffer);
    return;
  }
  int middle = (first + end) / 2;
  XG_IF(kernel, xg_compare_integer(kernel, XG_LT, xg_block_index(kernel),
                                   count_blocks(classes->items, middle))) {
    emit_classes(kernel, classes, first, middle);
    xg_else(kernel);
    emit_classes(kernel, classes, middle, end);
  }
}

static void emit_kernel(xg_kernel *kernel, const void *state) {
  const class_vector *classes = state;
  emit_classes(kernel, classes, 0, classes->count);
}

// What computes a fusion's first output, looking into any fusion that the kernel holds.
static const char *last_operation(const xg_instruction *instruction) {
  while (instruction->opcode == XG_OPCODE_FUSION ||
         instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT ||
         instruction->opcode == XG_OPCODE_RESHAPE)
    instruction = instruction->opcode == XG_OPCODE_FUSION ? xg_output(instruction->called[0], 0)
                                                          : instruction->operands[0];
  return xg_opcode_name(instruction->opcode);
}

// The family, the last part of the source operation's name, and a number that makes it unique.
static const char *kernel_name(xg_arena *arena, const xg_instruction *fusion, int number) {
  enum { LONGEST_SOURCE = 40 };
  const char *source = fusion->source ? fusion->source : last_operation(fusion);
  if (strrchr(source, '/')) source = strrchr(source, '/') + 1;
  char *name = xg_arena_printf(arena, "%s_%.*s_%d", fusion->attributes.fusion->family,
                               LONGEST_SOURCE, source, number);
  for (char *next = name; *next; next++)
    if (!isascii(*next) || !isalnum(*next)) *next = '_';
  return name;
}

static xg_kernel_source make_source(xg_arena *arena, xg_kernel_set *kernels,
                                    const xg_instruction *fusion, class_vector classes) {
  xg_kernel_source source = {
      .name = kernel_name(arena, fusion, kernels->sources.count),
      .blocks = count_blocks(classes.items, classes.count),
      .threads = classes.items[0]->section->threads,
      .is_architecture_specific = classes.items[0]->section->family->is_architecture_specific,
      .attributes.cooperative = classes.items[0]->section->is_cooperative,
      .attributes.cluster_blocks = classes.items[0]->section->cluster_blocks,
      .tensor_maps = classes.items[0]->section->tensor_maps.items,
      .tensor_map_count = classes.items[0]->section->tensor_maps.count,
      .emit = emit_kernel,
      .state = xg_arena_copy(kernels->arena, &classes, sizeof classes),
  };
  for (int i = 0; i < classes.count; i++) {
    const xg_section *section = classes.items[i]->section;
    assert(section->threads == source.threads && "the blocks of a launch are equally large");
    source.buffer_count += classes.items[i]->buffers.count;
    source.resident_blocks = (int)xg_max(source.resident_blocks, section->resident_blocks);
    source.weight += xg_section_weight(section);
  }
  return source;
}

void xg_lower_fusion(xg_arena *arena, xg_kernel_set *kernels, const xg_instruction *fusion,
                     const xg_step_buffers *buffers, xg_step *out_step) {
  xg_text key = {0};
  class_vector classes = classify(kernels->arena, xg_sections_of(fusion), *buffers, &key);
  void **number = xg_map_slot(kernels->arena, &kernels->numbers, key.data, key.length);
  xg_text_release(&key);
  if (!*number) {
    *number = xg_arena_copy(kernels->arena, &kernels->sources.count, sizeof(int));
    XG_PUSH(kernels->arena, &kernels->sources, make_source(arena, kernels, fusion, classes));
  }
  slice_vector table = {0};
  for (int i = 0; i < classes.count; i++)
    for (int j = 0; j < classes.items[i]->buffers.count; j++)
      XG_PUSH(arena, &table, classes.items[i]->buffers.items[j]);
  out_step->kind = XG_STEP_KERNEL;
  out_step->kernel = *(const int *)*number;
  out_step->buffers = table.items;
  out_step->buffer_count = table.count;
}
