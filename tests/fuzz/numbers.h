// A mutator for the fuzzers of text.
#ifndef XG_TESTS_FUZZ_NUMBERS_H
#define XG_TESTS_FUZZ_NUMBERS_H

#include <string.h>

#include "core/base/random.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static inline bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }

// Random bytes seldom get past the grammar. So half the time, a number gets a value that tests the
// verifier's ranges and arithmetic instead.
static inline size_t mutate_text(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  static const char *const numbers[] = {"0",
                                        "1",
                                        "2",
                                        "3",
                                        "4",
                                        "-1",
                                        "32",
                                        "64",
                                        "2147483648",
                                        "4294967297",
                                        "1152921504606846976",
                                        "4611686018427387904",
                                        "9223372036854775807",
                                        "-9223372036854775807"};
  xg_random random = {seed};
  size_t start = xg_random_bits(&random) % (2 * size + 1);
  while (start < size &&
         !(is_digit(data[start]) && start > 0 && strchr("[{<,=:x_ ", data[start - 1])))
    start++;
  size_t end = start;
  while (end < size && is_digit(data[end])) end++;
  const char *number = numbers[xg_random_below(&random, XG_LENGTH(numbers))];
  size_t length = strlen(number);
  if (start >= size || size + length > capacity) return LLVMFuzzerMutate(data, size, capacity);
  memmove(data + start + length, data + end, size - end);
  for (size_t i = 0; i < length; i++) data[start + i] = (uint8_t)number[i];
  return size - (end - start) + length;
}

#endif
