// One table of options drives parsing and --help.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/comparison/comparison.h"

typedef struct option option;
// Returns NULL, or what the value should have been.
typedef const char *value_reader(const option *row, const char *text, void *out_field);

struct option {
  const char *name;   // NULL for a heading.
  const char *value;  // As --help shows it. NULL if the option takes none.
  value_reader *read;
  size_t field;
  const char *help;
};

static const char *read_flag(const option *row, const char *text, void *out_field) {
  (void)row, (void)text;
  *(bool *)out_field = true;
  return NULL;
}

static const char *read_word(const option *row, const char *text, void *out_field) {
  *(const char **)out_field = text;
  return *text ? NULL : row->value;
}

static const char *read_destination(const option *row, const char *text, void *out_field) {
  return read_word(row, strcmp(text, "-") == 0 ? STANDARD_OUTPUT_PATH : text, out_field);
}

static const char *read_another(const option *row, const char *text, void *out_field) {
  word_list *list = out_field;
  return read_word(row, text, (void *)&list->items[list->count++]);
}

// One of the words between the bars of the row's value.
static const char *read_choice(const option *row, const char *text, void *out_field) {
  for (const char *choice = row->value; *choice;) {
    size_t length = strcspn(choice, "|");
    if (strlen(text) == length && strncmp(text, choice, length) == 0)
      return read_word(row, text, out_field);
    choice += length + (choice[length] == '|');
  }
  return row->value;
}

// Returns what follows the digits, or NULL if there are none or too many.
static const char *read_digits(const char *text, uint64_t limit, uint64_t *out_number) {
  char *end;
  errno = 0;
  *out_number = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !errno && *out_number <= limit ? end : NULL;
}

static const char *read_seed(const option *row, const char *text, void *out_field) {
  (void)row;
  const char *rest = read_digits(text, UINT64_MAX, out_field);
  return rest && !*rest ? NULL : "a whole number";
}

static const char *read_count(const option *row, const char *text, void *out_field) {
  (void)row;
  const char *rest = read_digits(text, INT32_MAX, out_field);
  return rest && !*rest && *(int64_t *)out_field ? NULL : "a whole number from 1 to 2147483647";
}

static const char *read_bytes(const option *row, const char *text, void *out_field) {
  (void)row;
  static const char prefixes[] = "KMGT";
  char *unit;
  double bytes = strtod(text, &unit);
  const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
  if (prefix) {
    unit++;
    bytes *= pow(strcmp(unit, "B") == 0 ? 1000 : 1024, (double)(prefix - prefixes + 1));
  }
  bool ends_well = !*unit || strcmp(unit, "B") == 0 || (prefix && strcmp(unit, "iB") == 0);
  if (!ends_well || !(bytes >= 1 && bytes <= 0x1p62)) return "a size such as 1000000, 512M or 2GiB";
  *(int64_t *)out_field = (int64_t)bytes;
  return NULL;
}

static const char *read_tolerance(const option *row, const char *text, void *out_field) {
  (void)row;
  char *end;
  double value = strtod(text, &end);
  *(optional_real *)out_field = (optional_real){true, value};
  return end > text && !*end && value >= 0 && isfinite(value) ? NULL : "a number, 0 or more";
}

// It sets two fields, so it is given all the settings.
static const char *read_architecture(const option *row, const char *text, void *out_field) {
  (void)row;
  settings *given = out_field;
  uint64_t number = 0;
  const char *rest = strncmp(text, "sm_", 3) == 0 ? read_digits(text + 3, 9999, &number) : NULL;
  given->architecture = (int64_t)number;
  given->architecture_specific = rest && strcmp(rest, "a") == 0;
  bool ends_well = rest && (!*rest || given->architecture_specific);
  return ends_well && number ? NULL : "an architecture from sm_75 to sm_121";
}

static const char *read_device(const option *row, const char *text, void *out_field) {
  device_choice *choice = out_field;
  *choice = (device_choice){.is_reference = strcmp(text, "reference") == 0};
  if (choice->is_reference || strcmp(text, "auto") == 0) return NULL;
  choice->backend = strcmp(text, "sim") == 0 ? XG_BACKEND_SIMULATOR : XG_BACKEND_CUDA;
  if (strcmp(text, "sim") == 0 || strcmp(text, "cuda") == 0) return NULL;
  uint64_t ordinal = 0;
  const char *rest =
      strncmp(text, "cuda:", 5) == 0 ? read_digits(text + 5, INT32_MAX, &ordinal) : NULL;
  choice->ordinal = (int)ordinal;
  return rest && !*rest ? NULL : row->value;
}

