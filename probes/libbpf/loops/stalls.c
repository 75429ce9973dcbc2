#include "loops/stalls.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/json.h"
#include "sockets/address.h"
#include "stacks/frames.h"
#include "support/fail.h"

enum {
    MAX_KEPT = 16
};

static struct kept_stall {
    struct stall stall;
    bool is_resolved;
    char object[256];
    struct frames frames;
} kept[MAX_KEPT];
static unsigned kept_count;

static void name_object(char *name, size_t size, int pid, const struct object *object)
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

/* The same stall seen earlier, else a free place, else a lesser stall, else NULL. */
static struct kept_stall *place_for(const struct stall *stall)
{
    struct kept_stall *least = kept;
    for (struct kept_stall *each = kept; each < kept + kept_count; each++) {
        if (each->stall.tid == stall->tid && each->stall.start_ns == stall->start_ns)
            return each->stall.ongoing ? each : NULL;
        if (each->stall.duration_ns < least->stall.duration_ns)
            least = each;
    }
    if (kept_count < MAX_KEPT)
        return &kept[kept_count++];
    return least->stall.duration_ns < stall->duration_ns ? least : NULL;
}

static int keep(void *unused, void *data, size_t size)
{
    (void)unused, (void)size;
    const struct stall *stall = data;
    struct kept_stall *place = place_for(stall);
    if (!place)
        return 0;
    place->stall = *stall;
    place->is_resolved = false;
    return 0;
}

static void resolve(struct kept_stall *place)
{
    const struct stall *stall = &place->stall;
    place->object[0] = '\0';
    if (stall->call && stall->object.inode)
        name_object(place->object, sizeof place->object, stall->pid, &stall->object);
    frames_resolve(&place->frames, stall->pid, &stall->stack);
    place->is_resolved = true;
}

void stalls_collect(const struct tracer *tracer)
{
    static struct ring_buffer *ring;
    if (!ring && !(ring = ring_buffer__new(tracer_map_fd(tracer, "stalls"), keep, NULL, NULL)))
        fail("cannot read stalls from the kernel: %m.");
    /* This returns only once the ring is empty, so the slow work waits for those that remain. */
    ring_buffer__consume(ring);
    for (struct kept_stall *each = kept; each < kept + kept_count; each++)
        if (!each->is_resolved)
            resolve(each);
}

static void print_stall(const struct snapshot *snapshot, const struct kept_stall *kept_stall)
{
    const struct stall *stall = &kept_stall->stall;
    json_open(NULL, '{');
    json_uint("pid", stall->pid);
    json_uint("tid", stall->tid);
    json_uint("start_ns", stall->start_ns);
    json_uint("duration_ns", stall->duration_ns);
    json_bool("ongoing", stall->ongoing);
    json_uint("off_cpu_ns", stall->off_cpu_ns);
    json_uint("run_delay_ns", stall->run_delay_ns);
    json_uint("transfers", stall->transfers);
    if (stall->call && stall->call < snapshot->call_count) {
        json_string("call", snapshot->call_names[stall->call]);
        json_uint("call_ns", stall->call_ns);
    }
    if (*kept_stall->object)
        json_string("object", kept_stall->object);
    print_frames(&kept_stall->frames);
    json_close('}');
}

void print_stalls(const struct snapshot *snapshot)
{
    stalls_collect(snapshot->tracer);
    if (!kept_count)
        return;
    json_open("stalls", '[');
    for (unsigned i = 0; i < kept_count; i++)
        print_stall(snapshot, &kept[i]);
    json_close(']');
    kept_count = 0;
}
