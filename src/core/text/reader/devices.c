// Shardings, and the groups and pairs of collectives. What depends on the module's number of
// devices, or on a shape, is left to the verifier.
#include "core/text/devices.h"

#include "core/text/reader/reader.h"

typedef XG_VECTOR(int64_t) number_vector;

#define REJECT(scanner, where, ...) xg_scan_reject(scanner, where, xg_invalid(__VA_ARGS__))

static int64_t scan_number(xg_scanner *scanner) {
  const char *where = scanner->at;
  uint64_t number = xg_scan_magnitude(scanner);
  if (number <= XG_MAX_DEVICES) return (int64_t)number;
  xg_scan_reject(scanner, where, xg_unsupported("this exceeds the limit of 2^20 devices"));
  return 1;
}

static xg_list scan_numbers(xg_scanner *scanner, xg_arena *arena) {
  number_vector numbers = {0};
  do XG_PUSH(arena, &numbers, scan_number(scanner));
  while (xg_scan_accept(scanner, ','));
  return (xg_list){numbers.count, numbers.items};
}

static xg_list scan_enclosed(xg_scanner *scanner, xg_arena *arena, const char brackets[2]) {
  xg_scan_expect(scanner, brackets[0]);
  xg_list numbers = scan_numbers(scanner, arena);
  xg_scan_expect(scanner, brackets[1]);
  return numbers;
}

// Their product, or 0 if that is no possible number of devices.
static int64_t count_devices(xg_list sizes) {
  int64_t count = 1;
  for (int i = 0; i < sizes.count; i++) {
    count *= sizes.items[i];
    if (count > XG_MAX_DEVICES) return 0;
  }
  return count;
}

static bool is_permutation(xg_list order, int count) {
  for (int i = 0; i < count; i++)
    if (!xg_list_contains(order, i)) return false;
  return order.count == count;
}

// [2,4]T(1,0)
static xg_device_array scan_iota(xg_scanner *scanner, xg_arena *arena, xg_list sizes) {
  const char *where = scanner->at;
  xg_list reshape = scan_enclosed(scanner, arena, "[]"), transpose = XG_EMPTY_LIST;
  if (xg_scan_accept(scanner, 'T')) transpose = scan_enclosed(scanner, arena, "()");
  if (reshape.count > 2 * XG_MAX_RANK || count_devices(sizes) == 0 ||
      count_devices(sizes) != count_devices(reshape))
    REJECT(scanner, where, "these sizes must hold as many devices as the ones before them");
  else if (transpose.count && !is_permutation(transpose, reshape.count))
    REJECT(scanner, where, "the transposition must name each dimension once");
  return scanner->error ? (xg_device_array){0} : xg_iota_devices(arena, sizes, reshape, transpose);
}

static xg_device_array list_devices(xg_scanner *scanner, xg_arena *arena, const char *where,
                                    xg_list sizes, xg_list devices) {
  if (count_devices(sizes) != devices.count)
    REJECT(scanner, where, "the %d devices that are listed do not fill the sizes", devices.count);
  return scanner->error ? (xg_device_array){0} : xg_listed_devices(arena, sizes, devices);
}

// [2,2]<=[4], or [2,2]0,1,2,3
static xg_device_array scan_device_array(xg_scanner *scanner, xg_arena *arena) {
  const char *where = scanner->at;
  xg_list sizes = scan_enclosed(scanner, arena, "[]");
  if (xg_scan_accept_text(scanner, "<=")) return scan_iota(scanner, arena, sizes);
  return list_devices(scanner, arena, where, sizes, scan_numbers(scanner, arena));
}

// ---- Shardings

static xg_list scan_subgroups(xg_scanner *scanner, xg_arena *arena) {
  number_vector kinds = {0};
  xg_scan_expect(scanner, '=');
  xg_scan_expect(scanner, '{');
  XG_SCAN_ITEMS(scanner, count, '}') {
    xg_span word = xg_scan_word(scanner, "the kind of a subgroup");
    int kind = xg_span_find(word, xg_sharding_words);
    if (kind < 0 || kind > XG_SHARDING_UNREDUCED)
      REJECT(scanner, word.start, "a subgroup is replicated, manual or unreduced");
    XG_PUSH(arena, &kinds, kind);
  }
  return (xg_list){kinds.count, kinds.items};
}

