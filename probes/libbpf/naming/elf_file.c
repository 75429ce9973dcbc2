#include "naming/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

Elf *elf_of(int fd)
{
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0)) {
        elf_end(elf);
        elf = NULL;
    }
    close(fd);
    return elf;
}

void format_build_id(const unsigned char *bytes, ssize_t size, char id[BUILD_ID_BYTES])
{
    *id = '\0';
    for (ssize_t i = 0; 2 * size < BUILD_ID_BYTES && i < size; i++)
        sprintf(id + 2 * i, "%02x", bytes[i]);
}

void read_build_id(Elf *elf, char id[BUILD_ID_BYTES])
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    format_build_id(bytes, size, id);
}

Elf_Scn *section_named(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
            strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name) == 0)
            return section;
    return NULL;
}

const void *bytes_at(Elf *elf, uint64_t address, uint64_t size)
{
    size_t file_bytes;
    const char *file = elf_rawfile(elf, &file_bytes);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t inside = address - segment.p_vaddr, offset = segment.p_offset + inside;
        if (segment.p_type == PT_LOAD && inside < segment.p_filesz &&
            size <= segment.p_filesz - inside && offset < file_bytes && size <= file_bytes - offset)
            return file + offset;
    }
    return NULL;
}

uint64_t find_exported(Elf *elf, const char *name, bool is_whole)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Data *symbols = elf_getdata(section_named(elf, ".dynsym", &header), NULL);
    size_t length = strlen(name) + is_whole;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF &&
            strncmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name, length) == 0)
            return symbol.st_value;
    return 0;
}
