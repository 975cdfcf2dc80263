// Folds what follows a product into its cuBLASLt call, which computes
//
//   activation(alpha * product + beta * residual + bias)
//
// and lets it read slices of arrays in place. Nothing is folded that a kernel would do for free:
// the folded result must be one that goes to memory in any case.
//
// ReLU stays in a kernel, because NVIDIA does not say that its epilogue keeps a NaN. GELU is
// folded only into results of 16 bits, because the accuracy of its tanh is not specified.
#include <math.h>

#include "core/literal/literal.h"
#include "gpu/passes/library/operations.h"

// The instructions from a dot on that one call can compute.
typedef struct {
  xg_instruction_vector members;  // Without their constants.
  xg_epilogue epilogue;
  // Operands are replaced as the rewrite goes, so these name them by their readers.
  xg_instruction *const *residual, *const *bias;
} chain;

typedef struct {
  xg_arena arena;
  const xg_instruction_vector *users;
  bool *is_claimed;  // By instruction.
  chain **chains;    // By last member.
} folder;

static xg_instruction *last_member(const chain *found) {
  return found->members.items[found->members.count - 1];
}

static bool is_in_memory(const folder *self, const xg_instruction *array) {
  while (array->opcode == XG_OPCODE_RESHAPE) array = array->operands[0];
  return array->opcode == XG_OPCODE_PARAMETER || array->opcode == XG_OPCODE_CONSTANT ||
         array->opcode == XG_OPCODE_GET_TUPLE_ELEMENT || array->opcode == XG_OPCODE_FUSION ||
         xg_is_library_step(array) || self->chains[array->id];
}

// Whether a reader takes it from memory, whatever fusion does.
static bool must_be_written(const folder *self, const xg_instruction *array) {
  const xg_instruction_vector *users = &self->users[array->id];
  while (users->count == 1 && users->items[0]->opcode == XG_OPCODE_RESHAPE)
    users = &self->users[users->items[0]->id];
  for (int i = 0; i < users->count; i++) {
    const xg_instruction *user = users->items[i];
    if (user->opcode == XG_OPCODE_TUPLE || xg_is_library_step(user)) return true;
  }
  return false;
}

// An array that several instructions read is seldom worth computing more than once.
static bool is_likely_in_memory(const folder *self, const xg_instruction *array) {
  return is_in_memory(self, array) || must_be_written(self, array) ||
         (self->users[array->id].count > 1 && xg_has_trait(array->opcode, XG_ELEMENTWISE));
}

// Multiplying by zero would let cuBLAS skip an operand, and its NaNs.
static bool match_factor(const xg_instruction *multiply, int *out_side, double *out_factor) {
  for (int side = 0; multiply->opcode == XG_OPCODE_MULTIPLY && side < 2; side++) {
    const xg_literal *splat = xg_splat_of(multiply->operands[1 - side]);
    if (!splat) continue;
    *out_side = side;
    *out_factor = xg_literal_get_double(splat, 0);
    return isnormal((float)*out_factor);
  }
  return false;
}

// A bias has one value for each column of the product.
static bool is_bias(xg_arena *arena, const xg_instruction *addend, const xg_instruction *dot) {
  if (addend->opcode != XG_OPCODE_BROADCAST || xg_splat_of(addend)) return false;
  if (addend->dimensions.count == 0) return false;
  int64_t columns =
      xg_axis_size(arena, dot->operands[1]->shape, xg_operand_dimensions(arena, dot, 1).rows);
  return addend->dimensions.items[0] == addend->shape->rank - addend->dimensions.count &&
         xg_element_count(addend->operands[0]->shape) == columns;
}

static bool absorb_addend(folder *self, chain *found, xg_instruction *sum,
                          const xg_instruction *dot) {
  int side = sum->operands[0] == last_member(found) ? 1 : 0;
  bool subtracts = sum->opcode == XG_OPCODE_SUBTRACT;
  xg_instruction *addend = sum->operands[side];
  if (addend == last_member(found)) return false;
  if (!subtracts && !found->bias && is_bias(&self->arena, addend, dot)) {
    found->bias = &addend->operands[0];
    XG_PUSH(&self->arena, &found->members, addend);
    return true;
  }
  bool negates_product = subtracts && side == 0;
  if (found->residual || (negates_product && found->bias)) return false;
  if (negates_product) found->epilogue.alpha *= -1;
  found->epilogue.beta = subtracts && side == 1 ? -1 : 1;
  found->residual = &sum->operands[side];
  int scaled_side = 0;
  double factor = 1;
  if (!is_likely_in_memory(self, addend) && !self->is_claimed[addend->id] &&
      match_factor(addend, &scaled_side, &factor)) {
    found->epilogue.beta *= factor;
    found->residual = &addend->operands[scaled_side];
    XG_PUSH(&self->arena, &found->members, addend);
  }
  return is_likely_in_memory(self, *found->residual) && !xg_splat_of(*found->residual);
}

static bool absorb(folder *self, chain *found, xg_instruction *user, const xg_instruction *dot) {
  if (user->opcode == XG_OPCODE_RESHAPE) return true;
  if (user->opcode == XG_OPCODE_ADD || user->opcode == XG_OPCODE_SUBTRACT)
    return absorb_addend(self, found, user, dot);
  int side = 0;
  double factor = 1;
  if (found->bias || found->residual || !match_factor(user, &side, &factor)) return false;
  found->epilogue.alpha *= factor;
  return isnormal((float)found->epilogue.alpha);
}

