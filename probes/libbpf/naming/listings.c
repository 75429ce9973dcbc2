#include "naming/listings.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "support/allocation.h"
#include "unwinder/asking.h"
#include "unwinder/reading.h"
#include "unwinder/telling.h"

enum {
    /* A JIT only adds to its map, so of a longer one the end matters most. */
    MAX_PERF_MAP_BYTES = 16 << 20,
    LARGEST_KERNEL_FUNCTION_BYTES = 128 << 10,
    KERNEL_OWNER = 0,
};

static const uint64_t PERF_MAP_PERIOD_NS = 200 * NS_PER_MS;

static void add_name(struct listing *listing, FILE *names, struct range range, const char *name)
{
    range.value = ftell(names);
    fwrite(name, 1, strlen(name) + 1, names);
    ranges_add(&listing->ranges, range);
}

static void read_kernel_symbols(struct listing *listing)
{
    FILE *names = or_fail(open_memstream(&listing->names, &listing->names_bytes));
    struct line_reader reader = {.fd = ask_for(WANT_KERNEL_SYMBOLS)};
    for (char *line, *rest; (line = next_line(&reader));) {
        /* Without CAP_SYSLOG the addresses may all be 0. */
        uint64_t address = strtoull(line, &rest, 16);
        if (!address || strlen(rest) < 4 || !strchr("tTwW", rest[1]) || strstr(rest, " __pfx_"))
            continue;
        rest[3 + strcspn(rest + 3, ".\t")] = '\0';
        add_name(listing, names, (struct range){.start = address, .rank = rest[3] != '_'},
                 rest + 3);
    }
    close(reader.fd);
    fclose(names);
    ranges_sort(&listing->ranges);
    struct range *items = listing->ranges.items;
    for (size_t i = 0; i + 1 < listing->ranges.count; i++)
        items[i].size = MIN(items[i + 1].start - items[i].start, LARGEST_KERNEL_FUNCTION_BYTES);
}

static const char *name_at(const struct listing *listing, uint64_t address)
{
    const struct range *range = ranges_find(&listing->ranges, address);
    return range ? listing->names + range->value : NULL;
}

/* The addresses themselves stay out of the profile, since they would give away the layout. */
void tell_kernel_frame(uint64_t address)
{
    static struct listing kernel;
    if (recall_frames(KERNEL_OWNER, address, 0))
        return;
    if (!kernel.names)
        read_kernel_symbols(&kernel);
    tell_frame(&(struct frame){.kind = FRAME_KERNEL, .function = name_at(&kernel, address)});
    remember_frames();
}

static void read_perf_map(struct perf_map *map, int fd)
{
    struct listing *listing = &map->listing;
    perf_map_free(map);
    FILE *names = or_fail(open_memstream(&listing->names, &listing->names_bytes));
    struct line_reader reader = {.fd = fd};
    if (lseek(fd, MAX(map->status.st_size - MAX_PERF_MAP_BYTES, 0), SEEK_SET) > 0)
        next_line(&reader);
    for (char *line, *rest; (line = next_line(&reader)) && ftell(names) < MAX_PERF_MAP_BYTES;) {
        struct range range = {.start = strtoull(line, &rest, 16), .rank = listing->ranges.count};
        range.size = strtoul(rest, &rest, 16);
        if (*rest == ' ')
            add_name(listing, names, range, rest + 1);
    }
    fclose(names);
    ranges_sort(&listing->ranges);
}

const char *perf_map_name_at(struct perf_map *map, uint64_t address)
{
    map->pace.rest_per_work = 100;
    if (pace_begin(&map->pace)) {
        struct stat status;
        int fd = ask_for(WANT_PERF_MAP);
        if (fstat(fd, &status) == 0 &&
            (status.st_size != map->status.st_size || status.st_mtime != map->status.st_mtime) &&
            !strikes_against((struct file_id){status.st_dev, status.st_ino})) {
            vouch_for((struct file_id){status.st_dev, status.st_ino});
            map->status = status;
            read_perf_map(map, fd);
        }
        close(fd);
        pace_end(&map->pace);
        map->pace.next_ns += PERF_MAP_PERIOD_NS;
    }
    return name_at(&map->listing, address);
}

void perf_map_free(struct perf_map *map)
{
    ranges_free(&map->listing.ranges);
    free(map->listing.names);
    map->listing.names = NULL;
}
