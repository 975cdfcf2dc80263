#include "gpu/indexing/expression.h"

#include <string.h>

// Sums are assembled on the stack, with room for an offset at the largest rank and half as many
// starts. One that outgrows it is collapsed into a single term.
enum { MAX_TERMS = 48 };

typedef struct {
  int64_t constant;
  xg_term terms[MAX_TERMS];
  int count;
} sum_builder;

static int64_t floor_divide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0);
}

static int64_t saturate(__int128 value) {
  return value > INT64_MAX ? INT64_MAX : value < -INT64_MAX ? -INT64_MAX : (int64_t)value;
}

static int64_t wrapping_scale_add(int64_t left, int64_t factor, int64_t right) {
  return (int64_t)((uint64_t)left * (uint64_t)factor + (uint64_t)right);
}

static void start_sum(sum_builder *sum, int64_t constant) {
  sum->constant = constant;
  sum->count = 0;
}

static xg_expression intern(xg_algebra *algebra, const sum_builder *sum) {
  size_t term_bytes = sum->count * sizeof(xg_term);
  void **slot = xg_map_slot(algebra->arena, &algebra->expressions, sum,
                            offsetof(sum_builder, terms) + term_bytes);
  if (*slot) return *slot;
  xg_expression value = xg_arena_allocate(algebra->arena, sizeof *value + term_bytes);
  memcpy(value->terms, sum->terms, term_bytes);
  value->term_count = sum->count;
  value->constant = value->low = value->high = sum->constant;
  value->lanes = 1;
  for (int i = 0; i < sum->count; i++) {
    const xg_atom *atom = sum->terms[i].atom;
    __int128 factor = sum->terms[i].factor;
    value->low = saturate(value->low + factor * (factor > 0 ? atom->low : atom->high));
    value->high = saturate(value->high + factor * (factor > 0 ? atom->high : atom->low));
    value->lanes = (int)xg_max(value->lanes, atom->lanes);
    value->tags |= atom->tags;
  }
  return *slot = value;
}

static xg_expression new_atom(xg_algebra *algebra, xg_atom atom) {
  if (atom.low == atom.high) return xg_number(algebra, atom.low);
  atom.id = algebra->atom_count++;
  sum_builder sum;
  start_sum(&sum, 0);
  sum.terms[sum.count++] = (xg_term){xg_arena_copy(algebra->arena, &atom, sizeof atom), 1};
  return intern(algebra, &sum);
}

// An atom that is a function of its operand and number.
static xg_expression derived_atom(xg_algebra *algebra, xg_atom atom) {
  uint64_t key[] = {atom.kind, (uintptr_t)atom.operand, (uint64_t)atom.number, atom.tags};
  xg_expression known = xg_map_find(&algebra->atoms, key, sizeof key);
  if (known) return known;
  if (atom.operand) {
    atom.lanes = atom.operand->lanes;
    atom.tags |= atom.operand->tags;
  }
  xg_expression value = new_atom(algebra, atom);
  *xg_map_slot(algebra->arena, &algebra->atoms, key, sizeof key) = value;
  return value;
}

static void collapse_into_one_term(xg_algebra *algebra, sum_builder *sum) {
  xg_expression all = intern(algebra, sum);
  xg_expression folded = new_atom(algebra, (xg_atom){.kind = XG_ATOM_QUOTIENT,
                                                     .lanes = all->lanes,
                                                     .tags = all->tags,
                                                     .low = all->low,
                                                     .high = all->high,
                                                     .number = 1,
                                                     .operand = all});
  start_sum(sum, folded->constant);
  if (folded->term_count) sum->terms[sum->count++] = folded->terms[0];
}

static void add_term(xg_algebra *algebra, sum_builder *sum, xg_atom *atom, int64_t factor) {
  if (sum->count == MAX_TERMS) collapse_into_one_term(algebra, sum);
  int place = 0;
  while (place < sum->count && sum->terms[place].atom->id < atom->id) place++;
  xg_term *term = &sum->terms[place];
  if (place == sum->count || term->atom != atom) {
    memmove(term + 1, term, (sum->count++ - place) * sizeof *term);
    *term = (xg_term){atom, 0};
  }
  term->factor = wrapping_scale_add(factor, 1, term->factor);
  if (term->factor == 0) memmove(term, term + 1, (--sum->count - place) * sizeof *term);
}

static void add_scaled(xg_algebra *algebra, sum_builder *sum, xg_expression value, int64_t factor) {
  sum->constant = wrapping_scale_add(value->constant, factor, sum->constant);
  for (int i = 0; i < value->term_count; i++)
    add_term(algebra, sum, value->terms[i].atom,
             wrapping_scale_add(value->terms[i].factor, factor, 0));
}

