/* Functions, files and lines from the table that Go keeps even in a stripped program. */
#pragma once

#include "naming/elf_file.h"
#include "unwinder/telling.h"

struct go_table;

bool is_go(Elf *elf);
/* NULL unless it is from Go 1.18 or later. The caller frees it. */
struct go_table *go_table_of(Elf *elf);
/* The name of the function at the address, and where it starts. NULL if it is not Go's. */
const char *go_function_at(const struct go_table *table, uint64_t address, uint64_t *start);
/* Tells the functions that are inlined at the address, and then `outer`, with their lines. */
void tell_go_frames(const struct go_table *table, uint64_t address, struct frame outer);
