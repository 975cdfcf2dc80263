// --report. The page is the files of src/cli/page, and one JSON value that its scripts draw. The
// module's text reaches the page only inside that value.
#include <string.h>

#include "cli/comparison/comparison.h"

// clang-format off
#define FILE_TEXT(name) ".incbin \"src/cli/page/" name "\"\n"
__asm__(".pushsection .rodata\n"
        "page_markup:\n" FILE_TEXT("page.html") ".byte 0\n"
        "page_style:\n" FILE_TEXT("page.css") FILE_TEXT("sections.css") ".byte 0\n"
        "page_script:\n" FILE_TEXT("elements.js") FILE_TEXT("model.js") FILE_TEXT("strategies.js")
        FILE_TEXT("roofline.js") FILE_TEXT("layout.js") FILE_TEXT("graph.js")
        FILE_TEXT("details.js") FILE_TEXT("tables.js") FILE_TEXT("main.js") ".byte 0\n"
        ".popsection");
// clang-format on
__attribute__((visibility("hidden"))) extern const char page_markup[], page_style[], page_script[];

static xg_status print_steps_of(json_writer *json, const contender *entry) {
  xg_profile *estimate = NULL;
  if (!entry->profile) TRY(xg_profile_estimate(entry->executable, &estimate));
  print_steps(json, entry->profile ? entry->profile : estimate);
  xg_profile_destroy(estimate);
  return XG_OK;
}

static xg_status print_data(json_writer *json, const invocation *state) {
  const comparison *field = state->comparison;
  xg_executable_info info = describe_executable(state->executable);
  const char *slash = strrchr(state->given.file, '/');
  json_open(json, NULL, '{');
  json_string(json, "version", xg_version());
  json_string(json, "file", slash ? slash + 1 : state->given.file);
  json_string(json, "module", info.name ? info.name : "");
  json_integer(json, "architecture", info.compute_capability);
  json_boolean(json, "has_machine_code", info.has_machine_code);
  if (field->chosen->measured_seconds > 0) json_string(json, "gpu", state->hardware.name);
  if (field->chosen->predicted_seconds > 0)
    json_string(json, "predicted_for", state->hardware.modelled_name);
  if (field->why_not_run) json_string(json, "why_not_run", field->why_not_run);
  json_string(json, "chosen", field->chosen->name);
  json_open(json, "strategies", '[');
  for (int i = 0; i < field->count; i++) {
    const contender *entry = &field->contenders[i];
    json_open(json, NULL, '{');
    print_contender(json, entry);
    if (entry->executable) {
      TRY(print_steps_of(json, entry));
      json_verbatim(json, "graph", xg_executable_graph(entry->executable));
    }
    json_close(json, '}');
  }
  json_close(json, ']');
  json_close(json, '}');
  return XG_OK;
}

xg_status print_report(FILE *page, const invocation *state) {
  const char *end_of_head = strstr(page_markup, "</head>");
  fwrite(page_markup, 1, (size_t)(end_of_head - page_markup), page);
  fprintf(page, "<style>\n%s</style>\n<script type=\"module\">\n%s</script>\n", page_style,
          page_script);
  fputs("<script id=\"data\" type=\"application/json\">", page);
  TRY(print_data(&(json_writer){.file = page}, state));
  fprintf(page, "</script>\n%s", end_of_head);
  return XG_OK;
}
