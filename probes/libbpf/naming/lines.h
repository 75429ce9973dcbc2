/* Files, lines and inlined functions, from DWARF. */
#pragma once

#include "naming/elf_file.h"
#include "unwinder/telling.h"

struct lines;

/* libdw unpacks every compressed section that it sees. Call this before it sees the file. */
void hide_needless_dwarf(Elf *elf, bool wants_lines);
/* NULL if the file has no DWARF. */
struct lines *lines_open(Elf *elf);
void lines_close(struct lines *lines);
/* Tells the functions that are inlined at the address, and then `outer`, with their lines. */
void tell_with_lines(struct lines *lines, uint64_t address, struct frame outer);
