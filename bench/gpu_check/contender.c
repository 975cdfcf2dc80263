// Our side of time_jax.py, which loads it as a shared library: a saved executable, bound to the
// random arguments of its module. It has no LLVM, so that the check's archive stays small.
#include "api/runtime/handles.h"
#include "core/evaluator/checking/checking.h"
#include "core/files/file.h"
#include "core/passes/pass.h"
#include "core/text/parser.h"

typedef struct {
  xg_arena arena;
  xg_device *device;
  xg_executable *executable;
  xg_literal_vector values;
  xg_buffer **arguments, **results;  // A donated argument's buffer is its result's too.
  int result_count;
} xg_contender;

// The caller closes it, even after a failure.
XG_API xg_status xg_contender_open(xg_backend backend, const char *module_path,
                                   const char *executable_path, xg_contender **out_contender);
XG_API void xg_contender_close(xg_contender *self);
XG_API const void *xg_contender_argument(const xg_contender *self, int index);  // On the host.
// The result that takes over that argument, or -1.
XG_API int xg_contender_donation(const xg_contender *self, int index);
XG_API xg_status xg_contender_run(const xg_contender *self);  // Only queues it.
XG_API xg_status xg_contender_wait(const xg_contender *self);
XG_API xg_status xg_contender_read(const xg_contender *self, int index, void *out_data,
                                   size_t size);

static xg_status make_values(xg_contender *self, const char *module_path) {
  xg_file text;
  xg_module *module = NULL;
  XG_TRY(xg_file_open(module_path, SIZE_MAX, &text));
  xg_status status =
      xg_module_parse(&self->arena, text.data, text.size, (xg_parse_options){0}, &module);
  xg_file_close(&text);
  XG_TRY(status);
  XG_TRY(xg_expand_opaque_operations(module, NULL));
  return xg_random_arguments(&self->arena, module->entry, 0, &self->values);
}

static xg_status make_buffers(xg_contender *self) {
  int result_count = xg_executable_result_count(self->executable);
  self->results = XG_NEW_ARRAY(&self->arena, xg_buffer *, result_count);
  self->result_count = result_count;
  self->arguments = XG_NEW_ARRAY(&self->arena, xg_buffer *, self->values.count);
  for (int i = 0; i < self->values.count; i++) {
    const xg_literal *value = &self->values.items[i];
    XG_TRY(xg_buffer_create(self->device, xg_public_type(value->shape), value->data, NULL,
                            &self->arguments[i]));
    int result = xg_contender_donation(self, i);
    if (result >= 0) self->results[result] = self->arguments[i];
  }
  return XG_OK;
}

xg_status xg_contender_open(xg_backend backend, const char *module_path,
                            const char *executable_path, xg_contender **out_contender) {
  xg_contender *self = *out_contender = xg_allocate_handle(sizeof *self);
  XG_TRY(xg_device_open(backend, 0, &self->device));
  XG_TRY(xg_executable_load(executable_path, &self->executable));
  XG_TRY(make_values(self, module_path));
  return make_buffers(self);
}

void xg_contender_close(xg_contender *self) {
  for (int i = 0; self->arguments && i < self->values.count; i++)
    if (xg_contender_donation(self, i) < 0) xg_buffer_destroy(self->arguments[i], NULL);
  for (int i = 0; i < self->result_count; i++) xg_buffer_destroy(self->results[i], NULL);
  xg_executable_destroy(self->executable);
  xg_device_close(self->device);
  xg_arena_release(&self->arena);
  free(self);
}

const void *xg_contender_argument(const xg_contender *self, int index) {
  return self->values.items[index].data;
}

int xg_contender_donation(const xg_contender *self, int index) {
  xg_array_info info = {.struct_size = sizeof info, .donation = -1};
  xg_status_free(xg_executable_argument(self->executable, index, &info));
  return (int)info.donation;
}

xg_status xg_contender_run(const xg_contender *self) {
  return xg_execute(self->executable, self->device, self->arguments, self->values.count,
                    self->results, self->result_count, NULL);
}

xg_status xg_contender_wait(const xg_contender *self) {
  return xg_stream_synchronize(self->device, NULL);
}

xg_status xg_contender_read(const xg_contender *self, int index, void *out_data, size_t size) {
  return xg_buffer_read(self->results[index], out_data, size, NULL);
}
