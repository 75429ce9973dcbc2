#include "loader/iterator.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "support/allocation.h"

/* A read that visits a million tasks with no output fails with EAGAIN, and the next carries on. */
static ssize_t read_on(void *fd, char *buffer, size_t size)
{
    ssize_t length;
    while ((length = read((intptr_t)fd, buffer, size)) < 0)
        if (errno != EAGAIN)
            fail("cannot list threads: %m. The intervals written so far will open.");
    return length;
}

static int close_iterator(void *fd)
{
    return close((intptr_t)fd);
}

FILE *iterator_open(const struct bpf_link *iterator)
{
    intptr_t fd = bpf_iter_create(bpf_link__fd(iterator));
    if (fd < 0)
        fail("the kernel refused to list threads: %m. Use `loopprof record --tracer bpftrace`.");
    cookie_io_functions_t functions = {.read = read_on, .close = close_iterator};
    return or_fail(fopencookie((void *)fd, "r", functions));
}

void iterator_run(const struct bpf_link *iterator)
{
    FILE *stream = iterator_open(iterator);
    fgetc(stream);
    fclose(stream);
}
