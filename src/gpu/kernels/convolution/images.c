// A map's corners, strides and offsets all follow from the index arithmetic of problem.h, which is
// a sum of what the pixel adds and what the tap and the phase add.
#include "gpu/kernels/convolution/images.h"

// The limits of cuTensorMapEncodeIm2col. The corners of all spatial dimensions share their bits,
// and so do a copy's offsets.
enum { CORNER_BITS = 16, MOST_PIXEL_STRIDE = 8 };

static int64_t copied_channels(const xg_convolution_problem *problem) {
  return XG_SWIZZLE_BYTES / xg_type_bytes(problem->input->type);
}

static xg_index zeros(xg_algebra *algebra, int rank) {
  xg_index index = xg_new_index(algebra, rank);
  for (int i = 0; i < rank; i++) index.at[i] = xg_number(algebra, 0);
  return index;
}

static xg_index unknowns(xg_algebra *algebra, xg_list sizes) {
  xg_index index = xg_new_index(algebra, sizes.count);
  for (int i = 0; i < sizes.count; i++) index.at[i] = xg_unknown(algebra, sizes.items[i], 0, NULL);
  return index;
}

// In the operand's map. A second image has no taps, and its channel is the product's column.
static xg_index coordinates_of(xg_algebra *algebra, const xg_operand_corner *at, xg_index pixel,
                               xg_index tap) {
  const xg_image_layout *layout = at->product.layout;
  const xg_image *image = &layout->images[at->operand];
  int rank = layout->problem.rank;
  xg_index row = layout->sums_pixels ? tap : pixel, depth = layout->sums_pixels ? pixel : tap;
  xg_index index = at->operand == XG_LEFT_OPERAND
                       ? xg_part_input(algebra, &at->product.part, row, depth).index
                       : xg_part_kernel(algebra, &at->product.part, tap.at[rank], depth);
  xg_index coordinates = xg_new_index(algebra, rank + 2 + image->separates_groups);
  for (int i = 0; i < rank + 2; i++) coordinates.at[i] = index.at[image->dimensions[i]];
  if (image->separates_groups) {
    coordinates.at[0] = tap.at[rank];
    coordinates.at[rank + 2] = at->product.part.group;
  }
  return coordinates;
}

// Where a pixel has the first tap of the first phase.
static xg_index place_pixel(xg_algebra *algebra, xg_operand_corner at, xg_index pixel) {
  at.product.part.phase = zeros(algebra, at.product.part.phase.rank);
  return coordinates_of(algebra, &at, pixel, zeros(algebra, pixel.rank));
}

// Where the first pixel has a tap.
static xg_index place_tap(xg_algebra *algebra, xg_operand_corner at, xg_index tap) {
  return coordinates_of(algebra, &at, zeros(algebra, tap.rank), tap);
}

static bool find_strides(xg_section *section, const xg_instruction *array, xg_image *image) {
  xg_algebra *algebra = &section->algebra;
  const xg_shape *shape = array->shape;
  int bytes = xg_type_bytes(shape->type);
  xg_index index = unknowns(algebra, xg_dimensions(shape));
  xg_expression offset = xg_offset_behind_views(algebra, section, array, index);
  for (int i = 0; i < shape->rank; i++) {
    int64_t dimension = image->dimensions[i];
    image->map.dimensions[i] = shape->dimensions[dimension];
    image->map.byte_strides[i] =
        shape->dimensions[dimension] == 1
            ? XG_VECTOR_BYTES
            : bytes * xg_take_stride(algebra, &offset, index.at[dimension]);
  }
  image->map.offset = offset->constant * bytes;
  return offset->term_count == 0 && image->map.byte_strides[0] == bytes &&
         image->map.offset % XG_VECTOR_BYTES == 0;
}

static void separate_groups(const xg_convolution_problem *problem, xg_image *image) {
  xg_plan_tensor_map *map = &image->map;
  image->separates_groups = true;
  map->dimensions[0] = xg_channel_count(problem);
  map->dimensions[map->rank] = problem->groups;
  map->byte_strides[map->rank++] = map->dimensions[0] * map->byte_strides[0];
}

static bool has_legal_strides(const xg_plan_tensor_map *map) {
  for (int i = 0; i < map->rank; i++) {
    if (map->dimensions[i] > INT32_MAX / 2 ||
        (i > 0 && !xg_is_legal_map_stride(map->byte_strides[i])))
      return false;
  }
  return true;
}

