// CHLO, the dialect of operations that StableHLO leaves to its clients. Bytecode has each as a
// composite with a decomposition. Text has the bare operation, which is expanded here.
#include "core/passes/expand/expanders.h"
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
    {"chlo.scan", XG_OPCODE_SCAN},   {"mhlo.erf", XG_OPCODE_ERF},
    {"mhlo.tan", XG_OPCODE_TAN},     {"mhlo.topk", XG_OPCODE_TOPK},
};

// A composite has these in one list, without their names.
static const xg_mlir_attribute *name_ragged_dimensions(xg_arena *arena,
                                                       const xg_mlir_attribute *attributes) {
  static const char *const names[] = {"lhs_batch_dims",       "rhs_batch_dims",
                                      "lhs_contracting_dims", "rhs_contracting_dims",
                                      "lhs_ragged_dims",      "rhs_group_dims"};
  const xg_mlir_attribute *lists = xg_mlir_find(attributes, "ragged_dot_dimension_numbers");
  if (xg_mlir_count(lists) == 0) return attributes;
  xg_mlir_attribute *named = xg_mlir_attribute_create(arena, XG_MLIR_DICTIONARY);
  for (int i = 0; i < XG_LENGTH(names); i++)
    xg_mlir_add(arena, named, names[i], xg_mlir_item(lists, i));
  xg_mlir_add(arena, named, "precision_config", xg_mlir_find(attributes, "precision_config"));
  return named;
}

// A scan's body takes a slice of each input, and each carry whole.
static int count_carries(const xg_site *site, const xg_computation *body) {
  int count = 0;
  for (int i = 0; body && i < xg_min(site->operand_count, body->parameters.count); i++)
    count += site->operands[i]->shape->rank == body->parameters.items[i]->shape->rank;
  return count;
}

xg_instruction *xg_translate_natively(xg_site *site, const char *name,
                                      const xg_mlir_attribute *attributes) {
  for (int i = 0; i < XG_LENGTH(natives); i++) {
    if (strcmp(natives[i].name, name) != 0) continue;
    xg_site native = *site;
    native.opcode = natives[i].opcode;
    xg_attribute_values values = xg_translate_attributes(
        &native, name_ragged_dimensions(site->translator->arena, attributes));
    if (native.opcode == XG_OPCODE_SCAN)
      values.direct.scan.carry_count = count_carries(site, values.called[0]);
    return xg_append_with_values(&native, &values);
  }
  return NULL;
}

typedef xg_instruction *unary_builder(xg_computation *computation, xg_instruction *operand);
typedef xg_instruction *binary_builder(xg_computation *computation, xg_instruction *left,
                                       xg_instruction *right);

// Each has a builder for f32 and f64, or formulas in x for a real and for a complex operand.
static const struct {
  const char *name;
  unary_builder *unary;
  binary_builder *binary;
  const char *real, *complex;
} functions[] = {
    {"chlo.atan", .real = "atan2(x, 1)",
     .complex = "w = atanh(complex(-imag(x), real(x))); complex(imag(w), -real(w))"},
    {"chlo.bessel_i1e", .unary = xg_build_scaled_bessel_i1},
    {"chlo.conj", .real = "x", .complex = "complex(real(x), -imag(x))"},
    {"chlo.digamma", .unary = xg_build_digamma},
    {"chlo.erf_inv", .unary = xg_build_inverse_erf},
    {"chlo.erfc", .unary = xg_build_erfc},
    {"chlo.is_inf", .real = "abs(x) == inf"},
    {"chlo.is_neg_inf", .real = "x == -inf"},
    {"chlo.is_pos_inf", .real = "x == inf"},
    {"chlo.lgamma", .unary = xg_build_log_gamma},
    {"chlo.next_after", .binary = xg_build_next_after},
    {"chlo.polygamma", .binary = xg_build_polygamma},
    {"chlo.square", .real = "x * x",
     .complex = "a = real(x); b = imag(x); complex((a - b) * (a + b), (a * b) + (a * b))"},
    {"chlo.zeta", .binary = xg_build_zeta},
};

static xg_instruction *apply_formula(xg_site *site, const char *text) {
  if (!text) return XG_SITE_INVALID(site, "it does not take complex numbers");
  xg_formula formula = xg_formula_like(site->computation, site->operands[0]);
  xg_formula_bind(&formula, "x", site->operands[0]);
  return xg_formula_build(&formula, text);
}

// All but the neighbour of a narrow float are computed in f32.
static xg_instruction *apply_builder(xg_site *site, unary_builder *unary, binary_builder *binary) {
  xg_computation *computation = site->computation;
  const xg_shape *shape = site->operands[0]->shape;
  if (!xg_is_float(shape->type) || (binary && !xg_shape_equal(shape, site->operands[1]->shape)))
    return XG_SITE_INVALID(site, "its operands must be floats, of one shape");
  xg_type type = binary == xg_build_next_after ? shape->type : xg_working_type(shape->type);
  xg_instruction *left = xg_build_convert(computation, site->operands[0], type);
  xg_instruction *right = binary ? xg_build_convert(computation, site->operands[1], type) : NULL;
  return xg_build_convert(computation,
                          binary ? binary(computation, left, right) : unary(computation, left),
                          shape->type);
}

xg_instruction *xg_translate_chlo(xg_site *site) {
  const char *name = site->operation->name;
  for (int i = 0; i < XG_LENGTH(functions); i++) {
    if (strcmp(functions[i].name, name) != 0) continue;
    if (!xg_expect_array_operation(site, functions[i].binary ? 2 : 1)) return NULL;
    if (!functions[i].real) return apply_builder(site, functions[i].unary, functions[i].binary);
    bool is_complex = xg_is_complex(site->operands[0]->shape->type);
    return apply_formula(site, is_complex ? functions[i].complex : functions[i].real);
  }
  return xg_translate_natively(site, name, &site->operation->attributes);
}
