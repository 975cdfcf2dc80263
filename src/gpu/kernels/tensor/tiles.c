// Tiles in shared memory: their layout, and how a block sweeps over them.
//
// Memory sees a tile as *lines* (rows, or columns if it is column-major) of 16-byte *chunks*. Banks
// repeat every eight chunks, so with an odd pitch in chunks, eight lines never collide.
#include "gpu/kernels/tensor/internal.h"

enum {
  BANK_CHUNKS = 8,
  MOST_PADDING = 8,                // Elements in a line.
  LARGEST_DISPLACEMENT = 1 << 23,  // That a machine instruction can add to an address.
};

bool xg_has_tensor_cores_for(const xg_target *target, xg_type type) {
  return type == XG_F16 || (target->architecture >= 80 && (type == XG_BF16 || type == XG_F32));
}

// The pitch is an odd multiple of `unit` chunks. Where each line gives eight words to one access,
// as with f32 that ldmatrix cannot move, the unit is two.
static xg_tile allocate(xg_kernel *kernel, xg_type type, xg_tile tile, int unit, int stages) {
  int elements = unit * xg_chunk_elements(type);
  tile.pitch = (xg_tile_line_length(tile) / elements | 1) * elements;
  tile.pointer = xg_shared_array(kernel, type, (int64_t)stages * xg_tile_lines(tile) * tile.pitch);
  return tile;
}

xg_tile xg_new_tile(xg_kernel *kernel, xg_type type, int rows, int columns, bool is_column_major,
                    int stages) {
  xg_tile tile = {.rows = rows, .columns = columns, .is_column_major = is_column_major};
  return allocate(kernel, type, tile, type == XG_F32 && is_column_major ? 2 : 1, stages);
}

xg_tile xg_new_result_tile(xg_kernel *kernel, xg_type type, int rows, int columns,
                           bool is_column_major) {
  xg_tile tile = {.rows = rows, .columns = columns, .is_column_major = is_column_major};
  return allocate(kernel, type, tile, type == XG_F32 && !is_column_major ? 2 : 1, 1);
}

int64_t xg_tile_bytes(xg_type type, int rows, int columns) {
  return ((int64_t)rows * columns + xg_max(rows, columns) * MOST_PADDING) * xg_type_bytes(type);
}

xg_tile xg_tile_stage(xg_elemental *emitter, xg_tile first, xg_expression stage) {
  xg_expression offset =
      xg_affine(emitter->algebra, stage, (int64_t)xg_tile_lines(first) * first.pitch, 0);
  first.pointer =
      xg_advance(emitter->kernel, first.pointer, xg_materialize(emitter, offset, 0, XG_S32));
  return first;
}

xg_expression xg_tile_offset(xg_algebra *algebra, xg_tile tile, xg_expression row,
                             xg_expression column) {
  return tile.is_column_major ? xg_scale_add(algebra, column, tile.pitch, row)
                              : xg_scale_add(algebra, row, tile.pitch, column);
}

xg_split_address xg_address_at(xg_elemental *emitter, xg_pointer pointer, xg_expression offset) {
  xg_kernel *kernel = emitter->kernel;
  offset = xg_resolve(emitter->algebra, offset);
  pointer =
      xg_advance(kernel, pointer, xg_materialize(emitter, offset, 0, xg_index_type(offset->high)));
  int64_t bytes = pointer.displacement;
  if (bytes < 0 || bytes >= LARGEST_DISPLACEMENT) bytes = 0;
  pointer.displacement -= bytes;
  return (xg_split_address){xg_address(kernel, pointer, xg_s32(kernel, 0)), (int)bytes};
}

