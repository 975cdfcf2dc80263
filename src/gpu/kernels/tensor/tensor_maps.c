// Tensor maps for matrices that lie somewhere within an input.
//
// The offset of an element is worked out symbolically. Its row and its column must each add one
// stride to it. Whatever else it holds (batch dimensions in any order, heads that share their keys,
// the start of a dynamic slice) is a multiple of some stride too, and becomes one more coordinate.
// Rows that come in groups take two coordinates: the row within its group, and the group.
#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/tensor/warpgroups.h"

enum { MOST_BOX_LINES = 256, L2_PROMOTION_BYTES = 128, STRIDE_BITS = 40 };

int xg_add_tensor_map(xg_section *section, const xg_node *input, xg_plan_tensor_map map) {
  map.buffer = input->buffer;
  map.type = input->instruction->shape->type;
  if (xg_type_bits(map.type) < 8) map.type = XG_U8;  // Each fills a byte.
  map.tf32 = map.type == XG_F32;                     // wgmma alone would truncate.
  map.swizzle_bytes = XG_SWIZZLE_BYTES;
  map.l2_promotion_bytes = L2_PROMOTION_BYTES;
  for (int i = 0; i < map.rank; i++)
    map.element_strides[i] = (int)xg_max(map.element_strides[i], 1);
  XG_PUSH(section->arena, &section->tensor_maps, map);
  return section->tensor_maps.count - 1;
}

bool xg_is_legal_map_stride(int64_t bytes) {
  return bytes > 0 && bytes % XG_VECTOR_BYTES == 0 && bytes >> STRIDE_BITS == 0;
}

int64_t xg_take_stride(xg_algebra *algebra, xg_expression *offset, xg_expression variable) {
  for (int i = 0; i < (*offset)->term_count && variable->term_count > 0; i++) {
    xg_term term = (*offset)->terms[i];
    if (term.atom != variable->terms[0].atom) continue;
    *offset = xg_scale_add(algebra, variable, -term.factor, *offset);
    return term.factor;
  }
  return 0;
}

static const xg_node *input_behind_slices(const xg_section *section, const xg_instruction *array) {
  const xg_node *node = xg_node_of(section, array);
  while (!node->is_input &&
         (xg_is_view(node->instruction) || node->instruction->opcode == XG_OPCODE_DYNAMIC_SLICE))
    node = xg_operand_node(section, node, 0);
  return node->is_input ? node : NULL;
}

// Without an emitter, the starts are unknowns.
static xg_index shifted_index(xg_algebra *algebra, xg_elemental *emitter,
                              const xg_instruction *slice, xg_index index) {
  if (emitter) return xg_emit_shifted_index(emitter, slice, index, 1);
  xg_index starts = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++) {
    int64_t count = xg_start_count(slice, i), start = 0;
    starts.at[i] = xg_constant_start(slice->operands[1 + i], count, &start)
                       ? xg_number(algebra, start)
                       : xg_unknown(algebra, count, 0, NULL);
  }
  return xg_shift_index(algebra, index, 1, starts.at);
}

static const xg_shape *shape_of(const xg_mapped_matrix *matrix) {
  if (matrix->reshaped) return matrix->reshaped;
  return (matrix->view ? matrix->view : matrix->array)->shape;
}

static xg_expression offset_in_input(xg_algebra *algebra, const xg_section *section,
                                     xg_elemental *emitter, const xg_mapped_matrix *matrix,
                                     xg_corner element) {
  const xg_instruction *array = matrix->array;
  xg_index index = xg_matrix_index(algebra, shape_of(matrix), matrix->axes, element.batch,
                                   element.row, element.column);
  if (matrix->reshaped)
    index = xg_delinearize(algebra, xg_linearize(algebra, index, xg_dimensions(matrix->reshaped)),
                           xg_dimensions(array->shape));
  for (const xg_instruction *view = matrix->view; view && view->operand_count > 0;
       view = view->operands[0])
    if (xg_is_view(view)) index = xg_view_operand_index(algebra, view, index);
  for (; !xg_node_of(section, array)->is_input; array = array->operands[0])
    index = xg_is_view(array) ? xg_view_operand_index(algebra, array, index)
                              : shifted_index(algebra, emitter, array, index);
  return xg_linearize(algebra, index, xg_dimensions(array->shape));
}