static bool holds_terms_of(const sum_builder *sum, xg_expression part, int64_t factor) {
  int found = 0;
  for (int i = 0; i < sum->count && found < part->term_count; i++)
    found += sum->terms[i].atom == part->terms[found].atom &&
             sum->terms[i].factor == wrapping_scale_add(part->terms[found].factor, factor, 0);
  return found > 0 && found == part->term_count;
}

// If the sum holds the digit above `low`, replaces both by `whole`, which is what they add up to.
static bool join_digits(xg_algebra *algebra, sum_builder *sum, xg_term low, xg_expression high,
                        xg_expression whole) {
  int64_t high_factor = wrapping_scale_add(low.factor, low.atom->number, 0);
  if (!holds_terms_of(sum, high, high_factor)) return false;
  add_term(algebra, sum, low.atom, -low.factor);
  add_scaled(algebra, sum, high, -high_factor);
  add_scaled(algebra, sum, whole, low.factor);
  return true;
}

// x % d + d * (x / d) => x, and x % d + d * (x / d % e) => x % (d * e).
// This is what makes a reshape free.
static bool join_some_digits(xg_algebra *algebra, sum_builder *sum) {
  for (int i = 0; i < sum->count; i++) {
    xg_term low = sum->terms[i];
    if (low.atom->kind != XG_ATOM_MODULO) continue;
    xg_expression whole = low.atom->operand;
    int64_t base = low.atom->number;
    if (!low.atom->quotient) low.atom->quotient = xg_quotient(algebra, whole, base);
    xg_expression above = low.atom->quotient;
    if (join_digits(algebra, sum, low, above, whole)) return true;
    for (int j = 0; j < sum->count; j++) {
      xg_term high = sum->terms[j];
      int64_t both = 0;
      if (high.atom->kind != XG_ATOM_MODULO ||
          high.factor != wrapping_scale_add(low.factor, base, 0))
        continue;
      if (__builtin_mul_overflow(base, high.atom->number, &both)) continue;
      xg_expression digit = xg_modulo(algebra, above, high.atom->number);
      if (join_digits(algebra, sum, low, digit, xg_modulo(algebra, whole, both))) return true;
    }
  }
  return false;
}

static xg_expression finish(xg_algebra *algebra, sum_builder *sum) {
  for (int round = 0; round < MAX_TERMS && sum->count > 1; round++)
    if (!join_some_digits(algebra, sum)) break;
  return intern(algebra, sum);
}

xg_expression xg_number(xg_algebra *algebra, int64_t value) {
  sum_builder sum;
  start_sum(&sum, value);
  return intern(algebra, &sum);
}

xg_expression xg_unknown(xg_algebra *algebra, int64_t size, uint64_t tags, void *binding) {
  return new_atom(algebra, (xg_atom){.kind = XG_ATOM_UNKNOWN,
                                     .lanes = 1,
                                     .tags = tags,
                                     .high = xg_max(size, 1) - 1,
                                     .binding = binding});
}

xg_expression xg_lane_number(xg_algebra *algebra, int lane_count) {
  return derived_atom(
      algebra,
      (xg_atom){
          .kind = XG_ATOM_LANE, .lanes = lane_count, .high = lane_count - 1, .number = lane_count});
}

xg_expression xg_per_lane(xg_algebra *algebra, int lane_count, const xg_expression *expressions) {
  assert(lane_count >= 1);
  if (lane_count == 1) return expressions[0];
  xg_atom atom = {
      .kind = XG_ATOM_PER_LANE, .lanes = lane_count, .low = INT64_MAX, .high = -INT64_MAX};
  atom.per_lane = XG_COPY_ARRAY(algebra->arena, expressions, lane_count);
  for (int lane = 0; lane < lane_count; lane++) {
    atom.low = xg_min(atom.low, expressions[lane]->low);
    atom.high = xg_max(atom.high, expressions[lane]->high);
  }
  return new_atom(algebra, atom);
}

xg_expression xg_define(xg_algebra *algebra, xg_expression value, int64_t size, uint64_t tags) {
  return derived_atom(algebra, (xg_atom){.kind = XG_ATOM_DEFINED,
                                         .tags = tags,
                                         .high = size - 1,
                                         .number = size,
                                         .operand = value});
}

