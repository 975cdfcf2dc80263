// Finds results for arguments that may be written over.
#ifndef XG_CORE_IR_DONATIONS_H
#define XG_CORE_IR_DONATIONS_H

#include "core/ir/graph.h"

// Gives each donor a result that has none yet: the first of its shape, or else of its size. The
// donors are numbers of the entry's parameters, none of which is a tuple. It uses their list up.
void xg_pair_donors(xg_module *module, xg_int_vector donors);

#endif