// In elements. The batch is whatever is left.
typedef struct {
  int64_t size, stride;
} axis;
typedef struct {
  axis rows, columns, batch, groups;
  int64_t row_divisor;  // By which the offset divides a row, if it does.
  int64_t first_element;
} strided_matrix;

enum { WITHIN_MATRIX = 1 };

static int64_t find_row_divisor(xg_expression offset) {
  for (int i = 0; i < offset->term_count; i++) {
    const xg_atom *atom = offset->terms[i].atom;
    if (atom->tags && (atom->kind == XG_ATOM_QUOTIENT || atom->kind == XG_ATOM_MODULO))
      return atom->number;
  }
  return 0;
}

static bool find_strides(xg_section *section, const xg_mapped_matrix *matrix,
                         strided_matrix *out_strided) {
  xg_algebra *algebra = &section->algebra;
  const xg_shape *shape = shape_of(matrix);
  strided_matrix strided = {
      .rows.size = xg_axis_size(section->arena, shape, matrix->axes.rows),
      .columns.size = xg_axis_size(section->arena, shape, matrix->axes.columns)};
  strided.groups.size = matrix->group_rows ? strided.rows.size / matrix->group_rows : 1;
  strided.rows.size /= strided.groups.size;
  xg_expression row = xg_unknown(algebra, strided.rows.size, WITHIN_MATRIX, NULL);
  xg_expression group = xg_unknown(algebra, strided.groups.size, WITHIN_MATRIX, NULL);
  xg_corner element = {.row = xg_scale_add(algebra, group, strided.rows.size, row)};
  element.column = xg_unknown(algebra, strided.columns.size, WITHIN_MATRIX, NULL);
  element.batch =
      xg_unknown(algebra, xg_axis_size(section->arena, shape, matrix->axes.batch), 0, NULL);
  xg_expression offset = offset_in_input(algebra, section, NULL, matrix, element);
  strided.rows.stride = xg_take_stride(algebra, &offset, row);
  strided.groups.stride = xg_take_stride(algebra, &offset, group);
  strided.row_divisor = find_row_divisor(offset);
  strided.columns.stride = xg_take_stride(algebra, &offset, element.column);
  strided.first_element = offset->low;
  int64_t stride = xg_common_factor(offset, 0);
  strided.batch = (axis){stride ? (offset->high - offset->low) / stride + 1 : 1, stride};
  *out_strided = strided;
  return offset->tags == 0 && offset->low >= 0;
}

// Coordinates are s32, and a tile may start anywhere within the matrix.
static bool fits_map(axis along, int bytes) {
  return along.size <= INT32_MAX - MOST_BOX_LINES && xg_is_legal_map_stride(along.stride * bytes);
}

static bool lay_out(xg_section *section, xg_mapped_matrix *matrix) {
  strided_matrix strided;
  if (!input_behind_slices(section, matrix->array)) return false;
  if (!find_strides(section, matrix, &strided)) {
    int64_t divisor = strided.row_divisor;
    if (!matrix->view || divisor == 0 || strided.rows.size % divisor != 0) return false;
    matrix->group_rows = divisor;
    if (!find_strides(section, matrix, &strided) || strided.columns.stride != 1) return false;
  }
  bool flips = matrix->is_column_major = strided.columns.stride != 1;
  axis along = flips ? strided.rows : strided.columns,
       across = flips ? strided.columns : strided.rows;
  int bytes = xg_type_bytes(matrix->array->shape->type);
  return along.stride == 1 && along.size <= INT32_MAX - MOST_BOX_LINES && fits_map(across, bytes) &&
         (!matrix->group_rows || fits_map(strided.groups, bytes)) &&
         (strided.batch.size == 1 || fits_map(strided.batch, bytes)) &&
         strided.first_element * bytes % XG_VECTOR_BYTES == 0;
}

bool xg_lay_out_matrix(xg_section *section, const xg_instruction *array, xg_matrix_dimensions axes,
                       xg_mapped_matrix *out_matrix) {
  *out_matrix = (xg_mapped_matrix){.array = array, .axes = axes};
  return lay_out(section, out_matrix);
}

bool xg_lay_out_reshaped(xg_section *section, const xg_instruction *array, const xg_shape *reshaped,
                         xg_matrix_dimensions axes, xg_mapped_matrix *out_matrix) {
  *out_matrix = (xg_mapped_matrix){.array = array, .reshaped = reshaped, .axes = axes};
  return lay_out(section, out_matrix);
}

