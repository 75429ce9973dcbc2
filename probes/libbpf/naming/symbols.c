#include "naming/symbols.h"

#include <dwarf.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Of a function's aliases, `read` is better than `__read`, and that than `__GI___libc_read`. */
static uint32_t rank_of(const char *name, const GElf_Sym *symbol)
{
    uint32_t is_public = GELF_ST_BIND(symbol->st_info) != STB_LOCAL;
    return is_public << 16 | (*name != '_') << 15 | (255 - strnlen(name, 255));
}

bool add_symbols(struct ranges *symbols, Elf *elf, const char *table)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Data *data = elf_getdata(section_named(elf, table, &header), NULL);
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        /* An IFUNC's address is that of the code that chooses it. */
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && *name && symbol.st_size)
            ranges_add(symbols, (struct range){symbol.st_value, MIN(symbol.st_size, UINT32_MAX),
                                               rank_of(name, &symbol), (uintptr_t)name});
    }
    return data;
}

void readable_name(const char *symbol, char name[MAX_NAME_BYTES])
{
    static const char *const additions[] = {".cold",      ".isra.", ".part.",      ".constprop.",
                                            ".lto_priv.", ".llvm.", ".localalias", "@"};
    char plain[4096];
    snprintf(plain, sizeof plain, "%s", symbol);
    for (size_t i = 0; i < sizeof additions / sizeof *additions; i++) {
        char *addition = strstr(plain, additions[i]);
        if (addition && addition != plain)
            *addition = '\0';
    }
    /* Rust's older names are valid C++ too, so it is asked first. */
    char *demangled = rust_demangle(plain, 0) ?: cplus_demangle_v3(plain, DMGL_ANSI);
    snprintf(name, MAX_NAME_BYTES, "%.*s", MAX_NAME_BYTES - 1, demangled ?: plain);
    free(demangled);
}

/* .eh_frame_hdr, in the one form that linkers write. */
struct unwind_index {
    uint8_t version, pointer_form, count_form, entry_form;
    uint32_t pointer, count;
    int32_t entries[][2];
};

uint64_t start_of_unnamed(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;
    const struct unwind_index *index = NULL;
    for (int i = 0; !index && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME && segment.p_filesz >= sizeof *index)
            index = bytes_at(elf, segment.p_vaddr, segment.p_filesz);
    if (!index || index->count_form != DW_EH_PE_udata4 ||
        index->entry_form != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        index->count > (segment.p_filesz - sizeof *index) / sizeof *index->entries)
        return address;
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (segment.p_vaddr + index->entries[middle][0] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    /* An entry has its length, its CIE, its start and then the length of its code. */
    const uint32_t *entry =
        low ? bytes_at(elf, segment.p_vaddr + index->entries[low - 1][1], 4 * sizeof *entry) : NULL;
    uint64_t start = entry ? segment.p_vaddr + index->entries[low - 1][0] : address;
    return entry && address - start < entry[3] ? start : address;
}
