// Memory gives each 4-bit integer a byte. Large constants, such as weights that were baked into the
// module, are stored two to a byte instead, and taken apart by the kernels that read them.
#include "core/literal/literal.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/analysis/section.h"
#include "gpu/passes/passes.h"

enum {
  NIBBLE_BITS = 4,
  LEAST_ELEMENTS = 1 << 10
};  // A guess: a smaller one is not worth the code.

// Any other reader would need it written out again.
static bool is_worth_packing(const xg_instruction *constant, xg_instruction_vector users) {
  const xg_shape *shape = constant->shape;
  if (constant->opcode != XG_OPCODE_CONSTANT || (shape->type != XG_S4 && shape->type != XG_U4) ||
      xg_element_count(shape) < LEAST_ELEMENTS || xg_element_count(shape) % 2 != 0)
    return false;
  for (int i = 0; i < users.count; i++)
    if (!xg_is_fusible(users.items[i])) return false;
  return users.count > 0;
}

typedef struct {
  const xg_instruction_vector *users;
  xg_status status;
} packer;

static xg_instruction *pack(xg_computation *computation, xg_instruction *constant, void *state) {
  packer *self = state;
  if (self->status || !is_worth_packing(constant, self->users[constant->id])) return NULL;
  xg_arena *arena = xg_arena_of(computation);
  int64_t count = xg_element_count(constant->shape) / 2;
  xg_literal bytes;
  self->status = xg_literal_allocate(arena, xg_array_shape(arena, XG_U8, XG_LIST(count)), &bytes);
  if (self->status) return NULL;
  const uint8_t *nibbles = constant->attributes.literal->data, mask = (1 << NIBBLE_BITS) - 1;
  for (int64_t i = 0; i < count; i++)
    ((uint8_t *)bytes.data)[i] =
        (uint8_t)((nibbles[2 * i] & mask) | nibbles[2 * i + 1] << NIBBLE_BITS);
  xg_instruction *pairs = xg_build_bitcast_convert(
      computation, xg_build_constant(computation, bytes), xg_type_of(constant));
  return xg_build_reshape(computation, pairs, xg_sizes_of(constant));
}

static bool has_four_bits(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CONSTANT && xg_is_array(instruction->shape) &&
         xg_type_bits(xg_type_of(instruction)) == NIBBLE_BITS;
}

xg_status xg_pack_nibbles(xg_module *module, void *target) {
  (void)target;
  xg_arena scratch = {0};
  packer self = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) {
    if (!xg_contains(computations.items[i], has_four_bits)) continue;
    self.users = xg_find_users(&scratch, computations.items[i]);
    xg_rewrite(computations.items[i], pack, &self);
  }
  xg_arena_release(&scratch);
  return self.status;
}
