#include "naming/lines.h"

#include <dwarf.h>
#include <malloc.h>
#include <string.h>
#include <sys/param.h>

#include "naming/debug_files.h"
#include "naming/symbols.h"
#include "support/allocation.h"

enum {
    MAX_UNPACKED_BYTES = 32 << 20,
    /* libdw keeps all that it has parsed. Past this, no more of a program is looked into. */
    MAX_HEAP_BYTES = 72 << 20,
    /* What it makes of each byte of a unit's line table, at the most. */
    LINE_TABLE_GROWTH = 48,
    MAX_INLINED = 32,
};

struct unit {
    Dwarf_Die die;
    bool is_indexed;
    struct ranges functions; /* each value is the offset of a DIE */
};

struct lines {
    Dwarf *dwarf, *shared;
    Elf *shared_elf;
    struct unit *units;
    size_t unit_count;
    struct ranges code; /* each value is an index into `units` */
};

static bool is_for_lines(const char *name)
{
    static const char *const needed[] = {"info", "abbrev",      "line",   "line_str", "str",
                                         "addr", "str_offsets", "ranges", "rnglists"};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (strcmp(name, needed[i]) == 0)
            return true;
    return false;
}

/* What follows `.debug_` in the section's name, or NULL. */
static const char *dwarf_part(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) || !gelf_getshdr(section, header))
        return NULL;
    const char *name = elf_strptr(elf, names, header->sh_name) ?: "";
    return strstr(name, "debug_") == name + 1 || strstr(name, ".zdebug_") ? strchr(name, '_') + 1
                                                                          : NULL;
}

static uint64_t unpacked_bytes(Elf_Scn *section)
{
    GElf_Chdr packing;
    return gelf_getchdr(section, &packing) ? MIN(packing.ch_size, UINT32_MAX) : 0;
}

void hide_needless_dwarf(Elf *elf, bool wants_lines)
{
    GElf_Shdr header;
    uint64_t lines_bytes = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (is_for_lines(dwarf_part(elf, section, &header) ?: ""))
            lines_bytes += unpacked_bytes(section);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *part = dwarf_part(elf, section, &header);
        if (!part || (strcmp(part, "frame") == 0 && unpacked_bytes(section) < MAX_UNPACKED_BYTES) ||
            (wants_lines && is_for_lines(part) && lines_bytes < MAX_UNPACKED_BYTES))
            continue;
        header.sh_type = SHT_NOBITS;
        gelf_update_shdr(section, &header);
    }
}

/* A linker leaves what it has dropped at address 0. */
static void add_ranges_of(struct ranges *ranges, Dwarf_Die *die, uint64_t value)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            ranges_add(ranges, (struct range){start, MIN(end - start, UINT32_MAX), 0, value});
}

struct lines *lines_open(Elf *elf)
{
    GElf_Shdr header;
    Dwarf *dwarf = section_named(elf, ".debug_info", &header)
                       ? dwarf_begin_elf(elf, DWARF_C_READ, NULL)
                       : NULL;
    if (!dwarf)
        return NULL;
    struct lines *lines = or_fail(calloc(1, sizeof *lines));
    lines->dwarf = dwarf;
    if ((lines->shared_elf = find_shared_debug_file(dwarf))) {
        hide_needless_dwarf(lines->shared_elf, true);
        lines->shared = dwarf_begin_elf(lines->shared_elf, DWARF_C_READ, NULL);
        dwarf_setalt(dwarf, lines->shared);
    }
    /* Not every compiler writes .debug_aranges. */
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);) {
        lines->units = with_room(lines->units, lines->unit_count, sizeof *lines->units);
        lines->units[lines->unit_count] = (struct unit){.die = die};
        add_ranges_of(&lines->code, &die, lines->unit_count++);
    }
    ranges_sort(&lines->code);
    return lines;
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    for (size_t i = 0; i < lines->unit_count; i++)
        ranges_free(&lines->units[i].functions);
    ranges_free(&lines->code);
    free(lines->units);
    dwarf_end(lines->dwarf);
    dwarf_end(lines->shared);
    elf_end(lines->shared_elf);
    free(lines);
}

