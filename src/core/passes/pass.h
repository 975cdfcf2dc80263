// A pipeline is a list of named passes. Each result is verified and can be observed.
#ifndef XG_CORE_PASSES_PASS_H
#define XG_CORE_PASSES_PASS_H

#include "core/base/status.h"
#include "core/ir/graph.h"

typedef struct {
  const char *name;
  // `context` is whatever the pipeline's owner gave to xg_run_passes.
  xg_status (*run)(xg_module *module, void *context);
  bool required;                         // Later stages depend on it, so it cannot be disabled.
  bool (*applies)(const void *context);  // NULL means always.
} xg_pass;

typedef struct {
  const xg_pass *passes;
  int count;
} xg_pipeline;

typedef struct {
  const char *const *disabled;
  int disabled_count;
  // Called after each pass, if set.
  xg_status (*observe)(void *observer, const char *pass_name, const xg_module *module);
  void *observer;
} xg_pass_options;

bool xg_is_pass_disabled(const xg_pass_options *options, const char *name);
xg_status xg_run_passes(xg_module *module, xg_pipeline pipeline, const xg_pass_options *options,
                        void *context);

// The core pipeline's context, which may be NULL. Core expands an operation into common ones unless
// the target keeps it. That goes for library calls, collectives and whatever else computes arrays
// from arrays; an asynchronous collective is offered in its synchronous form. The answer
// must not depend on layouts, which a kept operation loses like any other.
typedef struct {
  bool (*keeps)(const xg_instruction *instruction, const void *target);
  const void *target;
  bool needs_whole_offsets;  // A select-and-scatter then counts positions in the whole array.
} xg_core_context;

static inline bool xg_is_kept(const xg_core_context *context, const xg_instruction *instruction) {
  return context && context->keeps(instruction, context->target);
}

// The target-independent pipeline. But for what the target keeps, it leaves the normal form:
//  - No layouts, tokens, calls, fusions, copies, bitcasts or XG_EXPANDED operations. Custom calls
//    that remain are the host program's own.
//  - The entry takes arrays, and its root is a flat tuple of arrays, in the original flattened
//    order; a token among them has become pred[0]. A loop's state and each branch's operand and
//    result are flat tuples: built by a `tuple`, and read only by `get-tuple-element`, as every
//    other tuple-shaped result is. No loop part or branch is shared. Conditionals choose by a pred
//    or s32 scalar. `number` holds each loop's trip count, where it can be known.
//  - An empty array is a parameter, a tuple element or a broadcast of a scalar, and is used only
//    by tuples and custom calls.
//  - Operands of an elementwise operation have the result's dimensions, and those of arithmetic,
//    of a reduction and of a concatenate have the result's type.
//  - Complex values are only moved, selected, made by `complex`, split by `real` and `imag`, or
//    given to dot, convolution, fft and triangular-solve.
//  - Computations applied to scalars hold only elementwise operations, bitcast-converts of equal
//    width, scalar constants, parameters, and a root tuple.
//  - A broadcast's dimensions increase.
//  - No select-and-scatter.
extern const xg_pipeline xg_core_pipeline;

// Rewrites into plain HLO what has no meaning of its own to an evaluator: XLA:GPU's library calls,
// annotations, random bits, stochastic rounding and demands for accuracy. It takes a module as
// parsed, layouts included, and an xg_core_context.
xg_status xg_expand_opaque_operations(xg_module *module, void *context);

// Passes that targets run again after their own rewrites. They keep normal form, and leave the
// bodies of fusions alone. This simplifier only tidies: it does not regroup the dimensions of a dot
// or a reduction, or exchange one kind of operation for another, since a target chose those.
xg_status xg_simplify(xg_module *module, void *context);
xg_status xg_eliminate_common_subexpressions(xg_module *module, void *context);
xg_status xg_expand_complex(xg_module *module, void *context);

#endif
