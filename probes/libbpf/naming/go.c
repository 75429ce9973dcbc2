/* The layouts are those of pcHeader, _func, inlinedCall and moduledata in Go's runtime. */
#include "naming/go.h"

#include <string.h>

#include "support/allocation.h"

static const uint32_t MAGIC_1_18 = 0xfffffff0, MAGIC_1_20 = 0xfffffff1, ABSENT = UINT32_MAX;

enum {
    PCDATA_INLINED = 2,
    FUNCDATA_INLINED = 3,
    /* In words of moduledata. */
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA = 40,
    MAX_INLINED = 32,
};

struct head {
    uint32_t magic;
    uint8_t padding[2], quantum, word_bytes;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, steps, functions; /* from the head's start */
};

struct function {
    uint32_t entry, name, arguments, defer_return, sp_steps, file_steps, line_steps;
    uint32_t step_table_count, unit;
};

struct go_table {
    Elf *elf;
    const unsigned char *bytes;
    size_t size;
    struct head head;
    bool is_old; /* before 1.20 */
    uint64_t function_data;
};

static Elf_Scn *table_section(Elf *elf, GElf_Shdr *header)
{
    return section_named(elf, ".gopclntab", header)
               ?: section_named(elf, ".data.rel.ro.gopclntab", header);
}

bool is_go(Elf *elf)
{
    GElf_Shdr header;
    return table_section(elf, &header);
}

static uint32_t number_at(const struct go_table *table, uint64_t offset)
{
    uint32_t number = ABSENT;
    if (offset < table->size - sizeof number)
        memcpy(&number, table->bytes + offset, sizeof number);
    return number;
}

static const char *text_at(const struct go_table *table, uint64_t offset)
{
    bool is_whole =
        offset && offset < table->size && memchr(table->bytes + offset, 0, table->size - offset);
    return is_whole ? (const char *)table->bytes + offset : NULL;
}

/* It is the one thing that points at both the table and its names. */
static void read_module_data(struct go_table *table, const char *section, uint64_t table_address)
{
    GElf_Shdr header;
    const uint64_t *words = section_named(table->elf, section, &header)
                                ? bytes_at(table->elf, header.sh_addr, header.sh_size)
                                : NULL;
    for (size_t i = 0; words && i + MODULE_FUNCTION_DATA < header.sh_size / sizeof *words; i++)
        if (words[i] == table_address &&
            words[i + MODULE_NAMES] == table_address + table->head.names) {
            table->head.text = words[i + MODULE_TEXT];
            table->function_data = words[i + MODULE_FUNCTION_DATA - 2 * table->is_old];
        }
}

struct go_table *go_table_of(Elf *elf)
{
    GElf_Shdr header;
    struct go_table table = {.elf = elf};
    if (!table_section(elf, &header) || (table.size = header.sh_size) < sizeof table.head ||
        !(table.bytes = bytes_at(elf, header.sh_addr, table.size)))
        return NULL;
    memcpy(&table.head, table.bytes, sizeof table.head);
    table.is_old = table.head.magic == MAGIC_1_18;
    if ((!table.is_old && table.head.magic != MAGIC_1_20) || table.head.word_bytes != 8)
        return NULL;
    read_module_data(&table, ".noptrdata", header.sh_addr);
    read_module_data(&table, ".go.module", header.sh_addr);
    return table.head.text ? memcpy(or_fail(malloc(sizeof table)), &table, sizeof table) : NULL;
}

/* Its offset in the table, or 0. */
static uint64_t find_function(const struct go_table *table, uint64_t address,
                              struct function *function)
{
    uint64_t low = 0, high = table->head.function_count + 1, list = table->head.functions;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (number_at(table, list + 8 * middle) <= address - table->head.text)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t offset = list + number_at(table, list + 8 * low - 4);
    if (!low || low > table->head.function_count || offset >= table->size - sizeof *function)
        return 0;
    memcpy(function, table->bytes + offset, sizeof *function);
    return offset;
}

const char *go_function_at(const struct go_table *table, uint64_t address, uint64_t *start)
{
    struct function function;
    if (!table || !find_function(table, address, &function))
        return NULL;
    *start = table->head.text + function.entry;
    return text_at(table, table->head.names + function.name);
}

static uint32_t next_varint(const struct go_table *table, uint64_t *offset)
{
    uint32_t number = 0;
    for (int shift = 0; *offset < table->size && shift < 32; shift += 7) {
        uint32_t byte = table->bytes[(*offset)++];
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* A table of steps gives a value for each stretch of a function's code. */
static uint32_t value_at(const struct go_table *table, uint32_t steps, uint64_t code_offset)
{
    uint64_t offset = table->head.steps + steps, end = 0;
    for (uint32_t value = ABSENT, change;
         steps && ((change = next_varint(table, &offset)) || !end);) {
        uint32_t length = next_varint(table, &offset);
        if (!length)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        if ((end += (uint64_t)length * table->head.quantum) > code_offset)
            return value;
    }
    return ABSENT;
}

static void find_line(const struct go_table *table, const struct function *function,
                      uint64_t code_offset, struct frame *frame)
{
    uint64_t file = (uint64_t)function->unit + value_at(table, function->file_steps, code_offset);
    uint32_t line = value_at(table, function->line_steps, code_offset);
    frame->file =
        text_at(table, table->head.files + number_at(table, table->head.units + 4 * file));
    frame->line = line == ABSENT ? 0 : line;
}

void tell_go_frames(const struct go_table *table, uint64_t address, struct frame outer)
{
    struct function function = {0};
    uint64_t lists = find_function(table, address, &function) + (table->is_old ? 40 : 44);
    uint64_t code_offset = address - table->head.text - function.entry;
    uint32_t inlined_steps = function.step_table_count > PCDATA_INLINED
                                 ? number_at(table, lists + 4 * PCDATA_INLINED)
                                 : 0;
    uint64_t tree = table->function_data +
                    number_at(table, lists + 4 * (function.step_table_count + FUNCDATA_INLINED));
    for (int depth = 0; depth < MAX_INLINED; depth++) {
        uint64_t index = value_at(table, inlined_steps, code_offset),
                 size = table->is_old ? 20 : 16;
        if (index == ABSENT) {
            find_line(table, &function, code_offset, &outer);
            break;
        }
        const uint32_t *call = bytes_at(table->elf, tree + index * size, size);
        const uint32_t *name_and_caller = call ? call + (table->is_old ? 3 : 1) : NULL;
        struct frame inner = outer;
        inner.function = call ? text_at(table, table->head.names + name_and_caller[0]) : NULL;
        /* A later Go may keep the tree elsewhere. The line would then be another function's. */
        if (!table->function_data || !inner.function || !name_and_caller[0] || inner.function[-1])
            break;
        find_line(table, &function, code_offset, &inner);
        tell_frame(&inner);
        code_offset = name_and_caller[1];
    }
    tell_frame(&outer);
}
