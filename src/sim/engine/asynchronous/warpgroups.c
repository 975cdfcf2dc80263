// wgmma. The four warps of a warpgroup meet at each one, and the last to come runs it for all. That
// orders none of their other accesses. The operands in shared memory are free again once any of the
// four has waited, as NVIDIA's CUTLASS assumes; a warp's registers, once that warp has.
#include <inttypes.h>
#include <string.h>

#include "sim/engine/arithmetic/tiles.h"
#include "sim/engine/asynchronous/asynchronous.h"
#include "sim/engine/asynchronous/product.h"

enum { CHUNKS_PER_ROW = XG_SIM_DEPTH_BYTES / XG_SIM_CHUNK_BYTES };

// A matrix in shared memory. It is made of cores: eight chunks, `pitch` bytes apart.
typedef struct {
  uint32_t start, leading, stride;
  uint32_t pitch;  // The width of the swizzle, or 16 for none.
  bool is_transposed;
} matrix_layout;

static matrix_layout read_descriptor(const xg_sim_warp *warps, xg_sim_operand operand,
                                     bool is_transposed) {
  static const uint32_t pitches[] = {16, 128, 64, 32};
  uint64_t descriptor = xg_sim_get(warps, operand, 0);
  for (const xg_sim_warp *warp = warps; warp < warps + XG_SIM_WARPGROUP_WARPS; warp++) {
    const uint32_t *row = xg_sim_row(warp, operand);
    uint32_t alike = xg_sim_lanes_equal(row, (uint32_t)descriptor) &
                     xg_sim_lanes_equal(row + XG_SIM_LANES, (uint32_t)(descriptor >> 32));
    if (alike != XG_SIM_ALL_LANES)
      xg_sim_raise(warp, xg_sim_first_lane(~alike), XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                   "its matrix descriptor differs from 0x%" PRIx64 ", that of its warpgroup",
                   descriptor);
  }
  if (descriptor >> 49 & 7)
    xg_sim_raise(warps, 0, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "the base offset of a matrix descriptor is not simulated");
  return (matrix_layout){(descriptor & 0x3fff) << 4, (descriptor >> 16 & 0x3fff) << 4,
                         (descriptor >> 32 & 0x3fff) << 4, pitches[descriptor >> 62],
                         is_transposed};
}

// Where a core begins. `tile` counts eights along m or n, and `half` is that of the depth.
static uint32_t core_address(matrix_layout layout, uint32_t tile, uint32_t half) {
  if (layout.pitch == XG_SIM_CHUNK_BYTES)
    return layout.start + tile * layout.stride + half * layout.leading;
  if (!layout.is_transposed) return layout.start + tile * layout.stride + half * XG_SIM_CHUNK_BYTES;
  uint32_t across = layout.pitch / XG_SIM_CHUNK_BYTES;
  return layout.start + tile % across * XG_SIM_CHUNK_BYTES + tile / across * layout.leading +
         half * layout.stride;
}

// Its chunks, core after core, and the stretch of shared memory that they span.
typedef struct {
  uint32_t addresses[XG_SIM_MOST_COLUMNS * CHUNKS_PER_ROW], count;
  xg_sim_access span;
} matrix_chunks;

static void find_chunks(const xg_sim_warp *warp, matrix_layout layout, uint32_t tiles,
                        matrix_chunks *out) {
  out->count = tiles * CHUNKS_PER_ROW * TILE;
  for (uint32_t core = 0; core < tiles * CHUNKS_PER_ROW; core++) {
    uint32_t first = core_address(layout, core / CHUNKS_PER_ROW, core % CHUNKS_PER_ROW);
    for (uint32_t row = 0; row < TILE; row++)
      out->addresses[core * TILE + row] = xg_sim_swizzle(first + row * layout.pitch, layout.pitch);
  }
  uint32_t lowest = UINT32_MAX, highest = 0;
  for (uint32_t index = 0; index < out->count; index++) {
    lowest = out->addresses[index] < lowest ? out->addresses[index] : lowest;
    highest = out->addresses[index] > highest ? out->addresses[index] : highest;
  }
  out->span = xg_sim_bulk_access(XG_SIM_SHARED, lowest, highest - lowest + XG_SIM_CHUNK_BYTES, 0);
  xg_sim_locate(warp, &out->span);
}

// A chunk of a transposed matrix has one depth of eight rows, each of 16-bit elements.
static void copy_rows(const matrix_chunks *chunks, bool is_transposed,
                      uint8_t (*out_rows)[XG_SIM_DEPTH_BYTES]) {
  const uint8_t *shared = chunks->span.owner->shared;
  for (size_t core = 0; core < chunks->count / TILE; core++) {
    uint8_t rows[TILE][XG_SIM_CHUNK_BYTES];
    for (size_t row = 0; row < TILE; row++)
      memcpy(rows[row], shared + chunks->addresses[core * TILE + row], XG_SIM_CHUNK_BYTES);
    if (is_transposed) copy_tile(rows, rows, true);
    for (size_t row = 0; row < TILE; row++)
      memcpy(
          out_rows[core / CHUNKS_PER_ROW * TILE + row] + core % CHUNKS_PER_ROW * XG_SIM_CHUNK_BYTES,
          rows[row], XG_SIM_CHUNK_BYTES);
  }
}