static void scan_sharding_field(xg_scanner *scanner, xg_arena *arena, xg_sharding *sharding) {
  xg_span word = xg_scan_word(scanner, "a kind of sharding");
  int kind = xg_span_find(word, xg_sharding_words);
  if (kind >= 0) sharding->kind = (xg_sharding_kind)kind;
  if (kind == XG_SHARDING_TILED) {
    xg_scan_expect(scanner, '=');
    sharding->tiles = scan_device_array(scanner, arena);
  } else if (xg_span_is(word, "device")) {
    xg_scan_expect(scanner, '=');
    sharding->device = xg_scan_integer(scanner);
  } else if (xg_span_is(word, "last_tile_dim_replicate")) {
    sharding->subgroups = xg_list_copy(arena, XG_LIST(XG_SHARDING_REPLICATED));
  } else if (xg_span_is(word, "last_tile_dims")) {
    sharding->subgroups = scan_subgroups(scanner, arena);
  } else if (xg_span_is(word, "shard_as") || xg_span_is(word, "shard_like")) {
    sharding->is_grouped = true;
    sharding->group = xg_scan_integer(scanner);
  } else if (xg_span_is(word, "metadata")) {
    xg_scan_expect(scanner, '=');
    xg_scan_value(scanner);
  } else if (kind < 0) {
    REJECT(scanner, word.start, "a sharding has no field '%.*s'", XG_SPAN_ARGUMENTS(word));
  }
}

// What follows the opening brace.
static const xg_sharding *scan_leaf_sharding(xg_scanner *scanner, xg_arena *arena) {
  xg_sharding *sharding = XG_NEW(arena, xg_sharding);
  sharding->kind = XG_SHARDING_UNKNOWN;
  do scan_sharding_field(scanner, arena, sharding);
  while (!scanner->error && !xg_scan_accept(scanner, '}'));
  return sharding;
}

static const xg_sharding *scan_sharding(xg_scanner *scanner, xg_arena *arena) {
  xg_scan_expect(scanner, '{');
  if (xg_scan_peek(scanner) != '{' && xg_scan_peek(scanner) != '}')
    return scan_leaf_sharding(scanner, arena);
  XG_VECTOR(const xg_sharding *) leaves = {0};
  XG_SCAN_ITEMS(scanner, count, '}') {
    xg_scan_expect(scanner, '{');
    XG_PUSH(arena, &leaves, scan_leaf_sharding(scanner, arena));
  }
  xg_sharding tuple = {
      .kind = XG_SHARDING_TUPLE, .leaf_count = leaves.count, .leaves = leaves.items};
  return xg_arena_copy(arena, &tuple, sizeof tuple);
}

xg_status xg_parse_sharding(xg_arena *arena, const char *text, const xg_sharding **out_sharding) {
  xg_scanner scanner = {.at = text, .end = text + strlen(text)};
  xg_scan_resume(&scanner, text);
  *out_sharding = scan_sharding(&scanner, arena);
  if (scanner.at < scanner.end) xg_scan_expected(&scanner, "the end of the sharding");
  return xg_status_annotate(scanner.error, "in the sharding '%.100s'", text);
}

// On one device a sharding means nothing, so there one that cannot be read is dropped.
const xg_sharding *xg_read_sharding(xg_reader *reader) {
  if (xg_count_devices(reader->module) > 1) return scan_sharding(reader->scanner, reader->arena);
  xg_span value = xg_scan_value(reader->scanner);
  xg_scanner inner = {.at = value.start, .end = value.start + value.length};
  const xg_sharding *sharding = scan_sharding(&inner, reader->arena);
  if (!inner.error) return sharding;
  xg_status_free(inner.error);
  return NULL;
}

// ---- Groups and pairs

// {{0,1},{2,3}}, flattened.
static xg_list read_rows(xg_reader *reader, int64_t *out_width) {
  xg_scanner *scanner = reader->scanner;
  number_vector numbers = {0};
  xg_scan_expect(scanner, '{');
  XG_SCAN_ITEMS(scanner, row, '}') {
    const char *where = scanner->at;
    int first = numbers.count;
    xg_scan_expect(scanner, '{');
    XG_SCAN_ITEMS(scanner, column, '}') { XG_PUSH(reader->arena, &numbers, scan_number(scanner)); }
    if (row == 0) *out_width = numbers.count;
    if (numbers.count - first != *out_width)
      XG_READ_UNSUPPORTED(reader, where, "groups of different sizes are not supported");
  }
  return (xg_list){numbers.count, numbers.items};
}

xg_list xg_read_pairs(xg_reader *reader) {
  const char *where = reader->scanner->at;
  int64_t width = 2;
  xg_list pairs = read_rows(reader, &width);
  if (width != 2) XG_READ_INVALID(reader, where, "each pair must be a source and a target");
  return pairs;
}

// Named axes, and the devices that they number.
typedef struct {
  XG_VECTOR(const char *) names;
  number_vector sizes;
  xg_device_array devices;
} named_mesh;

