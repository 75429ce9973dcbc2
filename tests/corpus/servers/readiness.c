// A line server on epoll, or on `poll` or `select`. With no other mode, it computes for MS for each
// request. Modes combine, and each is explained where it acts.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common.h"

enum {
    MAX_FDS = 4096,
    PIECES = 392,
    PIECE_BYTES = 256
};

static int listener, datagrams = -1, waker = -1, loop;
// What each descriptor is watched for. poll's bits and epoll's are the same.
static unsigned interest[MAX_FDS];
static int fd_end;
static double spin_end_ms, listen_again_ms;
static bool is_stalling, is_moving;

static void watch(int fd, unsigned events)
{
    int operation = !events ? EPOLL_CTL_DEL : interest[fd] ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.fd = fd};
    interest[fd] = events;
    if (fd >= fd_end)
        fd_end = fd + 1;
    if (!is("poll") && !is("select"))
        must(epoll_ctl(loop, operation, fd, &event), "epoll_ctl");
}

static int wait_in_poll(struct epoll_event *ready, int timeout_ms)
{
    static struct pollfd set[MAX_FDS];
    int size = 0, count = 0;
    for (int fd = 0; fd < fd_end; fd++)
        if (interest[fd])
            set[size++] = (struct pollfd){.fd = fd, .events = interest[fd]};
    poll(set, size, timeout_ms);
    for (int i = 0; i < size; i++)
        if (set[i].revents)
            ready[count++] = (struct epoll_event){.events = set[i].revents, .data.fd = set[i].fd};
    return count;
}

static int wait_in_select(struct epoll_event *ready)
{
    fd_set set;
    int count = 0;
    FD_ZERO(&set);
    for (int fd = 0; fd < fd_end; fd++)
        if (interest[fd])
            FD_SET(fd, &set);
    if (select(fd_end, &set, NULL, NULL, NULL) < 0)
        return 0;
    for (int fd = 0; fd < fd_end; fd++)
        if (FD_ISSET(fd, &set))
            ready[count++] = (struct epoll_event){.events = EPOLLIN, .data.fd = fd};
    return count;
}

static void adopt(int peer)
{
    // `epollout` asks to hear that it may write, though it has nothing to write.
    watch(peer, EPOLLIN | (is("epollout") ? EPOLLOUT : 0) | (is("edge") ? EPOLLET : 0));
}

static void accept_peer(void)
{
    // Each worker of a `herd` does its chores first, so all have woken before one accepts.
    if (is("herd"))
        sleep_ms(0.5);
    int peer = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    if (peer < 0)
        return;
    adopt(peer);
    // `slow-accept` takes one connection every 20 ms.
    if (is("slow-accept")) {
        watch(listener, 0);
        listen_again_ms = clock_ms(CLOCK_MONOTONIC) + 20;
    }
}

