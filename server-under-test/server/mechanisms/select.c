/* select, on bitmaps of our own: fd_set and its macros stop at 1,024 descriptors. */
#define _DARWIN_UNLIMITED_SELECT
#include <string.h>
#include <sys/select.h>

#include "common/process.h"
#include "server/calls.h"
#include "server/loop.h"

typedef unsigned long word;
#define WORD_BITS ((int)sizeof(word) * CHAR_BIT)

struct bitmap {
    word *wanted, *ready;
    unsigned event;
};

struct backend {
    struct bitmap reading, writing;
    int highest_fd;
};

static struct bitmap create_bitmap(const struct worker *worker, unsigned event)
{
    size_t words = (size_t)(worker->descriptor_limit + FD_SETSIZE) / WORD_BITS;
    return (struct bitmap){allocate(words, sizeof(word)), allocate(words, sizeof(word)), event};
}

static void create(struct worker *worker)
{
    struct backend *backend = worker->backend = allocate(1, sizeof *backend);
    backend->reading = create_bitmap(worker, READABLE);
    backend->writing = create_bitmap(worker, WRITABLE);
}

static void set_interest(struct bitmap *bitmap, int fd, unsigned interest)
{
    word bit = (word)1 << fd % WORD_BITS;
    if (interest & bitmap->event)
        bitmap->wanted[fd / WORD_BITS] |= bit;
    else
        bitmap->wanted[fd / WORD_BITS] &= ~bit;
}

static bool is_watched(const struct backend *backend, int fd)
{
    word either = backend->reading.wanted[fd / WORD_BITS] | backend->writing.wanted[fd / WORD_BITS];
    return either >> fd % WORD_BITS & 1;
}

static bool watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    (void)before;
    struct backend *backend = worker->backend;
    set_interest(&backend->reading, fd, after);
    set_interest(&backend->writing, fd, after);
    if (fd > backend->highest_fd)
        backend->highest_fd = fd;
    while (backend->highest_fd > 0 && !is_watched(backend, backend->highest_fd))
        backend->highest_fd--;
    return true;
}

static fd_set *copy_wanted(struct bitmap *bitmap, int words)
{
    return memcpy(bitmap->ready, bitmap->wanted, (size_t)words * sizeof(word));
}

static void mark_ready(struct worker *worker, const struct bitmap *bitmap, int words)
{
    for (int i = 0; i < words; i++)
        for (word bits = bitmap->ready[i]; bits; bits &= bits - 1)
            loop_mark_ready(worker, i * WORD_BITS + __builtin_ctzl(bits), bitmap->event);
}

static void wait_for_events(struct worker *worker, int timeout_ms)
{
    struct backend *backend = worker->backend;
    int words = backend->highest_fd / WORD_BITS + 1;
    fd_set *reading = copy_wanted(&backend->reading, words);
    fd_set *writing = copy_wanted(&backend->writing, words);
    struct timespec timeout;
    const struct timespec *limit = loop_timeout(timeout_ms, &timeout);
    /* C libraries differ in which call they make for select, but not for pselect. */
    int count =
        COUNTED(CALL_SELECT, pselect(backend->highest_fd + 1, reading, writing, NULL, limit, NULL));
    count_wait(count);
    if (count > 0) {
        mark_ready(worker, &backend->reading, words);
        mark_ready(worker, &backend->writing, words);
    }
}

const struct mechanism select_mechanism = {
    .name = "select",
    .create = create,
    .run = loop_run,
    .trigger = TRIGGER_LEVEL,
    .watch = watch,
    .wait = wait_for_events,
};
