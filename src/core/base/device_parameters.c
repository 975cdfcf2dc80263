#include "core/base/device_parameters.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/decimal.h"
#include "core/base/device_models.h"

#define AS_VALUE(name, value, ...) .name = (value),
const xg_device_parameters xg_h200_parameters = {.name = "H200", XG_DEVICE_PARAMETERS(AS_VALUE)};

typedef struct {
  const char *name, *unit;
  size_t offset;
} field;
#define AS_FIELD(name, value, unit, ...) {#name, unit, offsetof(xg_device_parameters, name)},
static const field fields[] = {XG_DEVICE_PARAMETERS(AS_FIELD)};

static const char blanks[] = " \t\r\n";
// Wide enough for any GPU, and narrow enough that no time overflows or is undefined.
static const double least_value = 1e-6, most_value = 1e12, most_count = 9999;

double xg_peak_bytes_per_second(const xg_device_parameters *device) {
  return XG_MEMORY_BYTES_PER_SECOND(device->memory_frequency * 1e3, device->memory_bus_bits);
}

static char *trim(char *text) {
  text += strspn(text, blanks);
  for (size_t end = strlen(text); end && strchr(blanks, text[end - 1]); end--) text[end - 1] = '\0';
  return text;
}

// Ends the first word, and returns what follows it.
static char *split_word(char *text) {
  char *rest = text + strcspn(text, blanks);
  if (*rest) *rest++ = '\0';
  return trim(rest);
}

static xg_status read_value(const field *row, char *value, xg_device_parameters *given) {
  const char *unit = split_word(value);
  double *number = (double *)((char *)given + row->offset);
  if (*number != 0) return xg_invalid("%s is given twice", row->name);
  if (xg_read_decimal(value, strlen(value), number) != strlen(value) || *number < least_value ||
      *number > most_value)
    return xg_invalid("%s must be a number from 1e-6 to 1e12, not %.64s", row->name, value);
  bool is_count = number == &given->multiprocessors || number == &given->compute_capability;
  if (is_count && (*number != floor(*number) || *number > most_count))
    return xg_invalid("%s must be a whole number from 1 to 9999, not %.64s", row->name, value);
  if (!*unit || strcmp(unit, row->unit) == 0) return XG_OK;
  if (!*row->unit) return xg_invalid("%s has no unit, but %.64s follows it", row->name, unit);
  return xg_invalid("%s is in %s, not %.64s", row->name, row->unit, unit);
}

static xg_status read_line(char *line, xg_device_parameters *given) {
  line[strcspn(line, "#")] = '\0';
  char *name = trim(line), *value = split_word(name);
  if (!*name) return XG_OK;
  if (!*value) return xg_invalid("%.64s has no value", name);
  if (strcmp(name, "name") == 0) {
    snprintf(given->name, sizeof given->name, "%s", value);
    return XG_OK;
  }
  for (int i = 0; i < XG_LENGTH(fields); i++)
    if (strcmp(fields[i].name, name) == 0) return read_value(&fields[i], value, given);
  return xg_invalid("there is no parameter %.64s", name);
}

static xg_status read_lines(FILE *file, xg_device_parameters *given) {
  char line[512];
  for (int number = 1; fgets(line, sizeof line, file); number++) {
    if (!strchr(line, '\n') && (!feof(file) || !*line))
      return xg_invalid("line %d is too long, or is not text", number);
    XG_TRY(xg_status_annotate(read_line(line, given), "line %d", number));
  }
  return ferror(file) ? xg_invalid("it cannot be read") : XG_OK;
}

xg_status xg_device_parameters_read(const char *path, xg_device_parameters *out_given) {
  *out_given = (xg_device_parameters){0};
  FILE *file = fopen(path, "re");
  if (!file) return xg_invalid("cannot open %s: %s", path, strerror(errno));
  xg_status status = read_lines(file, out_given);
  fclose(file);
  return xg_status_annotate(status, "%s", path);
}

// No probe is good for more than four digits. Sizes are whole, and are kept so.
void xg_device_parameters_print(xg_text *text, const xg_device_parameters *given) {
  xg_text_printf(text, "%-24s %s\n", "name", given->name);
  for (const field *row = fields; row < fields + XG_LENGTH(fields); row++) {
    double value = *(const double *)((const char *)given + row->offset);
    if (value == 0) continue;
    char digits[XG_DECIMAL_SIZE];
    value = fmin(fmax(value, least_value), most_value);
    xg_format_decimal(digits, value < 1000 ? 4 : 13, value < 1000 ? value : round(value));
    xg_text_printf(text, "%-24s %s%s%s\n", row->name, digits, *row->unit ? " " : "", row->unit);
  }
}

static const xg_data_sheet *find_named_sheet(const char *model) {
  for (int i = 0; xg_data_sheet_at(i); i++)
    if (strcmp(xg_data_sheet_at(i)->model, model) == 0) return xg_data_sheet_at(i);
  return NULL;
}

bool xg_is_built_in_model(const char *model) {
  return strcmp(model, "h200") == 0 || find_named_sheet(model);
}

#define AS_LISTED(model, ...) " " model
xg_status xg_device_parameters_load(const char *model, xg_device_parameters *out_parameters) {
  const xg_data_sheet *sheet = find_named_sheet(model);
  *out_parameters = sheet ? xg_model_from_data_sheet(sheet) : xg_h200_parameters;
  if (xg_is_built_in_model(model)) return XG_OK;
  if (access(model, F_OK) != 0)
    return xg_invalid("%s is neither h200 nor a file, nor one of the data sheets:%s", model,
                      XG_DATA_SHEETS(AS_LISTED));
  XG_TRY(xg_device_parameters_read(model, out_parameters));
  return xg_status_annotate(xg_complete_device_model(out_parameters), "%s", model);
}
