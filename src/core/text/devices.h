// The text of shardings and of the devices of collectives, as XLA spells them.
#ifndef XG_CORE_TEXT_DEVICES_H
#define XG_CORE_TEXT_DEVICES_H

#include "core/base/status.h"
#include "core/ir/sharding.h"

void xg_print_sharding(xg_text *text, const xg_sharding *sharding);
void xg_print_groups(xg_text *text, const xg_device_array *groups);  // NULL is `{}`.
void xg_print_pairs(xg_text *text, xg_list pairs);

// Checks what it can without the array and the module.
xg_status xg_parse_sharding(xg_arena *arena, const char *text, const xg_sharding **out_sharding);

#endif
