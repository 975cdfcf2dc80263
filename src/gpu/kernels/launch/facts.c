// What a finished fusion's sections cost, and which buffers they can share.
#include <math.h>

#include "core/ir/rewrite.h"
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/launch/kernel.h"

xg_step_cost xg_joint_cost(const xg_target *target, xg_section_vector sections) {
  xg_kernel_usage usage = {0};
  double operations = 0, recomputed_operations = 0, longest = 0;
  for (int i = 0; i < sections.count; i++) {
    const xg_section *section = sections.items[i];
    xg_add_usage(&usage, &section->usage);
    operations += section->cost.operations;
    recomputed_operations += section->cost.recomputed_operations;
    longest = fmax(longest, section->cost.seconds);
  }
  xg_step_cost total = xg_kernel_cost(target, &usage);
  total.seconds = fmax(total.seconds, longest);
  total.operations = operations;
  total.recomputed_operations = recomputed_operations;
  return total;
}

// Constants and their broadcasts are shared by a whole computation, so where they fall among the
// members says nothing.
static bool is_spelled_at_uses(const xg_section *section, const xg_node *node) {
  if (!node->is_input && !node->is_root && node->instruction->opcode == XG_OPCODE_BROADCAST)
    node = xg_operand_node(section, node, 0);
  return !node->is_input && !node->is_root && node->instruction->opcode == XG_OPCODE_CONSTANT;
}

void xg_append_section_key(xg_text *key, const xg_section *section) {
  int *numbers = XG_NEW_ARRAY(section->arena, int, section->node_count), count = 0;
  for (int i = 0; i < section->node_count; i++)
    numbers[i] = is_spelled_at_uses(section, &section->nodes[i]) ? -1 : count++;
  xg_text_append_bytes(key, &count, sizeof count);
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (numbers[i] < 0) continue;
    const xg_instruction *instruction = node->instruction;
    int role[] = {node->is_input, node->is_root ? node->buffer : -1, node->updates != NULL};
    xg_text_append_bytes(key, role, sizeof role);
    if (node->is_input) {
      xg_shape_print(key, instruction->shape);
      continue;
    }
    xg_append_instruction_key(key, instruction);
    for (int j = 0; j < instruction->operand_count; j++) {
      const int *number = &numbers[xg_operand_node(section, node, j)->position];
      xg_text_append_bytes(key, number, sizeof *number);
      if (*number >= 0) continue;
      const xg_instruction *operand = instruction->operands[j];
      xg_append_instruction_key(key, operand);
      if (operand->operand_count > 0) xg_append_instruction_key(key, operand->operands[0]);
    }
  }
}

int64_t xg_section_weight(const xg_section *section) {
  // Instructions of PTX, rounded from typical kernels. They only balance the work of compiling.
  enum { ENTRY = 20, HERO = 60, OWNED_HERO = 400, MERGING = 200, PER_OPERATION = 2 };
  int64_t heroes = section->heroes.count * (int64_t)HERO;
  if (section->family->owns) heroes += OWNED_HERO - HERO;
  return ENTRY + heroes + section->extra_weight + (section->counter_bytes ? MERGING : 0) +
         PER_OPERATION * section->code_size * section->copies;
}

int xg_section_buffer_count(const xg_section *section) {
  return section->inputs.count + section->roots.count + (section->scratch_bytes > 0) +
         (section->counter_bytes > 0) + section->is_cancellable;
}

// `readers` counts, for each operand, the sections that take it.
static void add_sharing(xg_arena *arena, xg_step_facts *facts, xg_section *section,
                        const int *readers, int first_output) {
  for (int i = 0; i < section->roots.count; i++) {
    const xg_node *root = section->roots.items[i];
    for (int j = 0; j < section->inputs.count; j++) {
      const xg_node *input = section->inputs.items[j];
      xg_sharing_rule rule = {first_output + i, (int)input->instruction->attributes.number,
                              XG_SHARING_REQUIRED};
      if (root->updates != input) {
        if (root->updates || readers[rule.operand] > 1 ||
            !xg_may_share_buffer(section, root, input))
          continue;
        rule.sharing = XG_SHARING_ALLOWED;
      }
      XG_PUSH(arena, &facts->sharing, rule);
    }
  }
}

xg_step_facts xg_describe_fusion(xg_arena *arena, const xg_target *target,
                                 const xg_instruction *fusion) {
  xg_arena scratch = {0};
  xg_section_vector sections = xg_sections_of(fusion);
  xg_step_facts facts = {
      .is_kernel = true, .cost = xg_joint_cost(target, sections), .destroyed_operand = -1};
  int *readers = XG_NEW_ARRAY(&scratch, int, fusion->operand_count);
  for (int i = 0; i < sections.count; i++) {
    const xg_section *section = sections.items[i];
    for (int j = 0; j < section->inputs.count; j++)
      readers[section->inputs.items[j]->instruction->attributes.number]++;
    // It then runs alone, so that no two of them each hold blocks that the other waits for.
    if (section->is_cooperative) facts.cost.utilization = 1;
    facts.scratch_bytes += xg_round_up(section->scratch_bytes, XG_BUFFER_ALIGNMENT);
    facts.counter_bytes += xg_round_up(section->counter_bytes, XG_VECTOR_BYTES);
  }
  for (int i = 0, output = 0; i < sections.count; output += sections.items[i++]->roots.count)
    add_sharing(arena, &facts, sections.items[i], readers, output);
  xg_arena_release(&scratch);
  return facts;
}
