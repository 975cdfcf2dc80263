// The graph that fusion strategies work on. Its nodes are *groups*: sets of instructions that will
// be one kernel. Groups may overlap, since a cheap value can be computed wherever it is needed; an
// instruction that is read from memory has one *home* group, which writes it.
//
// The computation does not change until the groups are final. Every fusible group has been
// configured as a section, so it is always legal and its cost is known.
#ifndef XG_GPU_FUSION_GRAPH_H
#define XG_GPU_FUSION_GRAPH_H

#include "gpu/kernels/analysis/family.h"

typedef struct xg_group xg_group;
typedef XG_VECTOR(xg_group *) xg_group_vector;

// What configuring a set of instructions as a section showed.
typedef struct {
  xg_instruction_vector members, inputs, outputs;  // Members and outputs are in order of id.
  xg_instruction_vector updated;  // For each output, the input that it changes, or NULL.
  xg_section_choice choice;
  xg_step_cost cost;
  int64_t blocks, threads, weight;
  int buffer_count;
  int passes;         // The most reductions of its family that depend on each other.
  double arithmetic;  // Machine instructions for one element of every member.
  bool has_fold;      // A reduction or another hero, whose copies could round differently.
  bool is_stitched;   // A reduction's result feeds another pass over its input.
} xg_group_summary;

struct xg_group {
  xg_group_summary summary;
  bool is_fusible;  // Otherwise it stands for one instruction that stays as it is.
  bool is_launch;
  bool is_dead;
  int position;  // Producers have lower ones than their readers.
  int changed;   // When, by the graph's clock.
  int mark;
  XG_VECTOR(uint64_t) absorbed_code;  // Fingerprints of the groups that it has taken in.
  xg_group_vector sections;  // The sections of a horizontal fusion, which has no members itself.
};

typedef struct {
  xg_arena arena;
  xg_arena trials;  // Holds summaries that are only being considered.
  const xg_target *target;
  xg_computation *computation;
  xg_group_vector groups;
  int clock;
  // By instruction id.
  xg_group **home;
  xg_group_vector *readers;
  bool *writable;
  const char **refusals;  // Why it was last left in memory.
  int *marks;
} xg_fusion_graph;

// With `clusters`, a first group already holds what no strategy would part from it: the elementwise
// operations that only it uses, and views of its inputs. Otherwise it is one instruction.
xg_status xg_build_fusion_graph(xg_fusion_graph *graph, bool clusters);
// Gives each intermediate array its remark.
void xg_add_remarks(const xg_fusion_graph *graph);
// Replaces the computation's instructions by one fusion for each group.
void xg_outline_groups(xg_fusion_graph *graph);

// Configures members as one section, in the arena for trials.
bool xg_summarize_group(xg_fusion_graph *graph, xg_instruction_vector members,
                        xg_instruction_vector outputs, xg_group_summary *out_summary);
// Gives a group a summary, and keeps homes and readers up to date.
void xg_adopt_summary(xg_fusion_graph *graph, xg_group *group, const xg_group_summary *summary);
void xg_remove_group(xg_fusion_graph *graph, xg_group *group);

int64_t xg_total_bytes(xg_instruction_vector arrays);  // It saturates.
// Equal for groups that could share their code, and seldom for others.
uint64_t xg_code_fingerprint(const xg_group_summary *summary);

// These return distinct groups, in the arena for trials.
xg_group_vector xg_readers_of(xg_fusion_graph *graph, const xg_group *group);
xg_group_vector xg_producers_of(xg_fusion_graph *graph, const xg_group *group);
// The live groups by position, in the graph's arena.
xg_group_vector xg_ordered_groups(xg_fusion_graph *graph);
void xg_sort_groups(xg_group_vector groups);

#endif
