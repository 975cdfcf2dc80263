#include "core/base/device_parameters.h"

#include <stdio.h>
#include <string.h>

#include "core/base/decimal.h"

#define AS_VALUE(name, value, ...) .name = (value),
static const xg_device_parameters h200 = {.name = "H200", XG_DEVICE_PARAMETERS(AS_VALUE)};

#define AS_FIELD(name, ...) {#name, offsetof(xg_device_parameters, name)},
static const struct {
  const char *name;
  size_t offset;
} fields[] = {XG_DEVICE_PARAMETERS(AS_FIELD)};

static const char blanks[] = " \t\r\n";
// Wide enough for any GPU, and narrow enough that no time overflows or is undefined.
static const double least_value = 1e-6, most_value = 1e12;

static double *find_field(xg_device_parameters *parameters, const char *name) {
  for (int i = 0; i < XG_LENGTH(fields); i++)
    if (strcmp(fields[i].name, name) == 0) return (double *)((char *)parameters + fields[i].offset);
  return NULL;
}

static xg_status read_line(char *line, xg_device_parameters *parameters) {
  char *rest = NULL;
  const char *name = strtok_r(line, blanks, &rest);
  if (!name || *name == '#') return XG_OK;
  const char *value = strtok_r(NULL, blanks, &rest);
  if (!value) return xg_invalid("%.64s has no value", name);
  if (strcmp(name, "name") == 0) {
    snprintf(parameters->name, sizeof parameters->name, "%s", value);
    return XG_OK;
  }
  double *field = find_field(parameters, name);
  if (!field) return xg_invalid("there is no parameter %.64s", name);
  if (xg_read_decimal(value, strlen(value), field) == strlen(value) && *field >= least_value &&
      *field <= most_value)
    return XG_OK;
  return xg_invalid("%s must be a number from 1e-6 to 1e12, not %.64s", name, value);
}

static xg_status read_lines(FILE *file, xg_device_parameters *parameters) {
  char line[512];
  for (int number = 1; fgets(line, sizeof line, file); number++) {
    if (!strchr(line, '\n') && !feof(file))
      return xg_invalid("line %d is too long, or is not text", number);
    XG_TRY(xg_status_annotate(read_line(line, parameters), "line %d", number));
  }
  if (ferror(file)) return xg_invalid("it cannot be read");
  if (parameters->multiprocessors < 1) return xg_invalid("multiprocessors must be at least 1");
  if (parameters->l2_lost_bytes > parameters->l2_kept_bytes) return XG_OK;
  return xg_invalid("l2_lost_bytes must be more than l2_kept_bytes");
}

xg_status xg_device_parameters_load(const char *model, xg_device_parameters *out_parameters) {
  *out_parameters = h200;
  if (strcmp(model, "h200") == 0) return XG_OK;
  FILE *file = fopen(model, "re");
  if (!file) return xg_invalid("%s is neither h200 nor a file that can be opened", model);
  snprintf(out_parameters->name, sizeof out_parameters->name, "modelled GPU");
  xg_status status = read_lines(file, out_parameters);
  fclose(file);
  return xg_status_annotate(status, "%s", model);
}
