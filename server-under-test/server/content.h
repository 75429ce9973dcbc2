/*
 * What GET can fetch. Everything is copied at start-up into one unnamed file, mapped for plain
 * sends and open for sendfile. No request ever touches the file system, so none can leave --root.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* `size` bytes, made of `data[0 .. period)` over and over. */
struct body {
    const char *data;
    size_t period;
    size_t size;
};

/* `root` may be NULL. Exits on failure. */
void content_load(const char *root);
bool content_find(const char *path, struct body *body);

/* The file behind what content_find returns, and where in it a byte lies. */
int content_descriptor(void);
off_t content_offset(const char *data);
