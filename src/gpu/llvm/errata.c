// For sm_90, ptxas 12.4 to 13.0 folds each constant that is added to the result of a `mul.hi` into
// an IMAD.HI of its own, and may then drop one of those as a repeat of another. An H200 gave wrong
// results for it. The upper half of a `mul.wide` is left alone, and is one instruction too.
//
// The rewrite works on text because LLVM makes `mul.hi` while it selects instructions: from every
// division by a constant, and from any widened product whose upper half is taken.
#include "gpu/llvm/errata.h"

#include <stdio.h>
#include <string.h>

// The parts of `mul.hi.TYPE RESULT, LEFT, RIGHT;`, as they are spelled.
typedef struct {
  char type[4], result[32], left[32], right[32];
} high_product;

static high_product parse_product(const char *statement, size_t length) {
  char line[128];
  (void)snprintf(line, sizeof line, "%.*s", (int)length, statement);
  high_product product;
  int fields = sscanf(line, "mul.hi.%3s %31[^,], %31[^,], %31s", product.type, product.result,
                      product.left, product.right);
  assert(fields == 4);
  (void)fields;
  return product;
}

static void append_widened(xg_text *text, const high_product *product, int bits) {
  xg_text_printf(text, "{ .reg .b%d low; .reg .b%d wide; ", bits, 2 * bits);
  xg_text_printf(text, "mul.wide.%s wide, %s, %s; ", product->type, product->left, product->right);
  xg_text_printf(text, "mov.b%d {low, %s}, wide; }", 2 * bits, product->result);
}

// The machine multiplies 32 bits by 32, so ptxas too builds this product from four. Read as
// unsigned, a negative factor is 2^64 too large, which adds the other factor to the upper half.
static void append_long_multiplication(xg_text *text, const high_product *product) {
  xg_text_printf(
      text,
      "{ .reg .b32 a0, a1, b0, b1; .reg .b64 a, b, sum, part; "
      "mov.b64 a, %s; mov.b64 {a0, a1}, a; mov.b64 b, %s; mov.b64 {b0, b1}, b;\n\t"
      "mul.wide.u32 sum, a0, b0; shr.u64 sum, sum, 32; mad.wide.u32 sum, a1, b0, sum;\n\t"
      "and.b64 part, sum, 0xffffffff; mad.wide.u32 part, a0, b1, part;\n\t"
      "shr.u64 sum, sum, 32; mad.wide.u32 sum, a1, b1, sum; shr.u64 part, part, 32;\n\t",
      product->left, product->right);
  if (product->type[0] == 's')
    xg_text_append(text,
                   "add.s64 sum, sum, part; shr.s64 part, a, 63; and.b64 part, part, b;\n\t"
                   "shr.s64 b, b, 63; and.b64 a, a, b; add.s64 part, part, a; "
                   "neg.s64 part, part;\n\t");
  xg_text_printf(text, "add.s64 %s, sum, part; }", product->result);
}

void xg_append_ptx_avoiding_errata(xg_text *out_text, const char *ptx, size_t length) {
  static const char opcode[] = "mul.hi.";
  const char *end = ptx + length, *statement;
  while ((statement = memmem(ptx, end - ptx, opcode, strlen(opcode)))) {
    xg_text_append_bytes(out_text, ptx, statement - ptx);
    const char *semicolon = memchr(statement, ';', end - statement);
    high_product product = parse_product(statement, semicolon - statement);
    if (product.type[1] == '6') {
      append_long_multiplication(out_text, &product);
    } else {
      append_widened(out_text, &product, product.type[1] == '1' ? 16 : 32);
    }
    ptx = semicolon + 1;
  }
  xg_text_append_bytes(out_text, ptx, end - ptx);
}
