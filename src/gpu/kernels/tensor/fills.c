// Fills tiles from matrices, a chunk for each thread at a time: by cp.async where a chunk lies
// whole and aligned in memory, and otherwise through the elemental emitter.
#include "gpu/kernels/tensor/internal.h"
#include "gpu/kernels/tensor/warpgroups.h"

// A matrix in the terms of a tile's order.
typedef struct {
  const xg_matrix *matrix;
  bool is_column_major;
  int64_t lines, length;
} lined_matrix;

static lined_matrix by_lines(const xg_matrix *matrix, bool is_column_major) {
  return (lined_matrix){matrix, is_column_major, is_column_major ? matrix->columns : matrix->rows,
                        is_column_major ? matrix->rows : matrix->columns};
}

static xg_padded_index locate(xg_algebra *algebra, lined_matrix source, xg_expression line,
                              xg_expression place) {
  return source.matrix->locate(algebra, source.matrix->state, source.is_column_major ? place : line,
                               source.is_column_major ? line : place);
}

static bool exists_in_all_lanes_or_none(xg_padded_index element, const xg_shape *shape) {
  for (int i = 0; i < element.index.rank; i++)
    if (element.index.at[i]->lanes > 1 && !xg_is_within(element.index.at[i], shape->dimensions[i]))
      return false;
  for (int i = 0; i < element.hole_count; i++)
    if (element.holes[i]->lanes > 1) return false;
  return true;
}

static bool lies_in_runs(xg_algebra *algebra, const xg_section *section, lined_matrix source,
                         xg_type type, int lanes) {
  const xg_matrix *matrix = source.matrix;
  if (matrix->array->shape->type != type || source.length % lanes != 0 ||
      !xg_input_behind_views(section, matrix->array))
    return false;
  xg_expression line = xg_unknown(algebra, source.lines, 0, NULL);
  xg_expression chunk = xg_unknown(algebra, source.length / lanes, 0, NULL);
  xg_expression lane = xg_lane_number(algebra, lanes);
  xg_padded_index element =
      locate(algebra, source, line, xg_scale_add(algebra, chunk, lanes, lane));
  xg_expression start = xg_scale_add(
      algebra, lane, -1, xg_offset_behind_views(algebra, section, matrix->array, element.index));
  return start->lanes == 1 && xg_common_factor(start, lanes) == lanes &&
         start->constant % lanes == 0 && exists_in_all_lanes_or_none(element, matrix->array->shape);
}

bool xg_is_copied_directly(xg_algebra *algebra, const xg_section *section, const xg_matrix *matrix,
                           xg_type type, bool is_column_major) {
  return lies_in_runs(algebra, section, by_lines(matrix, is_column_major), type,
                      xg_chunk_elements(type));
}

int xg_lanes_of_copies(xg_algebra *algebra, const xg_section *section, const xg_matrix *matrix,
                       xg_type type, bool is_column_major) {
  bool takes_less = matrix->overlaps_loads && xg_has_asynchronous_copies(section->target);
  int least = (takes_less ? XG_LEAST_COPY_BYTES : XG_VECTOR_BYTES) / xg_type_bytes(type);
  for (int lanes = xg_chunk_elements(type); lanes >= least; lanes /= 2)
    if (lies_in_runs(algebra, section, by_lines(matrix, is_column_major), type, lanes))
      return lanes;
  return 0;
}

bool xg_lies_by_columns(xg_algebra *algebra, const xg_section *section, const xg_matrix *matrix) {
  if (matrix->rows < 2 || !xg_input_behind_views(section, matrix->array)) return false;
  xg_expression row = xg_unknown(algebra, 2, 1, NULL);
  xg_index index = matrix->locate(algebra, matrix->state, row, xg_number(algebra, 0)).index;
  return xg_has_unit_stride(xg_offset_behind_views(algebra, section, matrix->array, index), 1);
}

static xg_value emit_is_within(xg_elemental *emitter, xg_expression value, int64_t size, int lane) {
  return xg_lane(xg_emit_is_within(emitter, value, size), lane);
}

static xg_value emit_exists(xg_elemental *emitter, lined_matrix source, xg_expression line,
                            xg_expression place, xg_padded_index element, int lane) {
  xg_kernel *kernel = emitter->kernel;
  const int64_t *sizes = source.matrix->array->shape->dimensions;
  xg_value exists = emit_is_within(emitter, line, source.lines, lane);
  exists = xg_and(kernel, exists, emit_is_within(emitter, place, source.length, lane));
  for (int i = 0; i < element.index.rank; i++)
    exists = xg_and(kernel, exists, emit_is_within(emitter, element.index.at[i], sizes[i], lane));
  for (int i = 0; i < element.hole_count; i++)
    exists = xg_and(kernel, exists, emit_is_within(emitter, element.holes[i], 1, lane));
  return exists;
}

