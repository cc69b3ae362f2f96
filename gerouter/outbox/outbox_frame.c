#include "gerouter/outbox/outbox_frame.h"

#include <endian.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/wire.h"

#define MAGIC "\xF7WEBR-OUTBOX-v2\xF8"

/* Stored on disk: do not renumber. */
enum outbox_frame_kind : uint32_t { FRAME_FRAGMENT = 1, FRAME_STATE = 2 };

/* Little-endian. The size and the checksum are those of the payload that follows. */
struct [[gnu::packed]] outbox_frame_header {
    char magic[sizeof MAGIC - 1];
    uint32_t size;
    uint64_t checksum;
};

static void start_frame(struct buffer *out, enum outbox_frame_kind kind)
{
    buffer_clear(out);
    buffer_reserve(out, sizeof(struct outbox_frame_header));
    out->size = sizeof(struct outbox_frame_header);
    wire_add_number(out, kind);
}

static void finish_frame(struct buffer *out)
{
    struct span payload = span_after(buffer_span(out), sizeof(struct outbox_frame_header));
    struct outbox_frame_header header = {.size = htole32((uint32_t)payload.size),
                                         .checksum = htole64(checksum_compute(payload))};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    memcpy(out->data, &header, sizeof header);
}

/* Returns the payload of the frame at the start of `bytes`, or an absent span if no intact frame is there. */
static struct span get_payload(struct span bytes)
{
    struct outbox_frame_header header;
    if (bytes.size < sizeof header || !span_starts_with(bytes, SPAN(MAGIC)))
        return SPAN_ABSENT;
    memcpy(&header, bytes.data, sizeof header);
    struct span payload = span_head(span_after(bytes, sizeof header), le32toh(header.size));
    return checksum_compute(payload) == le64toh(header.checksum) ? payload : SPAN_ABSENT;
}

static bool open_frame(struct span frame, enum outbox_frame_kind kind, struct wire_reader *reader)
{
    *reader = (struct wire_reader){.rest = get_payload(frame)};
    return reader->rest.data && wire_read_number(reader) == kind;
}

static void add_position(struct buffer *out, struct outbox_position position)
{
    wire_add_number(out, position.offset);
    wire_add_number(out, position.event_index);
}

static struct outbox_position read_position(struct wire_reader *reader)
{
    uint64_t offset = wire_read_number(reader);
    return (struct outbox_position){offset, wire_read_number(reader)};
}

void outbox_frame_encode_fragment(struct buffer *out, const struct outbox_fragment *fragment)
{
    start_frame(out, FRAME_FRAGMENT);
    wire_add_number(out, fragment->serial);
    add_position(out, fragment->retained);
    wire_add_number(out, (uint64_t)fragment->batch_number);
    wire_add_number(out, fragment->offset);
    add_position(out, fragment->next_event);
    wire_add_number(out, fragment->is_batch_end);
    buffer_add(out, fragment->data);
    finish_frame(out);
}

bool outbox_frame_decode_fragment(struct span frame, struct outbox_fragment *fragment)
{
    struct wire_reader reader;
    if (!open_frame(frame, FRAME_FRAGMENT, &reader))
        return false;
    fragment->serial = wire_read_number(&reader);
    fragment->retained = read_position(&reader);
    fragment->batch_number = (int64_t)wire_read_number(&reader);
    fragment->offset = wire_read_number(&reader);
    fragment->next_event = read_position(&reader);
    fragment->is_batch_end = wire_read_number(&reader) != 0;
    fragment->data = reader.rest;
    return !reader.has_failed;
}

struct span outbox_frame_cut_data(struct span data)
{
    struct span head = span_head(data, FRAGMENT_MAX_DATA_SIZE);
    const char *magic = memmem(head.data, head.size, MAGIC, SPAN(MAGIC).size);
    return magic ? span_between(head.data, magic + SPAN(MAGIC).size / 2) : head;
}

void outbox_frame_encode_state(struct buffer *out, const struct outbox_state *state)
{
    start_frame(out, FRAME_STATE);
    wire_add_number(out, state->serial);
    wire_add_number(out, state->commit_count);
    add_position(out, state->start);
    add_position(out, state->end);
    wire_add_number(out, (uint64_t)state->last_number);
    wire_add_number(out, (uint64_t)state->oldest_ms);
    wire_add_number(out, (uint64_t)state->newest_ms);
    wire_add_number(out, state->sequence_limit);
    wire_add_bytes(out, buffer_span(&state->bookmark));
    wire_add_bytes(out, buffer_span(&state->broker));
    finish_frame(out);
}

bool outbox_frame_decode_state(struct span frame, struct outbox_state *state)
{
    struct wire_reader reader;
    if (!open_frame(frame, FRAME_STATE, &reader))
        return false;
    outbox_frame_free_state(state);
    state->serial = wire_read_number(&reader);
    state->commit_count = wire_read_number(&reader);
    state->start = read_position(&reader);
    state->end = read_position(&reader);
    state->last_number = (int64_t)wire_read_number(&reader);
    state->oldest_ms = wire_read_time(&reader);
    state->newest_ms = wire_read_time(&reader);
    state->sequence_limit = wire_read_number(&reader);
    buffer_add(&state->bookmark, wire_read_bytes(&reader));
    buffer_add(&state->broker, wire_read_bytes(&reader));
    return true;
}

void outbox_frame_free_state(struct outbox_state *state)
{
    buffer_free(&state->bookmark);
    buffer_free(&state->broker);
    *state = (struct outbox_state){};
}

static void read_block(int descriptor, int64_t file_offset, char *block)
{
    ssize_t read_size = pread(descriptor, block, FRAME_MAX_SIZE, file_offset);
    size_t size = read_size > 0 ? (size_t)read_size : 0;
    memset(block + size, 0, FRAME_MAX_SIZE - size);
}

void outbox_frame_scan_file(int descriptor, void (*on_frame)(void *context, struct span frame, int64_t file_offset),
                            void *context)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return;
    /* Two blocks, since the pages in a write-ahead log are not aligned. */
    char window[2 * FRAME_MAX_SIZE];
    const char *search_end = window + FRAME_MAX_SIZE + SPAN(MAGIC).size - 1;
    read_block(descriptor, 0, window + FRAME_MAX_SIZE);
    for (int64_t file_offset = 0; file_offset < status.st_size; file_offset += FRAME_MAX_SIZE) {
        memcpy(window, window + FRAME_MAX_SIZE, FRAME_MAX_SIZE);
        read_block(descriptor, file_offset + FRAME_MAX_SIZE, window + FRAME_MAX_SIZE);
        for (const char *start = window; (start = memmem(start, (size_t)(search_end - start), MAGIC, SPAN(MAGIC).size));
             start++) {
            struct span payload = get_payload((struct span){start, FRAME_MAX_SIZE});
            if (payload.data)
                on_frame(context, span_between(start, payload.data + payload.size), file_offset + (start - window));
        }
    }
}
