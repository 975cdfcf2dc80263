// A window of thousands of elements, in a time that does not depend on its size: the method of
// van Herk, and of Gil and Werman. Cut into pieces as long as the window, a line has each window
// begin in one piece and end in the next. So it is a suffix of the one and a prefix of the other,
// and two scans give all of those.
#include "gpu/kernels/scan/scan.h"
#include "gpu/passes/reductions/windows.h"

// Each scan reads and writes once, the second also reads the first's result, and a slice copies.
enum { PASSES_OVER_MEMORY = 7, LAUNCHES = 3 };
// Tiles fold a shorter window in fewer instructions than two scans take.
enum { SHORTEST_WINDOW = 128 };

static xg_list with_pieces(xg_arena *arena, const xg_instruction *fold, int axis) {
  xg_list sizes = xg_sizes_of(fold);
  int64_t length = fold->attributes.window[axis].size;
  xg_list outer = xg_list_concatenate(arena, (xg_list){axis, sizes.items},
                                      XG_LIST(xg_ceil_divide(sizes.items[axis], length), length));
  return xg_list_concatenate(arena, outer,
                             (xg_list){sizes.count - axis - 1, sizes.items + axis + 1});
}

double xg_scanned_window_seconds(xg_arena *arena, const xg_target *target,
                                 const xg_instruction *fold) {
  int axis = xg_window_axis(fold);
  if (axis < 0 || fold->shape->rank == XG_MAX_RANK) return INFINITY;
  const xg_window_dimension *window = &fold->attributes.window[axis];
  int64_t results = fold->shape->dimensions[axis];
  // Windows that all reach one end are a scan as they are.
  bool is_cumulative = xg_max(window->padding_low, window->padding_high) >= results - 1;
  if (is_cumulative || window->size < SHORTEST_WINDOW ||
      xg_min(window->padding_low, window->padding_high) < 0)
    return INFINITY;
  double bytes = xg_type_bytes(xg_type_of(fold));
  xg_list sizes = with_pieces(arena, fold, axis);
  for (int i = 0; i < sizes.count; i++) bytes *= (double)sizes.items[i];
  return LAUNCHES * xg_streaming_seconds(target, bytes * PASSES_OVER_MEMORY / LAUNCHES);
}

// The padded line from `start` on, in pieces.
static xg_instruction *build_pieces(xg_computation *computation, const xg_instruction *fold,
                                    int axis, xg_list sizes, int64_t start) {
  xg_instruction *input = fold->operands[0];
  int64_t length = sizes.items[axis] * sizes.items[axis + 1];
  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  padding[axis].low = fold->attributes.window[axis].padding_low;
  padding[axis].high =
      xg_max(0, start + length - padding[axis].low - input->shape->dimensions[axis]);
  input = xg_build_pad(computation, input, fold->operands[1], padding);
  input = xg_build_slice_along(computation, input, axis, start, start + length);
  return xg_build_reshape(computation, input, sizes);
}

xg_instruction *xg_build_window_of_scans(xg_computation *computation, const xg_instruction *fold) {
  int axis = xg_window_axis(fold);
  xg_list sizes = with_pieces(xg_arena_of(computation), fold, axis);
  xg_instruction *identity = fold->operands[1];
  xg_instruction *starts[] = {build_pieces(computation, fold, axis, sizes, 0), identity};
  xg_instruction *suffixes =
      xg_build_cumulative(computation, 1, starts, fold->called[0], axis + 1, true);
  // A window that begins with its piece ends with it too, and so has no prefix.
  xg_instruction *ends[] = {build_pieces(computation, fold, axis, sizes, sizes.items[axis + 1] - 1),
                            identity};
  xg_instruction *places = xg_build_iota(computation, XG_S64, sizes, axis + 1);
  xg_instruction *is_first =
      xg_build_compare(computation, XG_EQ, places, xg_build_like(computation, places, 0));
  ends[0] =
      xg_build_select(computation, is_first, xg_build_fill(computation, identity, sizes), ends[0]);
  xg_instruction *prefixes =
      xg_build_cumulative(computation, 1, ends, fold->called[0], axis + 1, false);
  xg_instruction *whole =
      xg_build_binary(computation, xg_combiner_opcode(fold->called[0]), suffixes, prefixes);
  int64_t *lines =
      XG_COPY_ARRAY(xg_arena_of(computation), fold->shape->dimensions, fold->shape->rank);
  lines[axis] = sizes.items[axis] * sizes.items[axis + 1];
  whole = xg_build_reshape(computation, whole, (xg_list){fold->shape->rank, lines});
  return xg_build_slice_along(computation, whole, axis, 0, fold->shape->dimensions[axis]);
}