// The box holds the pixels, and not their taps.
static bool find_bounding_box(xg_algebra *algebra, xg_image_layout *layout, int operand) {
  const xg_convolution_problem *problem = &layout->problem;
  xg_plan_tensor_map *map = &layout->images[operand].map;
  int rank = problem->rank;
  xg_convolution_part part =
      xg_part_of(algebra, problem, xg_unknown(algebra, problem->phases, 0, NULL));
  xg_operand_corner at = {{layout, part}, .operand = operand};
  xg_index pixels =
      place_pixel(algebra, at, unknowns(algebra, (xg_list){rank + 1, layout->pixels.sizes}));
  xg_index taps =
      place_tap(algebra, at, unknowns(algebra, (xg_list){rank + 1, layout->taps.sizes}));
  int64_t limit = (int64_t)1 << (CORNER_BITS / (map->rank - 2) - 1);
  for (int i = 1; i < map->rank - 1; i++) {
    int64_t lower = pixels.at[i]->low, last = pixels.at[i]->high;
    int64_t upper = last + 1 - map->dimensions[i];
    int64_t count = layout->pixels.sizes[layout->pixels.order[rank + 1 - i]];
    int64_t stride = count > 1 ? (last - lower) / (count - 1) : 1;
    if (xg_min(lower, upper) < -limit || xg_max(lower, upper) >= limit ||
        taps.at[i]->high - lower >= 2 * limit || stride > MOST_PIXEL_STRIDE)
      return false;
    map->lower_corner[i - 1] = (int)lower;
    map->upper_corner[i - 1] = (int)upper;
    map->element_strides[i] = (int)stride;
    layout->images[operand].has_offsets |= taps.at[i]->high > lower;
  }
  return true;
}

// An image that no tap moves, and whose pixels are evenly spaced, is a plain matrix. TMA copies
// those about four times as fast.
static void try_flattening(xg_image *image) {
  const xg_plan_tensor_map *map = &image->map;
  xg_plan_tensor_map flat = {
      .offset = map->offset, .rank = 2, .dimensions = {map->dimensions[0], 1}};
  for (int i = 1; i < map->rank; i++) {
    if (i < map->rank - 1 &&
        (map->lower_corner[i - 1] || map->upper_corner[i - 1] || map->element_strides[i] > 1))
      return;
    if (flat.dimensions[1] == 1) flat.byte_strides[1] = map->byte_strides[i];
    if (map->dimensions[i] > 1 && map->byte_strides[i] != flat.byte_strides[1] * flat.dimensions[1])
      return;
    flat.dimensions[1] *= map->dimensions[i];
  }
  if (!image->has_offsets && !image->separates_groups && has_legal_strides(&flat))
    image->map = flat;
}

typedef struct {
  int64_t channel, batch;
  xg_list spatial;
} image_labels;

static image_labels labels_of(const xg_image_layout *layout, int operand) {
  const xg_convolution_attributes *numbers = layout->problem.numbers;
  if (operand == XG_RIGHT_OPERAND)
    return (image_labels){numbers->kernel_output_feature, numbers->kernel_input_feature,
                          numbers->kernel_spatial};
  return layout->sums_pixels
             ? (image_labels){numbers->input_batch, numbers->input_feature, numbers->input_spatial}
             : (image_labels){numbers->input_feature, numbers->input_batch, numbers->input_spatial};
}

// Whether a group's last step would reach into the next group.
static bool straddles_groups(const xg_image_layout *layout) {
  const xg_convolution_problem *problem = &layout->problem;
  int64_t run = layout->sums_pixels ? problem->depth.count : xg_channel_count(problem);
  return problem->numbers->feature_group_count > 1 && run % copied_channels(problem) != 0;
}

static bool lay_out_image(xg_section *section, const xg_instruction *array, xg_image_layout *layout,
                          int operand) {
  int rank = layout->problem.rank;
  image_labels labels = labels_of(layout, operand);
  xg_image *image = &layout->images[operand];
  *image = (xg_image){xg_input_behind_views(section, array),
                      array->shape,
                      {labels.channel},
                      .map = {.mode = XG_TENSOR_MAP_IM2COL, .rank = rank + 2}};
  for (int i = 1; i <= rank; i++)
    image->dimensions[i] = labels.spatial.items[layout->pixels.order[rank + 1 - i]];
  image->dimensions[rank + 1] = labels.batch;
  if (!image->input || !find_strides(section, array, image)) return false;
  if (straddles_groups(layout)) {
    if (layout->sums_pixels || image->map.rank == XG_MAX_TENSOR_MAP_RANK) return false;
    separate_groups(&layout->problem, image);
  }
  if (!has_legal_strides(&image->map) || !find_bounding_box(&section->algebra, layout, operand))
    return false;
  try_flattening(image);
  return true;
}

