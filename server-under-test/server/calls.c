#include "server/calls.h"

#ifdef __linux__
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

_Thread_local const volatile uint32_t *thread_switches;
double clock_cost_ns;

/* The median of many short means: finer than the clock's step, and deaf to interruptions. */
void measure_clock_cost(void)
{
    enum {
        ROUNDS = 201,
        READINGS = 100,
    };
    static struct histogram round_ns;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t total_ns = 0;
        for (int reading = 0; reading < READINGS; reading++) {
            uint64_t start_ns = now_ns();
            total_ns += now_ns() - start_ns;
        }
        histogram_add(&round_ns, total_ns);
    }
    clock_cost_ns = (double)histogram_quantile(&round_ns, 0.5) / READINGS;
}

/*
 * The kernel rewrites a perf event's mapped page each time it schedules the thread in, and bumps
 * the page's sequence lock to do so. Reading that tells whether a call slept, with no extra call.
 */
void watch_thread_switches(void)
{
#ifdef __linux__
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    if (fd < 0)
        return;
    struct perf_event_mmap_page *page = mmap(NULL, sizeof *page, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    if (page == MAP_FAILED)
        return;
    /* This is not a promise of the kernel's, so see it work before relying on it. */
    const volatile uint32_t *lock = &page->lock;
    uint32_t before = *lock;
    usleep(2000);
    if (*lock != before)
        thread_switches = lock;
#endif
}
