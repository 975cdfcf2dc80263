// The optimized module, which JAX shows as `compiled.as_text()`. Few executables are asked for it,
// so it is not kept: the module is compiled again, as far as its plan.
#include "pjrt/executables/executable.h"
#include "pjrt/plugin.h"
#include "xla_gpu_tools.h"

// Numbers of fields, from XLA's hlo.proto and xla.proto.
enum { HLO_MODULE = 1, CONFIG = 2 };
enum { HOST_PROGRAM_SHAPE = 4 };
enum { ENTRY_COMPUTATION_LAYOUT = 1, REPLICA_COUNT = 4, NUM_PARTITIONS = 5 };

static xg_pjrt_hlo_parser *_Atomic hlo_parser;

void xg_pjrt_set_hlo_parser(xg_pjrt_hlo_parser *parser) { hlo_parser = parser; }

typedef struct {
  const pjrt_settings *settings;
  pjrt_message program;  // An HloModuleProtoWithConfig.
} conversion;

static void add_config(void *state, const char *module, size_t size) {
  conversion *converted = state;
  pjrt_span shape = pjrt_find_field((pjrt_span){module, size}, HOST_PROGRAM_SHAPE).bytes;
  pjrt_message config = {0};
  pjrt_write_bytes(&config, ENTRY_COMPUTATION_LAYOUT, shape.data, shape.size);
  pjrt_write_integer(&config, REPLICA_COUNT, (uint64_t)converted->settings->replica_count);
  pjrt_write_integer(&config, NUM_PARTITIONS, (uint64_t)converted->settings->partition_count);
  pjrt_write_nested(&converted->program, CONFIG, config);
  pjrt_write_bytes(&converted->program, HLO_MODULE, module, size);
}

// No lock is held meanwhile, since the parser takes Python's.
static PJRT_Error *make_program(const PJRT_Executable *executable, pjrt_message *out_program) {
  xg_pjrt_hlo_parser *parse = hlo_parser;
  if (!parse) return pjrt_unimplemented("only the xla_gpu Python package gets optimized programs");
  xg_compile_options options;
  PJRT_TRY(pjrt_compiler_options(executable->client, &executable->settings, &options));
  options.dump_directory = NULL;
  char *text = NULL;
  conversion converted = {.settings = &executable->settings};
  xg_status status = xg_executable_emit(executable->resident.executable, &options, "hlo", &text);
  if (!status) {
    xg_pjrt_reply reply = {0};
    parse(text, add_config, &converted, &reply);
    status = pjrt_status_of_reply(reply);
  }
  xg_free(text);
  free((void *)options.disabled_passes);
  if (status)
    free(converted.program.data);
  else
    *out_program = converted.program;
  return pjrt_from_status(status);
}

// Stores the candidate if there is no program yet, and returns the one that is kept.
static pjrt_message keep_first(PJRT_Executable *executable, pjrt_message candidate) {
  pthread_mutex_lock(&executable->lock);
  if (executable->optimized_program.data)
    free(candidate.data);
  else
    executable->optimized_program = candidate;
  pjrt_message kept = executable->optimized_program;
  pthread_mutex_unlock(&executable->lock);
  return kept;
}

static PJRT_Error *get_program(PJRT_Executable_OptimizedProgram_Args *args) {
  pjrt_message kept = keep_first(args->executable, (pjrt_message){0});
  if (!kept.data) {
    PJRT_TRY(make_program(args->executable, &kept));
    kept = keep_first(args->executable, kept);
  }
  PJRT_Program *program = args->program;
  PJRT_SET_STRING(program->format, "hlo_with_config");
  if (program->code && program->code_size < kept.size)
    return pjrt_invalid("the optimized program needs %zu bytes", kept.size);
  if (program->code && kept.data) memcpy(program->code, kept.data, kept.size);
  program->code_size = kept.size;
  return NULL;
}

void pjrt_bind_optimized_program(PJRT_Api *api) {
  api->PJRT_Executable_OptimizedProgram = get_program;
}
