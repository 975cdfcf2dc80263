#include "core/text/devices.h"

#include <inttypes.h>

#include "core/text/schema.h"
#include "core/text/values.h"

static void print_device_array(xg_text *text, const xg_device_array *array) {
  xg_print_integers(text, "[", array->sizes, "]");
  if (array->listed.count) {
    xg_print_integers(text, "", array->listed, "");
    return;
  }
  xg_print_integers(text, "<=[", array->reshape, "]");
  if (array->reshape.count > 1) xg_print_integers(text, "T(", array->transpose, ")");
}

static void print_subgroups(xg_text *text, xg_list subgroups) {
  if (xg_list_equal(subgroups, XG_LIST(XG_SHARDING_REPLICATED))) {
    xg_text_append(text, " last_tile_dim_replicate");
    return;
  }
  for (int i = 0; i < subgroups.count; i++)
    xg_text_printf(text, "%s%s", i ? ", " : " last_tile_dims={",
                   xg_sharding_words[subgroups.items[i]]);
  if (subgroups.count) xg_text_append(text, "}");
}

void xg_print_sharding(xg_text *text, const xg_sharding *sharding) {
  xg_text_append(text, "{");
  for (int i = 0; i < sharding->leaf_count; i++) {
    if (i) xg_text_append(text, ", ");
    xg_print_sharding(text, sharding->leaves[i]);
  }
  if (sharding->kind != XG_SHARDING_TUPLE) xg_text_append(text, xg_sharding_words[sharding->kind]);
  if (sharding->kind == XG_SHARDING_MAXIMAL)
    xg_text_printf(text, " device=%" PRId64, sharding->device);
  if (sharding->kind == XG_SHARDING_TILED) {
    xg_text_append(text, "=");
    print_device_array(text, &sharding->tiles);
    print_subgroups(text, sharding->subgroups);
  }
  if (sharding->is_grouped) xg_text_printf(text, " shard_as %" PRId64, sharding->group);
  xg_text_append(text, "}");
}

static void print_rows(xg_text *text, xg_list numbers, int width) {
  xg_text_append(text, "{");
  for (int i = 0; i < numbers.count; i += width)
    xg_print_integers(text, i ? ",{" : "{", (xg_list){width, numbers.items + i}, "}");
  xg_text_append(text, "}");
}

void xg_print_groups(xg_text *text, const xg_device_array *groups) {
  if (!groups)
    xg_text_append(text, "{}");
  else if (groups->listed.count)
    print_rows(text, groups->listed, (int)groups->sizes.items[1]);
  else
    print_device_array(text, groups);
}

void xg_print_pairs(xg_text *text, xg_list pairs) { print_rows(text, pairs, 2); }