// clang-format off
#define AT(field) offsetof(settings, field)
#define FLAG(field) NULL, read_flag, AT(field)
static const option options[] = {
  {.help = "Arguments and results"},
  {"inputs", "FILE", read_another, AT(inputs), "arguments from .npz, .safetensors or its shards, by name or order"},
  {"input", "FILE", read_another, AT(inputs), "the next argument, from an .npy file; repeat it"},
  {"strict-inputs", FLAG(strict_inputs), "refuse, rather than warn, if an array may be in the wrong place"},
  {"seed", "N", read_seed, AT(seed), "of the random arguments that are the default"},
  {"output", "FILE", read_destination, AT(output), "write the results as .npz, instead of a summary"},
  {"check", FLAG(check), "compare the results with the reference evaluator's"},
  {"expect", "FILE", read_word, AT(expect), "compare the results with those in a file"},
  {"rtol", "X", read_tolerance, AT(relative_tolerance), "allow |error| <= atol + rtol * |expected|, instead of"},
  {"atol", "X", read_tolerance, AT(absolute_tolerance), "  what rounding explains"},
  {.help = "Running"},
  {"device", "auto|cuda[:N]|sim|reference", read_device, AT(device), "auto takes a GPU, or else the simulator"},
  {"graphs", "on|off", read_choice, AT(graphs), "replay the run as a CUDA graph (default: on)"},
  {"repeat", "N", read_count, AT(repeat), "run N times, each from the same arguments"},
  {"list-devices", FLAG(list_devices), "print the devices and stop"},
  {.help = "Compiling"},
  {"arch", "sm_NN", read_architecture, 0, "the target (default: the device's, or sm_90)"},
  {"fusion", "none|greedy|priority|stitch", read_word, AT(fusion), "the fusion strategy (default: stitch)"},
  {"all-passes", FLAG(all_passes), "give every strategy the passes that only stitch has"},
  {"streams", "N", read_count, AT(streams), "use at most N streams (default: 8)"},
  {"memory-limit", "BYTES", read_bytes, AT(memory_limit), "fit the run in so much memory, or say what it needs"},
  {"matmul-precision", "default|highest", read_choice, AT(precision), "highest forbids TF32 in f32 products"},
  {"deterministic", FLAG(deterministic), "give the same bits on every run"},
  {"autotune", FLAG(autotune), "choose kernels and tiles by timing them on the GPU or the clock"},
  {"fill-elided", FLAG(fill_elided), "make up values for constants printed as {...}"},
  {"drop-callbacks", FLAG(drop_callbacks), "leave out JAX's callbacks that debug or assert"},
  {"compile-only", FLAG(compile_only), "stop after PTX"},
  {"assemble", FLAG(assemble), "also make machine code, with ptxas"},
  {"no-cache", FLAG(no_cache), "skip the disk cache"},
  {"save", "FILE", read_destination, AT(save), "write the compiled executable"},
  {.help = "Benchmarking"},
  {"bench", FLAG(bench), "print each kernel's time: measured, predicted or estimated"},
  {"compare-fusion", FLAG(compare_fusion), "compare the fusion strategies, and check that they agree"},
  {"report", "FILE", read_destination, AT(report), "do that, and write a web page with charts and the fused graph"},
  {"sample", "N", read_count, AT(sampled_blocks), "with --bench or --report, simulate N blocks of each kernel"},
  {"trace", "FILE", read_destination, AT(trace), "write a timeline for Perfetto"},
  {"stats", "FILE", read_destination, AT(statistics), "write counts and sizes as JSON"},
  {"calibrate", FLAG(calibrate), "measure the GPU for the cost model and the clock; takes no FILE"},
  {.help = "Looking inside"},
  {"emit", "hlo|llvm|ptx|plan|dot", read_choice, AT(emit), "print that stage and stop"},
  {"dump", "DIRECTORY", read_word, AT(dump), "write the module after each pass"},
  {"list-passes", FLAG(list_passes), "print the passes and stop"},
  {"disable-pass", "NAME", read_another, AT(disabled_passes), "skip a pass; repeat it"},
  {"help", FLAG(help), "print this and stop"},
  {"version", FLAG(version), "print the version and stop"},
};
// clang-format on

void print_help(void) {
  enum { HELP_COLUMN = 25 };
  puts(
      "Usage: xla-gpu-run FILE [OPTION]...\n"
      "Compiles and runs FILE: HLO text, StableHLO, a saved executable, or - for standard input.\n"
      "Where an option writes a file, - is standard output.");
  for (const option *row = options; row < options + LENGTH(options); row++) {
    if (!row->name) {
      printf("\n%s:\n", row->help);
      continue;
    }
    int width =
        printf("  --%s%s%s", row->name, row->value ? "=" : "", row->value ? row->value : "");
    if (width >= HELP_COLUMN) putchar('\n');
    printf("%*s%s\n", width >= HELP_COLUMN ? HELP_COLUMN : HELP_COLUMN - width, "", row->help);
  }
  puts(
      "\nExit status: 0 success, 1 results differ, 2 bad usage or input, 3 device or internal "
      "error.");
}

