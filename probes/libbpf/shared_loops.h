/* What the kernel side and the loader share about loops, stalls and listeners. */
#pragma once

#include "shared.h"

enum {
    STALL_NS = 100000000, /* the shortest iteration that is kept as a stall */
    MAX_FRAMES = 32,
    MAX_LISTENERS = 256, /* that are accepted on within one interval */
    FILE_NAME_BYTES = 64,
};

/* What a call is to an event loop. It sits in a call's traits, above PART_SHIFT. */
enum part {
    PART_NONE,
    PART_EPOLL_WAIT,   /* the timeout is in milliseconds */
    PART_EPOLL_PWAIT2, /* the timeout is a pointer */
    PART_POLL,         /* milliseconds */
    PART_PPOLL,        /* a pointer */
    PART_SELECT,       /* a pointer */
    PART_SIGWAIT,      /* a pointer */
    PART_URING_ENTER,
    PART_READ, /* the last that may be a wait: on a signalfd, it is */
    PART_WRITE,
    PART_RECV,
    PART_SEND,
    PART_ACCEPT,
    PART_EPOLL_CTL,
    PART_ON_FD, /* any other whose first argument is a descriptor */
    PART_EXEC,
};

enum {
    PART_SHIFT = 3
};

enum mechanism {
    MECHANISM_NONE,
    MECHANISM_SELECT,
    MECHANISM_POLL,
    MECHANISM_SIGNALS,
    MECHANISM_SIGNALFD,
    MECHANISM_URING,
    MECHANISM_EPOLL,
    MECHANISM_COUNT,
};

enum medium {
    MEDIUM_SOCKET,
    MEDIUM_FILE,
    MEDIUM_OTHER,
    MEDIUM_COUNT,
    MEDIUM_SIGNALFD, /* counted as other */
};

/* docs/format.md says what each counts. */
enum loop_counter {
    LOOP_ITERATIONS,
    LOOP_EVENTS,
    LOOP_EMPTY_WAKES,
    LOOP_TIMED_OUT_WAKES,
    LOOP_SCANNED,
    LOOP_BUSY_NS,
    LOOP_WAIT_NS,
    LOOP_FUTILE_NS,
    LOOP_FUTILE_ITERATIONS,
    LOOP_RUN_DELAY_NS,
    LOOP_ADDS, /* these three are in the order of EPOLL_CTL_ADD, _DEL and _MOD */
    LOOP_DELETES,
    LOOP_MODIFIES,
    LOOP_EAGAIN,
    LOOP_ACCEPT_PHASES,
    LOOP_ACCEPTED,
    LOOP_ACCEPT_MISSES,
    LOOP_REPLIES,
    LOOP_SMALL_SENDS,
    LOOP_STALLS,
    LOOP_READS, /* one for each medium */
    LOOP_WRITES = LOOP_READS + MEDIUM_COUNT,
    LOOP_FILE_NS = LOOP_WRITES + MEDIUM_COUNT,
    LOOP_COUNTERS,
};

struct stack {
    __u64 depth;
    __u64 addresses[MAX_FRAMES];
};

/* What a descriptor referred to. */
struct object {
    __u64 inode; /* 0 if there is none */
    __s32 fd;
    __u16 family; /* of a socket; otherwise 0 */
    __u16 local_port, peer_port;
    __u8 peer_address[16];
    char name[FILE_NAME_BYTES];
};

/* One thread's part in an event loop. It has the same index as the thread's slot. */
struct loop {
    __u64 counters[LOOP_COUNTERS];
    __u64 busy_max_ns;    /* the loader swaps it for 0 each interval */
    __u64 listener_inode; /* where it last accepted */
    __u32 mechanism;
    __s32 fd; /* the wait object, or -1 */
    __u32 busy_buckets[HISTOGRAM_BUCKETS];

    /* Evidence, in case this iteration turns out to be a stall. */
    struct stack sampled_stack, sleeping_stack, longest_call_stack;
    struct object longest_call_object;
} __attribute__((aligned(64)));

struct stall {
    __u32 pid, tid;
    __u32 ongoing;
    __u64 start_ns, duration_ns, off_cpu_ns, run_delay_ns;
    __u64 transfers; /* on sockets: an iteration may be long only because it has much to do */
    __u64 call_ns;   /* of the longest call, if it took a millisecond */
    __u64 call;
    struct object object;
    struct stack stack;
};

struct accept_waits {
    __u64 buckets[HISTOGRAM_BUCKETS];
};
