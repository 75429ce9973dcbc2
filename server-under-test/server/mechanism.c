#include "server/mechanism.h"

#include <stdio.h>
#include <string.h>

#include "common/process.h"

extern const struct mechanism select_mechanism, poll_mechanism, epoll_lt_mechanism,
    epoll_et_mechanism, epoll2_mechanism, epoll_ctlv_mechanism, rtsig_mechanism, signalfd_mechanism,
    kqueue_mechanism, libevent_mechanism, knot_c_mechanism, knot_a_mechanism, io_uring_mechanism;

static const struct mechanism *const built[] = {
    &select_mechanism,     &poll_mechanism,
#ifdef __linux__
    &epoll_lt_mechanism,   &epoll_et_mechanism, &epoll2_mechanism,
    &rtsig_mechanism,      &signalfd_mechanism,
#endif
#ifdef HAVE_LIBURING
    &epoll_ctlv_mechanism, &io_uring_mechanism,
#endif
#ifdef HAVE_KQUEUE
    &kqueue_mechanism,
#endif
#ifdef HAVE_LIBEVENT
    &libevent_mechanism,
#endif
    &knot_c_mechanism,     &knot_a_mechanism,
};

#define NEEDS_IO_URING "Linux with io_uring allowed, and liburing when loopprof is built"

static const struct {
    const char *name, *needs;
} requirements[] = {
    {"epoll-lt", "Linux"},
    {"epoll-et", "Linux"},
    {"epoll2", "Linux"},
    {"rtsig", "Linux"},
    {"signalfd", "Linux"},
    {"epoll-ctlv", NEEDS_IO_URING},
    {"io-uring", NEEDS_IO_URING},
    {"kqueue", "a BSD or macOS"},
    {"libevent", "libevent when loopprof is built"},
};

#if defined(__linux__)
#define DEFAULT_NAME "epoll-lt"
#elif defined(HAVE_KQUEUE)
#define DEFAULT_NAME "kqueue"
#else
#define DEFAULT_NAME "poll"
#endif

static bool is_available(const struct mechanism *mechanism)
{
    return !mechanism->available || mechanism->available();
}

const struct mechanism *mechanism_find(const char *name)
{
    if (!name)
        name = DEFAULT_NAME;
    for (size_t i = 0; i < COUNT_OF(built); i++)
        if (strcmp(built[i]->name, name) == 0 && is_available(built[i]))
            return built[i];
    for (size_t i = 0; i < COUNT_OF(requirements); i++)
        if (strcmp(requirements[i].name, name) == 0)
            fail("this system lacks the mechanism %s, which needs %s. "
                 "Choose one from `loopprof server --list`.",
                 name, requirements[i].needs);
    fail_usage("there is no mechanism '%s'. Choose one from `loopprof server --list`.", name);
}

void mechanism_print_available(void)
{
    for (size_t i = 0; i < COUNT_OF(built); i++)
        if (is_available(built[i]))
            puts(built[i]->name);
}
