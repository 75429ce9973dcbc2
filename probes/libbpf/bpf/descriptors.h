/* What a thread's file descriptors refer to. */
#pragma once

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
    S_IFBLK = 0060000,
    O_NONBLOCK = 04000,
    AF_INET = 2,
    AF_INET6 = 10,
    MEDIUM_BITS = 7,
};

static __always_inline struct file *file_at(struct task_struct *task, __u32 fd)
{
    struct fdtable *table = task->files->fdt;
    struct file *file = 0;
    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof file, (void *)table->fd + fd * sizeof file);
    return file;
}

static __always_inline struct sock *sock_of(struct file *file)
{
    if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != SOCKFS_MAGIC)
        return 0;
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(socket, sk);
}

static __always_inline bool is_signalfd(struct file *file)
{
    __u64 prefix = 0;
    bpf_probe_read_kernel(&prefix, sizeof prefix, BPF_CORE_READ(file, f_path.dentry, d_name.name));
    return prefix == *(const __u64 *)"[signalfd]";
}

static __noinline enum medium classify(struct file *file)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    switch (BPF_CORE_READ(inode, i_sb, s_magic)) {
    case SOCKFS_MAGIC:
        return MEDIUM_SOCKET;
    case ANON_INODE_FS_MAGIC:
        return is_signalfd(file) ? MEDIUM_SIGNALFD : MEDIUM_OTHER;
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
        return MEDIUM_OTHER;
    }
    __u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    return type == S_IFREG || type == S_IFBLK ? MEDIUM_FILE : MEDIUM_OTHER;
}

/* Files with the same operations are of one kind, and those take one read to find, not five. */
static __always_inline enum medium medium_of(struct task_struct *task, __u32 fd)
{
    struct file *file = file_at(task, fd);
    __u64 operations = (__u64)BPF_CORE_READ(file, f_op);
    if (!operations)
        return MEDIUM_OTHER;
    __u64 *entry = &globals.known_media[operations / 32 % KNOWN_MEDIA];
    __u64 known = READ_ONCE(*entry);
    if ((known & ~MEDIUM_BITS) == operations)
        return known & MEDIUM_BITS;
    enum medium medium = classify(file);
    WRITE_ONCE(*entry, operations | medium);
    return medium;
}

static __noinline void describe(struct task_struct *task, int fd, struct object *object)
{
    struct file *file = file_at(task, fd);
    object->fd = fd;
    object->inode = BPF_CORE_READ(file, f_inode, i_ino);
    bpf_probe_read_kernel_str(object->name, sizeof object->name,
                              BPF_CORE_READ(file, f_path.dentry, d_name.name));
    struct sock_common *sock = (struct sock_common *)sock_of(file);
    object->family = BPF_CORE_READ(sock, skc_family);
    object->local_port = BPF_CORE_READ(sock, skc_num);
    object->peer_port = __builtin_bswap16(BPF_CORE_READ(sock, skc_dport));
    if (object->family == AF_INET)
        bpf_core_read(object->peer_address, 4, &sock->skc_daddr);
    else if (bpf_core_field_exists(sock->skc_v6_daddr))
        bpf_core_read(object->peer_address, 16, &sock->skc_v6_daddr);
}
