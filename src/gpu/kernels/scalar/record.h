// A record is one element of each array of a variadic operation, moved about as a unit.
// Records live in the kernel's arena and never change.
#ifndef XG_GPU_KERNELS_SCALAR_RECORD_H
#define XG_GPU_KERNELS_SCALAR_RECORD_H

#include "core/ir/graph.h"
#include "gpu/llvm/builder.h"

typedef struct {
  int count;
  const xg_type *types;
} xg_record_type;

typedef struct {
  int count;
  xg_value *fields;
} xg_record;

typedef struct {
  int count;
  xg_variable *fields;
} xg_record_variable;

// One array for each field.
typedef struct {
  int count;
  xg_pointer *fields;
} xg_record_array;

// Which of the results of `producer` an instruction is, or -1.
int xg_result_number(const xg_instruction *instruction, const xg_instruction *producer);
xg_record_type xg_result_record_type(xg_arena *arena, const xg_instruction *instruction);
int64_t xg_record_bytes(xg_record_type type);

xg_record xg_new_record(xg_kernel *kernel, int count);  // The caller fills it in.
xg_record xg_select_record(xg_kernel *kernel, xg_value condition, xg_record on_true,
                           xg_record on_false);
xg_record xg_shuffle_record(xg_kernel *kernel, xg_shuffle_mode mode, xg_record record,
                            xg_value lane);
// Applies a computation that takes the fields of one record and then those of the other.
xg_record xg_combine_records(xg_kernel *kernel, const xg_computation *combiner, xg_record left,
                             xg_record right);

xg_record_variable xg_declare_record(xg_kernel *kernel, xg_record initial);
xg_record xg_read_record(xg_kernel *kernel, xg_record_variable variable);
void xg_write_record(xg_kernel *kernel, xg_record_variable variable, xg_record record);

xg_record_array xg_shared_records(xg_kernel *kernel, xg_record_type type, int64_t count);
// Lays the arrays out in xg_record_array_bytes of memory.
xg_record_array xg_place_records(xg_kernel *kernel, xg_pointer memory, xg_record_type type,
                                 int64_t count);
int64_t xg_record_array_bytes(xg_record_type type, int64_t count);
xg_record xg_load_record(xg_kernel *kernel, xg_record_array array, xg_value offset);
void xg_store_record(xg_kernel *kernel, xg_record_array array, xg_value offset, xg_record record);

#endif
