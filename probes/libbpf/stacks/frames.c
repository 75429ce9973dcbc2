#include "stacks/frames.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/json.h"

struct mapping {
    uint64_t start, end, offset;
    char permissions[5];
    const char *path;
};

static void find_build_id(Elf_Data *notes, struct frame *frame)
{
    GElf_Nhdr note;
    size_t name_at, id_at;
    const unsigned char *bytes = notes->d_buf;
    for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name_at, &id_at));) {
        bool is_gnu = note.n_namesz == 4 && memcmp(bytes + name_at, "GNU", 4) == 0;
        if (!is_gnu || note.n_type != NT_GNU_BUILD_ID ||
            2 * note.n_descsz >= sizeof frame->build_id)
            continue;
        for (unsigned i = 0; i < note.n_descsz; i++)
            sprintf(frame->build_id + 2 * i, "%02x", bytes[id_at + i]);
    }
}

/* The target may by now have mapped a device there, and merely opening one has effects. */
static int open_if_regular(const char *path)
{
    struct stat status;
    char same_file[32];
    int handle = open(path, O_PATH);
    if (handle < 0)
        return -1;
    snprintf(same_file, sizeof same_file, "/proc/self/fd/%d", handle);
    bool regular = fstat(handle, &status) == 0 && S_ISREG(status.st_mode);
    int fd = regular ? open(same_file, O_RDONLY | O_NONBLOCK) : -1;
    close(handle);
    return fd;
}

/* map_files has the very file that is mapped, even if it is deleted or in a container. */
static void read_build_id(struct frame *frame, int pid, const struct mapping *mapping)
{
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    int fd = open_if_regular(path);
    if (fd < 0)
        return;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Phdr segment;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_NOTE || segment.p_filesz > 4096)
            continue;
        Elf_Data *notes = elf_getdata_rawchunk(elf, segment.p_offset, segment.p_filesz, ELF_T_NHDR);
        if (notes)
            find_build_id(notes, frame);
    }
    elf_end(elf);
    close(fd);
}

static bool parse_mapping(char *line, struct mapping *mapping)
{
    int path_at = 0;
    line[strcspn(line, "\n")] = '\0';
    sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &mapping->start,
           &mapping->end, mapping->permissions, &mapping->offset, &path_at);
    mapping->path = line + path_at;
    return path_at;
}

void frames_resolve(struct frames *frames, int pid, const struct stack *stack)
{
    bool is_code[MAX_FRAMES] = {0};
    char path[32], line[4352];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = stack->depth ? fopen(path, "re") : NULL;
    struct mapping mapping;
    while (maps && fgets(line, sizeof line, maps)) {
        if (!parse_mapping(line, &mapping) || mapping.permissions[2] != 'x')
            continue;
        struct frame frame = {0};
        for (unsigned i = 0; i < stack->depth && i < MAX_FRAMES; i++) {
            if (stack->addresses[i] < mapping.start || stack->addresses[i] >= mapping.end)
                continue;
            if (*mapping.path && !*frame.module) {
                snprintf(frame.module, sizeof frame.module, "%s", mapping.path);
                read_build_id(&frame, pid, &mapping);
            }
            frame.offset = stack->addresses[i] - mapping.start + mapping.offset;
            frames->items[i] = frame;
            is_code[i] = true;
        }
    }
    if (maps)
        fclose(maps);

    /* Past a function without a frame pointer, the walk reads data as return addresses. */
    for (frames->count = 0; frames->count < MAX_FRAMES && is_code[frames->count];)
        frames->count++;
    frames->cut = frames->count < stack->depth || frames->count == MAX_FRAMES || frames->count == 1;
}

void print_frames(const struct frames *frames)
{
    json_open("stack", '[');
    for (const struct frame *frame = frames->items; frame < frames->items + frames->count;
         frame++) {
        json_open(NULL, '[');
        json_string(NULL, frame->module);
        json_string(NULL, frame->build_id);
        json_uint(NULL, frame->offset);
        json_close(']');
    }
    json_close(']');
    json_bool("stack_cut", frames->cut);
}