xg_expression xg_scale_add(xg_algebra *algebra, xg_expression left, int64_t factor,
                           xg_expression right) {
  if (left->term_count == 0)
    return xg_affine(algebra, right, 1, wrapping_scale_add(left->constant, factor, 0));
  sum_builder sum;
  start_sum(&sum, 0);
  add_scaled(algebra, &sum, right, 1);
  add_scaled(algebra, &sum, left, factor);
  return finish(algebra, &sum);
}

xg_expression xg_affine(xg_algebra *algebra, xg_expression value, int64_t factor,
                        int64_t constant) {
  if (factor == 1 && constant == 0) return value;
  sum_builder sum;
  start_sum(&sum, constant);
  add_scaled(algebra, &sum, value, factor);
  return intern(algebra, &sum);
}

// value = unit * coarse + fine, where the least value of `fine` is in [0, unit).
typedef struct {
  int64_t unit;
  xg_expression coarse, fine;
} split;

static split split_by(xg_algebra *algebra, xg_expression value, int64_t unit) {
  sum_builder coarse, fine;
  start_sum(&coarse, 0);
  start_sum(&fine, value->constant);
  for (int i = 0; i < value->term_count; i++) {
    xg_term term = value->terms[i];
    if (term.factor % unit == 0) {
      coarse.terms[coarse.count++] = (xg_term){term.atom, term.factor / unit};
    } else {
      fine.terms[fine.count++] = term;
    }
  }
  coarse.constant = floor_divide(intern(algebra, &fine)->low, unit);
  fine.constant = wrapping_scale_add(coarse.constant, -unit, fine.constant);
  xg_expression coarse_part = intern(algebra, &coarse);
  return (split){unit, coarse_part, intern(algebra, &fine)};
}

// The split by the largest factor of `divisor` whose fine part stays below that factor, and so
// cannot carry into the coarse part. A unit of one means that there is none.
static split split_without_carry(xg_algebra *algebra, xg_expression value, int64_t divisor) {
  split best = {.unit = 1};
  for (int i = 0; i < value->term_count; i++) {
    int64_t unit = divisor;
    for (int j = 0; j < value->term_count; j++)
      if (llabs(value->terms[j].factor) >= llabs(value->terms[i].factor))
        unit = xg_gcd(unit, value->terms[j].factor);
    if (unit <= best.unit) continue;
    split candidate = split_by(algebra, value, unit);
    if (candidate.fine->high < unit) best = candidate;
  }
  return best;
}

static const xg_atom *sole_atom(xg_expression value, xg_atom_kind kind) {
  bool is_sole = value->term_count == 1 && value->constant == 0 && value->terms[0].factor == 1;
  return is_sole && value->terms[0].atom->kind == kind ? value->terms[0].atom : NULL;
}

// For a value that has no multiple of the divisor left in it, and starts in [0, divisor).
static xg_expression divide_fine_part(xg_algebra *algebra, xg_expression value, int64_t divisor) {
  if (value->high < divisor) return xg_number(algebra, 0);
  split parts = split_without_carry(algebra, value, divisor);
  if (parts.unit > 1) return xg_quotient(algebra, parts.coarse, divisor / parts.unit);
  const xg_atom *inner = sole_atom(value, XG_ATOM_QUOTIENT);
  if (inner && inner->number > 1)
    return xg_quotient(algebra, inner->operand, inner->number * divisor);
  inner = sole_atom(value, XG_ATOM_MODULO);
  if (inner && inner->number % divisor == 0)
    return xg_modulo(algebra, xg_quotient(algebra, inner->operand, divisor),
                     inner->number / divisor);
  return derived_atom(algebra, (xg_atom){.kind = XG_ATOM_QUOTIENT,
                                         .high = value->high / divisor,
                                         .number = divisor,
                                         .operand = value});
}

xg_expression xg_quotient(xg_algebra *algebra, xg_expression value, int64_t divisor) {
  assert(divisor > 0);
  if (divisor == 1) return value;
  split parts = split_by(algebra, value, divisor);
  return xg_scale_add(algebra, divide_fine_part(algebra, parts.fine, divisor), 1, parts.coarse);
}

xg_expression xg_modulo(xg_algebra *algebra, xg_expression value, int64_t divisor) {
  assert(divisor > 0);
  if (xg_is_within(value, divisor)) return value;
  value = split_by(algebra, value, divisor).fine;
  if (value->high < divisor) return value;
  split parts = split_without_carry(algebra, value, divisor);
  if (parts.unit > 1)
    return xg_scale_add(algebra, xg_modulo(algebra, parts.coarse, divisor / parts.unit), parts.unit,
                        parts.fine);
  const xg_atom *inner = sole_atom(value, XG_ATOM_MODULO);
  if (inner && inner->number % divisor == 0) return xg_modulo(algebra, inner->operand, divisor);
  return derived_atom(
      algebra,
      (xg_atom){.kind = XG_ATOM_MODULO, .high = divisor - 1, .number = divisor, .operand = value});
}