static void index_functions(struct ranges *functions, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    for (int failed = dwarf_child(parent, &die); !failed; failed = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges_of(functions, &die, dwarf_dieoffset(&die));
        else if (depth < MAX_INLINED && (tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
                                         tag == DW_TAG_class_type))
            index_functions(functions, &die, depth + 1);
    }
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

/* After link-time optimization one unit may be most of a program. */
static uint64_t line_table_bytes(Dwarf *dwarf, Dwarf_Die *unit)
{
    GElf_Shdr header;
    Elf_Data *tables =
        elf_getdata(section_named(dwarf_getelf(dwarf), ".debug_line", &header), NULL);
    Dwarf_Word offset = number_of(unit, DW_AT_stmt_list);
    uint32_t length = 0;
    if (tables && offset < tables->d_size && tables->d_size - offset >= sizeof length)
        memcpy(&length, (char *)tables->d_buf + offset, sizeof length);
    return length;
}

static struct unit *unit_at(struct lines *lines, uint64_t address)
{
    const struct range *code = lines ? ranges_find(&lines->code, address) : NULL;
    struct unit *unit = code ? &lines->units[code->value] : NULL;
    if (!unit || unit->is_indexed)
        return unit;
    struct mallinfo2 heap = mallinfo2();
    uint64_t more_bytes = LINE_TABLE_GROWTH * line_table_bytes(lines->dwarf, &unit->die);
    if (heap.uordblks + heap.hblkhd + more_bytes > MAX_HEAP_BYTES)
        return NULL;
    index_functions(&unit->functions, &unit->die, 0);
    ranges_sort(&unit->functions);
    unit->is_indexed = true;
    return unit;
}

/* Outermost first. Returns how many. */
static int find_inlined(Dwarf_Die scope, uint64_t address, Dwarf_Die inlined[MAX_INLINED])
{
    int count = 0;
    for (int failed = dwarf_child(&scope, &scope); !failed && count < MAX_INLINED;) {
        int tag = dwarf_tag(&scope);
        bool holds = (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
                     dwarf_haspc(&scope, address) > 0;
        if (holds && tag == DW_TAG_inlined_subroutine)
            inlined[count++] = scope;
        failed = holds ? dwarf_child(&scope, &scope) : dwarf_siblingof(&scope, &scope);
    }
    return count;
}

/* C has a linkage name only for an alias, such as libc's `__GI___read`. */
static const char *symbol_of(Dwarf_Die *die)
{
    const char *linked = text_of(die, DW_AT_linkage_name);
    bool is_mangled = linked && (strncmp(linked, "_Z", 2) == 0 || strncmp(linked, "_R", 2) == 0);
    return is_mangled ? linked : text_of(die, DW_AT_name) ?: "";
}

void tell_with_lines(struct lines *lines, uint64_t address, struct frame outer)
{
    struct unit *unit = unit_at(lines, address);
    const struct range *function = unit ? ranges_find(&unit->functions, address) : NULL;
    Dwarf_Die die, inlined[MAX_INLINED];
    Dwarf_Files *files;
    int line = 0;
    char name[MAX_NAME_BYTES];
    if (function && dwarf_offdie(lines->dwarf, function->value, &die) &&
        dwarf_getsrcfiles(&unit->die, &files, NULL) == 0) {
        Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
        dwarf_lineno(row, &line);
        outer.file = dwarf_linesrc(row, NULL, NULL);
        outer.line = line;
        for (int i = find_inlined(die, address, inlined) - 1; i >= 0; i--) {
            struct frame inner = outer;
            readable_name(symbol_of(&inlined[i]), name);
            inner.function = name;
            tell_frame(&inner);
            outer.file = dwarf_filesrc(files, number_of(&inlined[i], DW_AT_call_file), NULL, NULL);
            outer.line = number_of(&inlined[i], DW_AT_call_line);
        }
    }
    tell_frame(&outer);
}
