#include "core/passes/expand/library/batches.h"

static xg_instruction *join_batch(const xg_batched_call *call, xg_instruction *array) {
  xg_computation *computation = call->site->computation;
  xg_list sizes = xg_sizes_of(array);
  xg_list rest = {sizes.count - call->batch.count, sizes.items + call->batch.count};
  return xg_build_reshape(
      computation, array,
      xg_list_concatenate(xg_arena_of(computation), XG_LIST(xg_list_product(call->batch)), rest));
}

xg_status xg_add_batched(const xg_batched_call *call, xg_instruction *array) {
  xg_computation *computation = call->site->computation;
  xg_list rest = {array->shape->rank - 1, array->shape->dimensions + 1};
  xg_list sizes = xg_list_concatenate(xg_arena_of(computation), call->batch, rest);
  return xg_add_result(call->site, xg_build_reshape(computation, array, sizes));
}

xg_status xg_open_batch(xg_library_call *site, int operand_count, int inner_rank,
                        xg_batched_call *out_call) {
  XG_TRY(xg_check_call_arrays(site, operand_count, operand_count));
  xg_instruction *first = site->call->operands[0];
  if (first->shape->rank < inner_rank) return xg_invalid("its operand has too few dimensions");
  *out_call =
      (xg_batched_call){site, {first->shape->rank - inner_rank, first->shape->dimensions}, NULL};
  out_call->first = join_batch(out_call, first);
  return XG_OK;
}

xg_status xg_open_matrices(xg_library_call *site, int operand_count, xg_batched_call *out_call) {
  XG_TRY(xg_open_batch(site, operand_count, 2, out_call));
  xg_type type = xg_type_of(out_call->first);
  if (!xg_is_inexact(type)) return xg_invalid("it takes floats or complex numbers");
  out_call->first = xg_build_convert(site->computation, out_call->first, xg_working_type(type));
  return XG_OK;
}

xg_status xg_join_operand(const xg_batched_call *call, int index, int inner_rank,
                          xg_instruction **out_joined) {
  xg_instruction *const *operands = call->site->call->operands;
  const xg_shape *shape = operands[index]->shape;
  if (shape->type != xg_type_of(operands[0]) || shape->rank != call->batch.count + inner_rank ||
      !xg_list_equal(call->batch, (xg_list){call->batch.count, shape->dimensions}))
    return xg_invalid("operand %d must hold a %s of %s for each matrix", index,
                      inner_rank == 1 ? "vector" : "matrix", xg_type_name(xg_type_of(operands[0])));
  *out_joined = xg_build_convert(call->site->computation, join_batch(call, operands[index]),
                                 xg_type_of(call->first));
  return XG_OK;
}

xg_status xg_open_square_matrices(xg_library_call *site, int operand_count,
                                  xg_batched_call *out_call) {
  XG_TRY(xg_open_matrices(site, operand_count, out_call));
  const int64_t *sizes = out_call->first->shape->dimensions;
  return sizes[1] == sizes[2] ? XG_OK : xg_invalid("its matrix is not square");
}
