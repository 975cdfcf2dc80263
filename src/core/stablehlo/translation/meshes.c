// Shardy's meshes as XLA's arrays of devices.
//
// A mesh numbers its devices in a mixed radix, with one digit for each axis. A sharding names whole
// axes or parts of them in some order, and that order of digits is a transposed iota.
#include "core/stablehlo/translation/translator.h"

enum { MAX_AXES = 64, MAX_DIGITS = 20 };  // A digit has two values at least: see XG_MAX_DEVICES.

typedef struct {
  int64_t size, stride;
} digit;

typedef struct {
  xg_translator *translator;
  const xg_mlir_attribute *axes;
  xg_list device_ids;  // Empty if they count up from zero.
  int64_t device_count;
  bool skips_manual_axes;
  int digit_count;
  digit digits[2 * MAX_DIGITS + 1];  // Those named so far, and room for the gaps between them.
} arrangement;

static void refuse(const arrangement *mesh, const char *problem) {
  xg_translation_fail(mesh->translator, xg_invalid("%s", problem));
}

static int64_t size_of(const xg_mlir_attribute *axis) {
  return xg_mlir_integer_or(xg_mlir_find(axis, "size"), 0);
}

static const char *name_of(const xg_mlir_attribute *axis) {
  return xg_mlir_string_of(xg_mlir_find(axis, "name"));
}

// A mesh is given in place, or by name.
static arrangement open_mesh(xg_translator *translator, const xg_mlir_attribute *mesh) {
  const xg_symbol *symbol =
      xg_mlir_is(mesh, XG_MLIR_DICTIONARY) ? NULL : xg_find_symbol(translator, mesh);
  if (symbol) mesh = xg_mlir_find(&symbol->definition->attributes, "mesh");
  arrangement opened = {.translator = translator,
                        .axes = xg_mlir_find(mesh, "axes"),
                        .device_ids = xg_list_of(translator, xg_mlir_find(mesh, "device_ids")),
                        .device_count = 1};
  for (int i = 0; i < xg_mlir_count(opened.axes) && !translator->error; i++) {
    int64_t size = size_of(xg_mlir_item(opened.axes, i));
    if (i == MAX_AXES || size < 1 || size > XG_MAX_DEVICES / opened.device_count)
      refuse(&opened, "a mesh needs from 1 to 2^20 devices, on at most 64 axes");
    else
      opened.device_count *= size;
  }
  bool are_devices = !opened.device_ids.count || opened.device_ids.count == opened.device_count;
  for (int i = 0; i < opened.device_ids.count; i++)
    are_devices &= opened.device_ids.items[i] >= 0 && opened.device_ids.items[i] < XG_MAX_DEVICES;
  if (!are_devices) refuse(&opened, "a mesh's device_ids do not suit its axes");
  return opened;
}

static bool is_manual(const xg_translator *translator, const char *name) {
  for (int i = 0; i < translator->manual_axes.count; i++)
    if (strcmp(translator->manual_axes.items[i], name) == 0) return true;
  return false;
}

// Returns the size. "x":(2)4 is the digit of size 4 in "x" that comes after one of size 2.
static int64_t add_axis(arrangement *mesh, const char *name, const xg_mlir_attribute *part) {
  int64_t above = 1;
  for (int i = 0; i < xg_mlir_count(mesh->axes) && !mesh->translator->error; i++) {
    const xg_mlir_attribute *axis = xg_mlir_item(mesh->axes, i);
    if (strcmp(name_of(axis), name) != 0) {
      above *= size_of(axis);
      continue;
    }
    int64_t before = part ? xg_mlir_integer_or(xg_mlir_find(part, "pre_size"), 0) : 1;
    int64_t size = size_of(part ? part : axis);
    if (before < 1 || size < 1 || size_of(axis) % before || size_of(axis) / before % size ||
        (size > 1 && mesh->digit_count == MAX_DIGITS))
      break;
    if (size > 1)
      mesh->digits[mesh->digit_count++] = (digit){size, mesh->device_count / above / before / size};
    return size;
  }
  xg_translation_fail(mesh->translator,
                      xg_invalid("the mesh has no axis \"%.100s\", or no such part of it", name));
  return 1;
}

static int64_t add_axes(arrangement *mesh, const xg_mlir_attribute *references) {
  int64_t product = 1;
  for (int i = 0; i < xg_mlir_count(references) && product <= mesh->device_count; i++) {
    const xg_mlir_attribute *reference = xg_mlir_item(references, i);
    if (!mesh->skips_manual_axes || !is_manual(mesh->translator, name_of(reference)))
      product *= add_axis(mesh, name_of(reference), xg_mlir_find(reference, "sub_axis_info"));
  }
  return product;
}

static int64_t add_manual_axes(arrangement *mesh) {
  int64_t product = 1;
  for (int i = 0; i < xg_mlir_count(mesh->axes) && product <= mesh->device_count; i++) {
    const char *name = name_of(xg_mlir_item(mesh->axes, i));
    if (is_manual(mesh->translator, name)) product *= add_axis(mesh, name, NULL);
  }
  return product;
}

// Adds the digits that have not been named, major first, and returns their product.
static int64_t add_remaining(arrangement *mesh) {
  int named_count = mesh->digit_count;
  int64_t product = 1, span = mesh->device_count;
  for (uint32_t passed = 0; !mesh->translator->error;) {
    int next = -1;
    for (int i = 0; i < named_count; i++)
      if (!(passed >> i & 1) && (next < 0 || mesh->digits[i].stride > mesh->digits[next].stride))
        next = i;
    int64_t top = next < 0 ? 1 : mesh->digits[next].stride * mesh->digits[next].size;
    if (span % top != 0) refuse(mesh, "an axis of the mesh is used twice");
    if (span > top) mesh->digits[mesh->digit_count++] = (digit){span / top, top};
    product *= span / top;
    if (next < 0) break;
    span = mesh->digits[next].stride;
    passed |= 1U << next;
  }
  return product;
}

