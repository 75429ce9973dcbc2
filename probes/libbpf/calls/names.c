#include "calls/names.h"

#include <stdio.h>
#include <string.h>

#include "shared_loops.h"

void name_call(struct call_id id, char name[LABEL_BYTES])
{
    const char *known = (unsigned)id.number < MAX_NUMBER ? call_names[id.abi][id.number] : NULL;
    if (known)
        snprintf(name, LABEL_BYTES, "%s", known);
    else
        snprintf(name, LABEL_BYTES, "syscall%s_%d", id.abi == ABI_COMPAT ? "32" : "", id.number);
}

/* Codes that the kernel turns into EINTR or a restart after the tracepoint has seen them. */
static const char *internal_error_name(unsigned code)
{
    switch (code) {
    case 512:
        return "ERESTARTSYS";
    case 513:
        return "ERESTARTNOINTR";
    case 514:
        return "ERESTARTNOHAND";
    case 516:
        return "ERESTART_RESTARTBLOCK";
    case 524:
        return "ENOTSUPP";
    default:
        return NULL;
    }
}

void name_error(unsigned code, char name[LABEL_BYTES])
{
    const char *known = strerrorname_np(code) ?: internal_error_name(code);
    if (known)
        snprintf(name, LABEL_BYTES, "%s", known);
    else
        snprintf(name, LABEL_BYTES, "errno_%u", code);
}

static enum part part_of(const char *name)
{
    static const char *const members[] = {
        [PART_EPOLL_WAIT] = " epoll_wait epoll_pwait ",
        [PART_EPOLL_PWAIT2] = " epoll_pwait2 ",
        [PART_POLL] = " poll ",
        [PART_PPOLL] = " ppoll ",
        [PART_SELECT] = " select pselect6 ",
        [PART_SIGWAIT] = " rt_sigtimedwait ",
        [PART_URING_ENTER] = " io_uring_enter ",
        [PART_READ] = " read readv pread64 preadv preadv2 copy_file_range ",
        [PART_RECV] = " recvfrom recvmmsg ",
        [PART_RECVMSG] = " recvmsg ",
        [PART_SPLICE] = " splice ",
        [PART_WRITE] = " write writev pwrite64 pwritev pwritev2 sendfile sendmmsg ",
        [PART_SEND] = " sendto sendmsg ",
        [PART_CONNECT] = " connect ",
        [PART_CLOSE] = " close ",
        [PART_BIND] = " bind ",
        [PART_ACCEPT] = " accept accept4 ",
        [PART_EPOLL_CTL] = " epoll_ctl ",
        [PART_ON_FD] = " fsync fdatasync sync_file_range syncfs fallocate ftruncate flock fcntl "
                       "ioctl getdents64 ",
        [PART_FUTEX] = " futex futex_wait futex_waitv ",
        [PART_NEW_POLLER] = " epoll_create epoll_create1 io_uring_setup ",
        [PART_RENUMBER] = " dup2 dup3 close_range ",
        [PART_EXEC] = " execve execveat ",
    };
    char word[LABEL_BYTES + 2];
    snprintf(word, sizeof word, " %s ", name);
    for (enum part part = PART_NONE + 1; part <= PART_EXEC; part++)
        if (strstr(members[part], word))
            return part;
    return PART_NONE;
}

static unsigned traits_of(const char *name)
{
    if (strcmp(name, "restart_syscall") == 0)
        return TRAIT_RESUMES;
    if (strstr(name, "sigreturn"))
        return TRAIT_NEVER_FAILS;
    for (const struct call_role *call = call_roles; call->name; call++)
        if (strcmp(call->name, name) == 0)
            return call->returns_bytes ? TRAIT_RETURNS_BYTES : 0;
    return 0;
}

void fill_traits(struct settings *settings)
{
    for (int abi = 0; abi < ABI_COUNT; abi++)
        for (int number = 0; number < MAX_NUMBER; number++)
            if (call_names[abi][number])
                settings->traits[abi][number] = traits_of(call_names[abi][number]);
    /* 32-bit calls keep their arguments elsewhere, so they play no part in loops. */
    for (int number = 0; number < MAX_NUMBER; number++)
        if (call_names[ABI_NATIVE][number])
            settings->traits[ABI_NATIVE][number] |= part_of(call_names[ABI_NATIVE][number])
                                                    << PART_SHIFT;
}
