// PJRT's extension for layouts. Ours are all row-major, but without the extension the framework
// would ask for every executable's optimized program to learn that.
#include <stdio.h>

#include "pjrt/executables/executable.h"

struct PJRT_Layouts_MemoryLayout {
  char text[PJRT_MAX_RANK * 3 + 3];  // As HLO spells it: "{1,0}".
};

static PJRT_Layouts_MemoryLayout layouts[PJRT_MAX_RANK + 1];

static void spell_layouts(void) {
  for (int rank = 0; rank <= PJRT_MAX_RANK; rank++) {
    char *end = stpcpy(layouts[rank].text, "{");
    for (int i = rank - 1; i >= 0; i--) end += sprintf(end, i ? "%d," : "%d", i);
    *end = '}';
  }
}

PJRT_Layouts_MemoryLayout *pjrt_row_major_layout(int rank) { return &layouts[rank]; }

static PJRT_Error *find_layout(size_t rank, PJRT_Layouts_MemoryLayout **out_layout) {
  if (rank > PJRT_MAX_RANK)
    return pjrt_unimplemented("an array has rank %zu, and the limit is %d", rank, PJRT_MAX_RANK);
  *out_layout = &layouts[rank];
  return NULL;
}

static PJRT_Error *get_default(PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args *args) {
  return find_layout(args->num_dims, &args->layout);
}

static PJRT_Error *get_topology_default(PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args *args) {
  return find_layout(args->num_dims, &args->layout);
}

static void keep_text(PJRT_Layouts_SerializedLayout *text) { (void)text; }

PJRT_GETTER(keep_layout, PJRT_Layouts_MemoryLayout_Destroy_Args, (void)args)
PJRT_GETTER(serialize, PJRT_Layouts_MemoryLayout_Serialize_Args,
            PJRT_SET_STRING(args->serialized_bytes, args->layout->text),
            args->serialized_layout = NULL, args->serialized_layout_deleter = keep_text)
PJRT_GETTER(get_of_buffer, PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args,
            args->layout = &layouts[args->buffer->type.rank])
PJRT_GETTER(get_of_results, PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args,
            args->layouts = args->executable->results.layouts,
            args->num_outputs = (size_t)args->executable->results.count)
PJRT_GETTER(get_of_arguments, PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args,
            args->layouts = args->executable->arguments.layouts,
            args->num_parameters = (size_t)args->executable->arguments.count)

PJRT_Extension_Base *pjrt_layouts_extension(void) {
  static PJRT_Layouts_Extension extension = {
      .base = {.struct_size = sizeof extension, .type = PJRT_Extension_Type_Layouts},
      .PJRT_Layouts_MemoryLayout_Destroy = keep_layout,
      .PJRT_Layouts_MemoryLayout_Serialize = serialize,
      .PJRT_Layouts_PJRT_Client_GetDefaultLayout = get_default,
      .PJRT_Layouts_PJRT_Buffer_MemoryLayout = get_of_buffer,
      .PJRT_Layouts_PJRT_Topology_GetDefaultLayout = get_topology_default,
      .PJRT_Layouts_PJRT_Executable_GetOutputLayouts = get_of_results,
      .PJRT_Layouts_PJRT_Executable_GetParameterLayouts = get_of_arguments};
  spell_layouts();
  return &extension.base;
}
