/* The function table behind which each event mechanism sits. */
#pragma once

#include <stdbool.h>

struct worker;

enum {
    READABLE = 1,
    WRITABLE = 2,
    /* Set where a short read does not prove the socket empty: an end of file may lie behind it. */
    READ_TO_THE_END = 4,
};

enum trigger {
    /* Readiness is reported for as long as it lasts, so the loop forgets it after each turn. */
    TRIGGER_LEVEL,
    /* Only changes are reported, so the loop remembers readiness until a call exhausts it. */
    TRIGGER_EDGE,
    /* As edge, but what was ready before `watch` is never reported. */
    TRIGGER_SIGNAL,
};

struct mechanism {
    const char *name;
    /* Optional: whether the running kernel has it. */
    bool (*available)(void);
    /* Optional: sets up `worker->backend`, on the worker's thread, or exits. */
    void (*create)(struct worker *worker);
    /* Serves for ever. Readiness mechanisms use loop_run, which needs the rest of the table. */
    void (*run)(struct worker *worker);

    enum trigger trigger;
    /*
     * The interest in a descriptor changes. `before` is 0 for a new one. `after` is 0 for a
     * connection about to be closed, and for a listener that pauses. False means that it failed.
     */
    bool (*watch)(struct worker *worker, int fd, unsigned before, unsigned after);
    /* Waits, for ever if the timeout is negative, and passes each event to loop_mark_ready. */
    void (*wait)(struct worker *worker, int timeout_ms);
};

/* The mechanism of that name, or this system's default for NULL. Exits if there is none. */
const struct mechanism *mechanism_find(const char *name);
void mechanism_print_available(void);
