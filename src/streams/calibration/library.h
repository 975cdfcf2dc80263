// Probes cuBLAS, through a plan of one step, as a compiled program would call it.
#ifndef XG_STREAMS_CALIBRATION_LIBRARY_H
#define XG_STREAMS_CALIBRATION_LIBRARY_H

#include "streams/calibration/stopwatch.h"

// The operations in a nanosecond of a large f16 product. It is zero if cuBLAS is not installed.
xg_status xg_probe_library_rate(xg_stopwatch *watch, double *out_rate);

#endif
