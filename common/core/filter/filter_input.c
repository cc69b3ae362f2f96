#include "common/core/filter/filter_input.h"

#include <assert.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "common/core/filter/regexp.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

enum { BASE_QUOTA = 16 << 10, QUOTA_PER_BYTE = 32, LONG_BASE_QUOTA = 16 << 20, LONG_QUOTA_PER_BYTE = 8 };

/* The cache is direct-mapped by the first byte of the path's id. */
struct cached_path {
    uint64_t generation;
    struct sha256 id;
    struct span value;
};

struct filter_input {
    struct span headers, body, envelope;
    struct span body_json; /* absent, and the three buffers empty, until needed */
    struct buffer body_string, headers_json, document_json;

    uint64_t generation;
    struct cached_path paths[UINT8_MAX + 1];

    VECTOR(struct buffer) scratch;
    size_t scratch_depth;
    struct regexp_searcher *searcher;

    int64_t quota;
    atomic_bool is_interrupted;
};

struct filter_input *filter_input_create(void)
{
    return memory_new(sizeof(struct filter_input));
}

void filter_input_destroy(struct filter_input *input)
{
    if (!input)
        return;
    buffer_free(&input->body_string);
    buffer_free(&input->headers_json);
    buffer_free(&input->document_json);
    for (size_t i = 0; i < input->scratch.count; i++)
        buffer_free(&input->scratch.items[i]);
    vector_free(&input->scratch);
    regexp_searcher_destroy(input->searcher);
    free(input);
}

void filter_input_set(struct filter_input *input, struct span headers, struct span body)
{
    input->headers = headers;
    input->body = body;
    input->envelope = input->body_json = SPAN_ABSENT;
    buffer_clear(&input->body_string);
    buffer_clear(&input->headers_json);
    buffer_clear(&input->document_json);
    filter_input_set_quota(input, false);
    input->generation++;
}

void filter_input_set_envelope(struct filter_input *input, struct span envelope)
{
    input->envelope = span_trim(envelope);
    input->generation++;
}

void filter_input_set_quota(struct filter_input *input, bool has_quota)
{
    int64_t size = (int64_t)(input->headers.size + input->body.size);
    int64_t short_event_quota = BASE_QUOTA + QUOTA_PER_BYTE * size,
            long_event_quota = LONG_BASE_QUOTA + LONG_QUOTA_PER_BYTE * size;
    int64_t quota = MIN(short_event_quota, long_event_quota);
    input->quota = has_quota ? quota : INT64_MAX;
}

bool filter_input_is_quota_exceeded(const struct filter_input *input)
{
    return input->quota < 0;
}

void filter_input_interrupt(struct filter_input *input)
{
    atomic_store(&input->is_interrupted, true);
}

int64_t *filter_input_get_quota(struct filter_input *input)
{
    return &input->quota;
}

bool filter_input_charge_work(struct filter_input *input, size_t work)
{
    input->quota -= (int64_t)work;
    return input->quota >= 0 && !atomic_load_explicit(&input->is_interrupted, memory_order_relaxed);
}

static struct span get_body_json(struct filter_input *input)
{
    if (!input->body_json.data && input->body.size > 0)
        input->body_json = json_validate(input->body, nullptr);
    if (!input->body_json.data) {
        json_add_string(&input->body_string, input->body);
        input->body_json = buffer_span(&input->body_string);
    }
    return input->body_json;
}

/* Written in reverse order, because the first of duplicate headers wins, whereas in JSON the last member does. */
static struct span get_headers_json(struct filter_input *input)
{
    struct buffer *json = &input->headers_json;
    if (json->size > 0)
        return buffer_span(json);
    size_t depth = input->scratch_depth;
    AUTO_FREE VECTOR(struct header) list = {};
    struct span rest = input->headers;
    for (struct header header; headers_next(&rest, &header);)
        vector_push(&list, header);
    const struct header *headers = list.items;
    size_t count = list.count;
    struct buffer *name = filter_input_push_scratch(input);
    buffer_add_byte(json, '{');
    while (count-- > 0) {
        buffer_clear(name);
        buffer_add_lower_case(name, headers[count].name);
        json_write_name(json, buffer_span(name));
        json_add_string(json, headers[count].value);
    }
    buffer_add_byte(json, '}');
    filter_input_pop_scratch(input, depth);
    return buffer_span(json);
}

static struct span get_document_json(struct filter_input *input)
{
    struct buffer *json = &input->document_json;
    if (json->size == 0) {
        json_write_raw(json, nullptr, "{");
        json_write_value(json, "Header", get_headers_json(input));
        json_write_value(json, "Body", get_body_json(input));
        json_write_close(json, "}");
    }
    return buffer_span(json);
}

struct span filter_input_get_part(struct filter_input *input, enum filter_operation part)
{
    if (part == OP_DOCUMENT)
        return get_document_json(input);
    if (part == OP_HEADERS)
        return get_headers_json(input);
    return part == OP_ENVELOPE && input->envelope.data ? input->envelope : get_body_json(input);
}

bool filter_input_find_cached(const struct filter_input *input, const struct expression *path, struct span *value)
{
    const struct cached_path *cached = &input->paths[path->id.bytes[0]];
    *value = cached->value;
    return cached->generation == input->generation && memcmp(&cached->id, &path->id, sizeof path->id) == 0;
}

void filter_input_cache_path(struct filter_input *input, const struct expression *path, struct span value)
{
    input->paths[path->id.bytes[0]] = (struct cached_path){input->generation, path->id, value};
}

struct buffer *filter_input_push_scratch(struct filter_input *input)
{
    if (input->scratch_depth == input->scratch.count)
        vector_push(&input->scratch, (struct buffer){});
    return &input->scratch.items[input->scratch_depth++];
}

size_t filter_input_get_scratch_depth(const struct filter_input *input)
{
    return input->scratch_depth;
}

void filter_input_pop_scratch(struct filter_input *input, size_t depth)
{
    assert(depth <= input->scratch_depth);
    while (input->scratch_depth > depth)
        buffer_clear(&input->scratch.items[--input->scratch_depth]);
}

struct regexp_searcher *filter_input_get_searcher(struct filter_input *input)
{
    if (!input->searcher)
        input->searcher = regexp_searcher_create();
    return input->searcher;
}
