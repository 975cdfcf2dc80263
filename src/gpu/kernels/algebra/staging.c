// Brings a block's matrices into shared memory and out again, with all threads, in row-major order.
// On the way they are turned so that there is one form of each algorithm: a Cholesky factor is the
// upper one, and a solve goes forwards.
#include <math.h>

#include "gpu/kernels/algebra/columns.h"
#include "gpu/kernels/elemental/elemental.h"

// One operand or result, as the hero has it, and where it lies in shared memory.
typedef struct {
  int64_t rows, columns;
  xg_pointer memory;
  int64_t pitch, origin, row_step, column_step;
} staged_array;

typedef struct {
  xg_elemental *emitter;
  const xg_matrix_config *config;
  const xg_instruction *hero;
  xg_value count;  // Of the block's matrices.
  staged_array matrix, beside;
} staging;

typedef struct {
  bool transposes, reverses_rows, reverses_columns;
} turning;

// The sizes, and what is reversed, are those in shared memory.
static staged_array allocate(const staging *self, xg_type type, int64_t rows, int64_t columns,
                             turning turn) {
  int64_t pitch = xg_matrix_pitch(self->config, rows, columns), row_pitch = xg_row_pitch(columns);
  int64_t down = turn.reverses_rows ? -row_pitch : row_pitch,
          across = turn.reverses_columns ? -1 : 1;
  return (staged_array){
      .rows = turn.transposes ? columns : rows,
      .columns = turn.transposes ? rows : columns,
      .memory = xg_shared_array(self->emitter->kernel, type, self->config->block_matrices * pitch),
      .pitch = pitch,
      .origin = turn.reverses_rows * (rows - 1) * row_pitch + turn.reverses_columns * (columns - 1),
      .row_step = turn.transposes ? across : down,
      .column_step = turn.transposes ? down : across};
}

// X op(A) = B is solved as op(A)' X' = B'.
static void allocate_arrays(staging *self) {
  const xg_matrix_config *config = self->config;
  xg_triangular_attributes triangle = config->triangle;
  if (xg_solves(config)) {
    bool transposes = (triangle.transpose_a != XG_NO_TRANSPOSE) == triangle.left_side;
    bool reverses = triangle.lower == transposes,
         is_shared = config->task == XG_MATRIX_SHARED_SOLVE;
    self->matrix = allocate(
        self, config->type, config->rows, config->columns,
        (turning){triangle.left_side == is_shared, reverses && !is_shared, reverses && is_shared});
    self->beside = allocate(self, config->type, config->steps, config->steps,
                            (turning){transposes != is_shared, reverses, reverses});
    return;
  }
  turning turn = {.transposes = config->task == XG_MATRIX_CHOLESKY && triangle.lower};
  self->matrix = allocate(self, config->type, config->rows, config->columns, turn);
  self->beside = allocate(self, config->task == XG_MATRIX_LU ? XG_S32 : config->type, 1,
                          config->steps + XG_REFLECTION_SCALARS, (turning){0});
  self->beside.columns = config->steps;
}

// Neighbouring elements of one row, which a thread moves together.
typedef struct {
  int lanes;
  xg_expression offset;       // In the whole array.
  xg_expression matrix;       // Among the block's.
  xg_expression row, column;  // The column has lanes.
  xg_expression place;
} piece;

typedef void mover(const staging *self, const staged_array *array, int index, const piece *part);

static void move_pieces(const staging *self, const staged_array *array, int index, mover *move) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  int lanes = (int)xg_gcd(array->columns, XG_VECTOR_BYTES / xg_type_bytes(array->memory.type));
  int64_t across = array->columns / lanes, each = array->rows * across;
  int64_t most = self->config->block_matrices * each;
  xg_expression block = xg_bind(emitter, emitter->block, emitter->section->blocks);
  xg_value end = xg_multiply_integer(kernel, self->count, each);
  XG_FOR(kernel, position, xg_thread_index(kernel), end, emitter->section->threads) {
    xg_limit_unrolling(emitter);
    xg_expression vector = xg_bind(emitter, position, most);
    piece part = {.lanes = lanes, .matrix = xg_quotient(algebra, vector, each)};
    part.offset = xg_lanes_of(emitter, xg_scale_add(algebra, block, most, vector), lanes,
                              self->config->batch * each * lanes);
    part.row = xg_modulo(algebra, xg_quotient(algebra, vector, across), array->rows);
    part.column = xg_scale_add(algebra, xg_modulo(algebra, vector, across), lanes,
                               xg_lane_number(algebra, lanes));
    part.place = xg_affine(algebra, part.matrix, array->pitch, array->origin);
    part.place = xg_scale_add(algebra, part.row, array->row_step, part.place);
    part.place = xg_scale_add(algebra, part.column, array->column_step, part.place);
    move(self, array, index, &part);
  }
}

