/* Finds what has been stripped from a program, in the target's root or else in the host's. */
#pragma once

#include <elfutils/libdw.h>

#include "naming/elf_file.h"

/* Each gives NULL if there is none that belongs to this very build. */
Elf *find_debug_file(Elf *elf, const char *path);
/* What dwz has moved out of several debug files, to share. */
Elf *find_shared_debug_file(Dwarf *dwarf);
/* The compressed symbols of Fedora and its kin. The caller frees `*image` after the Elf. */
Elf *unpack_mini_debug_info(Elf *elf, char **image);
