#include "server/mechanisms/changes.h"

#include "common/process.h"

void changes_init(struct changes *changes, int descriptor_limit)
{
    changes->by_descriptor = allocate(descriptor_limit, sizeof *changes->by_descriptor);
    changes->pending = allocate(descriptor_limit, sizeof *changes->pending);
}

void changes_want(struct changes *changes, int fd, unsigned interest)
{
    struct change *change = &changes->by_descriptor[fd];
    if (!change->is_pending)
        changes->pending[changes->pending_count++] = fd;
    change->fd = fd;
    change->wanted = interest;
    change->is_pending = true;
}

bool changes_forget(struct changes *changes, int fd)
{
    struct change *change = &changes->by_descriptor[fd];
    bool was_registered = change->registered;
    change->registered = change->wanted = 0;
    return was_registered;
}

bool changes_take(struct changes *changes, struct change *change)
{
    while (changes->pending_count > 0) {
        struct change *next = &changes->by_descriptor[changes->pending[--changes->pending_count]];
        next->is_pending = false;
        if (next->wanted != next->registered) {
            *change = *next;
            next->registered = next->wanted;
            return true;
        }
    }
    return false;
}
