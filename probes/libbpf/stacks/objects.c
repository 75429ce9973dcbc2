#include "stacks/objects.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sockets/address.h"

void name_object(char *name, size_t size, int pid, const struct object *object)
{
    if (object->family == AF_INET || object->family == AF_INET6) {
        char peer[ADDRESS_BYTES];
        format_address(peer, object->family, object->peer_address, object->peer_port);
        if (object->peer_port)
            snprintf(name, size, "socket to %s", peer);
        else
            snprintf(name, size, "socket on port %u", object->local_port);
        return;
    }
    /* The whole path, if the descriptor is still the same file. Otherwise its last part. */
    char link[64];
    struct statx status;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, object->fd);
    /* From the cache only: the target may be stalled on a file server that would hang us too. */
    bool same = statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 &&
                status.stx_ino == object->inode;
    ssize_t length = same ? readlink(link, name, size - 1) : -1;
    if (length > 0)
        name[length] = '\0';
    else
        snprintf(name, size, "%.*s", FILE_NAME_BYTES, object->name);
}
