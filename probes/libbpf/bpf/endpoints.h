/* Which side of a conversation a socket is on, and the address that it is counted under. */
#pragma once

#include "cells.h"
#include "descriptors.h"

enum side {
    SIDE_NONE,
    SIDE_LISTENER,
    SIDE_ACCEPTED,
    SIDE_OPENED,
    SIDE_DATAGRAM,
};

MAPPED_ARRAY(struct endpoint, MAX_ENDPOINTS) endpoints SEC(".maps");
HASH(struct endpoint_key, __u32, MAX_ENDPOINTS) endpoint_indexes SEC(".maps");

static __always_inline struct endpoint *endpoint_at(__u32 index)
{
    return bpf_map_lookup_elem(&endpoints, &index);
}

static __always_inline __u64 *counters_of(struct endpoint *endpoint)
{
    return endpoint->stripes[bpf_get_smp_processor_id() % ENDPOINT_STRIPES].counters;
}

static __always_inline void count_at(__u32 index, enum endpoint_counter counter, __u64 amount)
{
    struct endpoint *endpoint = endpoint_at(index);
    if (endpoint)
        __sync_fetch_and_add(&counters_of(endpoint)[counter], amount);
}

static __always_inline __u32 find_endpoint(const struct endpoint_key *key)
{
    __u32 *known = bpf_map_lookup_elem(&endpoint_indexes, key);
    return known ? *known : 0;
}

/* The hash map decides between racing threads, and the loser's entry is never used. */
static __always_inline __u32 add_endpoint(const struct endpoint_key *key, __u32 range, __u32 limit)
{
    __u32 index = find_endpoint(key);
    if (index)
        return index;
    int kind = (range >= PEER_ENDPOINTS) + (range >= DATAGRAM_ENDPOINTS);
    index = take_index(0, &globals.endpoints_used[kind], range + 1, limit);
    struct endpoint *endpoint = endpoint_at(index);
    if (!index || !endpoint)
        return range;
    bpf_probe_read_kernel(&endpoint->key, sizeof *key, key);
    bpf_map_update_elem(&endpoint_indexes, key, &index, BPF_NOEXIST);
    return find_endpoint(key) ?: range;
}

static __always_inline struct unix_address *unix_address_of(struct sock *sock)
{
    if (!bpf_core_type_exists(struct unix_sock))
        return 0;
    return BPF_CORE_READ((struct unix_sock *)sock, addr);
}

static __always_inline struct sock *unix_peer_of(struct sock *sock)
{
    if (!bpf_core_type_exists(struct unix_sock))
        return 0;
    return BPF_CORE_READ((struct unix_sock *)sock, peer);
}

/* `name` must be zeroed. */
static __always_inline void read_unix_name(void *name, __u64 size, struct sock *sock)
{
    struct unix_address *address = unix_address_of(sock);
    if (!address)
        return;
    __u64 length = (__u32)BPF_CORE_READ(address, len) - sizeof(short);
    barrier_var(length);
    if (length > size)
        length = size;
    bpf_probe_read_kernel(name, length,
                          (void *)address + bpf_core_field_offset(address->name) + sizeof(short));
}

static __always_inline void read_key(struct endpoint_key *key, struct sock *sock, __u16 range)
{
    struct sock_common *common = (struct sock_common *)sock;
    bool is_peer = range == PEER_ENDPOINTS;
    __builtin_memset(key, 0, sizeof *key);
    key->range = range;
    key->family = COMMON(sock, skc_family);
    if (key->family == AF_UNIX) {
        read_unix_name(key->address, sizeof key->address, is_peer ? unix_peer_of(sock) : sock);
        return;
    }
    key->port = is_peer ? __builtin_bswap16(COMMON(sock, skc_dport)) : COMMON(sock, skc_num);
    if (key->family == AF_INET)
        bpf_core_read(key->address, 4, is_peer ? &common->skc_daddr : &common->skc_rcv_saddr);
    else if (bpf_core_field_exists(common->skc_v6_daddr))
        bpf_core_read(key->address, 16,
                      is_peer ? &common->skc_v6_daddr : &common->skc_v6_rcv_saddr);
}

/* The known listener that would have accepted the connection, or 0. */
VERIFIED_ONCE int find_listener_of(__u64 sock)
{
    struct endpoint_key key;
    read_key(&key, (struct sock *)sock, SERVED_ENDPOINTS);
    __u32 index = find_endpoint(&key);
    if (index || key.family == AF_UNIX)
        return index;
    __builtin_memset(key.address, 0, 16);
    return find_endpoint(&key);
}

VERIFIED_ONCE int endpoint_of(__u64 address, int side)
{
    struct sock *sock = (struct sock *)address;
    struct endpoint_key key;
    if (side == SIDE_OPENED) {
        read_key(&key, sock, PEER_ENDPOINTS);
        return add_endpoint(&key, PEER_ENDPOINTS, DATAGRAM_ENDPOINTS);
    }
    if (side == SIDE_DATAGRAM) {
        read_key(&key, sock, DATAGRAM_ENDPOINTS);
        return add_endpoint(&key, DATAGRAM_ENDPOINTS, MAX_ENDPOINTS);
    }
    read_key(&key, sock, SERVED_ENDPOINTS);
    return add_endpoint(&key, SERVED_ENDPOINTS, PEER_ENDPOINTS);
}

