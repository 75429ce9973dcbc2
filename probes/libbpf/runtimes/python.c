#include "runtimes/python.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "runtimes/python_walk.h"
#include "support/allocation.h"
#include "unwinder/telling.h"

enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    TYPE_NAME = 24,
    BYTES_DATA = 32,
    STRING_STATE = 32,
    /* From 3.13, _PyRuntime begins with a description, of which these are words. */
    DESCRIBED_FREE_THREADING = 2,
    DESCRIBED_INTERPRETERS = 5,
    DESCRIBED_THREADS = 9,
    FIRST_MINOR = 10,
    FINAL_RELEASE = 0xf,
    MAX_LINE_TABLE_BYTES = 256 << 10,
};

/* Offsets, from each version's headers. */
static const struct python {
    struct python_layout walk;
    uint16_t main_interpreter; /* 0 if it is described */
    uint16_t code_qualified_name, code_file, code_line_table, code_instructions;
    uint16_t ascii_data, wide_data;
} versions[] = {
    {{8, 176, 24, 48, 0, 8, 24, 32, 96, 0, 0, 112, 40}, 40, 112, 104, 120, 0, 48, 72},
    {{16, 152, 0, 56, 8, 16, 48, 32, 56, 68, 0, 120, 72}, 48, 128, 112, 136, 184, 48, 72},
    {{72, 136, 0, 56, 0, 0, 8, 0, 56, 0, 70, 120, 68}, 48, 128, 112, 136, 192, 40, 56},
    {{0, 152, 72, 0, 0, 0, 8, 0, 56, 0, 70, 120, 68}, 0, 128, 112, 136, 200, 40, 56},
    {{0, 152, 72, 0, 0, 0, 8, 0, 56, 0, 74, 120, 68}, 0, 128, 112, 136, 208, 40, 56},
};

/* As in sys.hexversion, which 3.10 does not export. 0 for an earlier one. */
static uint32_t version_of(Elf *elf)
{
    uint64_t address = find_exported(elf, "Py_Version", true);
    uint32_t version = find_exported(elf, "PyIter_Send", true) ? 0x030a00f0 : 0;
    const void *bytes = address ? bytes_at(elf, address, sizeof version) : NULL;
    return bytes ? *(uint32_t *)memcpy(&version, bytes, sizeof version) : address ? 0 : version;
}

bool describe_python(struct module *module, uint64_t bias, uint32_t pid, struct runtime *runtime)
{
    uint32_t version = version_of(module->elf), minor = version >> 16 & 0xff;
    uint64_t start = find_exported(module->elf, "_PyRuntime", true), words[10] = {0};
    const void *bytes = bytes_at(module->elf, start, sizeof words);
    if (minor >= 13 && bytes)
        memcpy(words, bytes, sizeof words);
    bool is_final = (version >> 4 & 0xf) == FINAL_RELEASE;
    if (version >> 24 != 3 || minor - FIRST_MINOR >= sizeof versions / sizeof *versions ||
        !is_final || words[DESCRIBED_FREE_THREADING]) {
        char name[64] = "Python before 3.10";
        if (version)
            sprintf(name, "Python %u.%u%s%s", version >> 24, minor, is_final ? "" : " (a preview)",
                    words[DESCRIBED_FREE_THREADING] ? " (free-threaded)" : "");
        tell_note(pid, "unknown-runtime", name);
        return false;
    }
    const struct python *python = &versions[minor - FIRST_MINOR];
    if (!module->description)
        module->description = memcpy(or_fail(malloc(sizeof *python)), python, sizeof *python);
    runtime->python = python->walk;
    runtime->python.first_thread = python->walk.first_thread ?: words[DESCRIBED_THREADS];
    /* The main interpreter comes just after the newest. */
    runtime->python_interpreter =
        bias + start + (python->main_interpreter ?: words[DESCRIBED_INTERPRETERS] + 8);
    return true;
}