// With a source size of zero nothing is read, so the address may then be anything.
static void copy_chunk(xg_elemental *emitter, xg_tile tile, xg_expression slot, lined_matrix source,
                       xg_expression line, xg_expression place, int lanes) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_instruction *array = source.matrix->array;
  int bytes = lanes * xg_type_bytes(tile.pointer.type);
  xg_expression chunk =
      xg_define(algebra, xg_quotient(algebra, place, lanes), source.length / lanes, 0);
  xg_padded_index element = locate(algebra, source, xg_define(algebra, line, source.lines, 0),
                                   xg_affine(algebra, chunk, lanes, 0));
  xg_value exists = emit_exists(emitter, source, line, place, element, 0);
  xg_split_address from = xg_address_at(
      emitter, xg_buffer_of(emitter, xg_input_behind_views(emitter->section, array)->instruction),
      xg_offset_behind_views(algebra, emitter->section, array, element.index));
  xg_split_address into = xg_address_at(emitter, tile.pointer, slot);
  int64_t constant = 0;
  bool is_whole = xg_is_constant_integer(exists, &constant) && constant != 0;
  // LLVM would select once for each condition, which ptxas cannot fold into the copy's predicate.
  xg_value size = {0};
  if (!is_whole)
    xg_emit_assembly(
        kernel,
        (xg_assembly){xg_arena_printf(algebra->arena, "selp.b32 $0, %d, 0, $1;", bytes), 1,
                      (xg_type[]){XG_S32}, 1, &exists, .has_side_effects = false},
        &size);
  const char *text =
      xg_arena_printf(algebra->arena, "cp.async.%s.shared.global [$0+%d], [$1+%d], %d%s;",
                      source.matrix->is_reread || bytes < XG_VECTOR_BYTES ? "ca" : "cg", into.bytes,
                      from.bytes, bytes, is_whole ? "" : ", $2");
  xg_value operands[] = {into.base, from.base, size};
  xg_emit_assembly(kernel, (xg_assembly){text, 0, NULL, is_whole ? 2 : 3, operands, true}, NULL);
}

xg_expression xg_clamp_lanes(xg_algebra *algebra, xg_expression lanes, int64_t size) {
  int count = lanes->lanes;
  if (size % count != 0) return xg_clamp_below(algebra, lanes, size);
  xg_expression vector = xg_clamp_below(algebra, xg_quotient(algebra, lanes, count), size / count);
  return xg_scale_add(algebra, vector, count, xg_lane_number(algebra, count));
}

static void compute_chunk(xg_elemental *emitter, xg_tile tile, xg_expression slot,
                          lined_matrix source, xg_expression line, xg_expression place) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  xg_type type = tile.pointer.type;
  int lanes = xg_chunk_elements(type);
  xg_expression lane = xg_lane_number(algebra, lanes),
                places = xg_scale_add(algebra, lane, 1, place);
  xg_expression inside = xg_clamp_lanes(algebra, places, source.length);
  xg_padded_index element =
      locate(algebra, source, xg_clamp_below(algebra, line, source.lines), inside);
  xg_lanes values = xg_value_at(emitter, source.matrix->array, element.index);
  xg_value *kept = NULL;
  xg_lanes result = xg_new_lanes(emitter, lanes, &kept);
  for (int i = 0; i < lanes; i++) {
    xg_value exists = emit_exists(emitter, source, line, places, element, i);
    kept[i] = xg_select(kernel, exists, xg_emit_convert(kernel, xg_lane(values, i), type),
                        xg_float(kernel, type, 0));
  }
  xg_store_lanes(emitter, tile.pointer, xg_scale_add(algebra, lane, 1, slot), result);
}

// Where the matrix fills only a part of one tile, most warps have nothing to compute.
static void compute_or_clear_chunk(xg_elemental *emitter, xg_tile tile, xg_expression slot,
                                   lined_matrix source, xg_expression line, xg_expression place) {
  xg_kernel *kernel = emitter->kernel;
  xg_value zero = xg_float(kernel, tile.pointer.type, 0);
  xg_expression lane = xg_lane_number(emitter->algebra, xg_chunk_elements(tile.pointer.type));
  XG_IF(kernel, emit_is_within(emitter, line, source.lines, 0)) {
    compute_chunk(emitter, tile, slot, source, line, place);
    xg_else(kernel);
    xg_store_lanes(emitter, tile.pointer, xg_scale_add(emitter->algebra, lane, 1, slot),
                   xg_uniform(emitter, zero));
  }
}

typedef struct {
  xg_tile tile;
  lined_matrix source;
  xg_expression first_line, first_place;
  xg_sweep walk;
  int lanes;
  bool is_asynchronous;
} fill;

static void fill_pass(xg_elemental *emitter, const fill *job, xg_expression pass) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression line = xg_line_in_pass(algebra, &job->walk, pass);
  xg_expression place =
      xg_affine(algebra, xg_vector_in_pass(algebra, &job->walk, pass), job->lanes, 0);
  XG_IF(emitter->kernel, emit_is_within(emitter, line, xg_tile_lines(job->tile), 0)) {
    line = xg_define(algebra, line, xg_tile_lines(job->tile), 0);
    xg_expression slot = xg_scale_add(algebra, line, job->tile.pitch, place);
    line = xg_scale_add(algebra, line, 1, job->first_line);
    place = xg_scale_add(algebra, place, 1, job->first_place);
    if (job->is_asynchronous)
      copy_chunk(emitter, job->tile, slot, job->source, line, place, job->lanes);
    else if (2 * job->source.lines <= xg_tile_lines(job->tile))
      compute_or_clear_chunk(emitter, job->tile, slot, job->source, line, place);
    else
      compute_chunk(emitter, job->tile, slot, job->source, line, place);
  }
}

