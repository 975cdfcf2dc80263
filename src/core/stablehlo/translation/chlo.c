// CHLO, the dialect of operations that StableHLO leaves to its clients.
#include "core/stablehlo/translation/translator.h"

static const struct {
  const char *name;
  xg_opcode opcode;
} natives[] = {
    {"chlo.acos", XG_OPCODE_ACOS},   {"chlo.acosh", XG_OPCODE_ACOSH},
    {"chlo.asin", XG_OPCODE_ASIN},   {"chlo.asinh", XG_OPCODE_ASINH},
    {"chlo.atanh", XG_OPCODE_ATANH}, {"chlo.cosh", XG_OPCODE_COSH},
    {"chlo.erf", XG_OPCODE_ERF},     {"chlo.mulhi", XG_OPCODE_MULHI},
    {"chlo.sinh", XG_OPCODE_SINH},   {"chlo.tan", XG_OPCODE_TAN},
    {"chlo.top_k", XG_OPCODE_TOPK},  {"chlo.ragged_dot", XG_OPCODE_RAGGED_DOT},
    {"mhlo.erf", XG_OPCODE_ERF},     {"mhlo.tan", XG_OPCODE_TAN},
    {"mhlo.topk", XG_OPCODE_TOPK},
};

xg_instruction *xg_translate_natively(xg_site *site, const char *name,
                                      const xg_mlir_attribute *attributes) {
  for (int i = 0; i < XG_LENGTH(natives); i++) {
    if (strcmp(natives[i].name, name) != 0) continue;
    xg_site native = *site;
    native.opcode = natives[i].opcode;
    xg_attribute_values values = xg_translate_attributes(&native, attributes);
    return xg_append_with_values(&native, &values);
  }
  return NULL;
}
