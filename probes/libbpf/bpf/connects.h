/* The connections that the target opens, and those that its Unix listeners refuse. */
#pragma once

#include "turns.h"

struct unix_listener {
    __u64 sock;
    __u64 endpoint;
};

/* By the hash of the last part of the name, since a client may reach it by another path. */
HASH(__u64, struct unix_listener, PEER_ENDPOINTS) unix_listeners SEC(".maps");

static __always_inline void fail_connect(__u64 sock, struct connection *connection, __u64 error)
{
    struct endpoint *endpoint = endpoint_at(connection->endpoint);
    barrier_var(error);
    if (endpoint && error < CONNECT_ERRORS)
        __sync_fetch_and_add(&endpoint->connect_errors[error], 1);
    bpf_map_delete_elem(&connections, &sock);
}

static __always_inline void finish_connect(struct connection *connection)
{
    if (__sync_val_compare_and_swap(&connection->phase, PHASE_CONNECTING, PHASE_IDLE) !=
        PHASE_CONNECTING)
        return;
    count_at(connection->endpoint, ENDPOINT_CONNECTED, 1);
    count_at(connection->endpoint, ENDPOINT_CONNECT_NS, bpf_ktime_get_ns() - connection->began_ns);
}

/* True if we follow it. To call connect again, for its result, is no new attempt. */
VERIFIED_ONCE int begin_connect(__u64 address, __u64 peer_address, __u32 size, __u32 slot)
{
    struct file *file = (struct file *)address;
    struct sock *sock = sock_of(file);
    if (!sock || !is_stream(sock) || COMMON(sock, skc_state) != TCP_CLOSE ||
        BPF_CORE_READ(sock, sk_socket, state) != SS_UNCONNECTED)
        return false;
    __u32 index = endpoint_asked_for(peer_address, size);
    if (!index || !add_connection(address, SIDE_OPENED, index, slot))
        return false;
    struct connection *connection = connection_at((__u64)sock);
    if (!connection)
        return false;
    connection->phase = PHASE_CONNECTING;
    connection->in_connect = true;
    connection->began_ns = bpf_ktime_get_ns();
    count_at(index, ENDPOINT_OPENED, 1);
    return true;
}

VERIFIED_ONCE int end_handshake(__u64 sock, bool is_established)
{
    struct connection *connection = connection_at(sock);
    if (!connection)
        return 0;
    __u32 error = BPF_CORE_READ((struct sock *)sock, sk_err);
    if (is_established) {
        note_peer_port((struct sock *)sock);
        connection->sent_seq = TCP(sock, write_seq);
        finish_connect(connection);
    } else if (error || !connection->in_connect) {
        fail_connect(sock, connection, error);
    } else {
        /* TCP picks a port after it has entered SYN_SENT, and a source address before. */
        connection->found_no_port = true;
    }
    return 0;
}

/* True if it failed for want of a local port. */
VERIFIED_ONCE int end_connect(__u64 sock, long result)
{
    struct connection *connection = connection_at(sock);
    if (!connection || connection->phase != PHASE_CONNECTING)
        return false;
    connection->in_connect = false;
    bool found_no_port = connection->found_no_port && result == -EADDRNOTAVAIL;
    bool goes_on = result == -EINPROGRESS || result == -EINTR || result == -ERESTARTSYS;
    if (!result || (goes_on && !connection->is_tcp))
        finish_connect(connection);
    else if (!goes_on)
        fail_connect(sock, connection, -result);
    return found_no_port;
}

/* With a port of 0, the kernel was to pick one. */
static __always_inline bool bind_found_no_port(struct pt_regs *regs, long result)
{
    __u16 family_and_port[2];
    return result == -EADDRINUSE &&
           !bpf_probe_read_user(family_and_port, sizeof family_and_port,
                                (void *)argument(regs, 1)) &&
           (family_and_port[0] == AF_INET || family_and_port[0] == AF_INET6) && !family_and_port[1];
}

static __always_inline __u64 hash_of_last_part(const __u8 name[ENDPOINT_ADDRESS_BYTES])
{
    __u64 hash = 0;
    for (int i = 0; i < ENDPOINT_ADDRESS_BYTES && (name[i] || !i); i++) {
        /* No branch, or the verifier would follow both for each letter. */
        __u64 difference = name[i] ^ '/';
        barrier_var(difference);
        hash = (hash * 1000003 + name[i]) & (__s64)-difference >> 63;
    }
    return hash;
}

VERIFIED_ONCE int note_unix_listener(__u64 sock, __u32 index)
{
    __u8 name[ENDPOINT_ADDRESS_BYTES] = {0};
    read_unix_name(name, sizeof name, (struct sock *)sock);
    __u64 hash = hash_of_last_part(name);
    bpf_map_update_elem(&unix_listeners, &hash, &(struct unix_listener){sock, index}, BPF_ANY);
    return 0;
}

/* The kernel counts no refusal at a Unix listener. Its one sign is EAGAIN in the client. */
VERIFIED_ONCE int note_refusal(__u64 address, __u64 size)
{
    __u8 name[ENDPOINT_ADDRESS_BYTES] = {0};
    __u16 family = 0;
    __u64 length = size - sizeof family;
    barrier_var(length);
    bpf_probe_read_user(&family, sizeof family, (void *)address);
    if (family != AF_UNIX || length > sizeof name)
        return 0;
    bpf_probe_read_user(name, length, (void *)address + sizeof family);
    __u64 hash = hash_of_last_part(name);
    struct unix_listener *listener = bpf_map_lookup_elem(&unix_listeners, &hash);
    if (!listener)
        return 0;
    /* Another listener may have the same name, but will hardly be full at the same moment. */
    struct sock *sock = (struct sock *)listener->sock;
    if (2 * BPF_CORE_READ(sock, sk_receive_queue.qlen) >= BPF_CORE_READ(sock, sk_max_ack_backlog))
        count_at(listener->endpoint, ENDPOINT_REFUSALS, 1);
    return 0;
}
