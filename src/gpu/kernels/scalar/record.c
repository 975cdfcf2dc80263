#include "gpu/kernels/scalar/record.h"

#include "gpu/kernels/scalar/scalar.h"

int xg_result_number(const xg_instruction *instruction, const xg_instruction *producer) {
  if (instruction == producer) return 0;
  bool is_result =
      instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT && instruction->operands[0] == producer;
  return is_result ? (int)instruction->attributes.number : -1;
}

xg_record_type xg_result_record_type(xg_arena *arena, const xg_instruction *instruction) {
  int count = xg_result_count(instruction->shape);
  xg_type *types = XG_NEW_ARRAY(arena, xg_type, count);
  for (int i = 0; i < count; i++) types[i] = xg_result_shape(instruction->shape, i)->type;
  return (xg_record_type){count, types};
}

int64_t xg_record_bytes(xg_record_type type) {
  int64_t bytes = 0;
  for (int i = 0; i < type.count; i++) bytes += xg_type_bytes(type.types[i]);
  return bytes;
}

xg_record xg_new_record(xg_kernel *kernel, int count) {
  return (xg_record){count, XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_value, count)};
}

xg_record xg_select_record(xg_kernel *kernel, xg_value condition, xg_record on_true,
                           xg_record on_false) {
  xg_record result = xg_new_record(kernel, on_true.count);
  for (int i = 0; i < result.count; i++)
    result.fields[i] = xg_select(kernel, condition, on_true.fields[i], on_false.fields[i]);
  return result;
}

xg_record xg_shuffle_record(xg_kernel *kernel, xg_shuffle_mode mode, xg_record record,
                            xg_value lane) {
  xg_record result = xg_new_record(kernel, record.count);
  for (int i = 0; i < result.count; i++)
    result.fields[i] = xg_shuffle(kernel, mode, record.fields[i], lane);
  return result;
}

xg_record xg_combine_records(xg_kernel *kernel, const xg_computation *combiner, xg_record left,
                             xg_record right) {
  xg_record arguments = xg_new_record(kernel, 2 * left.count);
  for (int i = 0; i < left.count; i++) {
    arguments.fields[i] = left.fields[i];
    arguments.fields[left.count + i] = right.fields[i];
  }
  xg_record result = xg_new_record(kernel, left.count);
  xg_emit_scalar_call(kernel, combiner, arguments.fields, result.fields);
  return result;
}

xg_record_variable xg_declare_record(xg_kernel *kernel, xg_record initial) {
  xg_variable *fields = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, initial.count);
  for (int i = 0; i < initial.count; i++) fields[i] = xg_declare(kernel, initial.fields[i]);
  return (xg_record_variable){initial.count, fields};
}

xg_record xg_read_record(xg_kernel *kernel, xg_record_variable variable) {
  xg_record result = xg_new_record(kernel, variable.count);
  for (int i = 0; i < result.count; i++) result.fields[i] = xg_read(kernel, variable.fields[i]);
  return result;
}

void xg_write_record(xg_kernel *kernel, xg_record_variable variable, xg_record record) {
  for (int i = 0; i < record.count; i++) xg_write(kernel, variable.fields[i], record.fields[i]);
}

xg_record_array xg_shared_records(xg_kernel *kernel, xg_record_type type, int64_t count) {
  xg_pointer memory = xg_shared_array(kernel, XG_U8, xg_record_array_bytes(type, count));
  return xg_place_records(kernel, memory, type, count);
}

xg_record_array xg_place_records(xg_kernel *kernel, xg_pointer memory, xg_record_type type,
                                 int64_t count) {
  xg_pointer *fields = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_pointer, type.count);
  for (int i = 0; i < type.count; i++) {
    fields[i] = xg_retype(memory, type.types[i]);
    memory.displacement += xg_record_array_bytes((xg_record_type){1, &type.types[i]}, count);
  }
  return (xg_record_array){type.count, fields};
}

int64_t xg_record_array_bytes(xg_record_type type, int64_t count) {
  int64_t bytes = 0;
  for (int i = 0; i < type.count; i++)
    bytes += xg_round_up(count * xg_type_bytes(type.types[i]), XG_SECTOR_BYTES);
  return bytes;
}

xg_record xg_load_record(xg_kernel *kernel, xg_record_array array, xg_value offset) {
  xg_record result = xg_new_record(kernel, array.count);
  for (int i = 0; i < result.count; i++)
    result.fields[i] = xg_load(kernel, array.fields[i], offset);
  return result;
}

void xg_store_record(xg_kernel *kernel, xg_record_array array, xg_value offset, xg_record record) {
  for (int i = 0; i < record.count; i++)
    xg_store(kernel, array.fields[i], offset, record.fields[i]);
}
