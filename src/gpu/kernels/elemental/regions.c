// An operand that the index never reaches is not emitted. The others go under branches, or are all
// computed and one selected, as the analysis chose (xg_section.is_branch_free). Each step here has
// its counterpart in analysis/demand.c, which is what makes the budget of code hold.
#include "gpu/kernels/elemental/regions.h"

#include "gpu/kernels/elemental/value_cache.h"

int xg_index_lanes(xg_elemental *emitter, xg_index index) {
  int64_t lanes = 1;
  for (int i = 0; i < index.rank; i++)
    if (index.at[i]->lanes > lanes)
      lanes = xg_max(lanes, xg_resolve(emitter->algebra, index.at[i])->lanes);
  return (int)lanes;
}

static xg_value clamp_start(xg_kernel *kernel, xg_value start, int64_t count) {
  bool is_wide = xg_type_bits(start.type) > 32 || count > INT32_MAX;
  start = xg_cast(kernel, start, xg_integer_type(is_wide ? 64 : 32, xg_is_signed(start.type)));
  if (xg_is_signed(start.type))
    start = xg_maximum(kernel, start, xg_integer(kernel, start.type, 0));
  start = xg_minimum(kernel, start, xg_integer(kernel, start.type, count - 1));
  return xg_cast(kernel, start, count > INT32_MAX ? XG_S64 : XG_S32);
}

xg_expression xg_emit_start(xg_elemental *emitter, const xg_instruction *start, xg_index index,
                            int64_t count) {
  int64_t constant = 0;
  if (xg_constant_start(start, count, &constant)) return xg_number(emitter->algebra, constant);
  xg_value_key key = {start, count, index};
  const xg_expression *known = xg_cached_value(emitter, key);
  if (known) return *known;
  xg_lanes values = xg_value_at(emitter, start, index);
  xg_expression variables[XG_MAX_LANES];
  for (int lane = 0; lane < values.count; lane++)
    variables[lane] =
        xg_bind(emitter, clamp_start(emitter->kernel, values.values[lane], count), count);
  xg_expression variable = xg_per_lane(emitter->algebra, values.count, variables);
  xg_cache_value(emitter, key, &variable, sizeof(xg_expression));
  return variable;
}

xg_index xg_emit_shifted_index(xg_elemental *emitter, const xg_instruction *instruction,
                               xg_index index, int sign) {
  xg_index starts = xg_new_index(emitter->algebra, index.rank);
  for (int i = 0; i < index.rank; i++) {
    const xg_instruction *start =
        instruction->operands[instruction->operand_count - index.rank + i];
    starts.at[i] = xg_emit_start(emitter, start, XG_SCALAR_INDEX, xg_start_count(instruction, i));
  }
  return xg_shift_index(emitter->algebra, index, sign, starts.at);
}

static xg_lanes both(xg_elemental *emitter, xg_lanes left, xg_lanes right) {
  xg_value *values = NULL;
  xg_lanes result = xg_new_lanes(emitter, (int)xg_max(left.count, right.count), &values);
  for (int lane = 0; lane < result.count; lane++)
    values[lane] = xg_and(emitter->kernel, xg_lane(left, lane), xg_lane(right, lane));
  return result;
}

static xg_lanes select_lanes(xg_elemental *emitter, xg_lanes condition, xg_lanes on_true,
                             xg_lanes on_false) {
  xg_value *values = NULL;
  xg_lanes result = xg_new_lanes(
      emitter, (int)xg_max(condition.count, xg_max(on_true.count, on_false.count)), &values);
  for (int lane = 0; lane < result.count; lane++)
    values[lane] = xg_select(emitter->kernel, xg_lane(condition, lane), xg_lane(on_true, lane),
                             xg_lane(on_false, lane));
  return result;
}

xg_lanes xg_emit_exists(xg_elemental *emitter, const xg_shape *shape, xg_padded_index padded) {
  xg_lanes exists = xg_uniform(emitter, xg_integer(emitter->kernel, XG_PRED, true));
  for (int i = 0; i < shape->rank; i++)
    if (!xg_is_within(padded.index.at[i], shape->dimensions[i]))
      exists = both(emitter, exists,
                    xg_emit_is_within(emitter, padded.index.at[i], shape->dimensions[i]));
  for (int i = 0; i < padded.hole_count; i++)
    exists = both(emitter, exists, xg_emit_is_within(emitter, padded.holes[i], 1));
  return exists;
}

