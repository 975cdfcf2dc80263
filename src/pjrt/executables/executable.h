// Executables. PJRT has two kinds of handle: one to describe a program, and one to run it on the
// devices that its options assign.
#ifndef XG_PJRT_EXECUTABLES_EXECUTABLE_H
#define XG_PJRT_EXECUTABLES_EXECUTABLE_H

#include "pjrt/buffers/buffer.h"
#include "pjrt/executables/settings.h"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"

// The arguments or the results, in the forms that PJRT asks for. Each array has `count` items.
typedef struct {
  int count;
  xg_array_info *infos;
  PJRT_Buffer_Type *element_types;
  size_t *ranks;
  int64_t *dimensions;  // Of all, one after another.
  PJRT_Layouts_MemoryLayout **layouts;
  const char **memory_kinds;
  size_t *memory_kind_sizes;
  char **shardings;  // Each an OpSharding.
  size_t *sharding_sizes;
} pjrt_signature;

struct PJRT_Executable {
  atomic_int references;
  PJRT_Client *client;
  pjrt_resident resident;
  pjrt_settings settings;
  xg_executable_info info;
  pjrt_signature arguments, results;
  char fingerprint[17];
  PJRT_NamedValue costs[4];
  pthread_mutex_t lock;  // Guards what follows.
  pjrt_message optimized_program;
};

struct PJRT_LoadedExecutable {
  PJRT_Executable *executable;
  atomic_bool is_deleted;
  PJRT_Device **devices;  // This process's, in the order of the assignment.
  PJRT_LogicalDeviceIds *places;
  int device_count;
};

// The caller frees the result's `disabled_passes`.
PJRT_Error *pjrt_compiler_options(PJRT_Client *client, const pjrt_settings *settings,
                                  xg_compile_options *out_options);

// Fills in what describes `resident.executable`.
PJRT_Error *pjrt_describe_executable(PJRT_Executable *executable);
void pjrt_release_description(PJRT_Executable *executable);

void pjrt_bind_executables(PJRT_Api *api);
void pjrt_bind_descriptions(PJRT_Api *api);
void pjrt_bind_optimized_program(PJRT_Api *api);
void pjrt_bind_execution(PJRT_Api *api);

PJRT_Layouts_MemoryLayout *pjrt_row_major_layout(int rank);
PJRT_Extension_Base *pjrt_layouts_extension(void);
PJRT_Error *pjrt_serialize_sharding(const char *sharding, pjrt_message *out_message);
PJRT_Extension_Base *pjrt_shardings_extension(void);

#endif
