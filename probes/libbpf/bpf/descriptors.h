/* What a thread's file descriptors refer to. */
#pragma once

#include "kernel_net.h"
#include "maps.h"

enum {
    SOCKFS_MAGIC = 0x534f434b,
    ANON_INODE_FS_MAGIC = 0x09041934,
    PROC_SUPER_MAGIC = 0x9fa0,
    SYSFS_MAGIC = 0x62656572,
    CGROUP_SUPER_MAGIC = 0x27e0eb,
    CGROUP2_SUPER_MAGIC = 0x63677270,
    S_IFMT = 0170000,
    S_IFREG = 0100000,
    S_IFIFO = 0010000,
    S_IFBLK = 0060000,
    O_NONBLOCK = 04000,
    MEDIUM_BITS = 7,
};

/* For a file that is known to be a socket. */
static __always_inline struct sock *sock_behind(struct file *file)
{
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(socket, sk);
}

static __always_inline enum medium anonymous_medium(struct file *file)
{
    __u64 prefix = 0;
    bpf_probe_read_kernel(&prefix, sizeof prefix, BPF_CORE_READ(file, f_path.dentry, d_name.name));
    if (prefix == *(const __u64 *)"[eventpoll]" || prefix == *(const __u64 *)"[io_uring]")
        return MEDIUM_POLLER;
    return prefix == *(const __u64 *)"[signalfd]" ? MEDIUM_SIGNALFD : MEDIUM_OTHER;
}

VERIFIED_ONCE int classify(__u64 address)
{
    struct file *file = (struct file *)address;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    switch (BPF_CORE_READ(inode, i_sb, s_magic)) {
    case SOCKFS_MAGIC:
        return MEDIUM_SOCKET;
    case ANON_INODE_FS_MAGIC:
        return anonymous_medium(file);
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
        return MEDIUM_OTHER;
    }
    __u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    if (type == S_IFIFO)
        return MEDIUM_PIPE;
    return type == S_IFREG || type == S_IFBLK ? MEDIUM_FILE : MEDIUM_OTHER;
}

/* Files with the same operations are of one kind, and those take one read to find, not five. */
static __always_inline enum medium medium_of(struct file *file)
{
    __u64 operations = (__u64)BPF_CORE_READ(file, f_op);
    if (!operations)
        return MEDIUM_OTHER;
    __u64 *entry = &globals.known_media[operations / 32 % KNOWN_MEDIA];
    __u64 known = READ_ONCE(*entry);
    if ((known & ~MEDIUM_BITS) == operations)
        return known & MEDIUM_BITS;
    enum medium medium = classify((__u64)file) & MEDIUM_BITS;
    WRITE_ONCE(*entry, operations | medium);
    return medium;
}

static __always_inline struct sock *sock_of(struct file *file)
{
    return medium_of(file) == MEDIUM_SOCKET ? sock_behind(file) : 0;
}

static __always_inline __u64 inode_of(struct file *file)
{
    return BPF_CORE_READ(file, f_inode, i_ino);
}

/* For a task that is only an address, and may have been freed. */
static __always_inline struct file *file_in(struct fdtable *table, __u32 fd)
{
    struct file *file = 0;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
    return file;
}

static __always_inline struct file *file_at(struct task_struct *task, __u32 fd)
{
    return file_in(BPF_CORE_READ(task, files, fdt), fd);
}

/* Plain loads run faster, but at each one the verifier searches all the kernel's types. */
VERIFIED_ONCE __u64 own_file_address_at(__u32 fd)
{
    struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
    __u64 file = 0;
    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof file, (void *)table->fd + fd * sizeof file);
    return file;
}

static __always_inline struct file *own_file_at(__u32 fd)
{
    return (struct file *)own_file_address_at(fd);
}
