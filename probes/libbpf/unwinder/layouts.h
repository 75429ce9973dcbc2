/* Where a process has its code. Those forked from one parent share one of these. */
#pragma once

#include <elfutils/libdwfl.h>

#include "naming/module.h"

struct mapping {
    uint64_t start, end;
    uint64_t bias; /* added to an address as it was linked */
    struct module *module;
    uint64_t is_loaded; /* V8 maps a part of its own code a second time, elsewhere */
};

struct layout {
    struct layout *next;
    unsigned users;
    struct mapping *mappings;
    size_t count;
    bool has_jit, has_jvm;
    Dwfl *dwfl; /* NULL until a stack is unwound */
};

/* That of the process last asked about, or NULL if it is gone. */
struct layout *layout_read(void);
void layout_release(struct layout *layout);
const struct mapping *mapping_at(const struct layout *layout, uint64_t address);
