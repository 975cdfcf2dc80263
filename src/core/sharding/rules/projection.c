// In a dimension of several factors, tiles are contiguous only if each factor that has axes comes
// after factors that are cut all the way down to single elements.
#include "core/sharding/rules/rule.h"

static bool begins_dimension(xg_factor_use_vector uses, int index) {
  return index == 0 || uses.items[index - 1].dimension != uses.items[index].dimension;
}

static bool is_used_up(const xg_mesh *mesh, const xg_sharding_rule *rule,
                       const xg_mesh_sharding *factors, int factor) {
  return xg_tiles_along(mesh, factors, factor) == rule->factors.items[factor].size;
}

xg_mesh_sharding xg_project_to_factors(const xg_mesh *mesh, const xg_sharding_rule *rule, int array,
                                       const xg_mesh_sharding *sharding) {
  xg_mesh_sharding factors = rule->fixed;
  if (!xg_cutting_axes(sharding)) return factors;
  xg_factor_use_vector uses = rule->uses[array];
  xg_mesh_axes rest = {0};
  for (int i = 0; i < uses.count; i++) {
    xg_factor_use use = uses.items[i];
    const xg_factor *factor = &rule->factors.items[use.factor];
    if (begins_dimension(uses, i)) rest = xg_get_axes(sharding, use.dimension);
    xg_mesh_axes taken = factor->must_divide ? xg_axes_dividing(mesh, rest, factor->size) : rest;
    if (!xg_get_axes(&factors, use.factor).count)
      xg_put_axes(&factors, use.factor, xg_axes_before(taken, rule->manual));
    bool is_whole = xg_axes_size(mesh, taken) == factor->size;
    rest = xg_axes_from(rest, is_whole ? taken.count : rest.count);
  }
  return factors;
}

xg_mesh_sharding xg_project_to_array(const xg_mesh *mesh, const xg_sharding_rule *rule, int array,
                                     const xg_mesh_sharding *factors) {
  xg_mesh_sharding sharding = {0};
  if (!xg_cutting_axes(factors)) return sharding;
  xg_factor_use_vector uses = rule->uses[array];
  bool is_open = true;
  for (int i = 0; i < uses.count; i++) {
    xg_factor_use use = uses.items[i];
    is_open = begins_dimension(uses, i) ||
              (is_open && is_used_up(mesh, rule, factors, uses.items[i - 1].factor));
    if (!is_open) continue;
    xg_mesh_axes major = xg_get_axes(&sharding, use.dimension);
    xg_put_axes(&sharding, use.dimension, xg_axes_joined(major, xg_get_axes(factors, use.factor)));
  }
  return sharding;
}

static bool suits(const xg_factor *factor, int64_t tiles) {
  int64_t tile = xg_ceil_divide(factor->size, tiles);
  return factor->kind != XG_FACTOR_WHOLE && (!factor->must_divide || factor->size % tiles == 0) &&
         (!factor->tile_multiple || tile % factor->tile_multiple == 0) &&
         tile >= factor->least_tile;
}

static bool drop_scattered_factors(const xg_mesh *mesh, const xg_sharding_rule *rule,
                                   xg_factor_use_vector uses, xg_mesh_sharding *factors) {
  bool dropped = false, is_open = true;
  for (int i = 0; i < uses.count; i++) {
    is_open = begins_dimension(uses, i) ||
              (is_open && is_used_up(mesh, rule, factors, uses.items[i - 1].factor));
    if (is_open || !xg_get_axes(factors, uses.items[i].factor).count) continue;
    xg_put_axes(factors, uses.items[i].factor, (xg_mesh_axes){0});
    dropped = true;
  }
  return dropped;
}

void xg_make_feasible(const xg_mesh *mesh, const xg_sharding_rule *rule,
                      xg_mesh_sharding *factors) {
  if (!xg_cutting_axes(factors)) return;
  for (int i = 0; i < rule->factors.count; i++) {
    xg_mesh_axes axes = xg_get_axes(factors, i);
    while (axes.count && !suits(&rule->factors.items[i], xg_axes_size(mesh, axes))) axes.count--;
    xg_put_axes(factors, i, axes);
  }
  for (bool dropped = true; dropped;) {
    dropped = false;
    for (int i = 0; i < rule->array_count; i++)
      dropped |= drop_scattered_factors(mesh, rule, rule->uses[i], factors);
  }
}

xg_axis_set xg_reduced_axes(const xg_sharding_rule *rule, const xg_mesh_sharding *factors) {
  xg_axis_set reduced = 0;
  for (int i = 0; i < rule->factors.count; i++)
    if (rule->factors.items[i].kind == XG_FACTOR_REDUCED)
      reduced |= xg_set_of_axes(xg_get_axes(factors, i));
  return reduced;
}
