// StableHLO's text.
#include "core/stablehlo/text/text.h"
#include "numbers.h"
#include "stablehlo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 0 && xg_is_mlir_text((xg_span){(const char *)data, size}))
    require_sound_reading(data, size);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return mutate_text(data, size, capacity, seed);
}
