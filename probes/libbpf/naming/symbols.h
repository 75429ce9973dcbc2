/* Functions by their ELF symbols. */
#pragma once

#include "naming/elf_file.h"
#include "naming/ranges.h"
#include "unwinder/messages.h"

/* Each range's value is its name, which lives as long as the Elf. False if there is no table. */
bool add_symbols(struct ranges *symbols, Elf *elf, const char *table);
/* Demangled, and without what the compiler added to the name of a copy. */
void readable_name(const char *symbol, char name[MAX_NAME_BYTES]);
/* Where the function with no symbol begins, going by the unwind tables. Otherwise the address. */
uint64_t start_of_unnamed(Elf *elf, uint64_t address);