xg_sweep xg_plan_sweep(xg_elemental *emitter, xg_tile tile, int lanes) {
  xg_algebra *algebra = emitter->algebra;
  int threads = (int)xg_kernel_threads(emitter->kernel),
      per_line = xg_tile_line_length(tile) / lanes;
  xg_sweep walk = {.vectors = (int)xg_gcd(per_line, threads)};
  walk.lines = threads / walk.vectors;
  assert(walk.lines > 0);
  walk.passes_across = per_line / walk.vectors;
  walk.passes = walk.passes_across * (int)xg_ceil_divide(xg_tile_lines(tile), walk.lines);
  walk.vector = xg_modulo(algebra, emitter->thread, walk.vectors);
  walk.line = xg_quotient(algebra, emitter->thread, walk.vectors);

  // Short lines share a trip through the banks, so take those that lie in different ones.
  int chunk = xg_chunk_elements(tile.pointer.type),
      sharing = BANK_CHUNKS * chunk / lanes / walk.vectors;
  int period = BANK_CHUNKS / (int)xg_gcd(tile.pitch / chunk, BANK_CHUNKS);
  if (sharing <= 1 || sharing >= period || walk.lines < period) return walk;
  xg_expression within = xg_modulo(algebra, walk.line, period);
  xg_expression spread = xg_scale_add(algebra, xg_modulo(algebra, within, sharing),
                                      period / sharing, xg_quotient(algebra, within, sharing));
  walk.line = xg_scale_add(algebra, xg_quotient(algebra, walk.line, period), period, spread);
  return walk;
}

int xg_lines_per_pass(xg_type type, int length, int threads) {
  return threads / (int)xg_gcd(length / xg_chunk_elements(type), threads);
}

xg_expression xg_line_in_pass(xg_algebra *algebra, const xg_sweep *walk, xg_expression pass) {
  return xg_scale_add(algebra, xg_quotient(algebra, pass, walk->passes_across), walk->lines,
                      walk->line);
}

xg_expression xg_vector_in_pass(xg_algebra *algebra, const xg_sweep *walk, xg_expression pass) {
  return xg_scale_add(algebra, xg_modulo(algebra, pass, walk->passes_across), walk->vectors,
                      walk->vector);
}

int xg_lanes_of_drain(xg_tile tile, const xg_drain *drain) {
  return (int)xg_gcd(tile.is_column_major ? drain->rows : drain->columns,
                     xg_chunk_elements(tile.pointer.type));
}

xg_drained_vector xg_vector_of_pass(xg_elemental *emitter, xg_tile tile, const xg_drain *drain,
                                    const xg_sweep *walk, xg_expression pass) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  bool flips = tile.is_column_major;
  int64_t lines = flips ? drain->columns : drain->rows,
          length = flips ? drain->rows : drain->columns;
  int lanes = xg_lanes_of_drain(tile, drain);
  xg_expression line = xg_line_in_pass(algebra, walk, pass),
                vector = xg_vector_in_pass(algebra, walk, pass);
  xg_expression whole_line =
      xg_scale_add(algebra, line, 1, flips ? drain->first_column : drain->first_row);
  xg_expression whole_vector =
      xg_scale_add(algebra, vector, 1,
                   xg_quotient(algebra, flips ? drain->first_row : drain->first_column, lanes));
  xg_value is_inside = xg_emit_is_within(emitter, line, xg_tile_lines(tile)).values[0];
  is_inside = xg_and(kernel, is_inside, xg_emit_is_within(emitter, whole_line, lines).values[0]);
  is_inside =
      xg_and(kernel, is_inside, xg_emit_is_within(emitter, whole_vector, length / lanes).values[0]);
  xg_expression slots = xg_scale_add(
      algebra, line, tile.pitch, xg_lanes_of(emitter, vector, lanes, xg_tile_line_length(tile)));
  xg_expression places = xg_scale_add(algebra, xg_define(algebra, whole_vector, length / lanes, 0),
                                      lanes, xg_lane_number(algebra, lanes));
  whole_line = xg_define(algebra, whole_line, lines, 0);
  return (xg_drained_vector){is_inside, slots, flips ? places : whole_line,
                             flips ? whole_line : places};
}

void xg_drain_tile(xg_elemental *emitter, xg_tile tile, const xg_drain *drain) {
  xg_kernel *kernel = emitter->kernel;
  xg_sweep walk = xg_plan_sweep(emitter, tile, xg_lanes_of_drain(tile, drain));
  XG_FOR(kernel, number, xg_s32(kernel, 0), xg_s32(kernel, walk.passes), 1) {
    xg_keep_rolled(kernel);
    xg_drained_vector at =
        xg_vector_of_pass(emitter, tile, drain, &walk, xg_bind(emitter, number, walk.passes));
    XG_IF(kernel, at.is_inside) {
      drain->finish(emitter, drain->state, at.row, at.column,
                    xg_load_lanes(emitter, tile.pointer, at.slots));
    }
  }
}
