// The elemental emitter answers "this instruction's value at this index" for every kernel family.
// It emits each pair once for as long as the scope that holds it is open, and merges the loads of
// neighbouring lanes into vector accesses wherever the index arithmetic proves them aligned.
//
// A family describes where a thread is with expressions over values that it binds:
//
//   xg_expression vector = xg_bind(emitter, position, count / 4);
//   xg_expression offset = xg_lanes_of(emitter, vector, 4, count);
//   xg_lanes values = xg_value_at_offset(emitter, operand, offset);
#ifndef XG_GPU_KERNELS_ELEMENTAL_ELEMENTAL_H
#define XG_GPU_KERNELS_ELEMENTAL_ELEMENTAL_H

#include "gpu/kernels/analysis/section.h"
#include "gpu/kernels/scalar/scalar.h"

typedef struct xg_elemental {
  xg_kernel *kernel;
  const xg_section *section;
  xg_algebra *algebra;
  xg_value block;           // s32, counted from the section's first.
  xg_expression thread;     // The thread's index in its block.
  xg_pointer *buffers;      // By xg_node.buffer.
  xg_pointer scratch;       // Bytes, aligned to 256. Valid if the section asked for any.
  xg_pointer counters;      // u32. Likewise.
  xg_pointer cancellation;  // Likewise.

  // If a family sets this, it gives every hero's value, at any row-major offset.
  xg_lanes (*look_up_hero)(void *state, const xg_node *hero, xg_expression offset);
  // Likewise for inputs that it keeps on chip. No lanes mean that the input is in its buffer.
  xg_lanes (*look_up_input)(void *state, const xg_node *input, xg_index index);
  void *look_up_state;

  xg_map cache;         // See value_cache.h.
  xg_lanes **provided;  // By node position, then by result.
} xg_elemental;

// A variable for a device integer that is in [0, size) wherever the variable is used.
xg_expression xg_bind(xg_elemental *emitter, xg_value value, int64_t size);
// vector * lane_count + lane, promised to be below `size` in every lane.
xg_expression xg_lanes_of(xg_elemental *emitter, xg_expression vector, int lane_count,
                          int64_t size);
// s32 if it can count to `size` with room for one more stride, of up to 2^28; else s64.
xg_type xg_index_type(int64_t size);
// An expression's value in one lane, as s32 or s64. It must fit.
xg_value xg_materialize(xg_elemental *emitter, xg_expression expression, int lane, xg_type type);
// Whether the expression is in [0, size), as preds.
xg_lanes xg_emit_is_within(xg_elemental *emitter, xg_expression expression, int64_t size);
static inline xg_value xg_emit_is_zero(xg_elemental *emitter, xg_expression expression) {
  return xg_emit_is_within(emitter, expression, 1).values[0];
}
// Directly inside a loop over the section's members. ptxas unrolls loops so that their loads
// overlap; a long body, or one with several wide loads, has no need of that.
void xg_limit_unrolling(xg_elemental *emitter);
bool xg_keeps_loops_rolled(const xg_section *section);  // Whether that does.

// The value of any input or member that is an array. The result has one lane if all are the same.
xg_lanes xg_value_at(xg_elemental *emitter, const xg_instruction *instruction, xg_index index);
xg_lanes xg_value_at_offset(xg_elemental *emitter, const xg_instruction *instruction,
                            xg_expression offset);

// From now on this is one result of a hero, at whatever index it is asked for: the analysis has
// shown that there is only one. An input can be provided too; a count of zero takes that back.
void xg_provide(xg_elemental *emitter, const xg_instruction *instruction, int result,
                xg_lanes lanes);
// Computes these roots at a row-major offset into their stored values, and then stores them all.
void xg_emit_roots(xg_elemental *emitter, xg_node_vector roots, xg_expression offset);
// Provides each result of the section's one hero at an offset, and emits all the roots there.
void xg_emit_epilogue(xg_elemental *emitter, xg_expression offset, const xg_lanes *hero_results);

// The buffer of an input or root, and that of a hero's result which is itself a root (NULL if
// nobody needs it), for families that access memory themselves.
xg_pointer xg_buffer_of(const xg_elemental *emitter, const xg_instruction *instruction);
const xg_pointer *xg_result_buffer(const xg_elemental *emitter, const xg_instruction *hero,
                                   int result);
// For an instruction that xg_input_behind_views accepts: where its element lies in that input.
xg_expression xg_offset_behind_views(xg_algebra *algebra, const xg_section *section,
                                     const xg_instruction *view, xg_index index);

// Accesses by lanes, as vectors where alignment allows. The pointer must be aligned to 16 bytes.
// A load is not cached, so it sees earlier stores.
xg_lanes xg_load_lanes(xg_elemental *emitter, xg_pointer pointer, xg_expression offset);
void xg_store_lanes(xg_elemental *emitter, xg_pointer pointer, xg_expression offset,
                    xg_lanes lanes);

// An array for `count` lanes, to be filled through the pointer.
xg_lanes xg_new_lanes(xg_elemental *emitter, int count, xg_value **out_values);
xg_lanes xg_uniform(xg_elemental *emitter, xg_value value);

#endif