xg_expression xg_clamp_below(xg_algebra *algebra, xg_expression value, int64_t size) {
  if (xg_is_within(value, size)) return value;
  return derived_atom(algebra, (xg_atom){.kind = XG_ATOM_CLAMP,
                                         .low = xg_clamp(value->low, 0, size - 1),
                                         .high = xg_clamp(value->high, 0, size - 1),
                                         .number = size,
                                         .operand = value});
}

// Rebuilds an expression with other atoms.
typedef struct {
  int64_t number;  // Zero for xg_resolve, whose results last.
  bool resolves;
  int lane;  // Or -1, to keep lanes.
  const xg_atom *variable;
  xg_expression replacement;
} substitution;

static xg_expression rebuild(xg_algebra *algebra, xg_expression value, const substitution *how);

// NULL if the atom stays.
static xg_expression rebuild_atom(xg_algebra *algebra, const xg_atom *atom,
                                  const substitution *how) {
  if (atom == how->variable) return how->replacement;
  switch (atom->kind) {
    case XG_ATOM_UNKNOWN: return NULL;
    case XG_ATOM_LANE: return how->lane < 0 ? NULL : xg_number(algebra, how->lane);
    case XG_ATOM_PER_LANE: return how->lane < 0 ? NULL : atom->per_lane[how->lane];
    case XG_ATOM_DEFINED: return how->resolves ? xg_resolve(algebra, atom->operand) : NULL;
    default: break;
  }
  xg_expression operand = rebuild(algebra, atom->operand, how);
  if (operand == atom->operand) return NULL;
  if (atom->kind == XG_ATOM_QUOTIENT) return xg_quotient(algebra, operand, atom->number);
  if (atom->kind == XG_ATOM_MODULO) return xg_modulo(algebra, operand, atom->number);
  return xg_clamp_below(algebra, operand, atom->number);
}

static xg_expression rebuild(xg_algebra *algebra, xg_expression value, const substitution *how) {
  if (how->resolves && value->resolved) return value->resolved;
  if (how->lane >= 0 && value->lanes == 1) return value;
  if (!how->resolves && value->rebuilt_by == how->number) return value->rebuilt;
  sum_builder sum;
  start_sum(&sum, value->constant);
  for (int i = 0; i < value->term_count; i++) {
    xg_term term = value->terms[i];
    xg_expression replacement = rebuild_atom(algebra, term.atom, how);
    if (replacement) {
      add_scaled(algebra, &sum, replacement, term.factor);
    } else {
      add_term(algebra, &sum, term.atom, term.factor);
    }
  }
  xg_expression result = finish(algebra, &sum);
  if (how->resolves) return value->resolved = result;
  value->rebuilt_by = how->number;
  return value->rebuilt = result;
}

xg_expression xg_resolve(xg_algebra *algebra, xg_expression value) {
  return rebuild(algebra, value, &(substitution){.resolves = true, .lane = -1});
}

xg_expression xg_at_lane(xg_algebra *algebra, xg_expression resolved, int lane) {
  assert(lane >= 0 && (resolved->lanes == 1 || lane < resolved->lanes));
  return rebuild(algebra, resolved, &(substitution){++algebra->substitution_count, .lane = lane});
}

xg_expression xg_substitute(xg_algebra *algebra, xg_expression value, xg_expression variable,
                            xg_expression replacement) {
  if (variable->term_count == 0) return value;
  assert(sole_atom(variable, XG_ATOM_UNKNOWN));
  return rebuild(algebra, value,
                 &(substitution){++algebra->substitution_count, .lane = -1,
                                 .variable = variable->terms[0].atom, .replacement = replacement});
}

int64_t xg_common_factor(xg_expression value, int64_t limit) {
  for (int i = 0; i < value->term_count; i++) limit = xg_gcd(limit, value->terms[i].factor);
  return limit;
}

bool xg_has_unit_stride(xg_expression value, uint64_t tags) {
  for (int i = 0; i < value->term_count; i++) {
    const xg_atom *atom = value->terms[i].atom;
    if (value->terms[i].factor == 1 && (atom->tags & tags) && atom->kind != XG_ATOM_QUOTIENT)
      return true;
  }
  return false;
}
