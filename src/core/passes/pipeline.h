// The passes of the core pipeline that only it and the partitioner run. Each relies on the required
// ones before it.
#ifndef XG_CORE_PASSES_PIPELINE_H
#define XG_CORE_PASSES_PIPELINE_H

#include "core/passes/pass.h"

xg_status xg_normalize_layouts(xg_module *module, void *context);
xg_status xg_inline_calls(xg_module *module, void *context);
xg_status xg_expand_scans(xg_module *module, void *context);
xg_status xg_flatten_applied_computations(xg_module *module, void *context);
xg_status xg_expand_operations(xg_module *module, void *context);
xg_status xg_flatten_tuples(xg_module *module, void *context);
xg_status xg_normalize_operands(xg_module *module, void *context);
// Before any simplification, which would blur them.
xg_status xg_replace_ladders(xg_module *module, void *context);
xg_status xg_remove_empty_arrays(xg_module *module, void *context);
// xg_simplify, with the rules that restructure too.
xg_status xg_canonicalize(xg_module *module, void *context);
// Only what shows where indices point. It merges no instructions, and regroups no dimensions.
xg_status xg_simplify_indexing(xg_module *module, void *context);
xg_status xg_simplify_control_flow(xg_module *module, void *context);
xg_status xg_simplify_sorts(xg_module *module, void *context);
xg_status xg_widen_sums(xg_module *module, void *context);
xg_status xg_check_normal_form(xg_module *module, void *context);

#endif
