/* The parts of an ELF file that several ways of naming need. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

enum {
    BUILD_ID_BYTES = 65 /* in hexadecimal, with the zero */
};

/* Takes over the descriptor, which may be -1. NULL unless it is an ELF file. */
Elf *elf_of(int fd);
/* Empty if it has none. */
void read_build_id(Elf *elf, char id[BUILD_ID_BYTES]);
void format_build_id(const unsigned char *bytes, ssize_t size, char id[BUILD_ID_BYTES]);
/* NULL if it is not there, or is empty in this file. */
Elf_Scn *section_named(Elf *elf, const char *name, GElf_Shdr *header);
/* Where the file has `size` bytes for that address, or NULL. */
const void *bytes_at(Elf *elf, uint64_t address, uint64_t size);
/* The address of the first symbol whose name begins so, or with `is_whole` is so. 0 if none. */
uint64_t find_exported(Elf *elf, const char *name, bool is_whole);
