/* Reads the memory of the process whose sample is in hand. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwinder/messages.h"

void read_memory_of(int fd);
bool read_target(void *bytes, size_t size, uint64_t address);
/* A number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t number_at(uint64_t address, size_t size);
/* Adds, as UTF-8, as much as fits of a text whose characters take 1, 2 or 4 bytes each. */
bool append_text(char text[MAX_NAME_BYTES], uint64_t address, uint64_t length, unsigned width);
