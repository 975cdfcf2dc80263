#include "core/stablehlo/stablehlo.h"

#include "core/stablehlo/bytecode/bytecode.h"
#include "core/stablehlo/text/text.h"
#include "core/stablehlo/translation/translation.h"

// Little-endian, and zero outside the file.
static int64_t number_at(xg_span file, int64_t offset, size_t size) {
  uint32_t value = 0;
  if (offset >= 0 && (size_t)offset + size <= file.length)
    memcpy(&value, file.start + offset, size);
  return value;
}

// jax.export serializes a FlatBuffer, whose first word leads to its root table. A table begins with
// the distance back to its list of fields' offsets, and a field with the distance on to its vector.
static xg_span find_exported_module(xg_span file) {
  enum { MODULE_SLOT = 30 };  // Of `mlir_module_serialized` in that list.
  int64_t table = number_at(file, 0, 4), fields = table - (int32_t)number_at(file, table, 4);
  int64_t field = table + number_at(file, fields + MODULE_SLOT, 2);
  int64_t vector = field + number_at(file, field, 4), size = number_at(file, vector, 4);
  if (number_at(file, fields, 2) <= MODULE_SLOT || vector + 4 + size > (int64_t)file.length)
    return (xg_span){"", 0};
  return (xg_span){file.start + vector + 4, (size_t)size};
}

// Empty if the file has none.
static xg_span find_bytecode(xg_span file) {
  xg_span module = xg_is_mlir_bytecode(file) ? file : find_exported_module(file);
  return xg_is_mlir_bytecode(module) ? module : (xg_span){"", 0};
}

bool xg_is_stablehlo(const char *bytes, size_t size) {
  xg_span file = {bytes, size};
  return size > 0 && (find_bytecode(file).length > 0 || xg_is_mlir_text(file));
}

xg_status xg_module_read(xg_arena *arena, const char *bytes, size_t size, xg_parse_options options,
                         xg_module **out_module) {
  if (!xg_is_stablehlo(bytes, size))
    return xg_module_parse(arena, bytes, size, options, out_module);
  const char *name = options.file_name ? options.file_name : "<module>";
  if (size >= XG_MAX_TEXT_BYTES)
    return xg_unsupported("%s: the module exceeds the size limit of 2 GiB", name);
  xg_span file = {bytes, size}, bytecode = find_bytecode(file);
  xg_mlir_region top_level;
  if (bytecode.length > 0)
    XG_TRY(xg_status_annotate(xg_read_mlir_bytecode(arena, bytecode, &top_level), "%s", name));
  else
    XG_TRY(xg_read_mlir_text(arena, file, name, &top_level));
  return xg_status_annotate(xg_translate_stablehlo(arena, &top_level, out_module), "%s", name);
}
