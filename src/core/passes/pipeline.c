#include "core/passes/pipeline.h"

#include "core/sharding/partition.h"

static xg_status partition(xg_module *module, void *context) {
  (void)context;
  return xg_partition(module);
}

static const xg_pass passes[] = {
    {"partition", partition, .required = true},
    {"expand-opaque-operations", xg_expand_opaque_operations, .required = true},
    {"normalize-layouts", xg_normalize_layouts, .required = true},
    {"inline-calls", xg_inline_calls, .required = true},
    {"expand-scans", xg_expand_scans, .required = true},
    {"flatten-applied-computations", xg_flatten_applied_computations, .required = true},
    {"expand-operations", xg_expand_operations, .required = true},
    {"flatten-tuples", xg_flatten_tuples, .required = true},
    {"normalize-operands", xg_normalize_operands, .required = true},
    {"associative-scans", xg_replace_ladders, .required = false},
    {"expand-complex", xg_expand_complex, .required = true},
    {"remove-empty-arrays", xg_remove_empty_arrays, .required = true},
    {"canonicalize", xg_canonicalize, .required = false},
    {"simplify-control-flow", xg_simplify_control_flow, .required = false},
    {"simplify-sorts", xg_simplify_sorts, .required = false},
    {"widen-sums", xg_widen_sums, .required = false},
    {"check-normal-form", xg_check_normal_form, .required = true},
};

const xg_pipeline xg_core_pipeline = {passes, XG_LENGTH(passes)};