void xg_fill_tile(xg_elemental *emitter, xg_tile tile, const xg_matrix *matrix,
                  xg_expression first_row, xg_expression first_column) {
  xg_kernel *kernel = emitter->kernel;
  int copied = xg_lanes_of_copies(emitter->algebra, emitter->section, matrix, tile.pointer.type,
                                  tile.is_column_major);
  int lanes = copied ? copied : xg_chunk_elements(tile.pointer.type);
  fill job = {.tile = tile,
              .source = by_lines(matrix, tile.is_column_major),
              .first_line = tile.is_column_major ? first_column : first_row,
              .first_place = tile.is_column_major ? first_row : first_column,
              .walk = xg_plan_sweep(emitter, tile, lanes),
              .lanes = lanes,
              .is_asynchronous = copied && xg_has_asynchronous_copies(xg_kernel_target(kernel))};
  if (copied) {
    for (int pass = 0; pass < job.walk.passes; pass++)
      fill_pass(emitter, &job, xg_number(emitter->algebra, pass));
    return;
  }
  XG_FOR(kernel, pass, xg_s32(kernel, 0), xg_s32(kernel, job.walk.passes), 1) {
    if (!matrix->overlaps_loads) xg_keep_rolled(kernel);
    fill_pass(emitter, &job, xg_bind(emitter, pass, job.walk.passes));
  }
}

void xg_fill_swizzled_tile(xg_elemental *emitter, xg_swizzled_tile tile, const xg_matrix *matrix,
                           xg_expression first_row) {
  enum { LINE_CHUNKS = XG_SWIZZLE_BYTES / XG_VECTOR_BYTES };
  assert(!tile.is_column_major);
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  int lanes = xg_chunk_elements(tile.pointer.type), across = tile.columns / lanes;
  int64_t count = (int64_t)tile.rows * across, threads = xg_kernel_threads(kernel);
  assert(count % threads == 0);
  XG_FOR(kernel, pass, xg_s32(kernel, 0), xg_s32(kernel, count / threads), 1) {
    xg_expression number =
        xg_scale_add(algebra, xg_bind(emitter, pass, count / threads), threads, emitter->thread);
    xg_expression line = xg_quotient(algebra, number, across);
    xg_expression chunk = xg_modulo(algebra, number, across);
    xg_value place = xg_materialize(emitter, chunk, 0, XG_S32);
    place = xg_xor(kernel, place, xg_materialize(emitter, line, 0, XG_S32));
    xg_expression slot =
        xg_scale_add(algebra, line, LINE_CHUNKS,
                     xg_bind(emitter, xg_and_integer(kernel, place, LINE_CHUNKS - 1), LINE_CHUNKS));
    slot = xg_scale_add(algebra, xg_quotient(algebra, chunk, LINE_CHUNKS),
                        tile.panel_bytes / XG_VECTOR_BYTES, slot);
    compute_chunk(emitter, (xg_tile){.pointer = tile.pointer}, xg_affine(algebra, slot, lanes, 0),
                  by_lines(matrix, false), xg_scale_add(algebra, line, 1, first_row),
                  xg_affine(algebra, chunk, lanes, 0));
  }
}

static void run_step(xg_elemental *emitter, const xg_tile_loop *loop, xg_tile_step *part,
                     xg_value number) {
  xg_expression step = xg_bind(emitter, number, loop->limit);
  part(emitter, loop->state, step, xg_modulo(emitter->algebra, step, loop->stages));
}

// The barrier publishes the stage about to be consumed, and frees the one consumed last.
void xg_run_tile_loop(xg_elemental *emitter, const xg_tile_loop *loop) {
  xg_kernel *kernel = emitter->kernel;
  int lead = loop->stages - 1;
  xg_value end = xg_add_integer(kernel, loop->end, lead);
  XG_FOR(kernel, ahead, loop->begin, end, 1) {
    xg_keep_rolled(kernel);
    xg_await_fills(kernel, lead - 1);
    xg_barrier(kernel);
    XG_IF(kernel, xg_compare(kernel, XG_LT, ahead, loop->end)) {
      run_step(emitter, loop, loop->fill, ahead);
    }
    xg_commit_fills(kernel);
    xg_value behind = xg_add_integer(kernel, ahead, -lead);
    XG_IF(kernel, xg_compare(kernel, XG_GE, behind, loop->begin)) {
      run_step(emitter, loop, loop->consume, behind);
    }
  }
  xg_commit_fills(kernel);
  xg_await_fills(kernel, 0);
}
