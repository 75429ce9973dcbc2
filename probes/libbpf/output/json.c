#include "output/json.h"

#include <string.h>

#include "output/output.h"
#include "support/allocation.h"

static char *line;
static size_t line_size, line_capacity;
static bool needs_comma;

static inline void append(const void *bytes, size_t size)
{
    if (line_size + size > line_capacity) {
        line_capacity = 2 * (line_size + size);
        line = or_fail(realloc(line, line_capacity));
    }
    memcpy(line + line_size, bytes, size);
    line_size += size;
}

static inline void append_text(const char *text)
{
    append(text, strlen(text));
}

static void append_escape(const char *prefix, unsigned char byte)
{
    char digits[3];
    snprintf(digits, sizeof digits, "%02x", byte);
    append_text(prefix);
    append_text(digits);
}

static void begin_value(const char *key)
{
    if (needs_comma)
        append_text(",");
    if (key) {
        append_text("\"");
        append_text(key);
        append_text("\":");
    }
    needs_comma = true;
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    append(&bracket, 1);
    needs_comma = false;
}

void json_close(char bracket)
{
    append(&bracket, 1);
    needs_comma = true;
}

/* With thousands of threads, printf() would be most of the probe's work. */
void json_uint(const char *key, uint64_t value)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    do
        *--first = '0' + value % 10;
    while (value /= 10);
    begin_value(key);
    append(first, end - first);
}

void json_nonzero(const char *key, uint64_t value)
{
    if (value)
        json_uint(key, value);
}

void json_bool(const char *key, bool value)
{
    begin_value(key);
    append_text(value ? "true" : "false");
}

/* 0 if no character starts here. A static program cannot count on a locale for mblen(). */
static int utf8_length(const unsigned char *text)
{
    static const unsigned least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    unsigned code = *text & 0x7f >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least_code[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void json_string(const char *key, const char *value)
{
    begin_value(key);
    if (!value) {
        append_text("null");
        return;
    }
    append_text("\"");
    for (const unsigned char *at = (const unsigned char *)value; *at;) {
        int length = *at < 0x80 ? 1 : utf8_length(at);
        if (!length)
            append_escape("\\\\x", *at);
        else if (*at < 0x20 || *at == 0x7f || *at == '"' || *at == '\\')
            append_escape("\\u00", *at);
        else
            append(at, length);
        at += length ?: 1;
    }
    append_text("\"");
}

void json_begin_record(const char *type)
{
    needs_comma = false;
    json_open(NULL, '{');
    json_string("type", type);
}

void json_end_record(void)
{
    append_text("}\n");
    output_send(line, line_size);
    line_size = 0;
}