// The devices in the order of the digits, starting from digit `first` and going round.
static xg_device_array arrange(const arrangement *mesh, xg_list sizes, int first) {
  xg_arena *arena = mesh->translator->arena;
  int count = mesh->digit_count;
  int64_t reshape[XG_LENGTH(mesh->digits)] = {0}, transpose[XG_LENGTH(mesh->digits)] = {0};
  for (int i = 0; i < count; i++) {
    digit next = mesh->digits[(first + i) % count];
    for (int k = 0; k < count; k++) transpose[i] += mesh->digits[k].stride > next.stride;
    reshape[transpose[i]] = next.size;
  }
  xg_device_array iota =
      xg_iota_devices(arena, sizes, (xg_list){count, reshape}, (xg_list){count, transpose});
  if (mesh->device_ids.count == 0) return iota;
  int64_t *devices = XG_NEW_ARRAY(arena, int64_t, mesh->device_count);
  for (int64_t i = 0; i < mesh->device_count; i++)
    devices[i] = mesh->device_ids.items[xg_device_at(&iota, i)];
  return xg_listed_devices(arena, sizes, (xg_list){(int)mesh->device_count, devices});
}

const xg_device_array *xg_groups_on_mesh(xg_translator *translator,
                                         const xg_mlir_attribute *groups) {
  arrangement mesh = open_mesh(translator, xg_mlir_find(groups, "mesh"));
  int64_t size = add_axes(&mesh, xg_mlir_find(groups, "axes"));
  int named_count = mesh.digit_count;
  int64_t count = add_remaining(&mesh);
  if (translator->error) return NULL;
  xg_device_array array = arrange(&mesh, XG_LIST(count, size), named_count);
  return xg_arena_copy(translator->arena, &array, sizeof array);
}

static const xg_sharding *tile(arrangement *mesh, const xg_mlir_attribute *sharding) {
  static const xg_sharding_kind kinds[] = {XG_SHARDING_MANUAL, XG_SHARDING_UNREDUCED,
                                           XG_SHARDING_REPLICATED};
  const xg_mlir_attribute *dimensions = xg_mlir_find(sharding, "dimensions");
  int64_t sizes[XG_MAX_RANK + XG_LENGTH(kinds)], subgroups[XG_LENGTH(kinds)];
  int rank = (int)xg_min(xg_mlir_count(dimensions), XG_MAX_RANK), subgroup_count = 0;
  for (int i = 0; i < rank; i++)
    sizes[i] = add_axes(mesh, xg_mlir_find(xg_mlir_item(dimensions, i), "axes"));
  int64_t manual = mesh->skips_manual_axes ? add_manual_axes(mesh) : 1;
  int64_t unreduced = add_axes(mesh, xg_mlir_find(sharding, "unreduced"));
  const int64_t subgroup_sizes[] = {manual, unreduced, add_remaining(mesh)};
  if (mesh->translator->error) return NULL;
  if (mesh->device_count == 1) return xg_plain_sharding(XG_SHARDING_REPLICATED);
  for (int i = 0; i < XG_LENGTH(kinds); i++) {
    if (subgroup_sizes[i] == mesh->device_count) return xg_plain_sharding(kinds[i]);
    if (subgroup_sizes[i] == 1) continue;
    sizes[rank + subgroup_count] = subgroup_sizes[i];
    subgroups[subgroup_count++] = kinds[i];
  }
  xg_arena *arena = mesh->translator->arena;
  xg_sharding *tiled = XG_NEW(arena, xg_sharding);
  tiled->kind = XG_SHARDING_TILED;
  tiled->tiles = arrange(mesh, (xg_list){rank + subgroup_count, sizes}, 0);
  tiled->subgroups = xg_list_copy(arena, (xg_list){subgroup_count, subgroups});
  return tiled;
}

// The first mesh that has named axes is the one that results are to be described in.
static void remember_axes(const arrangement *mesh) {
  xg_distribution *distribution = mesh->translator->module->distribution;
  if (!distribution || distribution->mesh.count ||
      mesh->device_count != distribution->partition_count)
    return;
  int count = xg_mlir_count(mesh->axes);
  int64_t *sizes = XG_NEW_ARRAY(mesh->translator->arena, int64_t, count);
  for (int i = 0; i < count; i++) sizes[i] = size_of(xg_mlir_item(mesh->axes, i));
  distribution->mesh = (xg_list){count, sizes};
}

// A mesh of one device and no axes is maximal.
const xg_sharding *xg_sharding_on_mesh(xg_translator *translator, const xg_mlir_attribute *sharding,
                                       bool shows_manual_axes) {
  arrangement mesh = open_mesh(translator, xg_mlir_find(sharding, "mesh"));
  remember_axes(&mesh);
  mesh.skips_manual_axes = shows_manual_axes;
  if (xg_mlir_integer_or(xg_mlir_find(sharding, "reduction"), 0) != 0)
    xg_translation_fail(translator, xg_unsupported("only sums may be left unreduced"));
  if (xg_mlir_count(mesh.axes) > 0 || mesh.device_ids.count == 0) return tile(&mesh, sharding);
  xg_sharding *maximal = XG_NEW(translator->arena, xg_sharding);
  *maximal = (xg_sharding){.kind = XG_SHARDING_MAXIMAL, .device = mesh.device_ids.items[0]};
  return maximal;
}
