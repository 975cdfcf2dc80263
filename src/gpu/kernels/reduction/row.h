// Row kernels: a group of threads owns a row and makes one pass over it for each stage of
// dependent reductions, then one for the results that need the last of them. The row is read from
// memory once: it stays in registers, or if it is long, in shared memory.
//
// Roots have one element for each row, for each element, or for each column. The last kind comes
// from reductions *down* the columns, which ride along: a block then works through many rows, and
// the sums of all blocks are merged. With few rows and a single pass, several blocks share a row
// instead.
#ifndef XG_GPU_KERNELS_REDUCTION_ROW_H
#define XG_GPU_KERNELS_REDUCTION_ROW_H

#include "gpu/kernels/reduction/domain.h"
#include "gpu/kernels/reduction/prefetch.h"
#include "gpu/kernels/reduction/split.h"

typedef struct {
  xg_node_vector heroes;  // That this pass folds.
  xg_node_vector roots;   // With one element for each of the row's.
} xg_row_pass;

// Enough for an f32 that is computed from a 16-bit input, as the exponentials of a softmax are.
enum { XG_MOST_ROW_PLANES = 2 };

// A value that one pass computes and leaves in shared memory, over one of the cached inputs. If it
// is wider than that, the lanes of each vector are dealt to several planes.
typedef struct {
  xg_node *value;  // Or NULL.
  int pass, cache, planes;
} xg_kept_value;

typedef struct {
  xg_reduction_domain domain;  // Results are rows, and positions are columns.
  xg_expression row, column, kept_column;
  xg_node_vector row_roots, element_roots, column_roots, column_heroes;
  xg_row_pass *passes;
  int pass_count;

  int lanes;
  int64_t row_threads;
  int64_t row_groups;     // Sets of rows that a block takes at once.
  int chunks;             // Vectors that a thread keeps in registers, or zero to loop over the row.
  bool has_ragged_ends;   // Rows do not start on a vector, so their ends go element by element.
  int64_t pitch;          // Then, the elements from one row to the next in memory.
  xg_node_vector cached;  // Inputs that a loop keeps in shared memory between passes.
  xg_node_vector
      row_inputs;  // With such a cache, those, or their views, with an element for each row.
  xg_kept_value kept;
  xg_prefetch prefetch;      // Of the rows that a block takes one after another, for column heroes.
  xg_split_reduction split;  // Of the column heroes, or else of a row that blocks share.
} xg_row_config;

bool xg_configure_row(xg_section *section, xg_node *hero, int variant);
// Returns whether it leaves no room for a second block on the multiprocessor.
bool xg_choose_row_cache(xg_section *section, xg_row_config *config);
// The pitch of all that is read and written along the rows, or zero if they differ.
int64_t xg_common_row_pitch(xg_section *section, const xg_row_config *config);
// In an input that is read along the rows, which may be the leading parts of longer ones.
xg_expression xg_streamed_offset(xg_algebra *algebra, const xg_row_config *config,
                                 const xg_node *input, xg_expression row, xg_expression column);

#endif
