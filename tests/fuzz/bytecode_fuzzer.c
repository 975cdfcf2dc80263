// StableHLO's bytecode, alone or in a file of jax.export.
#include "core/base/random.h"
#include "core/stablehlo/text/text.h"
#include "stablehlo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (xg_is_stablehlo((const char *)data, size) &&
      !xg_is_mlir_text((xg_span){(const char *)data, size}))
    require_sound_reading(data, size);
  return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

// Sections state their sizes, so an insertion seldom gets past them. Most of the time, a byte is
// replaced with a small number instead, which then is a code, a count or an index.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  xg_random random = {seed};
  if (size == 0 || xg_random_below(&random, 4) == 0) return LLVMFuzzerMutate(data, size, capacity);
  uint8_t *byte = &data[xg_random_bits(&random) % size];
  int64_t number = xg_random_below(&random, 2) ? xg_random_below(&random, 128)
                                               : *byte / 2 + xg_random_below(&random, 5) - 2;
  *byte = (uint8_t)(2 * number + 1);
  return size;
}
