#include "json.h"

#include <errno.h>
#include <inttypes.h>

#include "fail.h"

static bool needs_comma;

static void begin_value(const char *key)
{
    if (needs_comma)
        putchar(',');
    if (key)
        printf("\"%s\":", key);
    needs_comma = true;
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    putchar(bracket);
    needs_comma = false;
}

void json_close(char bracket)
{
    putchar(bracket);
    needs_comma = true;
}

void json_uint(const char *key, uint64_t value)
{
    begin_value(key);
    printf("%" PRIu64, value);
}

void json_bool(const char *key, bool value)
{
    begin_value(key);
    fputs(value ? "true" : "false", stdout);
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
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)value; *at;) {
        int length = *at < 0x80 ? 1 : utf8_length(at);
        if (!length)
            printf("\\\\x%02x", *at);
        else if (*at < 0x20 || *at == 0x7f || *at == '"' || *at == '\\')
            printf("\\u%04x", *at);
        else
            fwrite(at, 1, length, stdout);
        at += length ?: 1;
    }
    putchar('"');
}

void json_begin_record(const char *type)
{
    needs_comma = false;
    json_open(NULL, '{');
    json_string("type", type);
}

void json_end_record(void)
{
    puts("}");
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    if (errno == EPIPE)
        exit(EXIT_FAILURE);
    fail("cannot write the profile: %m. The intervals written so far will open.");
}
