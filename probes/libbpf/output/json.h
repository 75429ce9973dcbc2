/* Writes JSON Lines to standard output, and keeps track of the commas. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `key` is NULL for an element of an array, and for a line's own object. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_uint(const char *key, uint64_t value);
/* Leaves out a 0. */
void json_nonzero(const char *key, uint64_t value);
void json_bool(const char *key, bool value);
/* NULL is written as null, and a byte that is not UTF-8 as the text \xNN. */
void json_string(const char *key, const char *value);

void json_begin_record(const char *type);
/* Hands the line to output.h, and never waits for the reader. */
void json_end_record(void);
