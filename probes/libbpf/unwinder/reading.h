/* Reads lines of bounded length. stdio would take a line of any length, and calls that we forbid.
 */
#pragma once

#include <string.h>
#include <unistd.h>

struct line_reader {
    int fd;
    size_t start, end;
    char bytes[16 << 10];
};

/* Without its end. NULL at the end of the file, at an unfinished line or at one too long. */
static inline char *next_line(struct line_reader *reader)
{
    for (;;) {
        char *line = reader->bytes + reader->start;
        size_t left = reader->end - reader->start;
        char *end = memchr(line, '\n', left);
        if (end) {
            *end = '\0';
            reader->start += end + 1 - line;
            return line;
        }
        memmove(reader->bytes, line, left);
        ssize_t more = read(reader->fd, reader->bytes + left, sizeof reader->bytes - left);
        if (more <= 0)
            return NULL;
        reader->start = 0;
        reader->end = left + more;
    }
}
