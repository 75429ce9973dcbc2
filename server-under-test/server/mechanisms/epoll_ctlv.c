/* As epoll-lt, but adds and changes go to the kernel in one batch before each wait. */
#include "common/process.h"
#include "server/mechanisms/changes.h"
#include "server/mechanisms/epoll.h"
#include "server/mechanisms/ring.h"

struct backend {
    struct epoll_backend epoll;
    struct changes changes;
    struct io_uring ring;
    struct epoll_event batch[RING_ENTRIES];
};

static void create(struct worker *worker)
{
    struct backend *backend = worker->backend = allocate(1, sizeof *backend);
    epoll_backend_init(&backend->epoll);
    changes_init(&backend->changes, worker->descriptor_limit);
    ring_init(&backend->ring);
}

static bool watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    (void)before;
    struct backend *backend = worker->backend;
    if (after)
        changes_want(&backend->changes, fd, after);
    else if (changes_forget(&backend->changes, fd))
        epoll_backend_control(worker, EPOLL_CTL_DEL, fd, 0);
    return true;
}

static unsigned fill_batch(struct backend *backend)
{
    unsigned size = 0;
    struct change change;
    while (size < RING_ENTRIES && changes_take(&backend->changes, &change)) {
        struct epoll_event *event = &backend->batch[size++];
        *event = (struct epoll_event){epoll_events_for(change.wanted), {.fd = change.fd}};
        struct io_uring_sqe *entry = io_uring_get_sqe(&backend->ring);
        io_uring_prep_epoll_ctl(entry, backend->epoll.fd, change.fd,
                                change.registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, event);
        entry->user_data = (uint64_t)change.fd;
    }
    return size;
}

static void wait_for_events(struct worker *worker, int timeout_ms)
{
    struct backend *backend = worker->backend;
    for (unsigned size; (size = fill_batch(backend)) > 0;) {
        while (io_uring_cq_ready(&backend->ring) < size)
            ring_enter(&backend->ring, size);
        unsigned head;
        struct io_uring_cqe *completion;
        io_uring_for_each_cqe(&backend->ring, head, completion)
        {
            if (completion->res < 0) {
                loop_abandon(worker, (int)completion->user_data);
                timeout_ms = 0;
            }
        }
        io_uring_cq_advance(&backend->ring, size);
    }
    epoll_backend_wait(worker, timeout_ms);
}

const struct mechanism epoll_ctlv_mechanism = {
    .name = "epoll-ctlv",
    .available = ring_available,
    .create = create,
    .run = loop_run,
    .trigger = TRIGGER_LEVEL,
    .watch = watch,
    .wait = wait_for_events,
};
