// Matches ladders from their results down. Each equation that is checked names further arrays of
// the ladder, whose own equations are then checked, until none is left.
#include "core/passes/expand/ladders.h"

#include <string.h>

enum { SHORTEST_LADDER = 16 };  // Shorter ones fuse into one kernel as they are.

typedef struct {
  xg_arena *arena;
  xg_ladder ladder;
  bool checked_elements[XG_MOST_LADDER_LEVELS][XG_MOST_LADDER_FIELDS];
  bool checked_scans[XG_MOST_LADDER_LEVELS][XG_MOST_LADDER_FIELDS];
  xg_instruction_vector members;
  int fields_before;  // That were known when the latest result joined.
  bool shares_field;  // Whether that result reads one of them.
} matcher;

// Where one argument of f comes from: every `stride`th position from `start` on, of these arrays.
typedef struct {
  xg_instruction **arrays;
  int64_t array_length, start, stride;
} argument;

// One use of f, and which of its instructions stand for which of level one's.
typedef struct {
  argument arguments[2];
  int count;
  const xg_instruction *models[XG_LARGEST_LADDER_STEP], *matched[XG_LARGEST_LADDER_STEP];
} application;

static int64_t length_of(const matcher *self, const xg_instruction *array) {
  return array->shape->dimensions[self->ladder.axis];
}

static void claim(matcher *self, xg_instruction *instruction) {
  XG_PUSH(self->arena, &self->members, instruction);
}

// Looks through slices that keep everything, and concatenations with nothing.
static xg_instruction *strip(matcher *self, xg_instruction *array) {
  while ((array->opcode == XG_OPCODE_SLICE || array->opcode == XG_OPCODE_CONCATENATE) &&
         xg_same_dimensions(array->shape, array->operands[0]->shape)) {
    claim(self, array);
    array = array->operands[0];
  }
  return array;
}

static bool bind(matcher *self, xg_instruction **slot, xg_instruction *array) {
  array = strip(self, array);
  if (!*slot) *slot = array;
  return *slot == array;
}

static bool match_argument(matcher *self, xg_instruction *part, argument from, int field) {
  part = strip(self, part);
  if (length_of(self, part) == from.array_length) return bind(self, &from.arrays[field], part);
  if (part->opcode != XG_OPCODE_SLICE) return false;
  const xg_shape *whole = part->operands[0]->shape;
  for (int i = 0; i < whole->rank; i++)
    if (whole->dimensions[i] !=
        (i == self->ladder.axis ? from.array_length : part->shape->dimensions[i]))
      return false;
  xg_slice_dimension range = part->attributes.slice[self->ladder.axis];
  claim(self, part);
  return range.start == from.start && (range.stride == from.stride || length_of(self, part) == 1) &&
         bind(self, &from.arrays[field], part->operands[0]);
}

// Adds it if it is new. Returns -1 if there is no room.
static int field_of(matcher *self, xg_instruction *input) {
  xg_ladder *ladder = &self->ladder;
  int field = 0;
  while (field < ladder->fields && ladder->elements[0][field] != input) field++;
  self->shares_field |= field < self->fields_before;
  if (field == XG_MOST_LADDER_FIELDS) return -1;
  if (field == ladder->fields) ladder->elements[0][ladder->fields++] = input;
  return field;
}

static void append_scalar_key(xg_text *key, const xg_instruction *instruction) {
  xg_instruction scalar = *instruction;
  scalar.shape = xg_scalar_shape(xg_type_of(instruction));
  xg_append_instruction_key(key, &scalar);
}

static bool is_same_operation(const xg_instruction *left, const xg_instruction *right) {
  xg_text left_key = {0}, right_key = {0};
  append_scalar_key(&left_key, left);
  append_scalar_key(&right_key, right);
  bool is_same = left_key.length == right_key.length &&
                 memcmp(left_key.data, right_key.data, left_key.length) == 0;
  xg_text_release(&left_key);
  xg_text_release(&right_key);
  return is_same;
}

static bool match_step(matcher *self, application *use, const xg_instruction *model,
                       xg_instruction *value) {
  for (int i = 0; i < use->count; i++)
    if (use->models[i] == model && use->matched[i] == value) return true;
  if (use->count == XG_LARGEST_LADDER_STEP || xg_type_of(model) != xg_type_of(value)) return false;
  use->models[use->count] = model;
  use->matched[use->count++] = value;
  if (model->opcode == XG_OPCODE_SLICE) {
    int64_t side = model->attributes.slice[self->ladder.axis].start;
    int field = field_of(self, model->operands[0]);
    return side < 2 && field >= 0 && match_argument(self, value, use->arguments[side], field);
  }
  const xg_literal *constant = xg_splat_of(model), *other = xg_splat_of(value);
  if (constant)
    return other && memcmp(constant->data, other->data, xg_type_bytes(xg_type_of(model))) == 0;
  if (!xg_has_trait(model->opcode, XG_ELEMENTWISE) || model->opcode != value->opcode ||
      !is_same_operation(model, value))
    return false;
  claim(self, value);
  for (int i = 0; i < model->operand_count; i++)
    if (!match_step(self, use, model->operands[i], value->operands[i])) return false;
  return true;
}