// ['x'=2,'y'=4], and perhaps `, device_ids=(...)`.
static named_mesh read_mesh(xg_reader *reader, xg_arena *scratch) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at;
  named_mesh mesh = {0};
  xg_scan_expect(scanner, '[');
  XG_SCAN_ITEMS(scanner, count, ']') {
    XG_PUSH(scratch, &mesh.names, xg_scan_string(scanner, scratch));
    xg_scan_expect(scanner, '=');
    XG_PUSH(scratch, &mesh.sizes, scan_number(scanner));
  }
  xg_list sizes = {mesh.sizes.count, mesh.sizes.items};
  if (count_devices(sizes) == 0) REJECT(scanner, where, "this mesh has no devices, or too many");
  if (scanner->error) return mesh;
  mesh.devices = xg_iota_devices(scratch, sizes, XG_LIST(count_devices(sizes)), XG_EMPTY_LIST);
  if (!xg_scan_accept(scanner, ',')) return mesh;
  if (!xg_scan_accept_text(scanner, "device_ids=(")) xg_scan_expected(scanner, "device_ids");
  mesh.devices = xg_scan_peek(scanner) == '['
                     ? scan_iota(scanner, scratch, sizes)
                     : list_devices(scanner, scratch, where, sizes, scan_numbers(scanner, scratch));
  xg_scan_expect(scanner, ')');
  return mesh;
}

// 'x', or its part 'x':(2)4, as the stride of the mesh's positions that it counts, and its size.
static void read_axis(xg_reader *reader, const named_mesh *mesh, int64_t *out_stride,
                      int64_t *out_size) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at, *name = xg_scan_string(scanner, &reader->scope->scratch);
  int64_t span = 1;
  int axis = mesh->names.count - 1;
  for (; axis >= 0 && strcmp(mesh->names.items[axis], name) != 0; axis--)
    span *= mesh->sizes.items[axis];
  int64_t whole = axis < 0 ? 1 : mesh->sizes.items[axis], before = 1;
  *out_size = whole;
  if (xg_scan_accept(scanner, ':')) {
    before = scan_enclosed(scanner, &reader->scope->scratch, "()").items[0];
    *out_size = scan_number(scanner);
  }
  if (axis < 0 || before * *out_size == 0 || whole % (before * *out_size) != 0)
    REJECT(scanner, where, "the mesh has no such axis");
  *out_stride = scanner->error ? 1 : span * whole / (before * *out_size);
}

// A mesh, and then {'x','y'}: a group's members differ along these axes alone.
static xg_device_array read_mesh_groups(xg_reader *reader, xg_arena *scratch) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at;
  named_mesh mesh = read_mesh(reader, scratch);
  int64_t total = xg_devices_in(&mesh.devices), size = 1, stride = 0, count = 0;
  int64_t *members = XG_NEW_ARRAY(scratch, int64_t, total);
  xg_scan_expect(scanner, '{');
  XG_SCAN_ITEMS(scanner, axis, '}') {
    read_axis(reader, &mesh, &stride, &count);
    if (!scanner->error && size * count > total) REJECT(scanner, where, "the axes overlap");
    if (scanner->error) break;
    size *= count;
    for (int64_t i = size - 1; i >= 0; i--) members[i] = members[i / count] + i % count * stride;
  }
  bool *is_taken = XG_NEW_ARRAY(scratch, bool, total);
  number_vector devices = {0};
  for (int64_t first = 0; first < total && !scanner->error; first++) {
    if (is_taken[first]) continue;
    for (int64_t i = 0; i < size && !scanner->error; i++) {
      int64_t position = first + members[i];
      if (position >= total || is_taken[position]) REJECT(scanner, where, "the axes overlap");
      if (scanner->error) break;
      is_taken[position] = true;
      XG_PUSH(scratch, &devices, xg_device_at(&mesh.devices, position));
    }
  }
  return list_devices(scanner, reader->arena, where, XG_LIST(total / size, size),
                      (xg_list){devices.count, devices.items});
}

const xg_device_array *xg_read_groups(xg_reader *reader) {
  xg_scanner *scanner = reader->scanner;
  const char *where = scanner->at;
  xg_device_array groups = {0};
  if (xg_scan_accept_word(scanner, "mesh")) {
    xg_arena scratch = {0};
    groups = read_mesh_groups(reader, &scratch);
    xg_arena_release(&scratch);
  } else if (xg_scan_peek(scanner) == '[') {
    groups = scan_device_array(scanner, reader->arena);
  } else {
    int64_t width = 0;
    xg_list devices = read_rows(reader, &width);
    if (width == 0) return NULL;
    groups =
        list_devices(scanner, reader->arena, where, XG_LIST(devices.count / width, width), devices);
  }
  if (groups.sizes.count != 2) REJECT(scanner, where, "groups have two sizes: how many, how large");
  return xg_arena_copy(reader->arena, &groups, sizeof groups);
}
