// Reads array files, and decides which array goes to which parameter.
//
// If any array has a parameter's name, named arrays go by name, those that no parameter asks for
// are ignored, and unnamed ones fill the remaining parameters in order. Otherwise all go in order.
// Where those rules may have put an array in the wrong place, the list gets a warning.
#include <ctype.h>
#include <string.h>

#include "api/tools/tools.h"
#include "core/base/map.h"
#include "core/evaluator/evaluator.h"

enum { MOST_LISTED = 10 };  // Of the lines of one kind, or the names in one line.

typedef struct {
  const xg_shape *shape;
  const xg_instruction *parameter;  // NULL for a result.
  const xg_stored_array *match;
} wanted;

typedef struct {
  xg_arrays *arrays;
  const char *role;
  xg_stored_array_vector candidates;
  XG_VECTOR(wanted) slots;
  bool is_by_name;
} matcher;

static void add_slots(matcher *state, const xg_shape *shape, const xg_instruction *parameter) {
  xg_shape_vector leaves = {0};
  xg_flatten_to_arrays(&state->arrays->arena, shape, &leaves);
  for (int i = 0; i < leaves.count; i++)
    XG_PUSH(&state->arrays->arena, &state->slots, (wanted){leaves.items[i], parameter, NULL});
}

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

static bool is_named(const xg_stored_array *stored) {
  const char *name = stored->name;
  return *name && !(strncmp(name, "arr_", 4) == 0 && is_number(name + 4));
}

// Words joined by dots, so that `p['h'][0]`, `p__h___0_` and `p.h.0` are the same name.
static const char *plain_name(xg_arena *arena, const char *name, size_t length) {
  char *plain = xg_arena_allocate(arena, length + 1), *end = plain;
  for (size_t i = 0; i < length; i++) {
    if (!isalnum((unsigned char)name[i])) continue;
    if (end > plain && !isalnum((unsigned char)name[i - 1])) *end++ = '.';
    *end++ = name[i];
  }
  return plain;
}

// XLA makes names unique with a suffix such as ".1". JAX starts those of a pytree's leaves with the
// name of the whole argument, which a file of weights usually lacks.
static const xg_stored_array *find_by_name(xg_arena *arena, const xg_map *names,
                                           const xg_instruction *parameter) {
  const char *name = parameter->name ? parameter->name : "", *suffix = strrchr(name, '.');
  const char *source = parameter->source ? parameter->source : "";
  size_t stem = suffix && is_number(suffix + 1) ? (size_t)(suffix - name) : strlen(name);
  const char *plain = plain_name(arena, name, stem), *below_root = strchr(plain, '.');
  const char *spellings[] = {name, source, plain_name(arena, source, strlen(source)), plain,
                             below_root && strstr(name, "__") ? below_root + 1 : ""};
  for (int i = 0; i < XG_LENGTH(spellings); i++) {
    const xg_stored_array *found = xg_map_find(names, spellings[i], strlen(spellings[i]));
    if (found && *spellings[i]) return found;
  }
  return NULL;
}

static bool match_by_name(matcher *state) {
  xg_arena *arena = &state->arrays->arena;
  xg_map names = {0};
  for (int i = 0; i < state->candidates.count; i++) {
    xg_stored_array *stored = &state->candidates.items[i];
    if (!is_named(stored)) continue;
    const char *name = stored->name, *plain = plain_name(arena, name, strlen(name));
    void **loose = xg_map_slot(arena, &names, plain, strlen(plain));
    if (!*loose) *loose = stored;
    *xg_map_slot(arena, &names, name, strlen(name)) = stored;
  }
  bool any = false;
  for (int i = 0; names.count && i < state->slots.count; i++) {
    wanted *slot = &state->slots.items[i];
    if (slot->parameter && !xg_is_tuple(slot->parameter->shape))
      slot->match = find_by_name(arena, &names, slot->parameter);
    any |= slot->match != NULL;
  }
  return any;
}

static const char *describe_slot(const matcher *state, int index) {
  const xg_instruction *parameter = state->slots.items[index].parameter;
  if (!parameter || !parameter->name)
    return xg_arena_printf(&state->arrays->arena, "%s %d", state->role, index);
  return xg_arena_printf(&state->arrays->arena, "%s %d (%s)", state->role, index, parameter->name);
}

