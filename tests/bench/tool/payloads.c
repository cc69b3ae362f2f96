#include "tests/bench/tool/payloads.h"

#include <err.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

enum { SIZE_COUNT = 31, PREFIX_SIZE = 90, MAX_FILE_SIZE = 1 << 30 };
enum { MIN_UNIQUE_BYTES = 1 << 20 }; /* more than a pack, which would otherwise compress unlike real events */

struct payloads {
    FIFO(struct buffer) suffixes;
    const struct load_options *options;
    int64_t run_id; /* distinguishes ids from an earlier run's, which would be deduplicated */
};

static const char *get_random_word(unsigned *seed)
{
    static const char *const words[] = {"fix",   "cache", "parser", "retry", "timeout", "widget", "remove", "legacy",
                                        "build", "index", "naïve",  "queue", "schema",  "revert", "client", "layout"};
    return words[(unsigned)rand_r(seed) % COUNT_OF(words)];
}

static void add_suffix(struct buffer *out, unsigned seed, size_t size)
{
    buffer_format(out, "\"change\":{\"branch\":\"main\",\"number\":%d,", rand_r(&seed) % 90000);
    buffer_format(out, "\"subject\":\"%s the ", get_random_word(&seed));
    buffer_format(out, "\\\"%s\\\"\",\"wip\":false},\"files\":[", get_random_word(&seed));
    for (const char *comma = ""; out->size + 50 < size; comma = ",") {
        buffer_format(out, "%s{\"file\":\"src/%s/", comma, get_random_word(&seed));
        buffer_format(out, "%s.c\",\"type\":\"MODIFIED\",", get_random_word(&seed));
        buffer_format(out, "\"blob\":\"%08x\",", (unsigned)rand_r(&seed));
        buffer_format(out, "\"insertions\":%d}", rand_r(&seed) % 400);
    }
    buffer_add_text(out, "],\"eventCreatedOn\":1790000000}");
}

static struct buffer *create_suffix(struct payloads *payloads)
{
    struct buffer *suffix = fifo_push(&payloads->suffixes);
    *suffix = (struct buffer){};
    return suffix;
}

static void generate_payloads(struct payloads *payloads, size_t mean_size)
{
    for (unsigned i = 0; i < SIZE_COUNT || i * (mean_size + PREFIX_SIZE) < MIN_UNIQUE_BYTES; i++) {
        size_t size = mean_size * (85 + i % SIZE_COUNT) / 100;
        add_suffix(create_suffix(payloads), i, size > PREFIX_SIZE ? size - PREFIX_SIZE : 0);
    }
}

static void add_payload(struct payloads *payloads, struct span object)
{
    struct buffer *suffix = create_suffix(payloads);
    struct span members = span_trim(span_after(object, 1));
    buffer_format(suffix, "%s%.*s", members.size > 1 ? "," : "", SPAN_PRINT(members));
    /* Rename the event's own "sequence" members, which would be mistaken for its number. */
    for (char *mark = suffix->data;
         (mark = memmem(mark, suffix->size - (size_t)(mark - suffix->data), PAYLOAD_MARK, strlen(PAYLOAD_MARK)));)
        mark[1] = 'S';
}

static void read_file(struct payloads *payloads, const char *path)
{
    AUTO_BUFFER text = {};
    struct error error;
    if (!file_read(path, MAX_FILE_SIZE, &text, &error))
        errx(1, "%s", error.text);
    size_t number = 1;
    for (struct span rest = buffer_span(&text); rest.size > 0; number++) {
        struct span line = span_trim(span_split(&rest, '\n')), object = json_validate(line, &error);
        if (json_get_kind(object) == JSON_OBJECT)
            add_payload(payloads, object);
        else if (line.size > 0)
            errx(1, "%s:%zu: each line must be one JSON object", path, number);
    }
    if (payloads->suffixes.count == 0)
        errx(1, "%s has no events", path);
}

struct payloads *payloads_new(const struct load_options *options)
{
    struct payloads *payloads = memory_new(sizeof *payloads);
    *payloads = (struct payloads){{}, options, clock_get_wall_ms()};
    if (options->file)
        read_file(payloads, options->file);
    else
        generate_payloads(payloads, options->size);
    return payloads;
}

void payloads_free(struct payloads *payloads)
{
    for (size_t i = 0; i < payloads->suffixes.count; i++)
        buffer_free(fifo_at(&payloads->suffixes, i));
    fifo_free(&payloads->suffixes);
    free(payloads);
}

void payloads_add_event(const struct payloads *payloads, struct buffer *out, size_t number, size_t lane)
{
    buffer_format(out, "{\"lane\":%zu," PAYLOAD_MARK "%zu", lane, number);
    if (!payloads->options->file)
        buffer_format(out, ",\"type\":\"patchset-created\",\"project\":\"p%zu\",", number % payloads->options->spread);
    buffer_add(out, buffer_span(fifo_at(&payloads->suffixes, number % payloads->suffixes.count)));
}

void payloads_add_array(const struct payloads *payloads, struct buffer *out, size_t first, size_t count, size_t lane)
{
    for (size_t number = first; number < first + count; number++) {
        buffer_format(out,
                      "%c{\"id\":\"%lld-%zu\",\"eventType\":\"Change.Updated\",\"subject\":\"changes/%zu\","
                      "\"eventTime\":\"2026-09-21T14:13:20Z\",\"dataVersion\":\"1\",\"data\":",
                      number == first ? '[' : ',', (long long)payloads->run_id, number, number);
        payloads_add_event(payloads, out, number, lane);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}
