#include "unwinder/layouts.h"

#include <inttypes.h>
#include <string.h>

#include "support/allocation.h"
#include "unwinder/asking.h"
#include "unwinder/reading.h"

enum {
    MAX_MAPPINGS = 4096
};

static struct layout *layouts;

struct row {
    uint64_t start, end, offset;
    struct file_id file;
    bool is_code;
    char *path;
};

static bool parse_row(char *line, struct row *row)
{
    char rights[5];
    unsigned major, minor;
    int path_at = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &row->start,
               &row->end, rights, &row->offset, &major, &minor, &row->file.inode, &path_at) < 7)
        return false;
    row->file.device = (uint64_t)major << 32 | minor;
    row->is_code = strchr(rights, 'x');
    row->path = line + path_at;
    char *mark = strrchr(row->path, ' ');
    if (mark && strcmp(mark, " (deleted)") == 0)
        *mark = '\0';
    return true;
}

/* `base` is where the last file was mapped from its start. */
static void add_code(struct layout *layout, const struct row *row, uint64_t base)
{
    bool is_file = row->file.inode && strncmp(row->path, "/dev/zero", 9) != 0 &&
                   strncmp(row->path, "/memfd:", 7) != 0;
    if (!is_file && strcmp(row->path, "[vdso]") != 0) {
        layout->has_jit |= *row->path != '[' || strncmp(row->path, "[anon", 5) == 0;
        return;
    }
    struct module *module = module_hold(row->file, row->path, row->start, row->end);
    uint64_t bias = row->start - module_address_of(module, row->offset);
    layout->has_jvm |= strcmp(basename(row->path), "libjvm.so") == 0;
    layout->mappings = with_room(layout->mappings, layout->count, sizeof *layout->mappings);
    layout->mappings[layout->count++] =
        (struct mapping){row->start, row->end, bias, module,
                         module->is_ours && base == bias + module->first_address};
}

static void read_mappings(struct layout *layout)
{
    struct line_reader reader = {.fd = ask_for(WANT_MAPS)};
    struct row row, last = {0};
    uint64_t base = 0;
    for (char *line; layout->count < MAX_MAPPINGS && (line = next_line(&reader));) {
        if (!parse_row(line, &row) || (!row.file.inode && !row.is_code))
            continue;
        if (!row.offset && (row.file.inode != last.file.inode || last.offset || !row.file.inode))
            base = row.start;
        if (row.is_code)
            add_code(layout, &row, base);
        last = row;
    }
    close(reader.fd);
}

struct layout *layout_read(void)
{
    struct layout *layout = or_fail(malloc(sizeof *layout)), *same = layouts;
    *layout = (struct layout){.next = layouts, .users = 1};
    layouts = layout;
    read_mappings(layout);
    while (same && (same->count != layout->count || same->has_jit != layout->has_jit ||
                    memcmp(same->mappings, layout->mappings, same->count * sizeof *same->mappings)))
        same = same->next;
    if (layout->count && !same)
        return layout;
    layout_release(layout);
    if (same)
        same->users++;
    return same;
}

void layout_release(struct layout *layout)
{
    if (!layout || --layout->users)
        return;
    struct layout **link = &layouts;
    while (*link != layout)
        link = &(*link)->next;
    *link = layout->next;
    dwfl_end(layout->dwfl);
    for (size_t i = 0; i < layout->count; i++)
        module_release(layout->mappings[i].module);
    free(layout->mappings);
    free(layout);
}

static int compare_with_mapping(const void *key, const void *element)
{
    const uint64_t *address = key;
    const struct mapping *mapping = element;
    return *address < mapping->start ? -1 : *address >= mapping->end;
}

const struct mapping *mapping_at(const struct layout *layout, uint64_t address)
{
    return bsearch(&address, layout->mappings, layout->count, sizeof *layout->mappings,
                   compare_with_mapping);
}
