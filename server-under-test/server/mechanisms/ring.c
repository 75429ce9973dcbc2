#include "server/mechanisms/ring.h"

#include <string.h>

#include "common/process.h"
#include "server/calls.h"

/* io_uring is often switched off, by sysctl or by a container's seccomp filter. */
bool ring_available(void)
{
    struct io_uring_probe *probe = io_uring_get_probe();
    /* The newest of the operations that we use. */
    bool available = probe && io_uring_opcode_supported(probe, IORING_OP_SHUTDOWN);
    io_uring_free_probe(probe);
    return available;
}

void ring_init(struct io_uring *ring)
{
    int result = io_uring_queue_init(RING_ENTRIES, ring, 0);
    if (result < 0)
        fail("cannot create an io_uring: %s. Check `ulimit -l`.", strerror(-result));
}

void ring_enter(struct io_uring *ring, unsigned completions)
{
    COUNTED(CALL_IO_URING_ENTER, io_uring_submit_and_wait(ring, completions));
}
