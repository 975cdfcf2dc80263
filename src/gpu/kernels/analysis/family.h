// A kernel family decides only how threads walk the data. Everything elemental, before or after
// its heroes, is left to the elemental emitter. To add one, list it in families.c.
#ifndef XG_GPU_KERNELS_ANALYSIS_FAMILY_H
#define XG_GPU_KERNELS_ANALYSIS_FAMILY_H

#include "gpu/kernels/analysis/demand.h"

struct xg_elemental;

struct xg_family {
  const char *name;
  // Whether the instruction is a hero that this family, and no general one, computes. It may be a
  // fusion that an earlier pass made to hold a pattern or one phase of an algorithm; the bodies of
  // those are the family's own business. As a rule, a section holds only one such hero.
  // Families with the same function compete for its heroes.
  // NULL for the general families, which compete for all other sections.
  bool (*owns)(const xg_instruction *instruction);
  // Makes proposal number `variant` on a fresh section: demands, geometry and a config. Returns
  // false if it does not apply. A hero alone with its scalar constants must always be accepted.
  bool (*configure)(xg_section *section, xg_node *hero, int variant);
  // How many variants to try. NULL means one.
  int (*count_variants)(const xg_section *section);
  // Runs on any thread, so it only reads the section. NULL if it stands for a library call.
  void (*emit)(struct xg_elemental *emitter, const xg_section *section);
  // Appends what it chose beyond the grid, as members of a JSON object after commas. May be NULL.
  void (*print)(xg_text *text, const xg_section *section);
  bool joins_heroes;  // A section may hold several of its heroes.
  // The order in which it folds a reduction depends on that alone, so its kernels may repeat one.
  bool folds_alike;
  bool prices_heroes;  // Their work is in `extra_operations`, as it is for every family that owns.
  // A thread reads whole runs of its inputs, an element at a time, so L1 serves what looks
  // scattered.
  bool reads_runs;
  bool stands_alone;              // Never shares a kernel with other sections.
  bool keeps_to_its_kind;         // Shares one only with sections of this family.
  bool is_architecture_specific;  // Its code is for sm_90a. It must stand alone.
};

extern const xg_family xg_loop_family;        // Takes any section that needs no hero.
extern const xg_family *const xg_families[];  // Ends with NULL.

const xg_family *xg_owning_family(const xg_instruction *instruction);  // Or NULL.
// Appends a fusion that holds only a copy of the instruction, and takes the same operands.
xg_instruction *xg_build_hero(xg_computation *computation, const xg_instruction *instruction,
                              xg_fusion_attributes attributes);

#endif
