#include "unwinder/processes.h"

#include <string.h>
#include <unistd.h>

#include "runtimes/image.h"
#include "runtimes/memory.h"
#include "runtimes/python.h"
#include "runtimes/v8.h"
#include "unwinder/asking.h"
#include "unwinder/telling.h"

enum {
    MAX_PROCESSES = 256
};

/* One library may have taken the place of another of the same size. */
static const uint64_t LAYOUT_LASTS_NS = 2 * NS_PER_S;
static const uint64_t DEAD_KEPT_NS = 10 * NS_PER_S;

static struct process processes[MAX_PROCESSES];
static struct runtime *published;

void processes_start(struct runtime *runtimes)
{
    published = runtimes;
}

static void forget(struct process *process)
{
    if (!process->pid)
        return;
    layout_release(process->layout);
    module_release(process->runtime_module);
    perf_map_free(&process->perf_map);
    close(process->memory_fd);
    *process = (struct process){0};
}

static void find_runtime(struct process *process)
{
    for (size_t i = 0; i < process->layout->count && !process->runtime_module; i++) {
        const struct mapping *mapping = &process->layout->mappings[i];
        struct module *module = mapping->module;
        if (!module->runtime || !mapping->is_loaded)
            continue;
        module->users++;
        process->runtime_module = module;
        vouch_for(module->file);
        if ((module->runtime == RUNTIME_PYTHON ? describe_python : describe_v8)(
                module, mapping->bias, process->pid, &process->runtime))
            process->runtime.kind = module->runtime;
    }
    if (process->runtime.kind)
        published[process->pid % RUNTIME_SLOTS] = process->runtime;
}

/* For a child that has gone before we could look. */
static struct layout *layout_of_kin(const struct process *process)
{
    for (const struct process *each = processes; each < processes + MAX_PROCESSES; each++)
        if (each->layout && is_same_image(&each->runtime.image, &process->runtime.image)) {
            each->layout->users++;
            return each->layout;
        }
    return NULL;
}

static void refresh(struct process *process, const struct sample *sample)
{
    uint64_t taken_ns = sample->occasion.taken_ns;
    bool has_changed = sample->code_pages != process->code_pages;
    if (process->read_ns && taken_ns < process->read_ns + (has_changed ? 0 : LAYOUT_LASTS_NS))
        return;
    if (!pace_begin(&process->pace))
        return;
    /* The first reading is slow because the files are new, which says nothing of the next. */
    process->pace.rest_per_work = process->read_ns ? 100 : 0;
    process->read_ns = monotonic_ns();
    process->code_pages = sample->code_pages;
    struct layout *layout = layout_read() ?: process->layout ? NULL : layout_of_kin(process);
    pace_end(&process->pace);
    if (layout) {
        layout_release(process->layout);
        process->layout = layout;
        find_runtime(process);
    }
}

struct process *process_of(const struct sample *sample)
{
    static uint64_t serial = 1ULL << 63;
    struct process *process = processes;
    for (struct process *each = processes; each < processes + MAX_PROCESSES; each++)
        if (process->pid != sample->occasion.pid &&
            (each->pid == sample->occasion.pid || each->seen_ns < process->seen_ns))
            process = each;
    ask_about(sample);
    if (process->pid != sample->occasion.pid ||
        !is_same_image(&process->runtime.image, &sample->image)) {
        forget(process);
        *process = (struct process){.pid = sample->occasion.pid,
                                    .serial = ++serial,
                                    .memory_fd = ask_for(WANT_MEMORY),
                                    .runtime.image = sample->image};
    }
    process->seen_ns = sample->occasion.taken_ns;
    read_memory_of(process->memory_fd);
    refresh(process, sample);
    return process;
}

void forget_dead_processes(void)
{
    uint64_t now_ns = monotonic_ns();
    for (struct process *each = processes; each < processes + MAX_PROCESSES; each++) {
        if (!each->pid || each->seen_ns + DEAD_KEPT_NS > now_ns)
            continue;
        if (pread(each->memory_fd, &(char){0}, 1, each->runtime.image.start_stack) == 1)
            each->seen_ns = now_ns;
        else
            forget(each);
    }
}
