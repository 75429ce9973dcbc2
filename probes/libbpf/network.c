#include "network.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fail.h"

static int open_namespace(int pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    return open(path, O_RDONLY);
}

uint64_t network_inode_of(int pid)
{
    struct stat status;
    int fd = open_namespace(pid);
    bool known = fstat(fd, &status) == 0;
    close(fd);
    return known ? status.st_ino : 0;
}

/* Both descriptors stay in the namespace where they were opened, so we visit it only once. */
bool network_open(struct network *network, int pid)
{
    network->inode = network_inode_of(pid);
    bool foreign = network->inode != network_inode_of(getpid());
    int ours = open_namespace(getpid()), theirs = open_namespace(pid);
    bool entered = network->inode && (!foreign || setns(theirs, CLONE_NEWNET) == 0);
    if (entered) {
        network->diag_fd = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
        network->netstat = fopen("/proc/self/net/netstat", "r");
        if (foreign && setns(ours, CLONE_NEWNET))
            fail("cannot leave the target's network namespace: %m.");
    }
    close(ours);
    close(theirs);
    return entered && network->diag_fd >= 0 && network->netstat;
}

static struct listening_socket parse_listener(const struct nlmsghdr *message)
{
    const struct inet_diag_msg *diag = NLMSG_DATA(message);
    struct listening_socket socket = {
        .inode = diag->idiag_inode,
        .backlog = diag->idiag_wqueue,
        .queue = diag->idiag_rqueue,
    };
    format_address(socket.address, diag->idiag_family, diag->id.idiag_src,
                   ntohs(diag->id.idiag_sport));
    int left = message->nlmsg_len - NLMSG_LENGTH(sizeof *diag);
    for (struct rtattr *at = (struct rtattr *)(diag + 1); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == INET_DIAG_SKMEMINFO)
            socket.drops = ((const uint32_t *)RTA_DATA(at))[SK_MEMINFO_DROPS];
    return socket;
}

static void visit_family(int diag_fd, int family,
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
    if (send(diag_fd, &request, sizeof request, 0) < 0)
        return;
    static long buffer[4096];
    for (int left; (left = recv(diag_fd, buffer, sizeof buffer, 0)) > 0;) {
        struct nlmsghdr *message = (struct nlmsghdr *)buffer;
        for (; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            struct listening_socket socket = parse_listener(message);
            visit(&socket, context);
        }
    }
}

void network_visit_listeners(const struct network *network,
                             void (*visit)(const struct listening_socket *, void *), void *context)
{
    visit_family(network->diag_fd, AF_INET, visit, context);
    visit_family(network->diag_fd, AF_INET6, visit, context);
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
