/* A program or library, which any number of processes may have mapped. */
#pragma once

#include "naming/elf_file.h"
#include "naming/ranges.h"
#include "unwinder/requests.h"

struct module {
    struct module *next;
    unsigned users;
    uint64_t serial;
    struct file_id file;
    char *path;
    Elf *elf; /* NULL if it could not be read */
    char build_id[BUILD_ID_BYTES];
    uint64_t first_address, end_address; /* as it was linked */
    bool is_ours;                        /* for this CPU, and so not 32-bit */
    enum runtime_kind runtime;
    void *description; /* of the runtime, which frees with free() */

    /* The rest is read when a name is first wanted. */
    bool has_names;
    Elf *debug_elf, *mini_elf;
    char *mini_image;
    struct ranges symbols;
    struct lines *lines;
    struct go_table *go;
};

/* Call it before the sandbox is entered. */
void modules_start(void);
/* Opens it at once, through the process last asked about, since that may be gone by the time. */
struct module *module_hold(struct file_id file, const char *path, uint64_t start, uint64_t end);
void module_release(struct module *module);
/* The address, as it was linked, of code at that offset in the file. Otherwise the offset. */
uint64_t module_address_of(const struct module *module, uint64_t offset);
/* As it is in the file, or NULL. */
const char *module_symbol_at(struct module *module, uint64_t address);
void tell_module_frames(struct module *module, uint64_t address);
