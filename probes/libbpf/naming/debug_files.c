#include "naming/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "unwinder/asking.h"

#define DEBUG_FOLDER "/usr/lib/debug"

enum {
    MAX_MINI_BYTES = 32 << 20
};

/* With no build id, it goes by the checksum. */
static Elf *open_if_same(const char *path, const char *build_id, uint32_t checksum)
{
    for (enum wanted where = WANT_TARGETS_FILE; where <= WANT_HOSTS_FILE; where++) {
        Elf *elf = elf_of(ask_for_path(where, path));
        char id[BUILD_ID_BYTES];
        size_t size = 0;
        if (!elf)
            continue;
        read_build_id(elf, id);
        const unsigned char *bytes = (void *)elf_rawfile(elf, &size);
        if (*build_id ? strcmp(id, build_id) == 0 : crc32_z(0, bytes, size) == checksum)
            return elf;
        elf_end(elf);
    }
    return NULL;
}

static Elf *open_by_build_id(const char *id)
{
    char path[128];
    if (!*id)
        return NULL;
    snprintf(path, sizeof path, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2);
    return open_if_same(path, id, 0);
}

Elf *find_debug_file(Elf *elf, const char *path)
{
    static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    char id[BUILD_ID_BYTES], candidate[PATH_MAX];
    GElf_Word checksum;
    read_build_id(elf, id);
    Elf *found = open_by_build_id(id);
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum), *name = strrchr(path, '/');
    for (size_t i = 0; !found && link && name && i < sizeof places / sizeof *places; i++) {
        snprintf(candidate, sizeof candidate, "%s%.*s%s/%s", places[i][0], (int)(name - path), path,
                 places[i][1], link);
        if (strcmp(candidate, path) != 0)
            found = open_if_same(candidate, id, checksum);
    }
    return found;
}

Elf *find_shared_debug_file(Dwarf *dwarf)
{
    const char *path;
    const void *bytes = NULL;
    char id[BUILD_ID_BYTES];
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &bytes);
    format_build_id(bytes, size, id);
    return *id ? open_by_build_id(id) ?: open_if_same(path, id, 0) : NULL;
}

Elf *unpack_mini_debug_info(Elf *elf, char **image)
{
    GElf_Shdr header;
    Elf_Data *packed = elf_rawdata(section_named(elf, ".gnu_debugdata", &header), NULL);
    uint64_t memory_limit = 3 * MAX_MINI_BYTES;
    for (size_t room = 1 << 16; packed && room <= MAX_MINI_BYTES; room *= 2) {
        size_t taken = 0, size = 0;
        free(*image);
        if (!(*image = malloc(room)))
            break;
        lzma_ret result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &taken,
                                                    packed->d_size, (uint8_t *)*image, &size, room);
        if (result != LZMA_BUF_ERROR)
            return result == LZMA_OK ? elf_memory(*image, size) : NULL;
    }
    return NULL;
}
