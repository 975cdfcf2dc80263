#include "gpu/target/tuning.h"

#include "core/ir/rewrite.h"

static uint64_t problem_key(const char *kind, const xg_instruction *subject, int count,
                            int estimated_best) {
  xg_text key = {0};
  xg_text_printf(&key, "%s %d %d ", kind, count, estimated_best);
  xg_append_instruction_key(&key, subject);
  for (int i = 0; i < subject->operand_count; i++)
    xg_shape_print(&key, subject->operands[i]->shape);
  uint64_t hash = xg_hash_bytes(key.data, key.length);
  xg_text_release(&key);
  return hash;
}

xg_choice *xg_find_choice(xg_tuning *tuning, uint64_t key) {
  void **slot = xg_map_slot(tuning->arena, &tuning->by_key, &key, sizeof key);
  if (!*slot) {
    *slot = xg_arena_copy(tuning->arena, &(xg_choice){key, .chosen = -1}, sizeof(xg_choice));
    XG_PUSH(tuning->arena, &tuning->choices, *slot);
  }
  return *slot;
}

int xg_choose(const xg_target *target, const char *kind, const xg_instruction *subject, int count,
              int estimated_best) {
  if (!target->tuning || count < 2) return estimated_best;
  xg_choice *choice =
      xg_find_choice(target->tuning, problem_key(kind, subject, count, estimated_best));
  choice->kind = kind;
  choice->count = count;
  choice->estimated_best = estimated_best;
  if (choice->chosen < 0 || choice->chosen >= count) choice->chosen = estimated_best;
  return choice->chosen;
}
