// Removes the callbacks that only report, so that a module from a file runs without its program.
#ifndef XG_CORE_PASSES_CALLBACKS_H
#define XG_CORE_PASSES_CALLBACKS_H

#include "core/ir/graph.h"

bool xg_is_callback_target(const char *target);  // JAX's calls of Python, and XLA's for debugging.

// It drops those that return no array, as jax.debug and checkify have them, and the failing branch
// of Equinox's assertions. A callback that computes something stays.
void xg_drop_callbacks(xg_module *module);

#endif
