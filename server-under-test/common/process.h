/* What the server and the client both ask of their process. */
#pragma once

#include <stddef.h>
#include <stdnoreturn.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Print a message and exit: with status 1, and with status 2 for wrong usage. */
noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
noreturn void fail_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory, or the end of the process. For start-up only. */
void *allocate(size_t count, size_t size);

/* Raises the limit on open files as far as allowed, and returns it. */
int raise_descriptor_limit(void);

/* Binds the calling thread, and the threads that it starts later, to one CPU. */
void pin_to_cpu(long cpu);

/* Has the kernel end this process once nobody holds the other end of the pipe on standard input. */
void exit_with_stdin(void);
