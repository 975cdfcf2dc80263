// The measurements behind autotuning.
#ifndef XG_API_COMPILER_TUNING_SEARCH_H
#define XG_API_COMPILER_TUNING_SEARCH_H

#include "api/compiler/tuning.h"
#include "gpu/target/tuning.h"

// Fills the tuning of the job's target, which starts empty, with the fastest choices found.
// `clock` may be NULL.
xg_status xg_search_choices(const xg_compile_job *job, xg_device *device, xg_stand_in_clock *clock);

#endif
