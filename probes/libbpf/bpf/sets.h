/* The descriptors that the current thread has passed to select or poll. */
#pragma once

#include "pollers.h"

enum {
    SMALL_SET = 4, /* a larger one is too dear to look into at each wait */
    SET_WORDS = 4,
    SMALL_SET_LIMIT = 1024,
    SET_BITS = SET_WORDS * 64,
    MAX_SET_PIECES = 256,
    POLLFD_BYTES = 8,
};

/* What a set holds is told by a bit for each grade. */
enum {
    HOLDS_BOTH = 1 << GRADE_LISTENER | 1 << GRADE_CONNECTIONS,
};

static __always_inline enum grade best_grade(__u32 held)
{
    if (held & 1 << GRADE_LISTENER)
        return GRADE_LISTENER;
    if (held & 1 << GRADE_CONNECTIONS)
        return GRADE_CONNECTIONS;
    return held & 1 << GRADE_UNKNOWN ? GRADE_UNKNOWN : GRADE_NONE;
}

VERIFIED_ONCE int held_at_fd(__u32 fd)
{
    struct file *file = own_file_at(fd);
    enum medium medium = medium_of(file);
    if (medium == MEDIUM_POLLER) {
        struct poller *poller = poller_at((__u64)file);
        return !poller ? 1 << GRADE_UNKNOWN : poller->grade == GRADE_NONE ? 0 : HOLDS_BOTH;
    }
    struct sock *sock = medium == MEDIUM_SOCKET ? sock_behind(file) : 0;
    enum side side = sock ? apparent_side_of((__u64)sock) : SIDE_NONE;
    enum grade grade = grade_of_sock(sock, side);
    return side == SIDE_DATAGRAM && grade != GRADE_NONE ? HOLDS_BOTH : 1 << grade;
}

VERIFIED_ONCE int held_in_poll_set(__u64 address, __u32 count)
{
    __u32 held = 0;
    for (__u32 i = 0; i < SMALL_SET && i < count && (held & HOLDS_BOTH) != HOLDS_BOTH; i++) {
        int fd;
        if (bpf_probe_read_user(&fd, sizeof fd, (void *)address + i * POLLFD_BYTES))
            return 1 << GRADE_UNKNOWN;
        held |= held_at_fd(fd);
    }
    return held;
}

static __always_inline __u64 count_bits(__u64 word)
{
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* Of `limit` bits, but no more than SET_BITS. The kernel ignores those past the limit. */
static __always_inline void read_set(__u64 words[SET_WORDS], __u64 address, __u32 limit)
{
    __u64 last = (least(limit, SET_BITS) - 1) / 64;
    barrier_var(last);
    last %= SET_WORDS;
    __builtin_memset(words, 0, SET_BITS / 8);
    if (address)
        bpf_probe_read_user(words, (last + 1) * 8, (void *)address);
    if (limit < SET_BITS && limit % 64)
        words[last] &= (1ULL << limit % 64) - 1;
}

VERIFIED_ONCE int count_in_piece(__u64 readers, __u64 writers, __u32 limit)
{
    __u64 reading[SET_WORDS], writing[SET_WORDS], count = 0;
    read_set(reading, readers, limit);
    read_set(writing, writers, limit);
    for (int i = 0; i < SET_WORDS; i++)
        count += count_bits(reading[i] | writing[i]);
    return count;
}

VERIFIED_ONCE int count_in_select_sets(__u64 readers, __u64 writers, __u32 limit)
{
    __u32 count = 0;
    for (__u32 at = 0; at < MAX_SET_PIECES * SET_BITS && at < limit; at += SET_BITS)
        count += count_in_piece(readers + at / 8 * (__u64) !!readers,
                                writers + at / 8 * (__u64) !!writers, limit - at);
    return count;
}

VERIFIED_ONCE int held_in_word(__u64 address, __u32 first_fd, __u32 limit)
{
    __u64 word = 0;
    __u32 held = 0;
    bpf_probe_read_user(&word, sizeof word, (void *)address + first_fd / 8);
    for (int i = 0; i < SMALL_SET && word; i++, word &= word - 1) {
        __u32 fd = first_fd + count_bits((word & -word) - 1);
        if (fd < limit)
            held |= held_at_fd(fd);
    }
    return held;
}

VERIFIED_ONCE int held_in_select_set(__u64 readers, __u32 limit)
{
    __u32 held = (limit > SMALL_SET_LIMIT) << GRADE_UNKNOWN;
    for (__u32 fd = 0; readers && fd < SMALL_SET_LIMIT && fd < limit; fd += 64)
        held |= held_in_word(readers, fd, limit);
    return held;
}
