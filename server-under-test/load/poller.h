/* Level-triggered readiness, from epoll or kqueue. Closing a socket removes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define POLLER_BATCH 256

/* The first member of whatever owns a socket. */
struct watched {
    int fd; /* -1 when closed */
    enum {
        WATCHING_NOTHING,
        WATCHING_READS,
        WATCHING_WRITES,
    } direction;
    void (*on_ready)(struct watched *watched);
};

void poller_init(void);
/* Sets errno on failure. */
bool poller_watch(struct watched *watched, bool for_writing);
/* Waits for at most that long, and calls `on_ready` for each ready socket. */
void poller_dispatch(uint64_t timeout_ns);
