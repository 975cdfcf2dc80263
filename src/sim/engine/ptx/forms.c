// Matches a spelling against the patterns, and adds up what its words mean.
#include "sim/engine/ptx/forms.h"

#include <string.h>

enum { MOST_WORDS = 16 };
enum {
  LESS = XG_SIM_LESS,
  EQUAL = XG_SIM_EQUAL,
  GREATER = XG_SIM_GREATER,
  UNORDERED = XG_SIM_UNORDERED
};

typedef struct {
  const char *text;
  size_t length;
} word;

// clang-format off
#define FLAG(spelling, value) {spelling, .form.flags = (value)}
#define TEST(spelling, value) {spelling, .form.comparison = (value)}
#define MODE(spelling, value) {spelling, .form.mode = XG_SIM_##value}
#define SPACE(spelling, value) {spelling, .form.space = XG_SIM_##value}
#define SCOPE(spelling, value) {spelling, .form.scope = XG_SIM_##value##_SCOPE}
#define COUNT(spelling, value) {spelling, .form.count = (value)}
#define SHAPE(m, k) {"m" #m "n8k" #k, .form = {.rows = (m), .depth = (k)}}
#define WGMMA_SHAPE(k) {"m64nNk" #k, .form = {.rows = 64, .depth = (k)}}
#define SINCE(spelling, sm, version) {spelling, .architecture = (sm), .ptx = (version)}