static xg_status match_in_order(matcher *state) {
  int slot = 0;
  for (int i = 0; i < state->candidates.count; i++) {
    const xg_stored_array *stored = &state->candidates.items[i];
    if (stored->obstacle || (state->is_by_name && is_named(stored))) continue;
    while (slot < state->slots.count && state->slots.items[slot].match) slot++;
    if (slot == state->slots.count)
      return xg_invalid("%s: an array is left over once every %s has one", stored->path,
                        state->role);
    state->slots.items[slot].match = stored;
  }
  return XG_OK;
}

static xg_status check_count(const matcher *state, const char *const *paths, int path_count) {
  xg_arena *arena = &state->arrays->arena;
  int given = 0, count = state->slots.count;
  const char *obstacle = NULL;
  for (int i = 0; i < state->candidates.count; i++) {
    given += !state->candidates.items[i].obstacle;
    if (!obstacle) obstacle = state->candidates.items[i].obstacle;
  }
  if (given == count) return XG_OK;
  return xg_invalid("%s %d array%s, but the module has %d %s%s%s",
                    path_count == 1 ? xg_arena_printf(arena, "%s holds", *paths) : "given", given,
                    given == 1 ? "" : "s", count, state->role, count == 1 ? "" : "s",
                    obstacle && given < count ? xg_arena_printf(arena, " (%s)", obstacle) : "");
}

// Whether the arrays have names of their own, and yet only their order placed them. That is not
// even the writer's order in a safetensors file.
static bool ignores_names(const matcher *state) {
  if (state->is_by_name || state->slots.count < 2 || !state->slots.items[0].parameter) return false;
  for (int i = 0; i < state->slots.count; i++)
    if (is_named(state->slots.items[i].match) && !state->slots.items[i].match->is_numbered)
      return true;
  return false;
}

static xg_status fill_slot(const matcher *state, int index) {
  xg_arena *arena = &state->arrays->arena;
  const wanted *slot = &state->slots.items[index];
  if (!slot->match)
    return xg_invalid("no array has the name of %s, which is %s", describe_slot(state, index),
                      xg_shape_string(arena, slot->shape));
  xg_literal array;
  xg_status status = xg_stored_array_as(arena, slot->match, slot->shape, &array);
  if (status && ignores_names(state))
    status = xg_status_annotate(status, "no name matches, so it takes '%.100s' by order",
                                slot->match->name);
  if (status)
    return xg_status_annotate(status, "%s: %s", slot->match->path, describe_slot(state, index));
  XG_PUSH(arena, &state->arrays->list, array);
  return XG_OK;
}

// ---- Notes

// Counts one more item of a list, and says whether there is room to show it.
static bool has_room(int *listed) { return ++*listed <= MOST_LISTED; }

static void end_list(xg_text *notes, int listed, const char *before, const char *after) {
  if (listed > MOST_LISTED)
    xg_text_printf(notes, "%sand %d more%s", before, listed - MOST_LISTED, after);
}

static const char *describe_array(const matcher *state, const xg_stored_array *array) {
  if (!*array->name) return array->path;
  return xg_arena_printf(&state->arrays->arena, "'%.100s'", array->name);
}

static void warn_of_ignored_names(const matcher *state, xg_text *notes) {
  if (!ignores_names(state)) return;
  int listed = 0;
  xg_text_append(notes,
                 "warning: no array has a parameter's name, so they go in the order of the file:");
  for (int i = 0; i < state->slots.count; i++)
    if (has_room(&listed))
      xg_text_printf(notes, "%s %s to %s", i ? "," : "",
                     describe_array(state, state->slots.items[i].match), describe_slot(state, i));
  end_list(notes, listed, ", ", "");
  xg_text_append(notes, "\n");
}

static void warn_of_shared_arrays(const matcher *state, xg_text *notes) {
  // By candidate: one more than the first slot that took it.
  int *takers = XG_NEW_ARRAY(&state->arrays->arena, int, state->candidates.count), listed = 0;
  for (int i = 0; i < state->slots.count; i++) {
    const xg_stored_array *array = state->slots.items[i].match;
    int *taker = &takers[array - state->candidates.items];
    if (!*taker)
      *taker = i + 1;
    else if (has_room(&listed))
      xg_text_printf(notes, "warning: the array %s feeds both %s and %s\n",
                     describe_array(state, array), describe_slot(state, *taker - 1),
                     describe_slot(state, i));
  }
  end_list(notes, listed, "warning: ", " like that\n");
}

