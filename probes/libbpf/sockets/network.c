#include "sockets/network.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/fail.h"

uint64_t network_inode_of(int pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static bool enter_namespace(int pid, uint64_t inode)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    int fd = open(path, O_RDONLY);
    bool entered =
        fstat(fd, &status) == 0 && status.st_ino == inode && setns(fd, CLONE_NEWNET) == 0;
    close(fd);
    return entered;
}

/* Both descriptors stay in the namespace where they were opened, so we visit it only once. */
bool network_open(struct network *network, int pid, uint64_t inode)
{
    struct stat status;
    int ours = open("/proc/thread-self/ns/net", O_RDONLY);
    bool foreign = fstat(ours, &status) || status.st_ino != inode;
    *network = (struct network){.diag_fd = -1};
    if (ours >= 0 && (!foreign || enter_namespace(pid, inode))) {
        network->inode = inode;
        network->diag_fd = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
        network->netstat = fopen("/proc/thread-self/net/netstat", "r");
        if (foreign && setns(ours, CLONE_NEWNET))
            fail("cannot leave the target's network namespace: %m.");
    }
    close(ours);
    if (network->diag_fd < 0 || !network->netstat)
        network_close(network);
    return network->inode;
}

void network_close(struct network *network)
{
    close(network->diag_fd);
    if (network->netstat)
        fclose(network->netstat);
    *network = (struct network){.diag_fd = -1};
}

static struct listening_socket parse_listener(const struct nlmsghdr *message)
{
    const struct inet_diag_msg *diag = NLMSG_DATA(message);
    struct listening_socket socket = {
        .inode = diag->idiag_inode,
        .backlog = diag->idiag_wqueue,
        .queue = diag->idiag_rqueue,
        .family = diag->idiag_family,
        .port = ntohs(diag->id.idiag_sport),
    };
    memcpy(socket.host, diag->id.idiag_src, sizeof socket.host);
    int left = message->nlmsg_len - NLMSG_LENGTH(sizeof *diag);
    for (struct rtattr *at = (struct rtattr *)(diag + 1); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == INET_DIAG_SKMEMINFO)
            socket.drops = ((const uint32_t *)RTA_DATA(at))[SK_MEMINFO_DROPS];
    return socket;
}

bool network_visit_listeners(const struct network *network, int family,
                             void (*visit)(const struct listening_socket *, void *), void *context)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {.nlmsg_len = sizeof request,
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        .body = {.sdiag_family = family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_ext = 1 << (INET_DIAG_SKMEMINFO - 1),
                 .idiag_states = 1 << TCP_LISTEN},
    };
    if (send(network->diag_fd, &request, sizeof request, 0) < 0)
        return false;
    static long buffer[4096];
    for (int left; (left = recv(network->diag_fd, buffer, sizeof buffer, 0)) > 0;) {
        struct nlmsghdr *message = (struct nlmsghdr *)buffer;
        for (; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left)) {
            /* A dump ends with NLMSG_DONE or NLMSG_ERROR, and both begin with an error code. */
            if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return *(const int *)NLMSG_DATA(message) == 0;
            struct listening_socket socket = parse_listener(message);
            if (socket.inode) /* not one that is being closed */
                visit(&socket, context);
        }
    }
    return false;
}

/* The file starts with a line of TcpExt's names, and a line of their values. */
struct drop_causes network_drop_causes(const struct network *network)
{
    struct drop_causes causes = {0};
    static char names[8192], values[8192];
    fflush(network->netstat);
    rewind(network->netstat);
    if (!fgets(names, sizeof names, network->netstat) ||
        !fgets(values, sizeof values, network->netstat))
        return causes;
    char *next_name = names, *next_value = values;
    while (next_name && next_value) {
        const char *name = strsep(&next_name, " "), *value = strsep(&next_value, " ");
        if (strcmp(name, "ListenOverflows") == 0)
            causes.accept_queue_full = strtoull(value, NULL, 10);
        if (strcmp(name, "TCPReqQFullDrop") == 0)
            causes.syn_queue_full = strtoull(value, NULL, 10);
    }
    return causes;
}
