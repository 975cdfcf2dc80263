#include "sim/engine/checks/knowledge.h"

typedef struct xg_sim_facts {
  uint64_t prefix;  // The bits that all keys below share; for a leaf, its key.
  uint64_t bit;     // The highest in which they differ; zero for a leaf.
  union {
    xg_sim_knowledge children[2];
    uint32_t time;
  };
} facts;

static uint64_t above(uint64_t key, uint64_t bit) { return key & ~(bit | (bit - 1)); }

static bool spans(xg_sim_knowledge tree, uint64_t key) {
  return tree->bit ? above(key, tree->bit) == tree->prefix : key == tree->prefix;
}

static xg_sim_knowledge create(xg_sim_machine *machine, facts contents) {
  facts *node = xg_sim_take_from(machine, &machine->memory->knowledge, sizeof *node);
  *node = contents;
  return node;
}

uint32_t xg_sim_known_time(xg_sim_knowledge knowledge, uint64_t key) {
  while (knowledge && knowledge->bit) knowledge = knowledge->children[(key & knowledge->bit) != 0];
  return knowledge && knowledge->prefix == key ? knowledge->time : 0;
}

xg_sim_knowledge xg_sim_learn(xg_sim_machine *machine, xg_sim_knowledge knowledge, uint64_t key,
                              uint32_t time) {
  if (xg_sim_known_time(knowledge, key) >= time) return knowledge;
  return xg_sim_join(machine, knowledge, create(machine, (facts){.prefix = key, .time = time}));
}

static bool has_children(xg_sim_knowledge tree, const xg_sim_knowledge children[2]) {
  return tree->children[0] == children[0] && tree->children[1] == children[1];
}

// Recurses no deeper than a key has bits.
xg_sim_knowledge xg_sim_join(xg_sim_machine *machine, xg_sim_knowledge left,
                             xg_sim_knowledge right) {
  if (!left || left == right) return right;
  if (!right) return left;
  // Among equals the lower address wins, so that trees which agree come to share their nodes.
  if (left->bit < right->bit || (left->bit == right->bit && (uintptr_t)left > (uintptr_t)right))
    return xg_sim_join(machine, right, left);
  if (!spans(left, right->prefix)) {
    uint64_t bit = (uint64_t)1 << (63 - __builtin_clzll(left->prefix ^ right->prefix));
    facts parent = {.prefix = above(left->prefix, bit), .bit = bit};
    parent.children[(left->prefix & bit) != 0] = left;
    parent.children[(right->prefix & bit) != 0] = right;
    return create(machine, parent);
  }
  if (!left->bit) return left->time >= right->time ? left : right;
  facts joined = *left;
  for (int side = 0; side < 2; side++) {
    xg_sim_knowledge other = left->bit == right->bit                      ? right->children[side]
                             : ((right->prefix & left->bit) != 0) == side ? right
                                                                          : NULL;
    joined.children[side] = xg_sim_join(machine, left->children[side], other);
  }
  if (has_children(left, joined.children)) return left;
  if (left->bit == right->bit && has_children(right, joined.children)) return right;
  return create(machine, joined);
}

static xg_sim_knowledge copy_with(xg_sim_machine *machine, xg_sim_knowledge tree, uint64_t bits) {
  facts copy = *tree;
  copy.prefix |= bits;
  for (int side = 0; tree->bit && side < 2; side++)
    copy.children[side] = copy_with(machine, tree->children[side], bits);
  return create(machine, copy);
}

xg_sim_knowledge xg_sim_restate(xg_sim_machine *machine, xg_sim_knowledge knowledge,
                                xg_sim_subject subject) {
  while (knowledge && xg_sim_subject_of(knowledge->bit)) knowledge = knowledge->children[0];
  if (!knowledge || xg_sim_subject_of(knowledge->prefix) != XG_SIM_ACCESSES) return NULL;
  return copy_with(machine, knowledge, xg_sim_key(subject, 0, 0));
}

bool xg_sim_includes(xg_sim_knowledge first, xg_sim_knowledge second, xg_sim_knowledge wanted,
                     uint64_t *out_missing) {
  if (!wanted) return true;
  if (wanted->bit)
    return xg_sim_includes(first, second, wanted->children[0], out_missing) &&
           xg_sim_includes(first, second, wanted->children[1], out_missing);
  *out_missing = wanted->prefix;
  return xg_sim_known_time(first, wanted->prefix) >= wanted->time ||
         xg_sim_known_time(second, wanted->prefix) >= wanted->time;
}
