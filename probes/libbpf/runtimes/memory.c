#include "runtimes/memory.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static int memory_fd = -1;

void read_memory_of(int fd)
{
    memory_fd = fd;
}

bool read_target(void *bytes, size_t size, uint64_t address)
{
    return pread(memory_fd, bytes, size, address) == (ssize_t)size;
}

uint64_t number_at(uint64_t address, size_t size)
{
    uint64_t number = 0;
    return read_target(&number, size, address) ? number : 0;
}

/* A static program has no iconv, and no locale for c32rtomb(). */
static char *put_utf8(char *end, uint32_t point)
{
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *end++ = (more ? 0xff80 >> more : 0) | point >> 6 * more;
    while (more--)
        *end++ = 0x80 | (point >> 6 * more & 0x3f);
    return end;
}

bool append_text(char text[MAX_NAME_BYTES], uint64_t address, uint64_t length, unsigned width)
{
    char characters[4 * MAX_NAME_BYTES], *end = text + strlen(text);
    length = MIN(length, MAX_NAME_BYTES);
    if (width > 4 || !read_target(characters, length * width, address))
        return false;
    for (uint64_t i = 0; i < length && end + 4 < text + MAX_NAME_BYTES; i++) {
        uint32_t point = 0;
        memcpy(&point, characters + i * width, width);
        end = put_utf8(end, point);
    }
    *end = '\0';
    return true;
}
