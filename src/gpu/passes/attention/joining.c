// Lets launches write their results straight into the concatenation that alone reads them, as in
// the gradient of one projection for queries, keys and values.
//
// The first launch makes the whole array, and each later one updates it in place (see hero.h).
#include "core/passes/pass.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/attention/config.h"
#include "gpu/passes/passes.h"

static xg_instruction *producer_of(xg_instruction *part) {
  return part->opcode == XG_OPCODE_GET_TUPLE_ELEMENT ? part->operands[0] : part;
}

static int result_number_of(const xg_instruction *part) {
  return part->opcode == XG_OPCODE_GET_TUPLE_ELEMENT ? (int)part->attributes.number : 0;
}

// Whether the concatenation takes each of the launch's results once, and nothing else takes any.
static bool takes_all_results(const xg_instruction *whole, const xg_instruction *hero) {
  if (!xg_is_attention_hero(hero) || xg_attention_kind_of(hero) == XG_SOFTMAX_OVER_KEYS ||
      xg_attention_places_results(hero))
    return false;
  int count = xg_output_count(hero->called[0]);
  unsigned taken = 0;
  for (int i = 0; i < whole->operand_count; i++) {
    xg_instruction *part = whole->operands[i];
    if (producer_of(part) != hero) continue;
    if (part->use_count != 1) return false;
    taken |= 1U << result_number_of(part);
  }
  return hero->use_count == count && taken == (1U << count) - 1;
}

static xg_instruction *build_placed(xg_computation *body, xg_instruction *array,
                                    xg_instruction *part, int64_t dimension, int64_t start) {
  xg_instruction *starts[XG_MAX_RANK];
  for (int i = 0; i < array->shape->rank; i++)
    starts[i] = xg_build_integer(body, XG_S64, i == dimension ? start : 0);
  return xg_build_dynamic_update_slice(body, array, part, starts);
}

// `so_far` is the array with the parts of earlier launches, or NULL.
static xg_instruction *write_parts(xg_computation *computation, const xg_instruction *whole,
                                   const xg_instruction *hero, xg_instruction *so_far) {
  xg_computation *body = hero->called[0];
  xg_instruction *array = so_far ? xg_build_parameter(body, whole->shape)
                                 : xg_build_fill(body, xg_build_integer(body, xg_type_of(whole), 0),
                                                 xg_sizes_of(whole));
  int64_t dimension = whole->dimensions.items[0], start = 0;
  for (int i = 0; i < whole->operand_count; i++) {
    xg_instruction *part = whole->operands[i];
    if (producer_of(part) == hero)
      array = build_placed(body, array, xg_output(body, result_number_of(part)), dimension, start);
    start += part->shape->dimensions[dimension];
  }
  body->root = array;
  xg_remove_dead_instructions(body);
  xg_instruction_vector operands = {0};
  for (int i = 0; i < hero->operand_count; i++)
    XG_PUSH(xg_arena_of(computation), &operands, hero->operands[i]);
  if (so_far) XG_PUSH(xg_arena_of(computation), &operands, so_far);
  return xg_build_fusion(computation, body, operands.items, *hero->attributes.fusion);
}

static bool is_first_of_its_launch(const xg_instruction *whole, int operand) {
  for (int i = 0; i < operand; i++)
    if (producer_of(whole->operands[i]) == producer_of(whole->operands[operand])) return false;
  return true;
}

// No launch can depend on another here, since only the concatenation reads their results.
static xg_instruction *join_results(xg_computation *computation, xg_instruction *whole,
                                    void *state) {
  (void)state;
  if (whole->opcode != XG_OPCODE_CONCATENATE) return NULL;
  for (int i = 0; i < whole->operand_count; i++)
    if (!takes_all_results(whole, producer_of(whole->operands[i]))) return NULL;
  xg_instruction *joined = NULL;
  for (int i = 0; i < whole->operand_count; i++)
    if (is_first_of_its_launch(whole, i))
      joined = write_parts(computation, whole, producer_of(whole->operands[i]), joined);
  return joined;
}

xg_status xg_join_attention_results(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, join_results, target);
  return XG_OK;
}
