#include "core/stablehlo/stablehlo.h"

#include "core/stablehlo/bytecode/bytecode.h"
#include "core/stablehlo/translation/translation.h"

bool xg_is_stablehlo(const char *bytes, size_t size) {
  return xg_is_mlir_bytecode((xg_span){bytes, size});
}

static xg_status read_bytecode(xg_arena *arena, xg_span bytes, xg_module **out_module) {
  xg_mlir_region top_level;
  XG_TRY(xg_read_mlir_bytecode(arena, bytes, &top_level));
  return xg_translate_stablehlo(arena, &top_level, out_module);
}

xg_status xg_module_read(xg_arena *arena, const char *bytes, size_t size, xg_parse_options options,
                         xg_module **out_module) {
  if (!xg_is_stablehlo(bytes, size))
    return xg_module_parse(arena, bytes, size, options, out_module);
  const char *file_name = options.file_name ? options.file_name : "<module>";
  if (size >= XG_MAX_TEXT_BYTES)
    return xg_unsupported("%s: the module exceeds the size limit of 2 GiB", file_name);
  return xg_status_annotate(read_bytecode(arena, (xg_span){bytes, size}, out_module), "%s",
                            file_name);
}