static const option *find_option(const char *word) {
  if (strcmp(word, "-h") == 0) word = "--help";
  if (strncmp(word, "--", 2) != 0) return NULL;
  size_t length = strcspn(word + 2, "=");
  for (const option *row = options; row < options + LENGTH(options); row++)
    if (row->name && strlen(row->name) == length && strncmp(row->name, word + 2, length) == 0)
      return row;
  return NULL;
}

// Advances past the value, if that is the next word.
static xg_status parse_option(char ***at, settings *given) {
  const char *word = **at, *equals = strchr(word, '='), *text = equals ? equals + 1 : NULL;
  const option *row = find_option(word);
  if (!row) return fail(XG_CODE_INVALID, "unknown option '%s'; --help lists them", word);
  if (!row->value && text) return fail(XG_CODE_INVALID, "--%s takes no value", row->name);
  if (row->value && !text && (*at)[1] && strncmp((*at)[1], "--", 2) != 0) text = *++*at;
  if (row->value && !text)
    return fail(XG_CODE_INVALID, "--%s needs a value: --%s=%s", row->name, row->name, row->value);
  const char *wanted = row->read(row, text, (char *)given + row->field);
  return wanted ? fail(XG_CODE_INVALID, "--%s is '%s', but takes %s", row->name, text, wanted)
                : XG_OK;
}

static xg_status check_combination(const settings *given) {
  const char *needs_results = given->output   ? "--output"
                              : given->check  ? "--check"
                              : given->expect ? "--expect"
                                              : NULL;
  const char *has_none = given->emit             ? "--emit"
                         : given->compile_only   ? "--compile-only"
                         : given->sampled_blocks ? "--sample"
                                                 : NULL;
  if (needs_results && has_none)
    return fail(XG_CODE_INVALID, "%s needs results, which %s does not compute", needs_results,
                has_none);
  const char *needs_code = given->save             ? "--save"
                           : given->bench          ? "--bench"
                           : given->report         ? "--report"
                           : given->compare_fusion ? "--compare-fusion"
                                                   : NULL;
  if (given->emit && needs_code)
    return fail(XG_CODE_INVALID, "--emit stops before %s; use --compile-only for that", needs_code);
  bool may_simulate = !given->device.is_reference && given->device.backend != XG_BACKEND_CUDA;
  if (given->sampled_blocks && !(may_simulate && (given->bench || given->report)))
    return fail(XG_CODE_INVALID, "--sample needs the simulator, and --bench or --report");
  bool has_tolerance = given->relative_tolerance.is_set || given->absolute_tolerance.is_set;
  if (has_tolerance && !given->check && !given->expect && !given->compare_fusion)
    notify("--rtol and --atol do nothing without --check, --expect or --compare-fusion");
  return XG_OK;
}

static xg_status check_calibration(const settings *given) {
  if (given->file || given->save)
    return fail(XG_CODE_INVALID, "--calibrate takes no module; --output=FILE names what it writes");
  if (!given->device.is_reference) return XG_OK;
  return fail(XG_CODE_INVALID, "--calibrate needs a GPU, not the reference evaluator");
}

// A comparison names its baseline, and its compile times must be those of cold compilations.
static void prepare_comparison(settings *given) {
  given->compare_fusion = given->no_cache = true;
  if (!given->fusion) given->fusion = default_strategy();
}

bool asks_for_information(const settings *given) {
  return given->help || given->version || given->list_passes || given->list_devices;
}

bool asks_for_run(const settings *given) { return !given->emit && !given->compile_only; }

xg_status parse_settings(int count, char **words, settings *out_settings) {
  settings *given = out_settings;
  *given = (settings){.inputs.items = allocate_array(count, sizeof(char *)),
                      .disabled_passes.items = allocate_array(count, sizeof(char *))};
  bool only_files = false;
  for (char **at = words + 1; *at; at++) {
    if (!only_files && strcmp(*at, "--") == 0)
      only_files = true;
    else if (!only_files && **at == '-' && (*at)[1])
      TRY(parse_option(&at, given));
    else if (given->file)
      return fail(XG_CODE_INVALID, "give one file, not both '%s' and '%s'", given->file, *at);
    else
      given->file = *at;
  }
  if (given->compare_fusion || given->report) prepare_comparison(given);
  if (asks_for_information(given)) return XG_OK;
  if (given->calibrate) return check_calibration(given);
  if (given->file) return check_combination(given);
  return fail(XG_CODE_INVALID, "no file given; usage: xla-gpu-run FILE [OPTION]... (see --help)");
}

void release_settings(settings *given) {
  free((void *)given->inputs.items);
  free((void *)given->disabled_passes.items);
}