// Where a kernel reads the sum anyway, a residual still saves writing the product and reading it.
static bool pays(const folder *self, const chain *found) {
  const xg_instruction *result = last_member(found);
  if (result->opcode == XG_OPCODE_RESHAPE) return false;
  if (must_be_written(self, result)) return true;
  return found->residual && self->users[result->id].count > 1 &&
         (!found->bias || is_in_memory(self, *found->bias));
}

static bool takes_epilogue(const xg_instruction *dot) {
  xg_type type = xg_type_of(dot);
  return (type == XG_F16 || type == XG_BF16 || type == XG_F32) && !xg_is_8_bit_product(dot);
}

// Returns the longest chain that pays. Members are only appended, so a saved chain stays valid.
static chain extend(folder *self, chain found, const xg_instruction *dot) {
  chain best = found;
  for (;;) {
    const xg_instruction_vector *users = &self->users[last_member(&found)->id];
    if (users->count != 1) break;
    xg_instruction *user = users->items[0];
    if (self->is_claimed[user->id] || !absorb(self, &found, user, dot)) return best;
    XG_PUSH(&self->arena, &found.members, user);
    if (pays(self, &found)) best = found;
  }
  if (xg_type_bits(xg_type_of(dot)) != 16) return best;
  found.epilogue.activation = XG_ACTIVATION_GELU;
  xg_instruction *gelu =
      xg_match_gelu(&self->arena, self->users, last_member(&found), &found.members);
  return gelu && must_be_written(self, gelu) ? found : best;
}

static bool is_read_in_epilogue(const chain *found, const xg_instruction *array) {
  return (found->residual && *found->residual == array) || (found->bias && *found->bias == array);
}

static void prepend(xg_arena *arena, xg_instruction_vector *members, xg_instruction *first) {
  XG_PUSH(arena, members, first);
  memmove(members->items + 1, members->items, sizeof(void *) * (size_t)(members->count - 1));
  members->items[0] = first;
}

static void find_chain(folder *self, xg_instruction *dot) {
  chain found = {.epilogue.alpha = 1};
  XG_PUSH(&self->arena, &found.members, dot);
  if (takes_epilogue(dot)) found = extend(self, found, dot);
  for (int i = 0; i < found.members.count; i++) self->is_claimed[found.members.items[i]->id] = true;
  bool fits[2];
  for (int side = 0; side < 2; side++)
    fits[side] = xg_offset_of_sliced_operand(&self->arena, dot, side) >= 0;
  for (int side = 0; side < 2; side++) {
    xg_instruction *slice = dot->operands[side];
    bool fits_every_role = slice == dot->operands[1 - side] ? fits[0] && fits[1] : fits[side];
    if (fits_every_role && is_in_memory(self, slice->operands[0]) &&
        !is_read_in_epilogue(&found, slice))
      prepend(&self->arena, &found.members, slice);
  }
  if (found.members.count > 1)
    self->chains[last_member(&found)->id] = xg_arena_copy(&self->arena, &found, sizeof found);
}

static void add_constant(xg_arena *arena, xg_instruction_vector *members, xg_instruction *splat) {
  if (splat->operand_count > 0) add_constant(arena, members, splat->operands[0]);
  XG_PUSH(arena, members, splat);
}

static xg_instruction *outline_chain(xg_computation *computation, xg_instruction *instruction,
                                     void *state) {
  folder *self = state;
  chain *found = self->chains[instruction->id];
  if (!found) return NULL;
  xg_instruction_vector members = {0};
  for (int i = 0; i < found->members.count; i++) {
    xg_instruction *member = found->members.items[i];
    for (int j = 0; xg_has_trait(member->opcode, XG_ELEMENTWISE) && j < member->operand_count; j++)
      if (xg_splat_of(member->operands[j]))
        add_constant(&self->arena, &members, member->operands[j]);
    XG_PUSH(&self->arena, &members, member);
  }
  found->epilogue.residual = found->residual ? *found->residual : NULL;
  found->epilogue.bias = found->bias ? *found->bias : NULL;
  return xg_outline_gemm(computation, members, found->epilogue);
}

static void fold_in_computation(xg_computation *computation) {
  folder self = {0};
  int count = computation->instructions.count;
  self.users = xg_find_users(&self.arena, computation);
  self.is_claimed = XG_NEW_ARRAY(&self.arena, bool, count);
  self.chains = XG_NEW_ARRAY(&self.arena, chain *, count);
  bool has_dots = false;
  XG_EACH(instruction, computation) {
    if (instruction->opcode != XG_OPCODE_DOT) continue;
    find_chain(&self, instruction);
    has_dots = true;
  }
  if (has_dots) xg_rewrite(computation, outline_chain, &self);
  xg_arena_release(&self.arena);
}

xg_status xg_fold_gemm_epilogues(xg_module *module, void *target) {
  (void)target;
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) fold_in_computation(computations.items[i]);
  xg_arena_release(&scratch);
  return XG_OK;
}
