#include "unwinder/telling.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/allocation.h"
#include "support/hash.h"

enum {
    MAX_FRAME_BYTES = sizeof(struct frame_head) + FRAME_TEXTS * MAX_NAME_BYTES,
    MAX_FRAMES_BYTES = 64 << 10,
    MEMORIES = 1 << 15,
    MAX_REMEMBERED_BYTES = 4096,
    MAX_ALL_REMEMBERED_BYTES = 16 << 20,
};

static int line_fd;
static char packet[MAX_PACKET_BYTES];
static size_t packet_bytes;

static struct {
    struct occasion occasion;
    char frames[MAX_FRAMES_BYTES];
    size_t bytes;
    bool is_full;
} stack;

static struct memory {
    uint64_t key[3];
    char *frames;
    size_t bytes;
} memories[MEMORIES], pending;
static size_t remembered_bytes;

void telling_start(int loader_fd)
{
    line_fd = loader_fd;
}

static void flush(void)
{
    if (write(line_fd, packet, packet_bytes) < 0)
        _exit(EXIT_FAILURE);
    packet_bytes = 0;
}

static void add_message(struct message head, const void *rest, size_t rest_bytes)
{
    head.size = sizeof head + rest_bytes;
    if (packet_bytes + head.size > sizeof packet)
        flush();
    memcpy(mempcpy(packet + packet_bytes, &head, sizeof head), rest, rest_bytes);
    packet_bytes += head.size;
}

void begin_stack(const struct occasion *occasion)
{
    stack.occasion = *occasion;
    stack.bytes = 0;
    stack.is_full = false;
}

/* Room is always left for the mark of a cut. */
static bool has_room(size_t bytes)
{
    stack.is_full |= stack.bytes + bytes + MAX_FRAME_BYTES > sizeof stack.frames;
    return !stack.is_full;
}

static void add_frame(const struct frame *frame)
{
    const char *texts[FRAME_TEXTS] = {frame->function, frame->module, frame->build_id, frame->file};
    char *start = stack.frames + stack.bytes, *end = start + sizeof(struct frame_head);
    for (int i = 0; i < FRAME_TEXTS; i++) {
        end = mempcpy(end, texts[i] ?: "", strnlen(texts[i] ?: "", MAX_NAME_BYTES - 1));
        *end++ = '\0';
    }
    struct frame_head head = {end - start, frame->kind, frame->line, frame->offset};
    memcpy(start, &head, sizeof head);
    stack.bytes += head.size;
}

void tell_frame(const struct frame *frame)
{
    if (has_room(MAX_FRAME_BYTES))
        add_frame(frame);
}

void end_stack(bool is_cut)
{
    if (is_cut || stack.is_full)
        add_frame(&(struct frame){.kind = FRAME_CUT});
    add_message((struct message){.kind = MESSAGE_STACK, .occasion = stack.occasion}, stack.frames,
                stack.bytes);
}

void tell_note(uint32_t pid, const char *code, const char *detail)
{
    char texts[2 * MAX_NAME_BYTES];
    int length = sprintf(texts, "%s%c%.*s", code, '\0', MAX_NAME_BYTES - 1, detail);
    add_message((struct message){.kind = MESSAGE_NOTE, .occasion.pid = pid}, texts, length + 1);
}

void tell_caught_up(uint64_t until_ns, uint64_t cpu_ns, uint64_t routine_ns)
{
    struct message head = {.kind = MESSAGE_CAUGHT_UP, .cpu_ns = cpu_ns, .routine_ns = routine_ns};
    head.occasion.taken_ns = until_ns;
    add_message(head, "", 0);
    flush();
}

static struct memory *pending_slot(void)
{
    return &memories[hash_of(pending.key, sizeof pending.key) % MEMORIES];
}

bool recall_frames(uint64_t owner, uint64_t place, uint64_t detail)
{
    pending = (struct memory){{owner, place, detail}, .frames = stack.frames + stack.bytes};
    const struct memory *memory = pending_slot();
    if (!memory->frames || memcmp(memory->key, pending.key, sizeof pending.key) != 0)
        return false;
    if (has_room(memory->bytes)) {
        memcpy(stack.frames + stack.bytes, memory->frames, memory->bytes);
        stack.bytes += memory->bytes;
    }
    return true;
}

void remember_frames(void)
{
    struct memory *memory = pending_slot();
    pending.bytes = stack.frames + stack.bytes - pending.frames;
    size_t new_total = remembered_bytes - memory->bytes + pending.bytes;
    if (stack.is_full || pending.bytes > MAX_REMEMBERED_BYTES ||
        new_total > MAX_ALL_REMEMBERED_BYTES)
        return;
    remembered_bytes = new_total;
    free(memory->frames);
    *memory = pending;
    memory->frames = memcpy(or_fail(malloc(pending.bytes + 1)), pending.frames, pending.bytes);
}
