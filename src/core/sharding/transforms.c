// A transform needs its dimension whole. Taken one dimension at a time, its axes can move to
// another by an all-to-all, where otherwise every device would gather and transform everything.
// Transforms that are not cut stay as they are, since a library does those faster in one call.
#include "core/sharding/transforms.h"

#include "core/passes/toolkit.h"

static xg_instruction *transform_last(xg_computation *computation, xg_instruction *value,
                                      xg_fft_type type, int64_t length, const xg_shape *shape) {
  xg_instruction *transform = xg_append(computation, XG_OPCODE_FFT, shape, 1, &value);
  transform->attributes.fft_type = type;
  transform->dimensions = xg_list_copy(xg_arena_of(computation), XG_LIST(length));
  return transform;
}

// The last `count` dimensions but for the very last, each exchanged with that one meanwhile.
static xg_instruction *transform_others(xg_computation *computation, xg_instruction *value,
                                        xg_fft_type type, int count) {
  int last = value->shape->rank - 1;
  for (int dimension = last - count + 1; dimension < last; dimension++) {
    int64_t order[XG_MAX_RANK];
    for (int i = 0; i <= last; i++) order[i] = i == dimension ? last : i == last ? dimension : i;
    value = xg_build_transpose(computation, value, (xg_list){last + 1, order});
    value = transform_last(computation, value, type, value->shape->dimensions[last], value->shape);
    value = xg_build_transpose(computation, value, (xg_list){last + 1, order});
  }
  return value;
}

static bool is_cut_transform(const xg_sharding_graph *graph, const xg_computation *computation,
                             const xg_instruction *instruction) {
  int count = instruction->dimensions.count, rank = instruction->shape->rank;
  for (int i = rank - count; instruction->opcode == XG_OPCODE_FFT && count > 1 && i < rank; i++)
    if (xg_get_axes(&xg_array_of(graph, computation, instruction)->sharding, i).count) return true;
  return false;
}

// Only the last dimension is ever real, so that goes first, or for an inverse last.
static xg_instruction *split(xg_computation *computation, xg_instruction *fft, void *graph) {
  if (!is_cut_transform(graph, computation, fft)) return NULL;
  xg_fft_type type = fft->attributes.fft_type;
  int count = fft->dimensions.count;
  bool is_inverse = type == XG_IFFT || type == XG_IRFFT;
  xg_instruction *value = fft->operands[0];
  if (is_inverse) value = transform_others(computation, value, XG_IFFT, count);
  value = transform_last(computation, value, type, fft->dimensions.items[count - 1], fft->shape);
  return is_inverse ? value : transform_others(computation, value, XG_FFT, count);
}

bool xg_split_cut_transforms(xg_module *module, const xg_sharding_graph *graph) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  bool has_any = false;
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      has_any |= is_cut_transform(graph, computations.items[i], instruction);
    }
  }
  return has_any && xg_rewrite_control_computations(module, split, (void *)graph);
}
