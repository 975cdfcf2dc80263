// A cubin is an ELF file. Its section .nv.info is a list of attributes, among them one for each
// function with its symbol and its count of registers.
#include "sim/clock/registers.h"

#include <elf.h>
#include <string.h>

#include "core/assembler/assembler.h"

enum { SIZED_FORMAT = 4, REGISTER_COUNT_ATTRIBUTE = 0x2f };

typedef struct {
  uint8_t format, attribute;
  uint16_t size;  // Of what follows, in the sized format. In the others it is the value.
  uint32_t symbol, value;
} attribute;
enum { ATTRIBUTE_HEAD_BYTES = offsetof(attribute, symbol) };

// Bytes past the end read as zeros, and a string there is empty.
static void read_at(const xg_text *cubin, uint64_t offset, void *out_bytes, size_t size) {
  memset(out_bytes, 0, size);
  if (offset < cubin->length)
    memcpy(out_bytes, cubin->data + offset,
           (size_t)xg_min((int64_t)size, (int64_t)(cubin->length - offset)));
}

static Elf64_Shdr section_at(const xg_text *cubin, const Elf64_Ehdr *header, uint32_t index) {
  Elf64_Shdr section;
  read_at(cubin, header->e_shoff + (uint64_t)index * header->e_shentsize, &section, sizeof section);
  return section;
}

static const char *string_at(const xg_text *cubin, const Elf64_Ehdr *header, uint32_t table,
                             uint32_t index) {
  uint64_t offset = section_at(cubin, header, table).sh_offset + index;
  return offset < cubin->length ? cubin->data + offset : "";
}

static void read_attributes(xg_arena *arena, const xg_text *cubin, const Elf64_Ehdr *header,
                            Elf64_Shdr section, xg_map *counts) {
  Elf64_Shdr symbols = section_at(cubin, header, section.sh_link);
  for (uint64_t offset = 0; offset < section.sh_size && offset < cubin->length;) {
    attribute entry;
    read_at(cubin, section.sh_offset + offset, &entry, sizeof entry);
    offset += ATTRIBUTE_HEAD_BYTES + (entry.format == SIZED_FORMAT ? entry.size : 0);
    if (entry.attribute != REGISTER_COUNT_ATTRIBUTE) continue;
    Elf64_Sym symbol;
    read_at(cubin, symbols.sh_offset + entry.symbol * sizeof symbol, &symbol, sizeof symbol);
    const char *name = string_at(cubin, header, symbols.sh_link, symbol.st_name);
    int count = (int)xg_clamp(entry.value, 1, UINT8_MAX);
    *xg_map_slot(arena, counts, name, strlen(name)) = xg_arena_copy(arena, &count, sizeof count);
  }
}

xg_status xg_sim_count_registers(xg_arena *arena, const char *ptx, int architecture,
                                 xg_map *out_counts) {
  // Code for a GPU's own features assembles only for it, and any other code does too.
  xg_assembler assembler = {.architecture = architecture,
                            .architecture_specific = architecture >= 90};
  XG_TRY(xg_find_assembler(arena, &assembler.program));
  xg_text text = {0}, cubin = {0};
  xg_text_append(&text, ptx);
  xg_status status = xg_assemble_at_once(&assembler, &text, &cubin);
  Elf64_Ehdr header;
  read_at(&cubin, 0, &header, sizeof header);
  for (uint32_t i = 0; !status && i < header.e_shnum; i++) {
    Elf64_Shdr section = section_at(&cubin, &header, i);
    if (strcmp(string_at(&cubin, &header, header.e_shstrndx, section.sh_name), ".nv.info") == 0)
      read_attributes(arena, &cubin, &header, section, out_counts);
  }
  xg_text_release(&text);
  xg_text_release(&cubin);
  return status;
}
