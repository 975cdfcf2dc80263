// PJRT's extension for shardings: the library spells one as HLO does, and PJRT takes an OpSharding.
//   {replicated}   {maximal device=1}   {devices=[2,2]0,2,1,3 last_tile_dim_replicate}
//   {devices=[2,1,2]<=[2,2]T(1,0) last_tile_dims={manual}}
#include <ctype.h>

#include "pjrt/executables/executable.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"

// Numbers of fields, from XLA's xla_data.proto.
enum {
  TYPE = 1,
  TILE_ASSIGNMENT_DIMENSIONS = 3,
  TILE_ASSIGNMENT_DEVICES = 4,
  REPLICATE_ON_LAST_TILE_DIM = 6,
  LAST_TILE_DIMS = 8,
  IOTA_RESHAPE_DIMS = 9,
  IOTA_TRANSPOSE_PERM = 10,
};

static bool accept(const char **text, const char *word) {
  if (strncmp(*text, word, strlen(word)) != 0) return false;
  *text += strlen(word);
  return true;
}

static bool copy_type(const char **text, pjrt_message *message, int field) {
  // By their number in OpSharding.Type.
  static const char *const words[] = {"replicated", "maximal", "tuple",    "devices",
                                      "manual",     "unknown", "unreduced"};
  for (int type = 0; type < PJRT_LENGTH(words); type++) {
    if (!accept(text, words[type])) continue;
    pjrt_write_integer(message, (uint64_t)field, (uint64_t)type);
    return true;
  }
  return false;
}

// Returns how many there were.
static int copy_integers(const char **text, pjrt_message *message, int field) {
  int count = 0;
  for (char *end = NULL; isdigit((unsigned char)**text); accept(text, ","), count++) {
    pjrt_write_integer(message, (uint64_t)field, strtoull(*text, &end, 10));
    *text = end;
  }
  return count;
}

static void copy_devices(const char **text, pjrt_message *message) {
  copy_integers(text, message, TILE_ASSIGNMENT_DIMENSIONS);
  accept(text, "]");
  if (!accept(text, "<=[")) {
    copy_integers(text, message, TILE_ASSIGNMENT_DEVICES);
    return;
  }
  int rank = copy_integers(text, message, IOTA_RESHAPE_DIMS);
  if (accept(text, "]T("))
    copy_integers(text, message, IOTA_TRANSPOSE_PERM);
  else
    for (int i = 0; i < rank; i++) pjrt_write_integer(message, IOTA_TRANSPOSE_PERM, (uint64_t)i);
  if (!accept(text, ")")) accept(text, "]");
}

PJRT_Error *pjrt_serialize_sharding(const char *sharding, pjrt_message *out_message) {
  const char *text = sharding;
  bool has_type = accept(&text, "{") && copy_type(&text, out_message, TYPE);
  if (accept(&text, "=[")) copy_devices(&text, out_message);
  if (accept(&text, " device=")) {
    pjrt_write_integer(out_message, TILE_ASSIGNMENT_DIMENSIONS, 1);
    copy_integers(&text, out_message, TILE_ASSIGNMENT_DEVICES);
  }
  if (accept(&text, " last_tile_dim_replicate"))
    pjrt_write_integer(out_message, REPLICATE_ON_LAST_TILE_DIM, true);
  if (accept(&text, " last_tile_dims={")) {
    while (copy_type(&text, out_message, LAST_TILE_DIMS)) accept(&text, ", ");
    accept(&text, "}");
  }
  if (has_type && strcmp(text, "}") == 0) return NULL;
  return pjrt_fail(PJRT_Error_Code_INTERNAL, "the sharding %s has no OpSharding", sharding);
}

// JAX takes an empty list for a mistake, and NULL for no answer.
static const char *const *list_of(const pjrt_signature *signature) {
  return signature->count ? (const char *const *)signature->shardings : NULL;
}

PJRT_GETTER(get_of_arguments, PJRT_Shardings_PJRT_Executable_ParameterShardings_Args,
            args->num_parameters = (size_t)args->executable->arguments.count,
            args->shardings = list_of(&args->executable->arguments),
            args->sharding_sizes = args->executable->arguments.sharding_sizes)
PJRT_GETTER(get_of_results, PJRT_Shardings_PJRT_Executable_OutputShardings_Args,
            args->num_outputs = (size_t)args->executable->results.count,
            args->shardings = list_of(&args->executable->results),
            args->sharding_sizes = args->executable->results.sharding_sizes)

PJRT_Extension_Base *pjrt_shardings_extension(void) {
  static PJRT_Shardings_Extension extension = {
      .base = {.struct_size = sizeof extension, .type = PJRT_Extension_Type_Shardings},
      .PJRT_Shardings_PJRT_Executable_ParameterShardings = get_of_arguments,
      .PJRT_Shardings_PJRT_Executable_OutputShardings = get_of_results};
  return &extension.base;
}
