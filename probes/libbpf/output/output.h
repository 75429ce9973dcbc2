/* Writes to standard output from a thread of its own, so that no reader can keep us attached. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Call it once the stop signals are blocked. The process exits if a write fails. */
void output_start(void);
void output_send(const char *bytes, size_t size);
/* True while so much is waiting for the reader that no more should be sent. */
bool output_is_backed_up(void);
/* Waits until all is written. Once `is_hurried` says so, exits if the reader makes no progress. */
void output_finish(bool (*is_hurried)(void));
