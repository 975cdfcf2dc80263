// What callers hold in place of pointers to our objects: a slot of a table and that slot's
// generation. So a stale, foreign or mistyped handle is refused, and never dereferenced.
#ifndef XG_SIM_DRIVER_HANDLES_H
#define XG_SIM_DRIVER_HANDLES_H

#include "sim/driver/call.h"

// A kind is known by its address.
typedef struct {
  const char *noun;
  // Frees the object. It is NULL for the parts of another object, which nobody can leak.
  void (*destroy)(void *object);
  bool outlives_context;
} xg_sim_kind;

// A handle fits an int too, and is none of the small values that CUDA reserves.
void *xg_sim_open_handle(const xg_sim_kind *kind, void *object);
void xg_sim_close_handle(const void *handle);  // For a live one. Destroys its object.
void xg_sim_close_handles(bool only_of_context);

// The object, or NULL and an explanation.
void *xg_sim_find_object(const xg_sim_kind *kind, const void *handle);
bool xg_sim_is_live(const xg_sim_kind *kind, const void *handle);
// Refuses a live handle that was made in the context of another device.
CUresult xg_sim_check_owner(const void *handle, int device);

// Declares `name` as the object behind a handle, or refuses the call.
#define XG_SIM_OBJECT(type, name, kind, handle)        \
  type *const name = xg_sim_find_object(kind, handle); \
  if (!(name)) return CUDA_ERROR_INVALID_HANDLE

// The whole of a call that destroys an object.
CUresult xg_sim_destroy_object(const xg_sim_kind *kind, const void *handle);

#endif