// A word that is not here only tells patterns apart. One that is here twice means both.
static const struct {
  const char *spelling;
  xg_sim_form form;
  uint8_t architecture, ptx;
} meanings[] = {
  FLAG("rz", XG_SIM_RZ), FLAG("rm", XG_SIM_RM), FLAG("rp", XG_SIM_RP), FLAG("rna", XG_SIM_RNA),
  FLAG("rni", XG_SIM_INTEGRAL), FLAG("rzi", XG_SIM_INTEGRAL | XG_SIM_RZ),
  FLAG("rmi", XG_SIM_INTEGRAL | XG_SIM_RM), FLAG("rpi", XG_SIM_INTEGRAL | XG_SIM_RP),
  FLAG("ftz", XG_SIM_FTZ), FLAG("sat", XG_SIM_SAT), FLAG("satfinite", XG_SIM_SATFINITE),
  FLAG("relu", XG_SIM_RELU), FLAG("NaN", XG_SIM_NAN), FLAG("xorsign", XG_SIM_XORSIGN),
  FLAG("full", XG_SIM_FULL), FLAG("hi", XG_SIM_HI), FLAG("cc", XG_SIM_CARRY_OUT),
  FLAG("clamp", XG_SIM_CLAMP), FLAG("l", XG_SIM_LEFT), FLAG("shiftamt", XG_SIM_SHIFT_AMOUNT),
  FLAG("nc", XG_SIM_NONCOHERENT), FLAG("trans", XG_SIM_TRANSPOSE),
  FLAG("acquire", XG_SIM_ACQUIRE), FLAG("release", XG_SIM_RELEASE),
  FLAG("acq_rel", XG_SIM_ACQUIRE | XG_SIM_RELEASE),
  FLAG("relaxed", XG_SIM_RELAXED), FLAG("shared::cluster", XG_SIM_IN_CLUSTER),
  FLAG("im2col", XG_SIM_IM2COL), FLAG("im2col_no_offs", XG_SIM_IM2COL),
  FLAG("aligned", XG_SIM_ALIGNED), FLAG("arrive", XG_SIM_ARRIVE), FLAG("cg", XG_SIM_SKIPS_L1),

  TEST("eq", EQUAL), TEST("ne", LESS | GREATER), TEST("lt", LESS), TEST("le", LESS | EQUAL),
  TEST("gt", GREATER), TEST("ge", GREATER | EQUAL),
  TEST("lo", LESS), TEST("ls", LESS | EQUAL), TEST("hi", GREATER), TEST("hs", GREATER | EQUAL),
  TEST("equ", EQUAL | UNORDERED), TEST("neu", LESS | GREATER | UNORDERED),
  TEST("ltu", LESS | UNORDERED), TEST("leu", LESS | EQUAL | UNORDERED),
  TEST("gtu", GREATER | UNORDERED), TEST("geu", GREATER | EQUAL | UNORDERED),
  TEST("num", LESS | EQUAL | GREATER), TEST("nan", UNORDERED),

  MODE("and", AND), MODE("or", OR), MODE("xor", XOR), MODE("add", ADD), MODE("min", MIN),
  MODE("max", MAX), MODE("inc", INC), MODE("dec", DEC), MODE("exch", EXCH), MODE("cas", CAS),
  MODE("popc", POPC), MODE("up", UP), MODE("down", DOWN), MODE("bfly", BFLY), MODE("idx", IDX),
  MODE("all", ALL), MODE("any", ANY), MODE("uni", UNI), MODE("ballot", BALLOT),
  MODE("f4e", F4E), MODE("b4e", B4E), MODE("rc8", RC8), MODE("ecl", ECL), MODE("ecr", ECR),
  MODE("rc16", RC16), MODE("finite", FINITE), MODE("infinite", INFINITE), MODE("number", NUMBER),
  MODE("notanumber", NOTANUMBER), MODE("normal", NORMAL), MODE("subnormal", SUBNORMAL),

  SPACE("global", GLOBAL), SPACE("const", GLOBAL), SPACE("local", LOCAL),
  SPACE("shared", SHARED), SPACE("shared::cta", SHARED), SPACE("shared::cluster", SHARED),
  SPACE("param", PARAMETER), SPACE("param::entry", PARAMETER), SPACE("param::func", PARAMETER),
  SCOPE("cta", BLOCK), SCOPE("cluster", CLUSTER),
  SCOPE("gpu", GRID), SCOPE("gl", GRID), SCOPE("sys", GRID), SCOPE("volatile", GRID),
  COUNT("v2", 2), COUNT("v4", 4), COUNT("v8", 8), COUNT("x2", 2), COUNT("x4", 4),
  COUNT("2d", 2), COUNT("3d", 3), COUNT("4d", 4), COUNT("5d", 5),
  WGMMA_SHAPE(8), WGMMA_SHAPE(16), WGMMA_SHAPE(32),
  SHAPE(8, 4), SHAPE(8, 16), SHAPE(16, 4), SHAPE(16, 8), SHAPE(16, 16), SHAPE(16, 32),

  SINCE("NaN", 80, 70), SINCE("relu", 80, 70), SINCE("b128", 0, 83), SINCE("cluster", 90, 78),
  SINCE("shared::cluster", 90, 78), SINCE("expect_tx", 90, 80), SINCE("try_wait", 90, 78),
  SINCE("shared::cta", 0, 78), SINCE("param::entry", 0, 83), SINCE("param::func", 0, 83),
  SINCE("L2::cache_hint", 80, 74), SINCE("L2::64B", 0, 74), SINCE("L2::128B", 0, 74),
  SINCE("L2::256B", 80, 74), SINCE("L1::evict_normal", 0, 74), SINCE("L1::evict_unchanged", 0, 74),
  SINCE("L1::evict_first", 0, 74), SINCE("L1::evict_last", 0, 74), SINCE("L1::no_allocate", 0, 74),
};
// clang-format on

static bool is_spelled(word it, const char *spelling) {
  return it.text[0] == spelling[0] && strncmp(it.text, spelling, it.length) == 0 &&
         !spelling[it.length];
}

xg_sim_type xg_sim_type_named(const char *text, int length) {
  for (int type = 1; type < XG_SIM_TYPE_COUNT; type++)
    if (is_spelled((word){text, (size_t)length}, xg_sim_types[type].spelling)) return type;
  return XG_SIM_NO_TYPE;
}

// Splits at a separator, dropping empty words. Returns -1 if there are too many.
static int split(word whole, char separator, word out_words[MOST_WORDS]) {
  int count = 0;
  for (const char *at = whole.text, *end = at + whole.length; at < end; at++) {
    const char *stop = memchr(at, separator, (size_t)(end - at));
    if (!stop) stop = end;
    if (stop > at && count == MOST_WORDS) return -1;
    if (stop > at) out_words[count++] = (word){at, (size_t)(stop - at)};
    if (stop == end) break;
    at = stop;
  }
  return count;
}

static bool group_offers(word group, word wanted) {
  const char *end = group.text + group.length;
  for (const char *at = group.text + (group.text[0] == '?'); at < end; at++) {
    size_t length = strcspn(at, "| ");
    if (length == wanted.length && memcmp(at, wanted.text, length) == 0) return true;
    at += length;
    if (at == end) break;
  }
  return false;
}

