#include "unwinder/asking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int line_fd;
static struct request request;
static volatile struct vigil *own_vigil;
static const struct strikes *past_strikes;

void asking_start(int line, volatile struct vigil *vigil, const struct strikes *strikes)
{
    line_fd = line;
    own_vigil = vigil;
    past_strikes = strikes;
}

void ask_about(const struct sample *sample)
{
    request.pid = sample->occasion.pid;
    request.tid = sample->occasion.tid;
    request.image = sample->image;
}

int ask_for(enum wanted wanted)
{
    int fd = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr reply = {.msg_iov = &(struct iovec){&(char){0}, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
    request.wanted = wanted;
    if (write(line_fd, &request, sizeof request) < 0 || recvmsg(line_fd, &reply, 0) <= 0)
        _exit(EXIT_FAILURE);
    if (CMSG_FIRSTHDR(&reply))
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&reply)), sizeof fd);
    return fd;
}

int ask_for_path(enum wanted wanted, const char *path)
{
    snprintf(request.path, sizeof request.path, "%s", path);
    return ask_for(wanted);
}

int ask_for_mapped_file(uint64_t start, uint64_t end)
{
    request.start = start;
    request.end = end;
    return ask_for(WANT_MAPPED_FILE);
}

void vouch_for(struct file_id file)
{
    own_vigil->file = file;
}

unsigned strikes_against(struct file_id file)
{
    unsigned count = 0;
    for (unsigned i = 0; i < past_strikes->count; i++)
        count += file.inode && memcmp(&past_strikes->files[i], &file, sizeof file) == 0;
    return count;
}
