#include "unwinder/sleepers.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "runtimes/python_walk.h"
#include "runtimes/v8_walk.h"
#include "unwinder/asking.h"
#include "unwinder/reading.h"

enum {
    CHUNK_BYTES = 4096,
    MAX_MISSED = 256,
};

static struct occasion missed[MAX_MISSED];

struct occasion with_missed_weight(struct occasion occasion)
{
    struct occasion *earlier = &missed[occasion.tid % MAX_MISSED];
    if (earlier->tid == occasion.tid && earlier->kind == occasion.kind &&
        earlier->call == occasion.call && earlier->busy_since_ns == occasion.busy_since_ns) {
        occasion.weight_ns += earlier->weight_ns;
        earlier->weight_ns = 0;
    }
    return occasion;
}

static void copy_stack(struct sample *sample)
{
    uint64_t start = stack_start_of(sample);
    uint64_t end = MIN(stack_end_of(sample), start + MAX_STACK_BYTES);
    for (uint64_t at = start, size; at < end; at += size) {
        size = MIN(CHUNK_BYTES - at % CHUNK_BYTES, end - at);
        if (!read_target(sample->stack + sample->stack_bytes, size, at))
            return;
        sample->stack_bytes += size;
    }
}

static void walk_scripts(const struct runtime *runtime, struct sample *sample)
{
    struct walk walk = {.runtime = *runtime};
    bool is_python = runtime->kind == RUNTIME_PYTHON;
    if (is_python)
        begin_python(&walk);
    else
        begin_v8(&walk, sample);
    for (int i = 0; i < MAX_WALK_STEPS; i++)
        if (!(is_python ? step_python : step_v8)(&walk, sample))
            return;
    sample->is_script_cut = sample->script_depth;
}

static bool has_run_since(const struct sample *sample)
{
    struct line_reader reader = {.fd = ask_for(WANT_SCHEDULING)};
    uint64_t runs = 0;
    sscanf(next_line(&reader) ?: "", "%*u %*u %" SCNu64, &runs);
    close(reader.fd);
    return runs != sample->runs;
}

const struct sample *with_sleeping_stack(const struct process *process, const struct sample *sample)
{
    static struct sample copy;
    memcpy(&copy, sample, offsetof(struct sample, stack));
    copy_stack(&copy);
    if (process->runtime.kind)
        walk_scripts(&process->runtime, &copy);
    if (!has_run_since(sample))
        return &copy;
    missed[sample->occasion.tid % MAX_MISSED] = with_missed_weight(sample->occasion);
    return NULL;
}