static bool is_of_type(uint64_t object, const char *type)
{
    char name[8];
    uint64_t address = number_at(number_at(object + OBJECT_TYPE, 8) + TYPE_NAME, 8);
    return read_target(name, strlen(type) + 1, address) && !memcmp(name, type, strlen(type) + 1);
}

static bool read_string(const struct python *python, uint64_t field, char text[MAX_NAME_BYTES])
{
    uint64_t string = number_at(field, 8), state = number_at(string + STRING_STATE, 1);
    bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    return is_compact && is_of_type(string, "str") &&
           append_text(text, string + (is_ascii ? python->ascii_data : python->wide_data),
                       number_at(string + OBJECT_LENGTH, 8), state >> 2 & 7);
}

/* 3.10 has pairs: so many bytes of code, and so many lines on. */
static int line_in_pairs(const uint8_t *table, const uint8_t *end, int64_t instruction, int line)
{
    for (int64_t left_bytes = 2 * instruction; table + 1 < end; table += 2) {
        bool has_line = (int8_t)table[1] != INT8_MIN;
        line += has_line ? (int8_t)table[1] : 0;
        if ((left_bytes -= table[0]) < 0)
            return has_line ? line : 0;
    }
    return 0;
}

static int signed_varint(const uint8_t *bytes, const uint8_t *end)
{
    uint32_t number = 0;
    for (int shift = 0; bytes < end && shift < 30; shift += 6) {
        number |= (*bytes & 63) << shift;
        if (!(*bytes++ & 64))
            break;
    }
    return number & 1 ? -(int)(number >> 1) : (int)(number >> 1);
}

/* From 3.11, only an entry's first byte has its top bit set. It holds a form and a length. */
static int line_in_locations(const uint8_t *table, const uint8_t *end, int64_t instruction,
                             int line)
{
    enum {
        SAME_LINE = 10,
        ANY_LINE = 13,
        NO_LINE = 15
    };
    for (; table < end; table++) {
        int form = *table >> 3 & 15;
        if (!(*table & 128))
            continue;
        if (form > SAME_LINE && form < NO_LINE)
            line += form < ANY_LINE ? form - SAME_LINE : signed_varint(table + 1, end);
        if ((instruction -= (*table & 7) + 1) < 0)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

static int line_of(const struct python *python, const struct script_frame *frame, int first_line)
{
    static uint8_t table[MAX_LINE_TABLE_BYTES];
    uint64_t bytes = number_at(frame->function + python->code_line_table, 8);
    size_t size = MIN(number_at(bytes + OBJECT_LENGTH, 8), sizeof table);
    int64_t instruction =
        python->code_instructions
            ? (int64_t)(frame->position - frame->function - python->code_instructions) / 2
            : (int32_t)frame->position;
    if (instruction < 0 || !read_target(table, size, bytes + BYTES_DATA))
        return 0;
    return (python->code_instructions ? line_in_locations : line_in_pairs)(table, table + size,
                                                                           instruction, first_line);
}

bool tell_python_frame(const struct module *module, const struct runtime *runtime,
                       const struct script_frame *frame)
{
    const struct python *python = module->description;
    char name[MAX_NAME_BYTES] = "", file[MAX_NAME_BYTES] = "";
    uint64_t code = frame->function;
    int first_line = number_at(code + python->walk.code_first_line, 4);
    int line = line_of(python, frame, first_line);
    if (!is_of_type(code, "code") ||
        !read_string(python, code + python->code_qualified_name, name) ||
        !read_string(python, code + python->code_file, file) ||
        python_check(&(struct walk){.runtime = *runtime}, code) != frame->check)
        return false;
    tell_frame(&(struct frame){.kind = FRAME_PYTHON,
                               .function = name,
                               .module = file,
                               .file = file,
                               .offset = MAX(first_line, 0),
                               .line = MAX(line, 0)});
    return true;
}