static bool match_elements(matcher *self, int level, int field) {
  xg_ladder *ladder = &self->ladder;
  int64_t length = ladder->length >> (level - 1);
  xg_instruction **below = ladder->elements[level - 1], *value = ladder->elements[level][field];
  application use = {.arguments = {{below, length, 0, 2}, {below, length, 1, 2}}};
  return length_of(self, value) == length / 2 &&
         match_step(self, &use, ladder->elements[1][field], value);
}

// The axis along which a pad puts its operand at every second position, from `parity` on; or -1.
static int spreading_axis(const xg_instruction *pad, int parity) {
  static const char zero[2 * sizeof(double)] = {0};
  const xg_literal *filling = pad->opcode == XG_OPCODE_PAD ? xg_splat_of(pad->operands[1]) : NULL;
  if (!filling || memcmp(filling->data, zero, xg_type_bytes(xg_type_of(pad))) != 0) return -1;
  int axis = -1;
  for (int i = 0; i < pad->shape->rank; i++) {
    xg_padding_dimension padding = pad->attributes.padding[i];
    if (padding.low == 0 && padding.high == 0 && padding.interior == 0) continue;
    int64_t count = pad->operands[0]->shape->dimensions[i];
    if (axis >= 0 || padding.low != parity || (padding.interior != 1 && count != 1) ||
        count != (pad->shape->dimensions[i] + 1 - parity) / 2)
      return -1;
    axis = i;
  }
  return axis;
}

static int interleaving_axis(const xg_instruction *sum) {
  if (sum->opcode != (xg_type_of(sum) == XG_PRED ? XG_OPCODE_OR : XG_OPCODE_ADD)) return -1;
  int axis = spreading_axis(sum->operands[0], 0);
  return axis == spreading_axis(sum->operands[1], 1) ? axis : -1;
}

// The even positions of a scan, as its first element and the rest. Returns how many parts exist.
static int split_evens(matcher *self, xg_instruction *scan, xg_instruction **out_parts) {
  xg_instruction *evens = out_parts[0] = strip(self, scan->operands[0]->operands[0]);
  if (length_of(self, evens) == 1) return 1;
  if (evens->opcode != XG_OPCODE_CONCATENATE || evens->operand_count != 2 ||
      evens->dimensions.items[0] != self->ladder.axis || length_of(self, evens->operands[0]) != 1)
    return 0;
  claim(self, evens);
  for (int i = 0; i < 2; i++) out_parts[i] = evens->operands[i];
  return 2;
}

// Checks all but the use of f, which it does only once f is known, and then returns `is_done`.
static bool match_scan(matcher *self, int level, int field, bool *out_is_done) {
  xg_ladder *ladder = &self->ladder;
  xg_instruction *scan = ladder->scans[level][field], *evens[2];
  int64_t length = ladder->length >> level;
  *out_is_done = true;
  if (length_of(self, scan) != length) return false;
  if (length == 1) return bind(self, &ladder->elements[level][field], scan);
  if (interleaving_axis(scan) != ladder->axis) return false;
  claim(self, scan);
  for (int i = 0; i < 2; i++) claim(self, scan->operands[i]);
  int parts = split_evens(self, scan, evens);
  if (parts == 0 || !bind(self, &ladder->scans[level + 1][field], scan->operands[1]->operands[0]) ||
      !match_argument(self, evens[0], (argument){ladder->elements[level], length, 0, 1}, field))
    return false;
  *out_is_done = parts == 1 || ladder->elements[1][field];
  if (parts == 1 || !*out_is_done) return true;
  application use = {.arguments = {{ladder->scans[level + 1], length / 2, 0, 1},
                                   {ladder->elements[level], length, 2, 2}}};
  return match_step(self, &use, ladder->elements[1][field], evens[1]);
}

// Checks what it can of one array's equations. Counts the arrays done, and those still waiting.
static bool advance(matcher *self, int level, int field, int *done, int *waiting) {
  const xg_ladder *ladder = &self->ladder;
  bool *is_checked = &self->checked_scans[level][field];
  if (ladder->scans[level][field] && !*is_checked) {
    if (!match_scan(self, level, field, is_checked)) return false;
    ++*(*is_checked ? done : waiting);
  }
  is_checked = &self->checked_elements[level][field];
  if (level == 0 || !ladder->elements[level][field] || *is_checked) return true;
  *is_checked = ladder->elements[1][field];
  ++*(*is_checked ? done : waiting);
  return !*is_checked || match_elements(self, level, field);
}

