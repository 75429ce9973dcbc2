#include "stacks/table.h"

#include <string.h>

#include "output/json.h"
#include "stacks/thinning.h"
#include "support/numbering.h"
#include "unwinder/messages.h"

enum {
    MAX_TABLE_BYTES = 3 << 20,
    MAX_FRAMES = MAX_PACKET_BYTES / sizeof(struct frame_head),
    MAX_NOTES = 32,
};

struct frame_row {
    uint32_t kind, line, texts[FRAME_TEXTS];
    uint64_t offset;
};

struct stack_row {
    uint32_t caller, frame;
};

struct note_row {
    char code[32], detail[MAX_NAME_BYTES];
};

static struct table {
    struct numbering rows;
    uint32_t first_id, printed;
    unsigned row_bytes; /* in the profile, roughly */
} texts = {.first_id = 1, .row_bytes = 3}, frames = {.first_id = 1, .row_bytes = 30},
  stacks = {.first_id = 1, .row_bytes = 12}, notes;

static uint32_t noted_pids[MAX_NOTES];

static uint32_t id_of(struct table *table, const void *key, size_t size)
{
    uint32_t count = table->rows.count, number = number_of(&table->rows, key, size);
    if (number == count)
        spend(COST_BYTES, table->row_bytes + (table == &texts ? size : 0));
    return table->first_id + number;
}

static uint32_t id_of_frame(const struct frame_head *head)
{
    struct frame_row row = {.kind = head->kind, .line = head->line, .offset = head->offset};
    const char *text = (const char *)(head + 1), *end = (const char *)head + head->size;
    for (int i = 0; i < FRAME_TEXTS; i++) {
        size_t length = strnlen(text, end - text);
        if (text + length == end || length >= MAX_NAME_BYTES)
            break;
        row.texts[i] = length ? id_of(&texts, text, length + 1) : 0;
        text += length + 1;
    }
    return id_of(&frames, &row, sizeof row);
}

struct stack_ids number_stacks(const char *bytes, size_t size)
{
    static const struct frame_head *heads[MAX_FRAMES];
    size_t depth = 0;
    for (size_t at = 0; size - at >= sizeof **heads; at += heads[depth++]->size) {
        const struct frame_head *head = (const void *)(bytes + at);
        if (head->size < sizeof *head || head->size > size - at || head->kind >= FRAME_KINDS)
            break;
        heads[depth] = head;
    }
    struct stack_ids ids = {0};
    while (depth--) {
        uint32_t *id = heads[depth]->kind == FRAME_KERNEL ? &ids.kernel : &ids.user;
        struct stack_row row = {*id, id_of_frame(heads[depth])};
        *id = id_of(&stacks, &row, sizeof row);
    }
    return ids;
}

void add_note(uint32_t pid, const char *code, const char *detail)
{
    struct note_row row = {0};
    strncpy(row.code, code, sizeof row.code - 1);
    strncpy(row.detail, detail, sizeof row.detail - 1);
    if (notes.rows.count < MAX_NOTES)
        noted_pids[number_of(&notes.rows, &row, sizeof row)] = pid;
}

static void print_text(uint32_t number)
{
    json_string(NULL, key_of(&texts.rows, number));
}

static void print_frame(uint32_t number)
{
    const struct frame_row *row = key_of(&frames.rows, number);
    json_open(NULL, '[');
    json_uint(NULL, row->kind);
    for (int i = 0; i < FRAME_TEXTS; i++)
        json_uint(NULL, row->texts[i]);
    json_uint(NULL, row->offset);
    json_uint(NULL, row->line);
    json_close(']');
}

static void print_stack(uint32_t number)
{
    const struct stack_row *row = key_of(&stacks.rows, number);
    json_uint(NULL, row->caller);
    json_uint(NULL, row->frame);
}

static void print_note(uint32_t number)
{
    const struct note_row *row = key_of(&notes.rows, number);
    json_open(NULL, '{');
    json_string("code", row->code);
    json_string("detail", row->detail);
    json_nonzero("pid", noted_pids[number]);
    json_close('}');
}

static void print_new(struct table *table, const char *first_key, const char *key,
                      void (*print_row)(uint32_t number))
{
    if (table->printed == table->rows.count)
        return;
    if (first_key)
        json_uint(first_key, table->first_id + table->printed);
    json_open(key, '[');
    while (table->printed < table->rows.count)
        print_row(table->printed++);
    json_close(']');
}

static void empty(struct table *table)
{
    table->first_id += table->printed;
    table->printed = 0;
    numbering_clear(&table->rows);
}

bool is_stack_table_full(void)
{
    return numbered_bytes(&texts.rows) + numbered_bytes(&frames.rows) +
               numbered_bytes(&stacks.rows) >
           MAX_TABLE_BYTES;
}

void print_stack_table(void)
{
    if (stacks.printed == stacks.rows.count && notes.printed == notes.rows.count)
        return;
    bool is_full = is_stack_table_full();
    json_begin_record("stacks");
    print_new(&texts, "first_text", "texts", print_text);
    print_new(&frames, "first_frame", "frames", print_frame);
    print_new(&stacks, "first_stack", "stacks", print_stack);
    print_new(&notes, NULL, "notes", print_note);
    if (is_full) {
        empty(&texts);
        empty(&frames);
        empty(&stacks);
    }
    json_end_record();
}