static void send_all(int peer, const char *bytes, size_t size)
{
    while (size) {
        ssize_t sent = send(peer, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return;
        if (sent < 0) {
            poll(&(struct pollfd){.fd = peer, .events = POLLOUT}, 1, -1);
            continue;
        }
        bytes += sent;
        size -= sent;
    }
}

static void send_long_reply(int peer, size_t piece_bytes)
{
    static char reply[PIECES * PIECE_BYTES];
    reply[sizeof reply - 1] = '\n';
    for (size_t at = 0; at < sizeof reply; at += piece_bytes)
        send_all(peer, reply + at, piece_bytes);
}

static void handle_slow_request(int peer)
{
    static bool has_moved;
    if (is("spin-spell")) {
        watch(peer, EPOLLIN | EPOLLOUT);
        spin_end_ms = clock_ms(CLOCK_MONOTONIC) + mode_ms;
    } else if (is("move") && !has_moved) {
        is_moving = has_moved = true;
    } else if (is_stalling) {
        sleep_ms(mode_ms);
    }
}

static void answer(int peer, const char *request)
{
    if (is_slow(request))
        handle_slow_request(peer);
    else if (!is("sleep") && !is("spin-spell"))
        compute(mode_ms);
    // `ctl-churn` stops watching, watches for writing, and starts again, for every reply.
    if (is("ctl-churn")) {
        watch(peer, 0);
        watch(peer, EPOLLOUT);
        watch(peer, 0);
        watch(peer, EPOLLIN);
    }
    if (is("pieces"))
        send_long_reply(peer, PIECE_BYTES);
    else if (is("whole"))
        send_long_reply(peer, PIECES * PIECE_BYTES);
    else
        send_all(peer, "ok\n", 3);
}

static void read_requests(int peer)
{
    char request[256];
    ssize_t size;
    // `edge` drains the socket, up to EAGAIN.
    while ((size = read(peer, request, sizeof request)) > 0) {
        answer(peer, request);
        if (!is("edge"))
            return;
    }
    // `ignore-eof` takes the end of the stream for "nothing yet".
    if ((size < 0 && errno == EAGAIN) || is("ignore-eof"))
        return;
    interest[peer] = 0;
    close(peer);
}

static void echo_datagram(void)
{
    char bytes[256];
    struct sockaddr_storage from;
    socklen_t from_size = sizeof from;
    ssize_t size = recvfrom(datagrams, bytes, sizeof bytes, 0, (void *)&from, &from_size);
    compute(mode_ms);
    if (size > 0)
        sendto(datagrams, bytes, size, 0, (void *)&from, from_size);
}

static void dispatch(int fd, unsigned events)
{
    eventfd_t wakes;
    if (fd == listener) {
        accept_peer();
    } else if (fd == datagrams) {
        echo_datagram();
    } else if (fd == waker) {
        eventfd_read(waker, &wakes);
        eventfd_write(waker, 1);
    } else if (events != EPOLLOUT) {
        read_requests(fd);
    } else if (spin_end_ms && clock_ms(CLOCK_MONOTONIC) > spin_end_ms) {
        watch(fd, EPOLLIN);
    }
}

static void *serve(void *unused)
{
    static struct epoll_event ready[MAX_FDS];
    while (!is_moving) {
        int timeout_ms = is("busy-poll") ? 0 : listen_again_ms ? 5 : -1;
        int count = is("poll")     ? wait_in_poll(ready, timeout_ms)
                    : is("select") ? wait_in_select(ready)
                                   : epoll_wait(loop, ready, MAX_FDS, timeout_ms);
        for (int i = 0; i < count; i++)
            dispatch(ready[i].data.fd, ready[i].events);
        if (listen_again_ms && clock_ms(CLOCK_MONOTONIC) > listen_again_ms) {
            listen_again_ms = 0;
            watch(listener, EPOLLIN);
        }
    }
    return unused;
}

static void open_loop(void)
{
    loop = must(epoll_create1(0), "epoll_create1");
    if (!is("main-accepts"))
        watch(listener, EPOLLIN | (is("exclusive") ? EPOLLEXCLUSIVE : 0));
}

// `move`: the first slow request closes the epoll. Another thread opens one with the same number.
static void *serve_in_new_loop(void *unused)
{
    if (epoll_create1(0) != loop)
        errx(1, "the new epoll has another number");
    for (int fd = 0; fd < fd_end; fd++) {
        unsigned events = interest[fd];
        interest[fd] = 0;
        if (events)
            watch(fd, events);
    }
    is_moving = false;
    return serve(unused);
}

static sigset_t cue;

static void wait_for_cue(void)
{
    while (sigwaitinfo(&cue, NULL) < 0)
        ;
}

static pid_t start_worker(void)
{
    pid_t pid = must(fork(), "fork");
    if (!pid) {
        open_loop();
        serve(NULL);
    }
    return pid;
}

// `children`: on cue, 10,500 come and go. Then a worker that can stall replaces one that cannot.
static void supervise_children(void)
{
    is_stalling = false;
    pid_t first_worker = start_worker();
    wait_for_cue();
    double start_ms = clock_ms(CLOCK_MONOTONIC);
    for (int i = 0; i < 10500; i++) {
        // Slowly enough that a tracer tells each from the others.
        while (clock_ms(CLOCK_MONOTONIC) < start_ms + i * 0.8)
            sleep_ms(1);
        pid_t child = must(fork(), "fork");
        if (!child)
            _exit(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 0));
        waitpid(child, NULL, 0);
    }
    kill(first_worker, SIGKILL);
    is_stalling = true;
    start_worker();
    pause();
}

// `main-accepts`: on cue the main thread makes one short wait. Then it only blocks in accept.
static void accept_for_another_thread(void)
{
    start_thread(serve, NULL);
    wait_for_cue();
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 5);
    fcntl(listener, F_SETFL, 0);
    for (;;)
        adopt(must(accept4(listener, NULL, NULL, SOCK_NONBLOCK), "accept4"));
}

// `main-selects`: the main thread now and then checks one control socket, with a high number.
static void check_control_socket(void)
{
    int pair[2];
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
    int control = must(dup2(pair[0], 900), "dup2");
    for (start_thread(serve, NULL);; sleep_ms(300)) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(control, &set);
        select(control + 1, &set, NULL, NULL, &(struct timeval){.tv_usec = 10000});
    }
}

int main(int count, char **words)
{
    read_arguments(count, words);
    sigaddset(&cue, SIGUSR1);
    sigprocmask(SIG_BLOCK, &cue, NULL);
    // `sleep` blocks for MS for each slow request.
    is_stalling = is("sleep");
    rlim_t fd_limit = is("few-fds") ? 16 : MAX_FDS;
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){fd_limit, fd_limit}), "setrlimit");
    if (is("udp")) {
        datagrams = bound_socket(SOCK_DGRAM | SOCK_NONBLOCK);
        set_option(datagrams, SOL_SOCKET, SO_RCVBUF, is("small-buffer") ? 4096 : 1 << 22);
    }
    listener = bound_socket(SOCK_STREAM | SOCK_NONBLOCK);
    must(listen(listener, is("slow-accept") ? 2 : MAX_FDS), "listen");

    if (is("children"))
        supervise_children();
    for (int i = 0; is("herd") && i < 3; i++)
        start_worker();
    open_loop();
    if (is("udp"))
        watch(datagrams, EPOLLIN);
    // `self-wake` answers each wake-up with another.
    if (is("self-wake"))
        watch(waker = eventfd(1, EFD_NONBLOCK), EPOLLIN);
    if (is("main-accepts"))
        accept_for_another_thread();
    if (is("main-selects"))
        check_control_socket();
    serve(NULL);
    close(loop);
    pthread_join(start_thread(serve_in_new_loop, NULL), NULL);
}
