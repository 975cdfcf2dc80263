// Errors, notes, and numbers for people.
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

xg_status fail(xg_code code, const char *format, ...) {
  char *message;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&message, format, arguments) < 0) abort();
  va_end(arguments);
  xg_status status = xg_status_create(code, message);
  free(message);
  return status;
}

xg_status blame_device(xg_status status) {
  if (xg_status_code(status) != XG_CODE_MEMORY) return status;
  xg_status blamed = xg_status_create(XG_CODE_DEVICE, xg_status_message(status));
  xg_status_free(status);
  return blamed;
}

void notify(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("xla-gpu-run: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
}

void notify_lines(const char *lines) {
  while (lines && *lines) {
    int length = (int)strcspn(lines, "\n");
    notify("%.*s", length, lines);
    lines += length + (lines[length] != '\0');
  }
}

void *allocate_array(int count, size_t item_size) {
  void *items = calloc((size_t)count + 1, item_size);
  if (!items) abort();
  return items;
}

// Three significant digits. Each unit is a thousand times the one before.
static quantity format_scaled(double value, const char *const *units, int unit_count) {
  int unit = 0;
  for (; value >= 999.5 && unit + 1 < unit_count; unit++) value /= 1000;
  quantity result;
  snprintf(result.text, sizeof result.text, value < 999.5 ? "%.3g%s" : "%.0f%s", value,
           units[unit]);
  return result;
}

quantity format_bytes(double bytes) {
  static const char *const units[] = {" B", " kB", " MB", " GB", " TB", " PB", " EB"};
  return format_scaled(bytes, units, LENGTH(units));
}

quantity format_seconds(double seconds) {
  static const char *const units[] = {" us", " ms", " s"};
  return format_scaled(seconds * 1e6, units, LENGTH(units));
}

quantity format_count(double count) {
  static const char *const units[] = {"", "k", "M", "G", "T"};
  return format_scaled(count, units, LENGTH(units));
}
