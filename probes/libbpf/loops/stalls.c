#include "loops/stalls.h"

#include <bpf/libbpf.h>
#include <string.h>

#include "output/json.h"
#include "output/losses.h"
#include "stacks/inspector.h"
#include "support/fail.h"

enum {
    MAX_KEPT = 16
};

static struct kept_stall {
    struct stall stall;
    bool is_resolved;
    struct answer answer;
} kept[MAX_KEPT];
static unsigned kept_count;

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

static void resolve(struct kept_stall *place, uint64_t until_ns)
{
    struct question question;
    memset(&question, 0, sizeof question);
    question.pid = place->stall.pid;
    question.stack = place->stall.stack;
    if (place->stall.call)
        question.object = place->stall.object;
    place->is_resolved = inspect(&question, &place->answer, until_ns);
}

void stalls_collect(const struct tracer *tracer, uint64_t until_ns)
{
    static struct ring_buffer *ring;
    if (!ring && !(ring = ring_buffer__new(tracer_map_fd(tracer, "stalls"), keep, NULL, NULL)))
        fail("cannot read stalls from the kernel: %m.");
    /* This returns only once the ring is empty, so the slow work waits for those that remain. */
    ring_buffer__consume(ring);
    for (struct kept_stall *each = kept; each < kept + kept_count; each++)
        if (!each->is_resolved)
            resolve(each, until_ns);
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
    if (kept_stall->is_resolved) {
        if (*kept_stall->answer.object)
            json_string("object", kept_stall->answer.object);
        print_frames(&kept_stall->answer.frames);
    } else {
        count_losses(LOSS_STACKS, 1);
    }
    json_close('}');
}

void print_stalls(const struct snapshot *snapshot)
{
    stalls_collect(snapshot->tracer, UINT64_MAX);
    if (!kept_count)
        return;
    json_open("stalls", '[');
    for (unsigned i = 0; i < kept_count; i++)
        print_stall(snapshot, &kept[i]);
    json_close(']');
    kept_count = 0;
}
