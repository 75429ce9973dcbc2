#include "common/process.h"
#include "server/calls.h"
#include "server/mechanisms/poll_set.h"

void poll_set_init(struct poll_set *set, int descriptor_limit)
{
    set->entries = allocate(descriptor_limit, sizeof *set->entries);
    set->position_of = allocate(descriptor_limit, sizeof *set->position_of);
}

bool poll_set_watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    struct poll_set *set = worker->backend;
    if (!before)
        set->position_of[fd] = set->size++;
    int position = set->position_of[fd];
    if (after) {
        set->entries[position] = (struct pollfd){.fd = fd, .events = poll_events_for(after)};
    } else {
        set->entries[position] = set->entries[--set->size];
        set->position_of[set->entries[position].fd] = position;
    }
    return true;
}

void poll_set_wait(struct worker *worker, int timeout_ms)
{
    struct poll_set *set = worker->backend;
    int unseen = COUNTED(CALL_POLL, poll(set->entries, (nfds_t)set->size, timeout_ms));
    count_wait(unseen);
    for (int i = 0; i < set->size && unseen > 0; i++) {
        if (set->entries[i].revents) {
            loop_mark_ready(worker, set->entries[i].fd, poll_readiness(set->entries[i].revents));
            unseen--;
        }
    }
}

static void create(struct worker *worker)
{
    worker->backend = allocate(1, sizeof(struct poll_set));
    poll_set_init(worker->backend, worker->descriptor_limit);
}

const struct mechanism poll_mechanism = {
    .name = "poll",
    .create = create,
    .run = loop_run,
    .trigger = TRIGGER_LEVEL,
    .watch = poll_set_watch,
    .wait = poll_set_wait,
};