static bool matches(const char *pattern, const word *words, int word_count) {
  if (pattern[0] != words[0].text[0] ||
      !group_offers((word){pattern, strcspn(pattern, " ")}, words[0]))
    return false;
  word groups[MOST_WORDS];
  int group_count = split((word){pattern, strlen(pattern)}, ' ', groups), next_type_group = 1;
  uint32_t used = 0;
  for (int index = 1; index < word_count; index++) {
    bool is_type = xg_sim_type_named(words[index].text, (int)words[index].length);
    int group = is_type ? next_type_group : 1;
    while (group < group_count && (used >> group & 1 || !group_offers(groups[group], words[index])))
      group++;
    if (group >= group_count) return false;
    used |= 1U << group;
    if (is_type) next_type_group = group + 1;
  }
  for (int group = 1; group < group_count; group++)
    if (groups[group].text[0] != '?' && !(used >> group & 1)) return false;
  return true;
}

static void add_meaning(xg_sim_opcode *opcode, word it) {
  xg_sim_form *form = &opcode->form;
  xg_sim_type type = xg_sim_type_named(it.text, (int)it.length);
  uint8_t *slot = !form->type          ? &form->type
                  : !form->source_type ? &form->source_type
                  : !form->third_type  ? &form->third_type
                                       : &form->fourth_type;
  if (type) *slot = (uint8_t)type;
  opcode->has_cache_policy |= is_spelled(it, "L2::cache_hint");
  for (int index = 0; index < XG_LENGTH(meanings); index++) {
    if (!is_spelled(it, meanings[index].spelling)) continue;
    xg_sim_form part = meanings[index].form;
    form->flags |= part.flags;
    form->comparison |= part.comparison;
    form->mode |= part.mode;
    form->space |= part.space;
    form->scope |= part.scope;
    form->count |= part.count;
    form->rows |= part.rows;
    form->depth |= part.depth;
    opcode->architecture = (uint8_t)xg_max(opcode->architecture, meanings[index].architecture);
    opcode->ptx = (uint8_t)xg_max(opcode->ptx, meanings[index].ptx);
  }
}

bool xg_sim_has_word(const char *spelling, int length, const char *wanted) {
  word words[MOST_WORDS];
  int count = split((word){spelling, (size_t)length}, '.', words);
  for (int index = 0; index < count; index++)
    if (is_spelled(words[index], wanted)) return true;
  return false;
}

// Rewrites a shape such as "m64n128k16" as the patterns have it, and returns its n. Else returns 0.
static int take_columns(word *it) {
  static const char *const shapes[] = {"m64nNk8", "m64nNk16", "m64nNk32"};
  if (it->length < 7 || strncmp(it->text, "m64n", 4) != 0) return 0;
  char *end = NULL;
  long columns = strtol(it->text + 4, &end, 10);
  if (columns < 8 || columns > 256 || columns % 8 != 0) return 0;
  word depth = {end, it->length - (size_t)(end - it->text)};
  for (int index = 0; index < XG_LENGTH(shapes); index++)
    if (is_spelled(depth, shapes[index] + 5)) *it = (word){shapes[index], strlen(shapes[index])};
  return (int)columns;
}

bool xg_sim_parse_opcode(const char *spelling, int length, xg_sim_opcode *out_opcode) {
  word words[MOST_WORDS];
  int word_count = split((word){spelling, (size_t)length}, '.', words);
  int columns = 0;
  for (int at = 1; at < word_count; at++) columns |= take_columns(&words[at]);
  for (int index = 0; word_count > 0 && index < xg_sim_pattern_count; index++) {
    const xg_sim_pattern *pattern = &xg_sim_patterns[index];
    if (!matches(pattern->pattern, words, word_count)) continue;
    *out_opcode = (xg_sim_opcode){.form.column_tiles = (uint8_t)(columns / 8),
                                  .syntax = pattern->syntax,
                                  .weight = pattern->weight,
                                  .architecture = pattern->architecture,
                                  .ptx = pattern->ptx};
    for (int at = 1; at < word_count; at++) add_meaning(out_opcode, words[at]);
    if (!out_opcode->form.count) out_opcode->form.count = 1;
    return true;
  }
  return false;
}
