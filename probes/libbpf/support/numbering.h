/* Gives each distinct run of bytes a number, from 0, in the order that they come. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct numbering {
    uint32_t count;
    char *bytes;
    size_t bytes_room;
    uint32_t *ends;  /* of each in `bytes` */
    uint32_t *slots; /* each holds a number and 1, or else 0 */
    uint32_t slot_count;
};

uint32_t number_of(struct numbering *numbering, const void *key, size_t size);
/* Good until the next is added. It is aligned if all are of one size. */
void *key_of(const struct numbering *numbering, uint32_t number);
size_t numbered_bytes(const struct numbering *numbering);
void numbering_clear(struct numbering *numbering);
