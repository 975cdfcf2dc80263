#include "core/files/arrays.h"

#include "core/files/formats.h"
#include "core/literal/comparison.h"

// People save notes and settings beside their arrays. Those stop nothing until they are asked for.
static xg_status read_member(xg_arena *arena, const xg_zip_member *member,
                             xg_stored_array *out_array) {
  static const char suffix[] = ".npy";
  const char *name = member->name, *dot = strrchr(name, '.');
  bool is_npy = dot && strcmp(dot, suffix) == 0;
  size_t length = is_npy ? (size_t)(dot - name) : strlen(name);
  *out_array = (xg_stored_array){.name = xg_arena_printf(arena, "%.*s", (int)length, name)};
  xg_status status =
      xg_status_annotate(xg_npy_read(arena, member->parts[0], out_array), "%.100s", name);
  if (!status || (is_npy && xg_status_cause(status) != XG_CAUSE_UNSUPPORTED)) return status;
  out_array->obstacle = xg_arena_printf(arena, "%s", xg_status_message(status));
  xg_status_free(status);
  return XG_OK;
}

static xg_status read_npz(xg_arena *arena, xg_bytes archive, xg_stored_array_vector *out_arrays) {
  xg_zip_member_vector members = {0};
  XG_TRY(xg_zip_read(arena, archive, &members));
  xg_stored_array_vector others = {0};
  for (int i = 0; i < members.count; i++) {
    xg_stored_array array;
    XG_TRY(read_member(arena, &members.items[i], &array));
    xg_stored_array_vector *destination = array.obstacle ? &others : out_arrays;
    XG_PUSH(arena, destination, array);
  }
  if (others.count && others.count == members.count)
    return xg_unsupported("%s", others.items[0].obstacle);
  for (int i = 0; i < others.count; i++) XG_PUSH(arena, out_arrays, others.items[i]);
  return XG_OK;
}

// The names must be one stem with the numbers from zero, each once. Entries with obstacles stay
// last.
void xg_order_by_number(xg_arena *arena, const xg_stored_array_vector *all, int first) {
  int count = all->count - first;
  while (count > 0 && all->items[first + count - 1].obstacle) count--;
  if (count == 0) return;
  xg_stored_array *arrays = all->items + first;
  xg_stored_array *ordered = XG_NEW_ARRAY(arena, xg_stored_array, count);
  size_t stem = strcspn(arrays[0].name, "0123456789");
  for (int i = 0; i < count; i++) {
    if (strncmp(arrays[i].name, arrays[0].name, stem) != 0 || !arrays[i].name[stem]) return;
    char *end = NULL;
    long number = strtol(arrays[i].name + stem, &end, 10);
    if (*end || number < 0 || number >= count || ordered[number].name) return;
    ordered[number] = arrays[i];
    ordered[number].is_numbered = true;
  }
  memcpy(arrays, ordered, sizeof *arrays * (size_t)count);
}

xg_status xg_read_arrays(xg_arena *arena, const void *contents, size_t size,
                         xg_stored_array_vector *out_arrays) {
  xg_bytes bytes = {contents, size};
  int first = out_arrays->count;
  if (xg_bytes_start_with(bytes, XG_NPY_MAGIC)) {
    xg_stored_array array = {.name = ""};
    XG_TRY(xg_npy_read(arena, bytes, &array));
    XG_PUSH(arena, out_arrays, array);
  } else if (xg_is_safetensors(bytes)) {
    XG_TRY(xg_safetensors_read(arena, bytes, out_arrays));
  } else if (xg_bytes_start_with(bytes, "PK")) {
    XG_TRY(read_npz(arena, bytes, out_arrays));
  } else {
    return xg_invalid(size ? "this is not a .npy, .npz or .safetensors file" : "the file is empty");
  }
  xg_order_by_number(arena, out_arrays, first);
  return XG_OK;
}