static bool is_in_vectors(const xg_convolution_problem *problem, int64_t count) {
  return count * xg_type_bytes(problem->input->type) % XG_VECTOR_BYTES == 0;
}

// A copy starts at a whole vector, and wgmma transposes only 16-bit values.
static bool suits_column_major_tiles(const xg_convolution_problem *problem) {
  return xg_is_half(problem->kernel->type) &&
         (problem->groups == 1 || is_in_vectors(problem, problem->columns));
}

static bool lay_out_weights(xg_section *section, const xg_instruction *array,
                            xg_image_layout *layout) {
  const xg_convolution_attributes *numbers = layout->problem.numbers;
  xg_matrix_dimensions axes = {numbers->kernel_spatial,
                               {1, &numbers->kernel_output_feature},
                               {1, &numbers->kernel_input_feature}};
  return xg_lay_out_matrix(section, array, axes, &layout->weights) &&
         (!layout->weights.is_column_major || suits_column_major_tiles(&layout->problem));
}

// TMA skips no holes within an image, and walks only forwards. Where the window is the pixels,
// every phase must have them all.
static bool has_regular_window(const xg_image_layout *layout) {
  for (int i = 0; i < layout->problem.rank; i++) {
    const xg_window_dimension *window = &layout->problem.numbers->window[i];
    int64_t phases = layout->problem.phases_along[i];
    if (window->base_dilation != phases ||
        (layout->sums_pixels && (window->reversed || window->size % phases != 0)))
      return false;
  }
  return true;
}

// Gives the digit that is not spatial this place among them.
static void move_last_digit(xg_digits *digits, int rank, int place) {
  xg_digits before = *digits;
  for (int from = 0, to = 0; from <= rank; from++) {
    if (before.order[from] == rank) continue;
    to += to == place;
    digits->order[to++] = before.order[from];
  }
  digits->order[place] = rank;
}

// Returns the number of channels.
static int64_t order_digits(xg_image_layout *layout) {
  xg_convolution_problem *problem = &layout->problem;
  int rank = problem->rank;
  xg_digits *pixels = layout->sums_pixels ? &problem->depth : &problem->rows;
  xg_digits *taps = layout->sums_pixels ? &problem->rows : &problem->depth;
  move_last_digit(pixels, rank, 0);
  move_last_digit(taps, rank, rank);
  layout->pixels = *pixels;
  layout->taps = *taps;
  layout->taps.sizes[rank] = xg_round_up(taps->sizes[rank], copied_channels(problem));
  layout->taps.count = xg_list_product((xg_list){rank + 1, layout->taps.sizes});
  return taps->sizes[rank];
}

static bool lay_out_with_roles(xg_section *section, const xg_instruction *hero, bool sums_pixels,
                               xg_image_layout *layout) {
  *layout = (xg_image_layout){xg_describe_convolution(hero->called[0]->root, true),
                              .sums_pixels = sums_pixels};
  int64_t channels = order_digits(layout);
  if (!is_in_vectors(&layout->problem, channels) || !has_regular_window(layout) ||
      !lay_out_image(section, hero->operands[XG_LEFT_OPERAND], layout, XG_LEFT_OPERAND))
    return false;
  const xg_instruction *kernel = hero->operands[XG_RIGHT_OPERAND];
  return sums_pixels ? suits_column_major_tiles(&layout->problem) &&
                           lay_out_image(section, kernel, layout, XG_RIGHT_OPERAND)
                     : lay_out_weights(section, kernel, layout);
}

bool xg_lay_out_images(xg_section *section, const xg_instruction *hero,
                       xg_image_layout *out_layout) {
  return lay_out_with_roles(section, hero, false, out_layout) ||
         lay_out_with_roles(section, hero, true, out_layout);
}

void xg_map_images(xg_section *section, xg_image_layout *layout, const xg_tiling *tiling) {
  for (int i = 0; i <= layout->sums_pixels; i++) {
    xg_image *image = &layout->images[i];
    image->map.box[0] = (int)copied_channels(&layout->problem);
    image->map.box[1] = layout->sums_pixels ? tiling->depth : tiling->rows;
    image->map_number = xg_add_tensor_map(section, image->input, image->map);
  }
  if (!layout->sums_pixels)
    xg_map_matrix(section, &layout->weights, tiling->columns, tiling->depth);
}

