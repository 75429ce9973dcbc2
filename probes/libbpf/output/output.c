#include "output/output.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "support/allocation.h"

enum {
    MAX_WAITING_BYTES = 4 << 20,
    /* A write returns only when it is whole, so small ones show that a slow reader is alive. */
    MAX_WRITE_BYTES = 32 << 10,
    PATIENCE_S = 3,
};

struct chunk {
    STAILQ_ENTRY(chunk) link;
    size_t size; /* 0 ends the output */
    char bytes[];
};

static STAILQ_HEAD(, chunk) chunks = STAILQ_HEAD_INITIALIZER(chunks);
static pthread_mutex_t chunks_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t chunk_added = PTHREAD_COND_INITIALIZER;
static atomic_size_t waiting_bytes;
static pthread_t writer;

static struct chunk *next_chunk(void)
{
    pthread_mutex_lock(&chunks_lock);
    while (STAILQ_EMPTY(&chunks))
        pthread_cond_wait(&chunk_added, &chunks_lock);
    struct chunk *chunk = STAILQ_FIRST(&chunks);
    STAILQ_REMOVE_HEAD(&chunks, link);
    pthread_mutex_unlock(&chunks_lock);
    return chunk;
}

static void write_chunk(const struct chunk *chunk)
{
    for (size_t done = 0; done < chunk->size;) {
        ssize_t written =
            write(STDOUT_FILENO, chunk->bytes + done, MIN(chunk->size - done, MAX_WRITE_BYTES));
        if (written >= 0) {
            done += written;
            waiting_bytes -= written;
        } else if (errno == EAGAIN) { /* whoever shares the pipe has made it non-blocking */
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno == EPIPE) {
            exit(EXIT_FAILURE);
        } else {
            fail("cannot write the profile: %m. The intervals written so far will open.");
        }
    }
}

static void *write_chunks(void *unused)
{
    for (struct chunk *chunk; (chunk = next_chunk())->size; free(chunk))
        write_chunk(chunk);
    return unused;
}

void output_start(void)
{
    if ((errno = pthread_create(&writer, NULL, write_chunks, NULL)))
        fail("cannot start a thread: %m. Raise the limit on processes (ulimit -u, or TasksMax).");
}

void output_send(const char *bytes, size_t size)
{
    struct chunk *chunk = or_fail(malloc(sizeof *chunk + size));
    chunk->size = size;
    memcpy(chunk->bytes, bytes, size);
    waiting_bytes += size;
    pthread_mutex_lock(&chunks_lock);
    STAILQ_INSERT_TAIL(&chunks, chunk, link);
    pthread_mutex_unlock(&chunks_lock);
    pthread_cond_signal(&chunk_added);
}

bool output_is_backed_up(void)
{
    return waiting_bytes > MAX_WAITING_BYTES;
}

void output_finish(bool (*is_hurried)(void))
{
    output_send("", 0);
    for (;;) {
        size_t bytes_before = waiting_bytes;
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += PATIENCE_S;
        if (pthread_clockjoin_np(writer, NULL, CLOCK_MONOTONIC, &deadline) == 0)
            return;
        if (waiting_bytes == bytes_before && is_hurried())
            fail("nothing has read the profile for %d s, so its end is lost. The intervals "
                 "written so far will open.",
                 PATIENCE_S);
    }
}
