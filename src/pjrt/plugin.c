// The PJRT plugin: a client of the library's public API, behind the table that frameworks load.
#include "pjrt/plugin.h"

#include "pjrt/executables/executable.h"
#include "pjrt/ffi/ffi.h"

static PJRT_Error *refuse(void *args) {
  (void)args;
  return pjrt_unimplemented(PJRT_PLATFORM " does not implement this function of PJRT");
}

// A framework calls through the table without looking, so no entry may be NULL.
static void refuse_everything(PJRT_Api *api) {
  PJRT_Error *(*const refusal)(void *args) = refuse;
  for (size_t offset = offsetof(PJRT_Api, PJRT_Error_Destroy); offset < PJRT_Api_STRUCT_SIZE;
       offset += sizeof refusal)
    memcpy((char *)api + offset, &refusal, sizeof refusal);
}

static PJRT_NamedValue attributes[2];

// A framework writes the newest StableHLO that both sides know.
static void state_attributes(void) {
  static const int64_t newest[] = {1, 25, 0}, oldest[] = {1, 0, 0};
  attributes[0] = PJRT_NAMED("stablehlo_current_version", kInt64List, .int64_array_value = newest,
                             .value_size = PJRT_LENGTH(newest));
  attributes[1] = PJRT_NAMED("stablehlo_minimum_version", kInt64List, .int64_array_value = oldest,
                             .value_size = PJRT_LENGTH(oldest));
}

PJRT_GETTER(initialize, PJRT_Plugin_Initialize_Args, (void)args)
PJRT_GETTER(get_attributes, PJRT_Plugin_Attributes_Args, args->attributes = attributes,
            args->num_attributes = PJRT_LENGTH(attributes))

static PJRT_Api table = {.struct_size = PJRT_Api_STRUCT_SIZE,
                         .pjrt_api_version = {.struct_size = PJRT_Api_Version_STRUCT_SIZE,
                                              .major_version = PJRT_API_MAJOR,
                                              .minor_version = PJRT_API_MINOR}};

static void extend(PJRT_Extension_Base *extension) {
  extension->next = table.extension_start;
  table.extension_start = extension;
}

static void fill_table(void) {
  refuse_everything(&table);
  state_attributes();
  table.PJRT_Plugin_Initialize = initialize;
  table.PJRT_Plugin_Attributes = get_attributes;
  pjrt_bind_errors(&table);
  pjrt_bind_events(&table);
  pjrt_bind_client(&table);
  pjrt_bind_devices(&table);
  pjrt_bind_topology(&table);
  pjrt_bind_buffers(&table);
  pjrt_bind_transfers(&table);
  pjrt_bind_executables(&table);
  pjrt_bind_descriptions(&table);
  pjrt_bind_optimized_program(&table);
  pjrt_bind_execution(&table);
  extend(pjrt_bind_sharing(&table));
  extend(pjrt_bind_ffi(&table));
  extend(pjrt_layouts_extension());
  extend(pjrt_shardings_extension());
}

const PJRT_Api *GetPjrtApi(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_table);
  return &table;
}
