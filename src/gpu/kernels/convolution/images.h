// A convolution's operands as TMA reads them.
//
// An *image* is an array whose channels are contiguous. In its im2col mode, TMA copies 128 bytes of
// channels from each of a run of *pixels*, all moved by the offset of one *tap*, with zeros for the
// padding. The run goes on from line to line, and from one element of the batch to the next.
//
// Forward, and in an input's gradient, the pixels are the product's rows, and the taps and channels
// its depth. The kernel is then one plain matrix for each tap. In a weight gradient it is the other
// way round: the pixels are summed over, both operands are images, and the tiles are column-major.
#ifndef XG_GPU_KERNELS_CONVOLUTION_IMAGES_H
#define XG_GPU_KERNELS_CONVOLUTION_IMAGES_H

#include "gpu/kernels/convolution/problem.h"
#include "gpu/kernels/tensor/pipeline.h"

typedef struct {
  const xg_node *input;
  const xg_shape *shape;                       // Of the operand, which is a view of the input.
  int64_t dimensions[XG_MAX_TENSOR_MAP_RANK];  // The operand's, for each of the map's.
  // The group is one more dimension of the map, so that zeros follow its channels. Another group's
  // would bring their NaNs along.
  bool separates_groups;
  bool has_offsets;        // Some tap moves the pixels.
  xg_plan_tensor_map map;  // A tiled one if the image is a plain matrix of pixels.
  int map_number;
} xg_image;

typedef struct {
  xg_convolution_problem problem;  // Its digits are in the order that TMA needs.
  bool sums_pixels;
  xg_digits pixels, taps;  // Each tap's channels are padded to whole copies.
  xg_image images[2];
  xg_mapped_matrix weights;  // In place of the second image, unless the pixels are summed.
} xg_image_layout;

// Fails unless both operands are views of inputs, with a layout and a window that TMA can follow.
bool xg_lay_out_images(xg_section *section, const xg_instruction *hero,
                       xg_image_layout *out_layout);
void xg_map_images(xg_section *section, xg_image_layout *layout, const xg_tiling *tiling);

static inline const xg_digits *xg_padded_rows(const xg_image_layout *layout) {
  return layout->sums_pixels ? &layout->taps : &layout->pixels;
}
static inline const xg_digits *xg_padded_depth(const xg_image_layout *layout) {
  return layout->sums_pixels ? &layout->pixels : &layout->taps;
}

typedef struct {
  const xg_image_layout *layout;
  xg_convolution_part part;
} xg_image_product;

typedef struct {
  xg_image_product product;
  int operand;
  xg_expression line, depth;  // The first row or column of the product, and the first depth.
} xg_operand_corner;
// The producer starts copies that bring exactly the tile's bytes.
void xg_copy_operand_tile(xg_elemental *emitter, xg_operand_corner corner, xg_swizzled_tile tile,
                          xg_value mbarrier);

#endif