xg_lanes xg_value_or(xg_elemental *emitter, const xg_instruction *operand, xg_padded_index padded,
                     xg_lanes otherwise) {
  xg_lanes exists = xg_emit_exists(emitter, operand->shape, padded);
  return select_lanes(emitter, exists, xg_value_at(emitter, operand, padded.index), otherwise);
}

// A value that branches assign.
typedef struct {
  int count;
  xg_variable variables[XG_MAX_LANES];
} merged_lanes;

static merged_lanes declare_merged(xg_elemental *emitter, xg_index index, xg_lanes initial) {
  merged_lanes merged = {.count = xg_index_lanes(emitter, index)};
  for (int lane = 0; lane < merged.count; lane++)
    merged.variables[lane] = xg_declare(emitter->kernel, xg_lane(initial, lane));
  return merged;
}

static void write_merged(xg_elemental *emitter, const merged_lanes *merged, xg_lanes values) {
  assert(values.count == 1 || values.count == merged->count);
  for (int lane = 0; lane < merged->count; lane++)
    xg_write(emitter->kernel, merged->variables[lane], xg_lane(values, lane));
}

static xg_lanes read_merged(xg_elemental *emitter, const merged_lanes *merged) {
  xg_value *values = NULL;
  xg_lanes result = xg_new_lanes(emitter, merged->count, &values);
  for (int lane = 0; lane < merged->count; lane++)
    values[lane] = xg_read(emitter->kernel, merged->variables[lane]);
  return result;
}

xg_index xg_checked_index(xg_elemental *emitter, xg_index index, const xg_shape *shape) {
  xg_index checked = xg_new_index(emitter->algebra, index.rank);
  for (int i = 0; i < index.rank; i++)
    checked.at[i] = xg_is_within(index.at[i], shape->dimensions[i])
                        ? index.at[i]
                        : xg_define(emitter->algebra, index.at[i], shape->dimensions[i], 0);
  return checked;
}

// A defined variable may have a narrower range than its definition, or a wider one.
static xg_existence existence_in(xg_algebra *algebra, xg_padded_index padded,
                                 const xg_shape *shape) {
  xg_existence existence = xg_existence_in(padded, shape);
  if (existence != XG_EXISTS_SOMETIMES) return existence;
  padded.index = xg_resolve_index(algebra, padded.index);
  padded.holes = xg_resolve_index(algebra, (xg_index){padded.hole_count, padded.holes}).at;
  return xg_existence_in(padded, shape);
}

static xg_lanes part_at(xg_elemental *emitter, const xg_instruction *part, xg_index index) {
  return xg_value_at(emitter, part, xg_canonical_index(emitter->algebra, index, part->shape));
}

// `part` where it exists, and the element `index` of `background` elsewhere.
static xg_lanes overlay(xg_elemental *emitter, const xg_instruction *whole,
                        const xg_instruction *part, xg_padded_index padded,
                        const xg_instruction *background, xg_index index) {
  xg_existence existence = existence_in(emitter->algebra, padded, part->shape);
  if (existence == XG_EXISTS_ALWAYS) return part_at(emitter, part, padded.index);
  xg_lanes otherwise =
      xg_value_at(emitter, background, background->shape->rank ? index : XG_SCALAR_INDEX);
  if (existence == XG_EXISTS_NEVER) return otherwise;
  xg_lanes exists = xg_emit_exists(emitter, part->shape, padded);
  if (emitter->section->is_branch_free || !xg_is_worth_a_branch(whole, part) || exists.count > 1)
    return select_lanes(emitter, exists, part_at(emitter, part, padded.index), otherwise);
  merged_lanes merged = declare_merged(emitter, index, otherwise);
  XG_IF(emitter->kernel, exists.values[0]) {
    write_merged(emitter, &merged,
                 part_at(emitter, part, xg_checked_index(emitter, padded.index, part->shape)));
  }
  return read_merged(emitter, &merged);
}

xg_lanes xg_emit_pad(xg_elemental *emitter, const xg_instruction *pad, xg_index index) {
  xg_padded_index padded = xg_pad_operand_index(emitter->algebra, pad, index);
  return overlay(emitter, pad, pad->operands[0], padded, pad->operands[1], index);
}