static xg_index flat_coordinates(xg_algebra *algebra, const xg_image *image, xg_index coordinates) {
  xg_expression pixel = xg_number(algebra, 0);
  for (int i = coordinates.rank - 1; i > 0; i--)
    pixel = xg_scale_add(algebra, pixel, image->shape->dimensions[image->dimensions[i]],
                         coordinates.at[i]);
  return xg_index_with(algebra, (xg_index){1, coordinates.at}, 1, pixel);
}

static void copy_pixels(xg_elemental *emitter, xg_operand_corner at, xg_expression pixel,
                        xg_index tap, xg_swizzled_tile tile, xg_value mbarrier) {
  xg_algebra *algebra = emitter->algebra;
  const xg_image_layout *layout = at.product.layout;
  const xg_image *image = &layout->images[at.operand];
  xg_index start =
      place_pixel(algebra, at, xg_split_digits(algebra, &layout->problem, &layout->pixels, pixel));
  xg_index moved = place_tap(algebra, at, tap);
  bool is_flat = image->map.mode == XG_TENSOR_MAP_TILED;
  if (is_flat) start = flat_coordinates(algebra, image, start);
  xg_value corner[XG_MAX_TENSOR_MAP_RANK], offsets[XG_MAX_TENSOR_MAP_RANK - 2];
  for (int i = 0; i < start.rank; i++)
    corner[i] = xg_materialize(emitter, i == 0 ? moved.at[i] : start.at[i], 0, XG_S32);
  for (int i = 0; i < start.rank - 2; i++)
    offsets[i] = xg_materialize(
        emitter, xg_affine(algebra, moved.at[i + 1], 1, -image->map.lower_corner[i]), 0, XG_S32);
  xg_copy_box(emitter->kernel,
              (xg_box){image->map_number, start.rank, corner, is_flat ? NULL : offsets},
              xg_swizzled_address(emitter->kernel, tile), mbarrier);
}

static xg_index tap_digits(xg_algebra *algebra, const xg_image_layout *layout,
                           xg_expression number) {
  return xg_split_digits(algebra, &layout->problem, &layout->taps, number);
}

// Each panel of the input's tile may belong to another tap. Those past the last repeat it.
static xg_index tap_of_panel(xg_algebra *algebra, xg_operand_corner at, int first_line) {
  const xg_image_layout *layout = at.product.layout;
  int rank = layout->problem.rank;
  int64_t length = copied_channels(&layout->problem);
  xg_expression line = xg_affine(algebra, at.line, 1, first_line);
  if (at.operand == XG_RIGHT_OPERAND)
    return xg_index_with(algebra, zeros(algebra, rank + 1), rank, line);
  xg_expression panel =
      xg_clamp_below(algebra, xg_quotient(algebra, line, length), layout->taps.count / length);
  return tap_digits(algebra, layout, xg_affine(algebra, panel, length, 0));
}

static void copy_weights(xg_elemental *emitter, xg_operand_corner at, xg_swizzled_tile tile,
                         xg_value mbarrier) {
  xg_algebra *algebra = emitter->algebra;
  const xg_convolution_problem *problem = &at.product.layout->problem;
  const xg_convolution_attributes *numbers = problem->numbers;
  xg_index index = xg_part_kernel(algebra, &at.product.part, at.line,
                                  tap_digits(algebra, at.product.layout, at.depth));
  xg_expression tap = xg_number(algebra, 0);
  for (int i = 0; i < problem->rank; i++) {
    int64_t size = numbers->window[i].size;
    tap = xg_scale_add(algebra, tap, size,
                       xg_define(algebra, index.at[numbers->kernel_spatial.items[i]], size, 0));
  }
  xg_copy_tile(emitter, tile, &at.product.layout->weights,
               (xg_corner){tap, index.at[numbers->kernel_output_feature],
                           index.at[numbers->kernel_input_feature]},
               mbarrier);
}

void xg_copy_operand_tile(xg_elemental *emitter, xg_operand_corner corner, xg_swizzled_tile tile,
                          xg_value mbarrier) {
  xg_algebra *algebra = emitter->algebra;
  const xg_image_layout *layout = corner.product.layout;
  if (layout->sums_pixels) {
    for (int line = 0; line < tile.rows; line += (int)copied_channels(&layout->problem)) {
      copy_pixels(emitter, corner, corner.depth, tap_of_panel(algebra, corner, line), tile,
                  mbarrier);
      tile.pointer.displacement += tile.panel_bytes;
    }
  } else if (corner.operand == XG_LEFT_OPERAND) {
    copy_pixels(emitter, corner, corner.line, tap_digits(algebra, layout, corner.depth), tile,
                mbarrier);
  } else {
    copy_weights(emitter, corner, tile, mbarrier);
  }
}