bool xg_lay_out_view(xg_section *section, const xg_instruction *array, const xg_instruction *view,
                     xg_mapped_matrix *out_matrix) {
  static const int64_t dimensions[] = {0, 1, 2};
  xg_matrix_dimensions axes = {{1, dimensions}, {1, dimensions + 1}, {1, dimensions + 2}};
  *out_matrix = (xg_mapped_matrix){.array = array, .view = view, .axes = axes};
  return lay_out(section, out_matrix);
}

bool xg_can_map_rows(const xg_mapped_matrix *matrix, int rows) {
  int64_t group = matrix->group_rows;
  if (matrix->is_column_major)
    return rows * xg_type_bytes(matrix->array->shape->type) % XG_SWIZZLE_BYTES == 0;
  return group == 0 || group % rows == 0 || rows % group == 0;
}

static int rank_of(const xg_mapped_matrix *matrix) {
  return 2 + (matrix->group_rows != 0) + (matrix->batch_stride != 0);
}

void xg_map_matrix(xg_section *section, xg_mapped_matrix *matrix, int rows, int columns) {
  strided_matrix strided;
  find_strides(section, matrix, &strided);
  bool flips = matrix->is_column_major;
  int bytes = xg_type_bytes(matrix->array->shape->type);
  axis axes[] = {flips ? strided.rows : strided.columns, flips ? strided.columns : strided.rows,
                 matrix->group_rows ? strided.groups : strided.batch, strided.batch};
  matrix->box_lines = flips ? columns : rows;
  matrix->first_element = strided.first_element;
  matrix->batch_stride = strided.batch.stride;
  assert(matrix->box_lines <= MOST_BOX_LINES);
  int lines = (int)(matrix->group_rows ? xg_min(matrix->group_rows, rows) : matrix->box_lines);
  int box[] = {XG_SWIZZLE_BYTES / bytes, lines, matrix->box_lines / lines, 1};
  xg_plan_tensor_map map = {.offset = strided.first_element * bytes, .rank = rank_of(matrix)};
  for (int i = 0; i < map.rank; i++) {
    map.box[i] = box[i];
    map.dimensions[i] = axes[i].size;
    map.byte_strides[i] = axes[i].stride * bytes;
  }
  matrix->map = xg_add_tensor_map(section, input_behind_slices(section, matrix->array), map);
}

static xg_value batch_coordinate(xg_elemental *emitter, const xg_mapped_matrix *matrix,
                                 xg_expression batch) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression zero = xg_number(algebra, 0);
  xg_expression offset =
      offset_in_input(algebra, emitter->section, emitter, matrix, (xg_corner){batch, zero, zero});
  offset = xg_affine(algebra, offset, 1, -matrix->first_element);
  return xg_materialize(emitter, xg_quotient(algebra, offset, matrix->batch_stride), 0, XG_S32);
}

void xg_copy_tile(xg_elemental *emitter, xg_swizzled_tile tile, const xg_mapped_matrix *matrix,
                  xg_corner corner, xg_value mbarrier) {
  xg_kernel *kernel = emitter->kernel;
  bool flips = tile.is_column_major;
  assert(flips == matrix->is_column_major &&
         (flips ? tile.columns : tile.rows) == matrix->box_lines);
  int panel_length = XG_SWIZZLE_BYTES / xg_type_bytes(tile.pointer.type);
  xg_value at[XG_MAX_TENSOR_MAP_RANK] = {0};
  xg_expression line = flips ? corner.column : corner.row;
  if (matrix->group_rows) {
    at[2] =
        xg_materialize(emitter, xg_quotient(emitter->algebra, line, matrix->group_rows), 0, XG_S32);
    line = xg_modulo(emitter->algebra, line, matrix->group_rows);
  }
  at[1] = xg_materialize(emitter, line, 0, XG_S32);
  if (matrix->batch_stride)
    at[rank_of(matrix) - 1] = batch_coordinate(emitter, matrix, corner.batch);
  for (int place = 0; place < (flips ? tile.rows : tile.columns); place += panel_length) {
    xg_expression first = xg_affine(emitter->algebra, flips ? corner.row : corner.column, 1, place);
    at[0] = xg_materialize(emitter, first, 0, XG_S32);
    xg_copy_box(kernel, (xg_box){matrix->map, rank_of(matrix), at, NULL},
                xg_swizzled_address(kernel, tile), mbarrier);
    tile.pointer.displacement += tile.panel_bytes;
  }
}
