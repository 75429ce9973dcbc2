#include "loops/objects.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sockets/address.h"

bool name_peer(char name[OBJECT_NAME_BYTES], const struct object *object)
{
    *name = '\0';
    if (object->family == AF_UNIX)
        format_unix_name(name, object->name, sizeof object->name);
    else if ((object->family == AF_INET || object->family == AF_INET6) && object->peer_port)
        format_address(name, object->family, object->peer_address, object->peer_port);
    return *name;
}

void name_object(char name[OBJECT_NAME_BYTES], int pid, const struct object *object)
{
    const size_t size = OBJECT_NAME_BYTES;
    if (object->family) {
        char peer[OBJECT_NAME_BYTES];
        if (name_peer(peer, object))
            snprintf(name, size, "socket to %.128s", peer);
        else if (object->family == AF_INET || object->family == AF_INET6)
            snprintf(name, size, "socket on port %u", object->local_port);
        else
            snprintf(name, size, "a local socket");
        return;
    }
    if (object->medium == MEDIUM_PIPE && !*object->name) {
        snprintf(name, size, "a pipe");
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