xg_lanes xg_emit_update(xg_elemental *emitter, const xg_instruction *update, xg_index index) {
  xg_padded_index padded = {.index = xg_emit_shifted_index(emitter, update, index, -1)};
  return overlay(emitter, update, update->operands[1], padded, update->operands[0], index);
}

typedef struct {
  xg_elemental *emitter;
  const xg_instruction *instruction;
  xg_index index;
  int dimension;
  int64_t *starts;  // Of each operand, and the end of the last.
  merged_lanes merged;
} concatenation;

static xg_expression entry_from(const concatenation *joined, int operand) {
  return xg_affine(joined->emitter->algebra, joined->index.at[joined->dimension], 1,
                   -joined->starts[operand]);
}

static xg_lanes emit_is_among(const concatenation *joined, int first, int end) {
  return xg_emit_is_within(joined->emitter, entry_from(joined, first),
                           joined->starts[end] - joined->starts[first]);
}

static xg_value any_lane(xg_kernel *kernel, xg_lanes lanes) {
  xg_value any = lanes.values[0];
  for (int lane = 1; lane < lanes.count; lane++) any = xg_or(kernel, any, lanes.values[lane]);
  return any;
}

static xg_lanes operand_at(const concatenation *joined, int number, xg_expression entry) {
  return part_at(joined->emitter, joined->instruction->operands[number],
                 xg_index_with(joined->emitter->algebra, joined->index, joined->dimension, entry));
}

static void emit_concatenated_operand(concatenation *joined, int number, xg_lanes is_inside) {
  xg_elemental *emitter = joined->emitter;
  xg_expression entry = entry_from(joined, number);
  if (is_inside.count == 1)
    entry =
        xg_define(emitter->algebra, entry, joined->starts[number + 1] - joined->starts[number], 0);
  xg_lanes values = operand_at(joined, number, entry);
  if (is_inside.count > 1)
    values = select_lanes(emitter, is_inside, values, read_merged(emitter, &joined->merged));
  write_merged(emitter, &joined->merged, values);
}

// A binary search. Lanes that straddle a boundary enter both sides.
static void emit_operands(concatenation *joined, int first, int end) {
  xg_lanes is_inside = emit_is_among(joined, first, end);
  XG_IF(joined->emitter->kernel, any_lane(joined->emitter->kernel, is_inside)) {
    if (end - first == 1) {
      emit_concatenated_operand(joined, first, is_inside);
    } else {
      emit_operands(joined, first, (first + end) / 2);
      emit_operands(joined, (first + end) / 2, end);
    }
  }
}

static xg_lanes select_operand(const concatenation *joined, int first, int end) {
  xg_lanes values = operand_at(joined, first, entry_from(joined, first));
  for (int i = first + 1; i < end; i++) {
    xg_lanes is_inside = emit_is_among(joined, i, i + 1);
    values = select_lanes(joined->emitter, is_inside, operand_at(joined, i, entry_from(joined, i)),
                          values);
  }
  return values;
}

xg_lanes xg_emit_concatenate(xg_elemental *emitter, const xg_instruction *concatenate,
                             xg_index index) {
  int count = concatenate->operand_count;
  concatenation joined = {.emitter = emitter,
                          .instruction = concatenate,
                          .index = index,
                          .dimension = (int)concatenate->dimensions.items[0],
                          .starts = XG_NEW_ARRAY(emitter->algebra->arena, int64_t, count + 1)};
  for (int i = 0; i < count; i++)
    joined.starts[i + 1] =
        joined.starts[i] + concatenate->operands[i]->shape->dimensions[joined.dimension];
  xg_expression entry = index.at[joined.dimension], resolved = xg_resolve(emitter->algebra, entry);
  int first = 0, end = count;
  while (first < end && joined.starts[first + 1] <= xg_max(entry->low, resolved->low)) first++;
  while (end > first && joined.starts[end - 1] > xg_min(entry->high, resolved->high)) end--;
  xg_lanes zero = xg_uniform(emitter, xg_integer(emitter->kernel, concatenate->shape->type, 0));
  if (first == end) return zero;
  if (emitter->section->is_branch_free || end - first == 1)
    return select_operand(&joined, first, end);
  joined.merged = declare_merged(emitter, index, zero);
  emit_operands(&joined, first, end);
  return read_merged(emitter, &joined.merged);
}
