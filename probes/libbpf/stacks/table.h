/* Numbers the texts, frames and stacks, so that the profile has each of them only once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 0 is the empty stack. */
struct stack_ids {
    uint32_t user, kernel;
};

/* Takes the frames of a message, which may hold anything. */
struct stack_ids number_stacks(const char *frames, size_t size);
void add_note(uint32_t pid, const char *code, const char *detail);
/* Prints a record with what is new, if anything is. It must come before the ids are used. */
void print_stack_table(void);
/* If it is, print it. That empties it, and what comes again gets a new number. */
bool is_stack_table_full(void);
