// What a thread knows to have happened before it: an immutable map from some threads, named by a
// key, to a time of their block. It is a vector clock as a Patricia tree that shares its subtrees,
// so a join costs only as much as the two differ, and a chain of n blocks takes n log n.
#ifndef XG_SIM_ENGINE_CHECKS_KNOWLEDGE_H
#define XG_SIM_ENGINE_CHECKS_KNOWLEDGE_H

#include "sim/engine/execution/machine.h"

// What a key is about, and so what its time means.
typedef enum {
  XG_SIM_ACCESSES,       // Some threads' accesses before that time of their block.
  XG_SIM_FENCED_SHARED,  // The same, with a proxy fence for shared memory after them,
  XG_SIM_FENCED_GLOBAL,  // or one for global memory.
  XG_SIM_PHASES,         // So many phases of an mbarrier.
  XG_SIM_PRODUCTS,       // So many groups of a warpgroup's wgmma instructions.
  XG_SIM_BULK_READS,     // The reads of so many groups of a thread's bulk copies.
  XG_SIM_EARLIER_GRID,   // With time 1, the kernel before a dependent launch.
} xg_sim_subject;

static inline uint64_t xg_sim_key(xg_sim_subject subject, uint32_t block, uint32_t index) {
  return (uint64_t)subject << 56 | (uint64_t)block << 32 | index;
}

static inline xg_sim_subject xg_sim_subject_of(uint64_t key) { return (xg_sim_subject)(key >> 56); }

// NULL knows nothing, which is time 0 for every key.
uint32_t xg_sim_known_time(xg_sim_knowledge knowledge, uint64_t key);
xg_sim_knowledge xg_sim_learn(xg_sim_machine *machine, xg_sim_knowledge knowledge, uint64_t key,
                              uint32_t time);
// The later time for each key.
xg_sim_knowledge xg_sim_join(xg_sim_machine *machine, xg_sim_knowledge left,
                             xg_sim_knowledge right);
// What it says of XG_SIM_ACCESSES, said of another subject.
xg_sim_knowledge xg_sim_restate(xg_sim_machine *machine, xg_sim_knowledge knowledge,
                                xg_sim_subject subject);
// Whether the first two between them know all that is wanted. If not, gives a key that they lack.
bool xg_sim_includes(xg_sim_knowledge first, xg_sim_knowledge second, xg_sim_knowledge wanted,
                     uint64_t *out_missing);

#endif