// An array that is left out although it has the name of one that was taken, as in two checkpoints.
static void warn_of_namesakes(const matcher *state, xg_text *notes) {
  xg_arena *arena = &state->arrays->arena;
  bool *is_taken = XG_NEW_ARRAY(arena, bool, state->candidates.count);
  xg_map takers = {0};
  int listed = 0;
  for (int i = 0; i < state->slots.count; i++) {
    const xg_stored_array *array = state->slots.items[i].match;
    const char *plain = plain_name(arena, array->name, strlen(array->name));
    is_taken[array - state->candidates.items] = true;
    *xg_map_slot(arena, &takers, plain, strlen(plain)) = &state->slots.items[i];
  }
  for (int i = 0; i < state->candidates.count; i++) {
    const xg_stored_array *rival = &state->candidates.items[i];
    const char *plain = plain_name(arena, rival->name, strlen(rival->name));
    const wanted *slot = xg_map_find(&takers, plain, strlen(plain));
    if (slot && *plain && !is_taken[i] && !rival->obstacle && has_room(&listed))
      xg_text_printf(notes, "warning: %s takes %s from %s, and not %s from %s\n",
                     describe_slot(state, (int)(slot - state->slots.items)),
                     describe_array(state, slot->match), slot->match->path,
                     describe_array(state, rival), rival->path);
  }
  end_list(notes, listed, "warning: ", " like that\n");
}

static void note_conversions(const matcher *state, xg_text *notes) {
  int listed = 0;
  for (int i = 0; i < state->slots.count; i++) {
    const wanted *slot = &state->slots.items[i];
    const xg_literal *stored = &slot->match->literal;
    if (state->arrays->list.items[i].data != stored->data && has_room(&listed))
      xg_text_printf(notes, "converted %s from %s to %s, for %s\n",
                     describe_array(state, slot->match), xg_type_name(stored->shape->type),
                     xg_type_name(slot->shape->type), describe_slot(state, i));
  }
  end_list(notes, listed, "", " were converted\n");
}

static void write_notes(const matcher *state) {
  xg_text notes = {0};
  warn_of_ignored_names(state, &notes);
  warn_of_shared_arrays(state, &notes);
  warn_of_namesakes(state, &notes);
  state->arrays->is_ambiguous = notes.length > 0;
  note_conversions(state, &notes);
  if (notes.length) state->arrays->notes = xg_arena_printf(&state->arrays->arena, "%s", notes.data);
  xg_text_release(&notes);
}

const char *xg_arrays_notes(const xg_arrays *arrays, bool *out_is_ambiguous) {
  if (out_is_ambiguous) *out_is_ambiguous = arrays && arrays->is_ambiguous;
  return arrays ? arrays->notes : NULL;
}

// ---- Reading

static xg_status match(matcher *state, const char *const *paths, int path_count) {
  for (int i = 0; i < path_count; i++)
    XG_TRY(xg_arrays_open_file(state->arrays, paths[i], &state->candidates));
  state->is_by_name = match_by_name(state);
  if (!state->is_by_name) XG_TRY(check_count(state, paths, path_count));
  XG_TRY(match_in_order(state));
  for (int i = 0; i < state->slots.count; i++) XG_TRY(fill_slot(state, i));
  write_notes(state);
  return XG_OK;
}

xg_status xg_arrays_read_arguments(xg_source *source, const char *const *paths, int count,
                                   xg_arrays **out_arguments) {
  if (count) XG_REQUIRE(paths);
  const xg_module *module = NULL;
  XG_TRY(xg_source_module(source, &module));
  matcher state = {.arrays = xg_allocate_handle(sizeof(xg_arrays)), .role = "argument"};
  xg_instruction_vector parameters = module->entry->parameters;
  for (int i = 0; i < parameters.count; i++)
    add_slots(&state, parameters.items[i]->shape, parameters.items[i]);
  return xg_arrays_finish(state.arrays, match(&state, paths, count), out_arguments);
}

xg_status xg_arrays_read_results(xg_source *source, const char *path, xg_arrays **out_results) {
  const xg_module *module = NULL;
  XG_TRY(xg_source_module(source, &module));
  matcher state = {.arrays = xg_allocate_handle(sizeof(xg_arrays)), .role = "result"};
  add_slots(&state, module->entry->root->shape, NULL);
  return xg_arrays_finish(state.arrays, match(&state, &path, 1), out_results);
}
