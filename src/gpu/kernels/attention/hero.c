#include "gpu/kernels/attention/hero.h"

typedef struct {
  xg_backend_config base;
  const char *name;
} kind_config;

static void print_kind(xg_text *text, const xg_backend_config *config) {
  xg_text_printf(text, ",\"kind\":\"%s\"", ((const kind_config *)config)->name);
}

static const kind_config kinds[] = {
    [XG_SOFTMAX_OVER_KEYS] = {{print_kind}, "softmax over keys"},
    [XG_FOLDS_OVER_KEYS] = {{print_kind}, "reductions over keys"},
    [XG_FOLDS_OVER_QUERIES] = {{print_kind}, "reductions over queries"},
};

const xg_backend_config *xg_attention_hero_config(xg_attention_kind kind) {
  return &kinds[kind].base;
}

xg_attention_kind xg_attention_kind_of(const xg_instruction *hero) {
  const kind_config *config = xg_config_of(hero->attributes.fusion, print_kind);
  return (xg_attention_kind)(config - kinds);
}