static void stage_operand(const staging *self, const staged_array *array, int index,
                          const piece *part) {
  xg_elemental *emitter = self->emitter;
  xg_lanes values = xg_value_at_offset(emitter, self->hero->operands[index], part->offset);
  for (int lane = 0; lane < part->lanes; lane++)
    xg_store(emitter->kernel, array->memory, xg_materialize(emitter, part->place, lane, XG_S32),
             xg_lane(values, lane));
}

// The other triangle is zero. A failure has spread to the last element of the diagonal.
static xg_value finish_cholesky(const staging *self, const piece *part, int lane, xg_value value) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const staged_array *array = &self->matrix;
  xg_expression last = xg_affine(emitter->algebra, part->matrix, array->pitch,
                                 (array->rows - 1) * (array->row_step + array->column_step));
  xg_value corner = xg_load(kernel, array->memory, xg_materialize(emitter, last, 0, XG_S32));
  xg_value zero = xg_float(kernel, value.type, 0),
           row = xg_materialize(emitter, part->row, 0, XG_S32);
  xg_value is_inside = xg_compare(kernel, self->config->triangle.lower ? XG_GE : XG_LE, row,
                                  xg_materialize(emitter, part->column, lane, XG_S32));
  value = xg_select(kernel, is_inside, value, zero);
  return xg_select(kernel, xg_compare(kernel, XG_GT, corner, zero), value,
                   xg_float(kernel, value.type, NAN));
}

static void emit_result(const staging *self, const staged_array *array, int index,
                        const piece *part) {
  xg_elemental *emitter = self->emitter;
  xg_value *values = NULL;
  xg_lanes result = xg_new_lanes(emitter, part->lanes, &values);
  for (int lane = 0; lane < part->lanes; lane++) {
    values[lane] =
        xg_load(emitter->kernel, array->memory, xg_materialize(emitter, part->place, lane, XG_S32));
    if (self->config->task == XG_MATRIX_CHOLESKY)
      values[lane] = finish_cholesky(self, part, lane, values[lane]);
  }
  if (xg_is_tuple(self->hero->shape))
    xg_store_lanes(emitter, *xg_result_buffer(emitter, self->hero, index), part->offset, result);
  else
    xg_emit_epilogue(emitter, part->offset, &result);
}

static void take_steps(const staging *self) {
  xg_kernel *kernel = self->emitter->kernel;
  xg_value thread = xg_thread_index(kernel);
  xg_value matrix = xg_divide_integer(kernel, thread, self->config->columns);
  xg_column_thread own = {kernel, self->config,
                          .is_active = xg_compare(kernel, XG_LT, matrix, self->count)};
  own.column = xg_remainder_integer(kernel, thread, self->config->columns);
  own.matrix = xg_advance(kernel, self->matrix.memory,
                          xg_multiply_integer(kernel, matrix, self->matrix.pitch));
  own.beside = xg_advance(kernel, self->beside.memory,
                          xg_multiply_integer(kernel, matrix, self->beside.pitch));
  xg_emit_column_steps(&own);
}

void xg_emit_block_matrices(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const xg_matrix_config *config = section->config;
  staging self = {emitter, config, .hero = section->heroes.items[0]->instruction};
  int64_t in_last = config->batch - (section->blocks - 1) * config->block_matrices;
  self.count =
      xg_select(kernel, xg_compare_integer(kernel, XG_LT, emitter->block, section->blocks - 1),
                xg_s32(kernel, config->block_matrices), xg_s32(kernel, in_last));
  allocate_arrays(&self);
  bool solves = xg_solves(config);  // Its triangle comes first.
  move_pieces(&self, &self.matrix, solves, stage_operand);
  if (self.hero->operand_count > 1) move_pieces(&self, &self.beside, !solves, stage_operand);
  xg_barrier(kernel);
  take_steps(&self);
  xg_barrier(kernel);
  for (int i = 0; i < xg_result_count(self.hero->shape); i++)
    if (!xg_is_tuple(self.hero->shape) || xg_result_buffer(emitter, self.hero, i))
      move_pieces(&self, i ? &self.beside : &self.matrix, i, emit_result);
}
