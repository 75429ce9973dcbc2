#include "unwinder/opener.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/pace.h"
#include "unwinder/opening.h"
#include "unwinder/unwinder.h"

static const uint64_t LONGEST_SAMPLE_NS = 8 * NS_PER_S;

enum outcome {
    OUTCOME_LOADER_GONE,
    OUTCOME_UNWINDER_FAILED,
};

static void send_fd(int line, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr reply = {.msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1};
    if (fd >= 0) {
        reply.msg_control = control;
        reply.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&reply) = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&reply)), &fd, sizeof fd);
    }
    sendmsg(line, &reply, MSG_DONTWAIT);
    close(fd);
}

static enum outcome serve(const struct unwinder_fds *fds, int line, volatile struct vigil *vigil)
{
    uint64_t samples_begun = 0, moved_ns = monotonic_ns();
    for (;;) {
        struct pollfd watched[] = {{.fd = fds->loader}, {.fd = line, .events = POLLIN}};
        poll(watched, 2, 1000);
        if (watched[0].revents)
            return OUTCOME_LOADER_GONE;
        if (watched[1].revents) {
            struct request request;
            if (read(line, &request, sizeof request) != sizeof request)
                return OUTCOME_UNWINDER_FAILED;
            request.path[sizeof request.path - 1] = '\0';
            send_fd(line, open_as_requested(&request, fds->images));
            vigil->opener_cpu_ns = thread_cpu_ns();
        }
        if (!vigil->is_busy || vigil->samples_begun != samples_begun)
            moved_ns = monotonic_ns();
        samples_begun = vigil->samples_begun;
        if (monotonic_ns() - moved_ns > LONGEST_SAMPLE_NS)
            return OUTCOME_UNWINDER_FAILED;
    }
}

void opener_run(const struct unwinder_fds *fds)
{
    struct vigil *vigil =
        mmap(NULL, sizeof *vigil, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct strikes strikes = {0};
    while (vigil != MAP_FAILED && strikes.count < MAX_STRIKES) {
        int ends[2];
        pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ? -1 : fork();
        if (pid < 0)
            return;
        if (!pid) {
            close(ends[0]);
            close(fds->images);
            unwinder_run(fds, ends[1], vigil, &strikes);
            _exit(EXIT_SUCCESS);
        }
        close(ends[1]);
        enum outcome outcome = serve(fds, ends[0], vigil);
        close(ends[0]);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        if (outcome == OUTCOME_LOADER_GONE)
            return;
        strikes.files[strikes.count++] = vigil->file;
        vigil->is_busy = false;
    }
}
