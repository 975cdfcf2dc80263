#include "gpu/kernels/reduction/domain.h"

// Each is one more proposal for fusion to price. Rows, columns and a grand total make three.
enum { MAX_DOMAINS = 3 };

static int find_domains(const xg_section *section, xg_reduction_domain *out_domains) {
  int count = 0;
  for (int i = section->node_count - 1; i >= 0 && count < MAX_DOMAINS; i--) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input || node->instruction->opcode != XG_OPCODE_REDUCE) continue;
    bool is_known = xg_fold_length(node->instruction) == 1;
    for (int j = 0; j < count; j++)
      is_known |= xg_is_reduce_of(node, out_domains[j].results, out_domains[j].positions);
    if (!is_known)
      out_domains[count++] = (xg_reduction_domain){
          node->instruction, xg_list_product(xg_index_space(node->instruction)),
          xg_fold_length(node->instruction)};
  }
  return count;
}

int xg_count_reduction_domains(const xg_section *section) {
  xg_reduction_domain domains[MAX_DOMAINS];
  return find_domains(section, domains);
}

xg_reduction_domain xg_find_reduction_domain(const xg_section *section, int variant) {
  xg_reduction_domain domains[MAX_DOMAINS] = {0};
  find_domains(section, domains);
  assert(variant < MAX_DOMAINS && domains[variant].representative);
  return domains[variant];
}

bool xg_is_reduce_of(const xg_node *node, int64_t results, int64_t positions) {
  const xg_instruction *reduce = node->instruction;
  return !node->is_input && reduce->opcode == XG_OPCODE_REDUCE &&
         xg_fold_length(reduce) == positions && xg_list_product(xg_index_space(reduce)) == results;
}

xg_index xg_folded_index(xg_algebra *algebra, const xg_instruction *reduce, xg_expression result,
                         xg_expression position) {
  return xg_reduce_operand_index(algebra, reduce,
                                 xg_delinearize(algebra, result, xg_index_space(reduce)), position);
}

xg_expression xg_folded_offset(xg_algebra *algebra, const xg_instruction *reduce,
                               xg_expression result, xg_expression position) {
  return xg_linearize(algebra, xg_folded_index(algebra, reduce, result, position),
                      xg_dimensions(reduce->operands[0]->shape));
}

int64_t xg_minor_run(const xg_instruction *reduce, bool folded) {
  const xg_shape *input = reduce->operands[0]->shape;
  int64_t run = 1;
  for (int i = input->rank - 1; i >= 0; i--) {
    if (input->dimensions[i] > 1 && xg_list_contains(reduce->dimensions, i) != folded) break;
    run *= input->dimensions[i];
  }
  return run;
}

void xg_demand_folded(xg_section *section, const xg_instruction *reduce, xg_expression result,
                      xg_expression position) {
  xg_index index = xg_folded_index(&section->algebra, reduce, result, position);
  int arity = reduce->operand_count / 2;
  for (int i = 0; i < arity; i++) {
    xg_demand_at(section, reduce->operands[i], index,
                 (double)xg_element_count(reduce->operands[i]->shape));
    xg_demand_at(section, reduce->operands[arity + i], XG_SCALAR_INDEX,
                 (double)xg_list_product(xg_index_space(reduce)));
  }
}
