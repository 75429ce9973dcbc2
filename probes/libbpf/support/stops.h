/* What ends a recording from outside. Every wait of the main thread goes through here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum wake {
    WAKE_TIME,
    WAKE_STOP,
    WAKE_INPUT,
};

/* Blocks the stop signals. Call it before any thread starts. */
void stops_open(bool is_supervised);
/* No wait lasts past `end_ns`. */
void stops_set_end(uint64_t end_ns);
/* Once we have detached, there is no hurry. */
void stops_ignore(void);
/* Waits for input on `fd`, which may be -1. */
enum wake stops_wait(int fd, uint64_t until_ns);
bool was_told_to_stop(void);
