// The plugin's options, which come from $XLA_GPU_OPTIONS and then from a compilation's own.
#ifndef XG_PJRT_BASE_OPTIONS_H
#define XG_PJRT_BASE_OPTIONS_H

#include "pjrt/base/error.h"

#define PJRT_OPTIONS_VARIABLE "XLA_GPU_OPTIONS"

// Zeroed, it has the defaults. It owns its strings.
typedef struct {
  bool is_deterministic, autotunes, is_ptx_only, has_no_cache, has_no_graphs, is_highest_precision;
  int64_t stream_limit, memory_limit, timeout_seconds;
  char *fusion, *disabled_passes, *dump_directory, *cache_directory;
} pjrt_options;

// From words of the form NAME=VALUE or NAME, with spaces between. Accepts NULL text.
PJRT_Error *pjrt_options_parse(const char *text, pjrt_options *options);
// One of JAX's compiler_options: ours have the prefix "xlagpu_", and XLA's own are passed over.
PJRT_Error *pjrt_options_override(pjrt_options *options, const char *key, const char *value);

pjrt_options pjrt_options_copy(const pjrt_options *options);
void pjrt_options_release(pjrt_options *options);

// The result refers to the options. The caller frees its `disabled_passes`.
xg_compile_options pjrt_options_for_compiler(const pjrt_options *options);

#endif
