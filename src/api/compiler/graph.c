// A final module as JSON, for the page that --report writes. Modules are large, so an instruction
// is an array: [opcode, name, shape, bytes, operands, the facts that few instructions have].
// Operands are positions in their computation. A tuple's shape is left empty.
#include <inttypes.h>

#include "api/compiler/compile.h"
#include "core/text/names.h"
#include "core/text/values.h"

typedef struct {
  xg_text *text;
  xg_arena scratch;
  xg_names names;
} graph_printer;

static void print_string_fact(xg_text *text, const char *key, const char *value) {
  if (!value) return;
  xg_text_printf(text, "%s\"%s\":", text->data[text->length - 1] == '{' ? "" : ",", key);
  xg_text_append_json_string(text, value);
}

static bool has_number(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT ||
         instruction->opcode == XG_OPCODE_PARAMETER || instruction->opcode == XG_OPCODE_WHILE;
}

static void print_facts(xg_text *text, const xg_instruction *instruction, bool is_step) {
  xg_text_append(text, "{");
  if (has_number(instruction))
    xg_text_printf(text, "\"number\":%" PRId64, instruction->attributes.number);
  if (instruction->called_count) {
    xg_text_append(text, has_number(instruction) ? ",\"called\":[" : "\"called\":[");
    for (int i = 0; i < instruction->called_count; i++)
      xg_text_printf(text, "%s%d", i ? "," : "", instruction->called[i]->id);
    xg_text_append(text, "]");
  }
  if (instruction->opcode == XG_OPCODE_FUSION)
    print_string_fact(text, "family", instruction->attributes.fusion->family);
  if (instruction->opcode == XG_OPCODE_CONSTANT && xg_is_array(instruction->shape) &&
      instruction->shape->rank == 0) {
    xg_text value = {0};
    xg_print_literal(&value, instruction->attributes.literal);
    print_string_fact(text, "value", xg_text_string(&value));
    xg_text_release(&value);
  }
  print_string_fact(text, "remark", instruction->remark);
  print_string_fact(text, "source", is_step ? instruction->source : NULL);
  xg_text_append(text, "}");
}

static void print_computation(graph_printer *printer, const xg_computation *computation,
                              bool holds_steps) {
  xg_text *text = printer->text;
  xg_text_printf(text, "\"%d\":{\"name\":\"%s\",\"root\":%d,\"instructions\":[", computation->id,
                 printer->names.computations[computation->id], computation->root->id);
  XG_EACH(instruction, computation) {
    bool is_array = xg_is_array(instruction->shape);
    xg_text_printf(text, "%s[\"%s\",\"%s\",\"", instruction->id ? "," : "",
                   xg_opcode_name(instruction->opcode),
                   printer->names.instructions[computation->id][instruction->id]);
    if (is_array) xg_shape_print(text, instruction->shape);
    xg_text_printf(text, "\",%" PRId64 ",[", is_array ? xg_shape_bytes(instruction->shape) : 0);
    for (int i = 0; i < instruction->operand_count; i++)
      xg_text_printf(text, "%s%d", i ? "," : "", instruction->operands[i]->id);
    xg_text_append(text, "],");
    print_facts(text, instruction, holds_steps);
    xg_text_append(text, "]");
  }
  xg_text_append(text, "]}");
}

// The chosen names are legal in HLO text, so they need no escaping.
void xg_print_graph(xg_text *text, const xg_module *module, const xg_target *target) {
  graph_printer printer = {.text = text};
  xg_computation_vector all = xg_module_computations(&printer.scratch, module),
                        control = xg_module_control_computations(&printer.scratch, module);
  bool *holds_steps = XG_NEW_ARRAY(&printer.scratch, bool, module->computation_count);
  for (int i = 0; i < control.count; i++) holds_steps[control.items[i]->id] = true;
  printer.names = xg_choose_names(&printer.scratch, module, all);
  xg_text_append(text, "{\"device\":{\"model\":");
  xg_text_append_json_string(text, target->model);
  xg_text_printf(text,
                 ",\"bytes_per_second\":%.0f,"
                 "\"operations_per_second\":%.0f,\"tensor_operations_per_second\":%.0f},\n"
                 "\"entry\":%d,\"computations\":{",
                 target->costs->bytes_per_second, target->costs->operations_per_second,
                 target->costs->tensor_operations_per_second, module->entry->id);
  for (int i = 0; i < all.count; i++) {
    xg_text_append(text, i ? ",\n" : "\n");
    print_computation(&printer, all.items[i], holds_steps[all.items[i]->id]);
  }
  xg_text_append(text, "}}");
  xg_arena_release(&printer.scratch);
}