static bool has_shape(const xg_stored_array *array, const xg_shape *expected) {
  const xg_shape *stored = array->literal.shape;
  if (expected->type == XG_TOKEN) return xg_element_count(stored) == 0;
  if (!array->is_raw) return xg_shape_equal(stored, expected);
  return !xg_numpy_has_type(expected->type) && xg_same_dimensions(stored, expected) &&
         xg_type_bytes(stored->type) == xg_type_bytes(expected->type);
}

static bool can_narrow(const xg_shape *stored, const xg_shape *expected) {
  xg_type from = stored->type, to = expected->type;
  bool are_alike = xg_is_integer(from) ? xg_is_integer(to)
                                       : xg_types[from].type_class == xg_types[to].type_class;
  return are_alike && xg_type_bits(xg_component_type(from)) == 64 &&
         xg_type_bits(xg_component_type(to)) == 32 && xg_same_dimensions(stored, expected);
}

static xg_status narrow(const xg_literal *wide, const xg_literal *result) {
  xg_type from = wide->shape->type, to = result->shape->type;
  for (int64_t i = 0, count = xg_element_count(wide->shape); i < count; i++) {
    xg_element value = xg_element_load(wide, i), narrowed = xg_element_convert(from, to, value);
    bool fits =
        xg_is_integer(from)
            ? narrowed.integer == value.integer && (xg_is_signed(from) || value.integer >= 0)
            : xg_finiteness_of(to, narrowed) == xg_finiteness_of(from, value);
    if (!fits) {
      xg_text text = {0};
      xg_describe_element(&text, wide, i);
      xg_status failure = xg_invalid("%s, which does not fit %s", text.data, xg_type_name(to));
      xg_text_release(&text);
      return failure;
    }
    xg_element_store(result, i, narrowed);
  }
  return XG_OK;
}

xg_status xg_stored_array_as(xg_arena *arena, const xg_stored_array *array,
                             const xg_shape *expected, xg_literal *out_literal) {
  if (array->obstacle) return xg_unsupported("%s", array->obstacle);
  if (has_shape(array, expected)) {
    *out_literal = (xg_literal){expected, array->literal.data};
    return XG_OK;
  }
  if (can_narrow(array->literal.shape, expected)) {
    XG_TRY(xg_literal_allocate(arena, expected, out_literal));
    return narrow(&array->literal, out_literal);
  }
  xg_arena scratch = {0};
  const char *found = xg_shape_string(&scratch, array->literal.shape);
  if (array->is_raw)
    found = xg_arena_printf(&scratch, "V%d%s (raw items)",
                            xg_type_bytes(array->literal.shape->type), strchr(found, '['));
  xg_status mismatch = xg_invalid(
      "expected %s, but the file has %s",
      xg_shape_string(&scratch, xg_shape_with_type(&scratch, expected, expected->type)), found);
  xg_arena_release(&scratch);
  return mismatch;
}

static xg_zip_member as_member(xg_arena *arena, int number, xg_literal array) {
  return (xg_zip_member){
      xg_arena_printf(arena, "arr_%d.npy", number),
      {xg_npy_header(arena, array.shape), {array.data, (size_t)xg_shape_bytes(array.shape)}}};
}

xg_status xg_write_npy(const char *path, xg_literal array) {
  xg_output_file *file = NULL;
  XG_TRY(xg_output_file_open(path, &file));
  xg_arena scratch = {0};
  xg_zip_member member = as_member(&scratch, 0, array);
  for (int i = 0; i < XG_LENGTH(member.parts); i++)
    xg_output_file_write(file, member.parts[i].data, member.parts[i].size);
  xg_arena_release(&scratch);
  return xg_output_file_commit(file);
}

xg_status xg_write_npz(const char *path, int count, const xg_literal *arrays) {
  xg_output_file *file = NULL;
  XG_TRY(xg_output_file_open(path, &file));
  xg_arena scratch = {0};
  xg_zip_member_vector members = {0};
  for (int i = 0; i < count; i++) XG_PUSH(&scratch, &members, as_member(&scratch, i, arrays[i]));
  xg_zip_write(file, members);
  xg_arena_release(&scratch);
  return xg_output_file_commit(file);
}