static bool add_result(matcher *self, xg_instruction *result) {
  xg_ladder *ladder = &self->ladder;
  xg_instruction *evens[2];
  self->fields_before = ladder->fields;
  self->shares_field = false;
  if (split_evens(self, result, evens) != 2 || evens[0]->opcode != XG_OPCODE_SLICE) return false;
  int first_field = field_of(self, evens[0]->operands[0]), waiting = 0;
  if (first_field < 0 || !bind(self, &ladder->scans[0][first_field], result)) return false;
  for (int done = 1; done > 0;) {
    done = waiting = 0;
    for (int level = 0; ladder->length >> level > 0; level++)
      for (int field = 0; field < ladder->fields; field++)
        if (!advance(self, level, field, &done, &waiting)) return false;
  }
  for (int field = 0; field < ladder->fields; field++)
    if (!ladder->elements[1][field]) return false;
  return waiting == 0;
}

static bool is_result(const xg_ladder *ladder, const xg_instruction *instruction) {
  for (int field = 0; field < ladder->fields; field++)
    if (instruction == ladder->scans[0][field]) return true;
  return false;
}

// One scan gives all of a ladder's results at once, so no input may wait for one of them. Nor may
// it wait for a ladder that was found before, which as a rule comes later, and might wait in turn.
static bool would_wait(xg_arena *arena, const xg_computation *computation, const xg_ladder *ladder,
                       const bool *is_taken) {
  bool *waits = XG_COPY_ARRAY(arena, is_taken, computation->instructions.count);
  XG_EACH(instruction, computation) {
    waits[instruction->id] |= is_result(ladder, instruction);
    for (int i = 0; i < instruction->operand_count; i++)
      waits[instruction->id] |= waits[instruction->operands[i]->id];
  }
  for (int field = 0; field < ladder->fields; field++)
    if (waits[ladder->elements[0][field]->id]) return true;
  return false;
}

// A gradient reads every level, so a scan would only add to its work.
static bool stands_apart(const matcher *self, const xg_instruction_vector *users, int *marks,
                         int mark) {
  const xg_ladder *ladder = &self->ladder;
  for (int i = 0; i < self->members.count; i++) marks[self->members.items[i]->id] = mark;
  for (int i = 0; i < self->members.count; i++) {
    const xg_instruction *member = self->members.items[i];
    for (int j = 0; !is_result(ladder, member) && j < users[member->id].count; j++) {
      const xg_instruction *user = users[member->id].items[j];
      if (marks[user->id] != mark && !xg_is_empty_array(user->shape)) return false;
    }
  }
  return true;
}

static bool may_be_result(const xg_instruction *instruction) {
  int axis = interleaving_axis(instruction);
  int64_t length = axis < 0 ? 0 : instruction->shape->dimensions[axis];
  return length >= SHORTEST_LADDER && length >> (XG_MOST_LADDER_LEVELS - 1) == 0 &&
         !xg_is_empty_array(instruction->shape);
}

// The results of other fields are near, with at most their own lower levels between.
static bool match_ladder(matcher *self, xg_instruction_vector candidates, int first) {
  xg_instruction *result = candidates.items[first];
  self->ladder.axis = interleaving_axis(result);
  self->ladder.length = length_of(self, result);
  if (!add_result(self, result)) return false;
  int reach = self->ladder.fields * (64 - __builtin_clzll(self->ladder.length));
  for (int i = (int)xg_max(0, first - reach); i < xg_min(candidates.count, first + reach); i++) {
    xg_instruction *other = candidates.items[i];
    if (i == first || !xg_same_dimensions(other->shape, result->shape) ||
        interleaving_axis(other) != self->ladder.axis)
      continue;
    matcher trial = *self;
    if (add_result(&trial, other) && trial.shares_field) *self = trial;
  }
  return true;
}

xg_ladder_vector xg_find_ladders(xg_arena *arena, const xg_computation *computation) {
  xg_ladder_vector ladders = {0};
  xg_instruction_vector candidates = {0};
  XG_EACH(instruction, computation) {
    if (may_be_result(instruction)) XG_PUSH(arena, &candidates, instruction);
  }
  if (candidates.count == 0) return ladders;
  const xg_instruction_vector *users = xg_find_users(arena, computation);
  int *marks = XG_NEW_ARRAY(arena, int, computation->instructions.count);
  bool *is_taken = XG_NEW_ARRAY(arena, bool, computation->instructions.count);
  for (int i = candidates.count - 1; i >= 0; i--) {
    matcher found = {.arena = arena};
    if (is_taken[candidates.items[i]->id] || !match_ladder(&found, candidates, i) ||
        !stands_apart(&found, users, marks, i + 1) ||
        would_wait(arena, computation, &found.ladder, is_taken))
      continue;
    for (int j = 0; j < found.members.count; j++) is_taken[found.members.items[j]->id] = true;
    XG_PUSH(arena, &ladders, found.ladder);
  }
  return ladders;
}
