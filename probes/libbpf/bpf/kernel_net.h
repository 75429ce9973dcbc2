/* The fields of sockets that we read. None of them is payload. */
#pragma once

#include "kernel.h"

typedef struct {
    int counter;
} atomic_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct in6_addr {
    __u8 bytes[16];
};

struct sock_common {
    __u32 skc_daddr, skc_rcv_saddr;
    __u32 skc_portpair;
    __u16 skc_dport, skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sk_buff {
    char cb[48];
};

struct tcp_skb_cb {
    __u32 seq, end_seq;
    __u8 tcp_flags;
};

struct sk_buff_head {
    __u32 qlen;
};

struct numa_drop_counters {
    atomic_t drops0, drops1;
};

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    struct socket *sk_socket;
    struct {
        int owned;
    } sk_lock;
    int sk_err;
    __u16 sk_protocol, sk_type;
    __u32 sk_ack_backlog, sk_max_ack_backlog;
    atomic_t sk_drops;
    struct numa_drop_counters *sk_drop_counters;
};

enum socket_state {
    SS_UNCONNECTED = 1
};

struct socket {
    enum socket_state state;
    struct file *file;
    struct sock *sk;
};

struct request_sock {
    struct request_sock *dl_next;
    struct sock *sk;
};

struct request_sock_queue {
    struct request_sock *rskq_accept_head;
};

struct inet_connection_sock {
    struct request_sock_queue icsk_accept_queue;
    struct {
        __u32 lrcvtime;
    } icsk_ack;
};

struct tcp_sock {
    __u32 rcv_nxt, copied_seq;
    __u32 snd_una, snd_nxt, write_seq;
    __u32 snd_wnd, snd_cwnd, packets_out, mss_cache;
    __u32 lsndtime, rcv_tstamp;
    __u8 nonagle : 4;
    __u64 tcp_wstamp_ns;
    struct {
        __u64 time;
    } rcvq_space;
};

struct sockaddr_un {
    char sun_path[108];
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

#pragma clang attribute pop

enum {
    AF_UNIX = 1,
    AF_INET = 2,
    AF_INET6 = 10,
    SOCK_STREAM = 1,
    SOCK_DGRAM = 2,
    SOCK_SEQPACKET = 5,
    IPPROTO_TCP = 6,
    MSG_PEEK = 0x2,
    MSG_ERRQUEUE = 0x2000,
    TCP_FLAG_FIN = 1,
    TCP_NAGLE_OFF = 1,
    TCP_NAGLE_CORK = 2,
};

/* Unix and UDP sockets use some of these too. */
enum {
    TCP_ESTABLISHED = 1,
    TCP_SYN_SENT,
    TCP_SYN_RECV,
    TCP_FIN_WAIT1,
    TCP_FIN_WAIT2,
    TCP_TIME_WAIT,
    TCP_CLOSE,
    TCP_CLOSE_WAIT,
    TCP_LAST_ACK,
    TCP_LISTEN,
    TCP_CLOSING,
};

#define COMMON(sock, field) BPF_CORE_READ((struct sock_common *)(sock), field)
#define TCP(sock, field) BPF_CORE_READ((struct tcp_sock *)(sock), field)
