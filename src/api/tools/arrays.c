// Lists of host arrays: making and writing them.
#include <string.h>
#include <unistd.h>

#include "api/tools/tools.h"
#include "core/evaluator/checking/checking.h"
#include "core/literal/comparison.h"

void xg_arrays_destroy(xg_arrays *arrays) {
  if (!arrays) return;
  for (int i = 0; i < arrays->files.count; i++) xg_file_close(&arrays->files.items[i]);
  xg_arena_release(&arrays->arena);
  free(arrays);
}

xg_status xg_arrays_open_file(xg_arrays *arrays, const char *path,
                              xg_stored_array_vector *out_stored) {
  XG_REQUIRE(path);
  return xg_open_arrays(&arrays->arena, path, &arrays->files, out_stored);
}

xg_status xg_arrays_finish(xg_arrays *arrays, xg_status status, xg_arrays **out_arrays) {
  if (!out_arrays) status = xg_status_first(status, xg_invalid("the output pointer is NULL"));
  // The shapes may belong to a source, which the list may outlive.
  for (int i = 0; !status && i < arrays->list.count; i++) {
    const xg_shape **shape = &arrays->list.items[i].shape;
    *shape = xg_array_shape(&arrays->arena, (*shape)->type, xg_dimensions(*shape));
  }
  if (out_arrays) *out_arrays = status ? NULL : arrays;
  if (status) xg_arrays_destroy(arrays);
  return status;
}

int xg_arrays_count(const xg_arrays *arrays) { return arrays ? arrays->list.count : 0; }

static bool has_index(const xg_arrays *arrays, int index) {
  return index >= 0 && index < xg_arrays_count(arrays);
}

xg_array_type xg_arrays_type(const xg_arrays *arrays, int index) {
  return has_index(arrays, index) ? xg_public_type(arrays->list.items[index].shape)
                                  : (xg_array_type){0};
}

const void *xg_arrays_data(const xg_arrays *arrays, int index) {
  return has_index(arrays, index) ? arrays->list.items[index].data : NULL;
}

// A host that overcommits would grant the memory, and kill the process as it is filled.
static xg_status check_host_memory(const char *what, double bytes) {
  double available = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  if (bytes <= available) return XG_OK;
  return xg_fail(XG_CAUSE_MEMORY,
                 "the %s take %.0f bytes, past the limit of the host's memory, %.0f", what, bytes,
                 available);
}

xg_status xg_arrays_random(xg_source *source, uint64_t seed, xg_arrays **out_arguments) {
  const xg_module *module = NULL;
  XG_TRY(xg_source_module(source, &module));
  double bytes = 0;
  for (int i = 0; i < module->entry->parameters.count; i++)
    bytes += (double)xg_shape_bytes(module->entry->parameters.items[i]->shape);
  XG_TRY(check_host_memory("arguments", bytes));
  xg_arrays *arrays = xg_allocate_handle(sizeof *arrays);
  return xg_arrays_finish(arrays,
                          xg_random_arguments(&arrays->arena, module->entry, seed, &arrays->list),
                          out_arguments);
}

xg_status xg_arrays_random_for_sampling(xg_source *source, uint64_t seed,
                                        xg_arrays **out_arguments) {
  const xg_module *module = NULL;
  XG_TRY(xg_source_module(source, &module));
  xg_arrays *arrays = xg_allocate_handle(sizeof *arrays);
  return xg_arrays_finish(arrays,
                          xg_random_arguments_within(&arrays->arena, module->entry, seed,
                                                     XG_SAMPLED_ARGUMENT_BYTES, &arrays->list),
                          out_arguments);
}

xg_status xg_arrays_check_arguments(const xg_arrays *arguments, const xg_module *module) {
  xg_arena scratch = {0};
  xg_shape_vector shapes = xg_argument_shapes(&scratch, module->entry);
  bool matches = shapes.count == arguments->list.count;
  for (int i = 0; matches && i < shapes.count; i++)
    matches = xg_shape_equal(shapes.items[i], arguments->list.items[i].shape);
  xg_arena_release(&scratch);
  return matches ? XG_OK : xg_invalid("the arrays are not the module's arguments");
}

xg_status xg_arrays_evaluate(xg_source *source, const xg_arrays *arguments,
                             xg_arrays **out_results) {
  XG_REQUIRE(arguments);
  const xg_module *module = NULL;
  XG_TRY(xg_source_module(source, &module));
  xg_arrays *results = xg_allocate_handle(sizeof *results);
  xg_status status = xg_arrays_check_arguments(arguments, module);
  if (!status)
    status = xg_evaluate(&results->arena, module->entry, arguments->list.items, &results->list);
  return xg_arrays_finish(results, status, out_results);
}

static xg_status download(xg_arrays *arrays, const xg_buffer *buffer, xg_stream stream) {
  XG_REQUIRE(buffer);
  xg_literal array;
  XG_TRY(check_host_memory("results", (double)arrays->arena.total_bytes + (double)buffer->bytes));
  XG_TRY(xg_literal_allocate(&arrays->arena, &buffer->shape, &array));
  XG_PUSH(&arrays->arena, &arrays->list, array);
  return xg_buffer_read(buffer, array.data, (size_t)buffer->bytes, stream);
}

xg_status xg_arrays_download(xg_buffer *const *buffers, int count, xg_stream stream,
                             xg_arrays **out_arrays) {
  if (count) XG_REQUIRE(buffers);
  xg_arrays *arrays = xg_allocate_handle(sizeof *arrays);
  xg_status status = XG_OK;
  for (int i = 0; i < count && !status; i++) status = download(arrays, buffers[i], stream);
  return xg_arrays_finish(arrays, status, out_arrays);
}

xg_status xg_arrays_write(const xg_arrays *arrays, const char *path) {
  XG_REQUIRE(arrays);
  XG_REQUIRE(path);
  const char *extension = strrchr(path, '.');
  if (!extension || strcmp(extension, ".npy") != 0)
    return xg_write_npz(path, arrays->list.count, arrays->list.items);
  if (arrays->list.count == 1) return xg_write_npy(path, arrays->list.items[0]);
  return xg_invalid("%s: an .npy file holds one array, but there are %d; use .npz", path,
                    arrays->list.count);
}

char *xg_arrays_summarize(const xg_arrays *arrays) {
  xg_text text = {0};
  for (int i = 0; i < xg_arrays_count(arrays); i++) {
    xg_text_printf(&text, "result %d: ", i);
    xg_literal_summarize(&text, &arrays->list.items[i]);
    xg_text_append(&text, "\n");
  }
  return xg_hand_over_text(&text);
}
