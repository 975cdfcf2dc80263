// Any bytes either are refused, or give .npy, .npz or .safetensors arrays that can be read whole.
#include "core/base/map.h"
#include "core/files/arrays.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  xg_arena arena = {0};
  xg_stored_array_vector arrays = {0};
  xg_status_free(xg_read_arrays(&arena, data, size, &arrays));
  for (int i = 0; i < arrays.count; i++) {
    if (arrays.items[i].obstacle) continue;
    xg_literal literal = arrays.items[i].literal;
    volatile uint64_t hash = xg_hash_bytes(literal.data, (size_t)xg_shape_bytes(literal.shape));
    (void)hash;
    xg_status_free(
        xg_stored_array_as(&arena, &arrays.items[i], xg_scalar_shape(XG_BF16), &literal));
    const xg_shape *narrow = xg_shape_with_type(&arena, arrays.items[i].literal.shape, XG_S32);
    xg_status_free(xg_stored_array_as(&arena, &arrays.items[i], narrow, &literal));
  }
  xg_arena_release(&arena);
  return 0;
}
