// The command line, as data.
#ifndef XG_CLI_OPTIONS_H
#define XG_CLI_OPTIONS_H

#include "xla_gpu_tools.h"

#define STANDARD_OUTPUT_PATH "/dev/stdout"  // What "-" becomes as a file to write.

typedef struct {
  const char **items;  // Ended by NULL.
  int count;
} word_list;

typedef struct {
  bool is_set;
  double value;
} optional_real;

typedef struct {
  bool is_reference;
  xg_backend backend;
  int ordinal;
} device_choice;

// Zero is the default of each.
typedef struct {
  const char *file;
  word_list inputs;
  bool strict_inputs;
  uint64_t seed;
  const char *output;
  bool check;
  const char *expect;
  optional_real relative_tolerance, absolute_tolerance;

  device_choice device;
  const char *graphs;
  int64_t repeat;

  int64_t architecture;
  bool architecture_specific;
  const char *fusion, *precision;
  int64_t streams, memory_limit;
  bool all_passes, deterministic, autotune, fill_elided, drop_callbacks;
  bool compile_only, assemble, no_cache;
  const char *save;

  const char *emit, *dump;
  word_list disabled_passes;
  bool bench, calibrate;
  int64_t sampled_blocks;
  const char *trace, *statistics;
  bool compare_fusion;  // --report sets it too.
  const char *report;
  bool list_passes, list_devices, help, version;
} settings;

// The settings point into the words. Release them even after a failure.
xg_status parse_settings(int count, char **words, settings *out_settings);
void release_settings(settings *given);
void print_help(void);

bool asks_for_information(const settings *given);  // Such as --help, which needs no module.
bool asks_for_run(const settings *given);

#endif