static xg_sim_completion end_of_groups(const xg_sim_warp *warp, uint32_t groups) {
  uint32_t block = xg_sim_short_serial(warp->block), number = warp->index / XG_SIM_WARPGROUP_WARPS;
  return (xg_sim_completion){xg_sim_key(XG_SIM_PRODUCTS, block, number), groups};
}

// Every warp reads all of B, and its own quarter of A.
static void read_matrix(xg_sim_warp *warps, bool is_a, uint8_t (*out_rows)[XG_SIM_DEPTH_BYTES]) {
  const xg_sim_instruction *instruction = warps->instruction;
  matrix_layout layout = read_descriptor(
      warps, instruction->operands[is_a ? XG_SIM_WGMMA_A_DESCRIPTOR : XG_SIM_WGMMA_B_DESCRIPTOR],
      instruction->immediate & (is_a ? XG_SIM_TRANSPOSES_A : XG_SIM_TRANSPOSES_B));
  matrix_chunks found;
  find_chunks(warps, layout, is_a ? instruction->form.rows / TILE : instruction->form.column_tiles,
              &found);
  xg_sim_chunks all = {&found.span, found.addresses, found.count};
  if (!is_a) xg_sim_check_issue(warps, XG_SIM_WARPGROUP_WARPS, all, false);
  for (size_t index = 0; is_a && index < XG_SIM_WARPGROUP_WARPS; index++) {
    uint32_t share = found.count / XG_SIM_WARPGROUP_WARPS;
    xg_sim_chunks own = {&found.span, found.addresses + index * share, share};
    xg_sim_check_issue(&warps[index], 1, own, false);
  }
  xg_sim_hold_for_reading(warps->machine, all,
                          end_of_groups(warps, warps->asynchronous->committed_products + 1));
  if (!warps->machine->is_sampled) copy_rows(&found, layout.is_transposed, out_rows);
}

// Each register is a core: down the rows first, then along the depth.
static void copy_register_rows(const xg_sim_warp *warps, uint8_t (*out_rows)[XG_SIM_DEPTH_BYTES]) {
  const xg_sim_operand *registers = warps->instruction->operands + XG_SIM_WGMMA_A_REGISTERS;
  for (size_t warp = 0; warp < XG_SIM_WARPGROUP_WARPS; warp++)
    for (size_t core = 0; core < 4; core++)
      for (size_t row = 0; row < TILE; row++)
        memcpy(out_rows[warp * XG_SIM_WARP_ROWS + core % 2 * TILE + row] +
                   core / 2 * XG_SIM_CHUNK_BYTES,
               xg_sim_row(&warps[warp], registers[core]) + 4 * row, XG_SIM_CHUNK_BYTES);
}

// A sampled launch, whose results mean nothing, leaves the arithmetic out.
static void run_product(xg_sim_warp *warps, const xg_sim_instruction *instruction) {
  xg_sim_machine *machine = warps->machine;
  xg_sim_form form = instruction->form;
  machine->counters.tensor_operations +=
      (uint64_t)2 * form.rows * form.column_tiles * TILE * form.depth;
  xg_sim_factors factors;
  if (instruction->operands[XG_SIM_WGMMA_A_DESCRIPTOR])
    read_matrix(warps, true, factors.a);
  else
    copy_register_rows(warps, factors.a);
  read_matrix(warps, false, factors.b);
  if (!machine->is_sampled) xg_sim_multiply_factors(warps, instruction, &factors);
}

void xg_sim_wgmma(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_require_whole_warp(warp, mask);
  xg_sim_block *block = warp->block;
  uint32_t first = warp->index / XG_SIM_WARPGROUP_WARPS * XG_SIM_WARPGROUP_WARPS;
  uint32_t group = ((1U << XG_SIM_WARPGROUP_WARPS) - 1) << first;
  uint32_t *multiplying = &block->asynchronous->multiplying;
  XG_SIM_EACH_LANE(index, *multiplying & group) {
    const xg_sim_warp *other = &block->warps[index];
    if (other->instruction != instruction ||
        other->asynchronous->committed_products != warp->asynchronous->committed_products)
      xg_sim_raise(warp, 0, XG_SIM_FAULT_DEADLOCK,
                   "deadlock: its warpgroup has diverged, and warp %u is at the wgmma on line %d",
                   index, other->instruction->line);
  }
  *multiplying |= 1U << warp->index;
  block->blocked |= 1U << warp->index;
  if (group & ~*multiplying) return;
  *multiplying &= ~group;
  block->blocked &= ~group;
  run_product(&block->warps[first], instruction);
}

void xg_sim_wgmma_fence(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  xg_sim_require_whole_warp(warp, mask);
  warp->asynchronous->fences++;
  warp->asynchronous->is_fenced = true;
}

void xg_sim_wgmma_commit(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  xg_sim_require_whole_warp(warp, mask);
  warp->asynchronous->committed_products++;
  warp->asynchronous->is_fenced = false;
}

// The lanes meet here, so one of them may free a stage that the others have read with loads.
void xg_sim_wgmma_wait(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_require_whole_warp(warp, mask);
  xg_sim_asynchronous_warp *state = warp->asynchronous;
  state->completed_products = (uint32_t)xg_max(state->completed_products,
                                               state->committed_products - instruction->immediate);
  xg_sim_completion end = end_of_groups(warp, state->completed_products);
  xg_sim_order_lanes(warp, mask);
  xg_sim_acquire(warp, mask, 0, xg_sim_learn(warp->machine, NULL, end.key, end.time));
}
