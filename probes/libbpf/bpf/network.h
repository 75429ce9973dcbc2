/* The programs on the network path. They run for every process's sockets, so they leave early. */
#pragma once

#include "connects.h"

static __always_inline void note_early_arrival(__u64 sock)
{
    struct early_arrival *early = early_arrival_of(sock);
    if (early)
        *early = (struct early_arrival){sock, bpf_ktime_get_ns()};
}

static __always_inline void note_arrival(struct connection *connection, bool is_first)
{
    __u64 now_ns = bpf_ktime_get_ns();
    connection->last_arrival_ns = now_ns;
    if (is_first)
        connection->first_arrival_ns = now_ns;
}

/* It comes before the bytes can be read, and before their ACK overwrites the time of our last. */
SEC("?tp_btf/tcp_probe")
int on_segment(__u64 *args)
{
    struct sock *sock = (struct sock *)args[0];
    struct sk_buff *packet = (struct sk_buff *)args[1];
    const char *notes = packet->cb;
    struct tcp_skb_cb *layout = 0;
    __u32 end_seq = *(__u32 *)(notes + bpf_core_field_offset(layout->end_seq));
    __u32 length = end_seq - *(__u32 *)(notes + bpf_core_field_offset(layout->seq));
    if (length <= (notes[bpf_core_field_offset(layout->tcp_flags)] & TCP_FLAG_FIN))
        return 0;
    struct sock_common *common = &sock->__sk_common;
    bool may_be_ours = globals.served_ports[common->skc_num % PORT_BUCKETS] |
                       globals.peer_ports[common->skc_dport % PORT_BUCKETS];
    struct connection *connection = may_be_ours ? connection_at((__u64)sock) : 0;
    if (!connection && sock->sk_socket)
        return 0;
    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sock);
    if (!tcp || (__s32)(end_seq - tcp->rcv_nxt) <= 0)
        return 0;
    bool is_first = tcp->rcv_nxt == tcp->copied_seq;
    if (connection && connection->is_tcp) {
        if (connection->held_since_ns)
            settle_hold(as_number(sock), false);
        /* Bytes that waited for a read to end must not hide those that it has just taken. */
        note_arrival(connection,
                     is_first && !(sock->sk_lock.owned && fresh_arrival_ns(connection)));
    } else if (is_first) {
        note_early_arrival(as_number(sock));
    }
    return 0;
}

/* For streams other than TCP. It comes after the bytes can be read, so they may be gone already. */
SEC("?tp_btf/sk_data_ready")
int on_data_ready(__u64 *args)
{
    struct sock *sock = (struct sock *)args[0];
    if (sock->sk_protocol == IPPROTO_TCP || sock->sk_type == SOCK_DGRAM)
        return 0;
    __u32 queued = sock->sk_receive_queue.qlen;
    struct connection *connection = sock->sk_socket ? connection_at((__u64)sock) : 0;
    if (connection)
        note_arrival(connection, queued == 1);
    else if (!sock->sk_socket && queued == 1)
        note_early_arrival(as_number(sock));
    return 0;
}

SEC("?tp_btf/inet_sock_set_state")
int on_tcp_state(__u64 *args)
{
    struct connection *connection = connection_at(args[0]);
    if (!connection || !connection->is_tcp)
        return 0;
    __u64 sock = as_number((void *)args[0]);
    int old_state = args[1], state = args[2];
    if (state == TCP_SYN_SENT)
        return 0;
    if (old_state == TCP_SYN_SENT) {
        end_handshake(sock, state != TCP_CLOSE);
        return 0;
    }
    if (connection->held_since_ns)
        settle_hold(sock, false);
    /* A server that has closed may still have much to send, and a client much to hear. */
    bool has_said_all =
        connection->side == SIDE_ACCEPTED && state != TCP_CLOSE_WAIT && !connection->held_since_ns;
    if (has_said_all || state == TCP_CLOSE)
        end_turn(sock);
    if (state == TCP_CLOSE)
        bpf_map_delete_elem(&connections, &sock);
    return 0;
}

SEC("?tp_btf/tcp_retransmit_skb")
int on_retransmit(__u64 *args)
{
    struct connection *connection = connection_at(args[0]);
    if (connection && connection->is_tcp)
        count_at(connection->endpoint, ENDPOINT_RETRANSMITS, 1);
    return 0;
}
