#include "unwinder/native.h"

#include <string.h>

#include "runtimes/image.h"
#include "unwinder/asking.h"

enum {
    ANY_ID = 1
};

static struct {
    const struct layout *layout;
    const struct sample *sample;
    struct native_stack *stack;
    bool has_run_out;
} job;

/* libdw would load a client that fetches debug files from the network. The link puts this first. */
void *__wrap_dlopen(const char *, int)
{
    return NULL;
}

/* arm64 may sign a return address in its top bits. */
static uint64_t unsigned_address(uint64_t word)
{
#if defined(__aarch64__)
    return word & ((1ULL << 48) - 1);
#else
    return word;
#endif
}

static int share_elf(Dwfl_Module *, void **user_data, const char *, Dwarf_Addr, char **, Elf **elf)
{
    *elf = elf_begin(-1, ELF_C_READ_MMAP, ((struct module *)*user_data)->elf);
    return -1;
}

static int find_nothing(Dwfl_Module *, void **, const char *, Dwarf_Addr, const char *,
                        const char *, GElf_Word, char **)
{
    return -1;
}

static pid_t next_thread(Dwfl *, void *, void **)
{
    return ANY_ID;
}

static bool read_copy(Dwfl *, Dwarf_Addr address, Dwarf_Word *word, void *)
{
    uint64_t offset = address - stack_start_of(job.sample), size = job.sample->stack_bytes;
    if (offset >= size || size - offset < sizeof *word) {
        job.has_run_out = true;
        return false;
    }
    memcpy(word, job.sample->stack + offset, sizeof *word);
    *word = unsigned_address(*word);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *)
{
    Dwarf_Word registers[REGISTERS];
    for (int i = 0; i < REGISTERS; i++)
        registers[i] = unsigned_address(job.sample->registers[i]);
    dwfl_thread_state_register_pc(thread, job.sample->pc);
    return dwfl_thread_state_registers(thread, 0, REGISTERS, registers);
}

static Dwfl *dwfl_of(const struct layout *layout)
{
    static const Dwfl_Callbacks finders = {.find_elf = share_elf, .find_debuginfo = find_nothing};
    static const Dwfl_Thread_Callbacks readers = {.next_thread = next_thread,
                                                  .memory_read = read_copy,
                                                  .set_initial_registers = set_registers};
    Dwfl *dwfl = dwfl_begin(&finders);
    Elf *any_elf = NULL;
    for (const struct mapping *each = layout->mappings; each < layout->mappings + layout->count;
         each++) {
        struct module *module = each->module;
        void **user_data;
        if (each->is_loaded &&
            dwfl_module_info(dwfl_report_module(dwfl, module->path,
                                                each->bias + module->first_address,
                                                each->bias + module->end_address),
                             &user_data, NULL, NULL, NULL, NULL, NULL, NULL)) {
            *user_data = module;
            any_elf = module->elf;
        }
    }
    dwfl_report_end(dwfl, NULL, NULL);
    dwfl_attach_state(dwfl, any_elf, ANY_ID, &readers, NULL);
    return dwfl;
}

static bool add_frame(struct native_frame frame)
{
    struct native_stack *stack = job.stack;
    frame.mapping = mapping_at(job.layout, frame.pc);
    if (stack->depth == MAX_NATIVE_FRAMES || (!frame.mapping && !job.layout->has_jit))
        return false;
    stack->frames[stack->depth++] = frame;
    return true;
}

/* Where code has no unwind table libdw follows the frame pointer, which may hold anything. */
static int take_frame(Dwfl_Frame *state, void *)
{
    struct native_frame frame = {0};
    Dwarf_Addr pc;
    bool is_interrupted;
    if (!dwfl_frame_pc(state, &pc, NULL) || (job.stack->depth && pc < 4096))
        return DWARF_CB_ABORT;
    const struct mapping *mapping = mapping_at(job.layout, pc);
    vouch_for(mapping ? mapping->module->file : (struct file_id){0});
    job.has_run_out = false;
    /* This has libdw unwind the next frame. */
    dwfl_frame_pc(state, &pc, &is_interrupted);
    dwfl_frame_reg(state, REGISTER_SP, &frame.sp);
    dwfl_frame_reg(state, REGISTER_FP, &frame.fp);
    frame.pc = pc - (job.stack->depth && !is_interrupted);
    if (!add_frame(frame))
        return DWARF_CB_ABORT;
    /* Of a file that we could not read, the unwind tables are missing and not absent. */
    return mapping && !mapping->module->is_ours ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* Go's stacks have no unwind tables to say where they end. */
static bool is_start_of_go(const struct native_frame *frame)
{
    static const char *const starts[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go",
                                         "runtime.mcall"};
    const struct mapping *mapping = frame->mapping;
    const char *name = mapping ? module_symbol_at(mapping->module, frame->pc - mapping->bias) : "";
    for (size_t i = 0; name && i < sizeof starts / sizeof *starts; i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

void unwind(struct layout *layout, const struct sample *sample, struct native_stack *stack)
{
    job.layout = layout;
    job.sample = sample;
    job.stack = stack;
    stack->depth = 0;
    if (!layout->dwfl)
        layout->dwfl = dwfl_of(layout);
    int outcome = dwfl_getthread_frames(layout->dwfl, ANY_ID, take_frame, NULL);
    if (!stack->depth)
        add_frame((struct native_frame){.pc = sample->pc});
    stack->is_whole = stack->depth && ((outcome == 0 && !job.has_run_out) ||
                                       is_start_of_go(&stack->frames[stack->depth - 1]));
}