/* For the address that the current thread has passed to connect. 0 if it is none that we know. */
VERIFIED_ONCE int endpoint_asked_for(__u64 address, __u64 size)
{
    const char *given = (const char *)address;
    struct endpoint_key key;
    __builtin_memset(&key, 0, sizeof key);
    key.range = PEER_ENDPOINTS;
    bpf_probe_read_user(&key.family, 4, given); /* and the port */
    if (key.family == AF_UNIX) {
        bool is_abstract = !(key.port & 0xff);
        __u64 length = size - sizeof(short);
        barrier_var(length);
        if (length > sizeof key.address)
            return 0;
        key.port = 0;
        if (is_abstract)
            bpf_probe_read_user(key.address, length, given + sizeof(short));
        else if (bpf_probe_read_user_str(key.address, sizeof key.address, given + sizeof(short)) >
                     0 &&
                 length < sizeof key.address)
            key.address[length] = 0;
    } else if (key.family == AF_INET) {
        bpf_probe_read_user(key.address, 4, given + 4);
    } else if (key.family == AF_INET6) {
        bpf_probe_read_user(key.address, 16, given + 8);
    } else {
        return 0;
    }
    key.port = __builtin_bswap16(key.port);
    return add_endpoint(&key, PEER_ENDPOINTS, DATAGRAM_ENDPOINTS);
}

static __always_inline bool is_tcp(struct sock *sock)
{
    return BPF_CORE_READ(sock, sk_protocol) == IPPROTO_TCP &&
           BPF_CORE_READ(sock, sk_type) == SOCK_STREAM;
}

static __always_inline bool is_stream(struct sock *sock)
{
    __u16 type = BPF_CORE_READ(sock, sk_type);
    return type == SOCK_STREAM || type == SOCK_SEQPACKET;
}

/* An accepted socket inherits its listener's backlog or, if it is a Unix one, its name. */
VERIFIED_ONCE int apparent_side_of(__u64 address)
{
    struct sock *sock = (struct sock *)address;
    __u16 family = COMMON(sock, skc_family);
    if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
        return SIDE_NONE;
    if (!is_stream(sock))
        return family != AF_UNIX && BPF_CORE_READ(sock, sk_type) == SOCK_DGRAM ? SIDE_DATAGRAM
                                                                               : SIDE_NONE;
    __u8 state = COMMON(sock, skc_state);
    if (state == TCP_LISTEN)
        return SIDE_LISTENER;
    if (state == TCP_CLOSE)
        return SIDE_NONE;
    if (family != AF_UNIX)
        return BPF_CORE_READ(sock, sk_max_ack_backlog) ? SIDE_ACCEPTED : SIDE_OPENED;
    if (unix_address_of(unix_peer_of(sock)))
        return SIDE_OPENED;
    return unix_address_of(sock) ? SIDE_ACCEPTED : SIDE_NONE;
}

/* A backlog may be 0, and a Unix client may have a name. This takes much of the stack to tell. */
static __always_inline enum side side_of(__u64 sock)
{
    enum side side = apparent_side_of(sock);
    return side == SIDE_OPENED && find_listener_of(sock) ? SIDE_ACCEPTED : side;
}

/* What it makes of a loop that watches the socket. An unconnected UDP socket is a server's. */
static __always_inline enum grade grade_of_sock(struct sock *sock, enum side side)
{
    if (side == SIDE_LISTENER || (side == SIDE_DATAGRAM && COMMON(sock, skc_state) == TCP_CLOSE))
        return GRADE_LISTENER;
    return side == SIDE_ACCEPTED ? GRADE_CONNECTIONS : GRADE_NONE;
}

static __noinline void describe(struct file *file, int fd, struct object *object)
{
    __builtin_memset(object, 0, sizeof *object);
    object->fd = fd;
    object->inode = inode_of(file);
    object->medium = medium_of(file);
    struct sock *sock = object->medium == MEDIUM_SOCKET ? sock_behind(file) : 0;
    struct sock_common *common = (struct sock_common *)sock;
    if (!sock) {
        bpf_probe_read_kernel_str(object->name, sizeof object->name,
                                  BPF_CORE_READ(file, f_path.dentry, d_name.name));
        return;
    }
    object->family = COMMON(sock, skc_family);
    object->is_client = apparent_side_of((__u64)sock) == SIDE_ACCEPTED;
    object->local_port = COMMON(sock, skc_num);
    object->peer_port = __builtin_bswap16(COMMON(sock, skc_dport));
    if (object->family == AF_UNIX)
        read_unix_name(object->name, sizeof object->name - 1, unix_peer_of(sock));
    else if (object->family == AF_INET)
        bpf_core_read(object->peer_address, 4, &common->skc_daddr);
    else if (bpf_core_field_exists(common->skc_v6_daddr))
        bpf_core_read(object->peer_address, 16, &common->skc_v6_daddr);
}
