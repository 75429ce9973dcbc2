#include "naming/module.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "naming/debug_files.h"
#include "naming/go.h"
#include "naming/lines.h"
#include "naming/symbols.h"
#include "support/allocation.h"
#include "unwinder/asking.h"

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

/* After one crash or hang a file's DWARF is left alone, and after two all of it. */
enum {
    STRIKES_FOR_LINES = 1,
    STRIKES_FOR_FILE = 2,
};

static struct module *modules;

/* The lines of an interpreter or of libc are of no use to a user, and are slow to read. */
static bool wants_lines(const struct module *module)
{
    return strikes_against(module->file) < STRIKES_FOR_LINES && !module->runtime &&
           !is_go(module->elf) && !find_exported(module->elf, "gnu_get_libc_version", true);
}

static void read_headers(struct module *module)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    Elf *elf = module->elf;
    read_build_id(elf, module->build_id);
    module->is_ours = gelf_getehdr(elf, &header) && header.e_machine == OWN_MACHINE &&
                      gelf_getclass(elf) == ELFCLASS64;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (!module->end_address)
            module->first_address = segment.p_vaddr & -segment.p_align;
        module->end_address = MAX(module->end_address, segment.p_vaddr + segment.p_memsz);
    }
    if (module->is_ours)
        module->runtime = find_exported(elf, "_PyRuntime", true)     ? RUNTIME_PYTHON
                          : find_exported(elf, "v8dbg_SmiTag", true) ? RUNTIME_V8
                                                                     : RUNTIME_NONE;
    hide_needless_dwarf(elf, wants_lines(module));
}

static struct module *add_module(struct file_id file, const char *path, int fd)
{
    static uint64_t serial;
    struct module *module = or_fail(malloc(sizeof *module));
    *module = (struct module){.next = modules, .users = 1, .serial = ++serial, .file = file};
    module->path = or_fail(strdup(path));
    vouch_for(file);
    if ((module->elf = elf_of(fd)))
        read_headers(module);
    return modules = module;
}

/* Every process has the same vDSO as we do. */
void modules_start(void)
{
    elf_version(EV_CURRENT);
    const Elf64_Ehdr *vdso = (void *)getauxval(AT_SYSINFO_EHDR);
    int fd = memfd_create("vdso", 0);
    if (vdso && write(fd, vdso, vdso->e_shoff + vdso->e_shnum * vdso->e_shentsize) > 0)
        add_module((struct file_id){0}, "[vdso]", fd);
}

/* map_files needs CAP_SYS_ADMIN. Without that, the path will do if it is still the same file. */
static int open_mapped(struct file_id file, const char *path, uint64_t start, uint64_t end)
{
    struct stat status;
    int fd = ask_for_mapped_file(start, end);
    if (fd >= 0)
        return fd;
    fd = ask_for_path(WANT_TARGETS_FILE, path);
    if (fstat(fd, &status) == 0 && status.st_ino == file.inode)
        return fd;
    close(fd);
    return -1;
}

struct module *module_hold(struct file_id file, const char *path, uint64_t start, uint64_t end)
{
    unsigned strikes = strikes_against(file);
    for (struct module *each = modules; each; each = each->next)
        if (memcmp(&each->file, &file, sizeof file) == 0 && strcmp(each->path, path) == 0 &&
            (each->elf || strikes >= STRIKES_FOR_FILE)) {
            each->users++;
            return each;
        }
    if (strikes)
        tell_note(0, strikes < STRIKES_FOR_FILE ? "unreadable-lines" : "unreadable-file", path);
    return add_module(file, path,
                      strikes < STRIKES_FOR_FILE ? open_mapped(file, path, start, end) : -1);
}

void module_release(struct module *module)
{
    if (!module || --module->users)
        return;
    struct module **link = &modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    lines_close(module->lines);
    ranges_free(&module->symbols);
    elf_end(module->mini_elf);
    elf_end(module->debug_elf);
    elf_end(module->elf);
    free(module->mini_image);
    free(module->description);
    free(module->go);
    free(module->path);
    free(module);
}

uint64_t module_address_of(const struct module *module, uint64_t offset)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(module->elf, i, &segment); i++) {
        uint64_t start = segment.p_offset & -(uint64_t)getpagesize();
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && offset >= start &&
            offset < segment.p_offset + segment.p_filesz)
            return segment.p_vaddr + offset - segment.p_offset;
    }
    return offset;
}

static uint64_t offset_of(const struct module *module, uint64_t address)
{
    const char *bytes = module->elf ? bytes_at(module->elf, address, 1) : NULL;
    return bytes ? (uint64_t)(bytes - elf_rawfile(module->elf, NULL)) : address;
}

static void read_names(struct module *module)
{
    vouch_for(module->file);
    if (module->has_names || !module->elf)
        return;
    module->has_names = true;
    module->go = go_table_of(module->elf);
    module->lines = lines_open(module->elf);
    if (!module->lines && !module->go && strikes_against(module->file) < STRIKES_FOR_LINES &&
        (module->debug_elf = find_debug_file(module->elf, module->path))) {
        hide_needless_dwarf(module->debug_elf, wants_lines(module));
        module->lines = lines_open(module->debug_elf);
    }
    struct ranges *symbols = &module->symbols;
    if (!add_symbols(symbols, module->elf, ".symtab") &&
        !add_symbols(symbols, module->debug_elf, ".symtab")) {
        module->mini_elf = unpack_mini_debug_info(module->elf, &module->mini_image);
        add_symbols(symbols, module->mini_elf, ".symtab");
        add_symbols(symbols, module->elf, ".dynsym");
    }
    ranges_sort(symbols);
}

const char *module_symbol_at(struct module *module, uint64_t address)
{
    uint64_t start;
    read_names(module);
    const struct range *symbol = ranges_find(&module->symbols, address);
    return go_function_at(module->go, address, &start) ?: symbol ? (char *)symbol->value : NULL;
}

void tell_module_frames(struct module *module, uint64_t address)
{
    if (recall_frames(module->serial, address, 0))
        return;
    read_names(module);
    struct frame frame = {.module = module->path, .build_id = module->build_id};
    const struct range *symbol = ranges_find(&module->symbols, address);
    uint64_t start = symbol ? symbol->start : start_of_unnamed(module->elf, address);
    char name[MAX_NAME_BYTES];
    frame.function = go_function_at(module->go, address, &start);
    frame.offset = offset_of(module, start);
    if (frame.function) {
        tell_go_frames(module->go, address, frame);
    } else {
        readable_name(symbol ? (char *)symbol->value : "", name);
        frame.function = name;
        tell_with_lines(module->lines, address, frame);
    }
    remember_frames();
}
