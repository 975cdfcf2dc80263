#include "pjrt/base/options.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "xla_gpu_tools.h"

typedef enum { SWITCH, INVERTED_SWITCH, PRECISION, COUNT, TEXT } option_kind;

// The names are those of xla-gpu-run's flags.
static const struct {
  const char *name;
  option_kind kind;
  size_t offset;
} known_options[] = {
    {"autotune", SWITCH, offsetof(pjrt_options, autotunes)},
    {"cache", INVERTED_SWITCH, offsetof(pjrt_options, has_no_cache)},
    {"cache_dir", TEXT, offsetof(pjrt_options, cache_directory)},
    {"deterministic", SWITCH, offsetof(pjrt_options, is_deterministic)},
    {"disable_pass", TEXT, offsetof(pjrt_options, disabled_passes)},
    {"dump", TEXT, offsetof(pjrt_options, dump_directory)},
    {"fusion", TEXT, offsetof(pjrt_options, fusion)},
    {"graphs", INVERTED_SWITCH, offsetof(pjrt_options, has_no_graphs)},
    {"matmul_precision", PRECISION, offsetof(pjrt_options, is_highest_precision)},
    {"memory_limit", COUNT, offsetof(pjrt_options, memory_limit)},
    {"ptx_only", SWITCH, offsetof(pjrt_options, is_ptx_only)},
    {"streams", COUNT, offsetof(pjrt_options, stream_limit)},
    {"timeout", COUNT, offsetof(pjrt_options, timeout_seconds)},
};

static bool read_switch(const char *value, bool is_inverted, bool *out_value) {
  static const char *const words[] = {"false", "true", "off", "on", "0", "1"};
  for (int i = 0; i < PJRT_LENGTH(words); i++) {
    if (strcasecmp(value, words[i]) != 0) continue;
    *out_value = i % 2 != is_inverted;
    return true;
  }
  return false;
}

// It may end in K, M or G.
static bool read_count(const char *value, int64_t *out_value) {
  static const char suffixes[] = "KMG";
  char *end = NULL;
  errno = 0;
  int64_t count = strtoll(value, &end, 10);
  const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
  int shift = suffix ? 10 * (int)(suffix - suffixes + 1) : 0;
  if (errno || end == value || end[suffix != NULL] || count < 0 || count > INT64_MAX >> shift)
    return false;
  *out_value = count << shift;
  return true;
}

// Returns what the value should have been, or NULL if it is that.
static const char *assign(option_kind kind, void *field, const char *value) {
  switch (kind) {
    case SWITCH:
    case INVERTED_SWITCH: return read_switch(value, kind == INVERTED_SWITCH, field) ? NULL : "bool";
    case COUNT: return read_count(value, field) ? NULL : "count";
    case PRECISION:
      *(bool *)field = strcmp(value, "highest") == 0;
      return *(bool *)field || strcmp(value, "default") == 0 ? NULL : "precision";
    default:
      free(*(char **)field);
      *(char **)field = *value ? pjrt_format("%s", value) : NULL;
      return NULL;
  }
}

static PJRT_Error *refuse_name(const char *spelling, const char *prefix) {
  char *names = pjrt_format("%s%s", prefix, known_options[0].name);
  for (int i = 1; i < PJRT_LENGTH(known_options); i++) {
    char *longer = pjrt_format("%s, %s%s", names, prefix, known_options[i].name);
    free(names);
    names = longer;
  }
  PJRT_Error *error = pjrt_invalid("No such compile option: '%s'. There are %s", spelling, names);
  free(names);
  return error;
}

// The two messages begin as XLA's do, which programs may look for.
static PJRT_Error *set(pjrt_options *options, const char *key, const char *prefix,
                       const char *value) {
  if (strncmp(key, prefix, strlen(prefix)) != 0) return refuse_name(key, prefix);
  for (int i = 0; i < PJRT_LENGTH(known_options); i++) {
    if (strcmp(key + strlen(prefix), known_options[i].name) != 0) continue;
    const char *wanted =
        assign(known_options[i].kind, (char *)options + known_options[i].offset, value);
    if (!wanted) return NULL;
    return pjrt_invalid("While setting option %s, '%s' is not a valid %s value", key, value,
                        wanted);
  }
  return refuse_name(key, prefix);
}

static PJRT_Error *check(const pjrt_options *options) {
  xg_compile_options compiling = pjrt_options_for_compiler(options);
  compiling.compute_capability = 90;  // Any will do, and spares a look at the GPU.
  xg_status status = xg_check_compile_options(&compiling);
  free((void *)compiling.disabled_passes);
  return pjrt_from_status(status);
}

PJRT_Error *pjrt_options_parse(const char *text, pjrt_options *options) {
  if (!text) return NULL;
  char *words = pjrt_format("%s", text), *rest = NULL;
  PJRT_Error *error = NULL;
  for (char *word = strtok_r(words, " \t\n", &rest); word && !error;
       word = strtok_r(NULL, " \t\n", &rest)) {
    char *value = word, *name = strsep(&value, "=");
    error = set(options, name, "", value ? value : "true");
  }
  free(words);
  return error ? error : check(options);
}

PJRT_Error *pjrt_options_override(pjrt_options *options, const char *key, const char *value) {
  if (strcmp(key, "xla_gpu_deterministic_ops") == 0 ||
      strcmp(key, "xla_gpu_exclude_nondeterministic_ops") == 0)
    return set(options, "deterministic", "", value);
  return strncmp(key, "xla_", 4) == 0 ? NULL : set(options, key, "xlagpu_", value);
}

static char **text_field(pjrt_options *options, int index) {
  return known_options[index].kind == TEXT
             ? (char **)((char *)options + known_options[index].offset)
             : NULL;
}

pjrt_options pjrt_options_copy(const pjrt_options *options) {
  pjrt_options copy = *options;
  for (int i = 0; i < PJRT_LENGTH(known_options); i++) {
    char **field = text_field(&copy, i);
    if (field && *field) *field = pjrt_format("%s", *field);
  }
  return copy;
}

void pjrt_options_release(pjrt_options *options) {
  for (int i = 0; i < PJRT_LENGTH(known_options); i++)
    if (text_field(options, i)) free(*text_field(options, i));
  *options = (pjrt_options){0};
}

// One block holds the list and, behind it, the names.
static const char *const *split_at_commas(const char *text) {
  if (!text) return NULL;
  size_t size = strlen(text) + 1, most_names = size + 1;
  char **names = pjrt_allocate(1, most_names * sizeof(char *) + size);
  char *rest = memcpy(names + most_names, text, size);
  for (int i = 0; rest; i++) names[i] = strsep(&rest, ",");
  return (const char *const *)names;
}

xg_compile_options pjrt_options_for_compiler(const pjrt_options *options) {
  return (xg_compile_options){
      .struct_size = sizeof(xg_compile_options),
      .flags = (options->is_deterministic ? XG_COMPILE_DETERMINISTIC : 0) |
               (options->is_highest_precision ? XG_COMPILE_HIGHEST_PRECISION : 0) |
               (options->autotunes ? XG_COMPILE_AUTOTUNE : 0) |
               (options->is_ptx_only ? XG_COMPILE_PTX_ONLY : 0) |
               (options->has_no_cache ? 0 : XG_COMPILE_CACHE),
      .fusion = options->fusion,
      .stream_limit = options->stream_limit,
      .memory_limit = options->memory_limit,
      .disabled_passes = split_at_commas(options->disabled_passes),
      .dump_directory = options->dump_directory,
      .cache_directory = options->cache_directory};
}
