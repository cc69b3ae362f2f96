#include "common/core/registry/registry_copy.h"

#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"
#include "common/lib/sqlite/database.h"

#define COPY_PATH "%s/registry"
/* Followed by the checksum and the record. A copy in the first format is the record alone. */
#define COPY_MAGIC "WEBRCOPY"

enum { MAX_COPY_SIZE = 256 << 20 };

/* JSON has no NUL byte, so this finds zeroed blocks in a copy that has no checksum. */
static bool has_zeroed_json(const struct registry *registry)
{
    size_t count;
    AUTO_FREE struct registration *items = registry_list(registry, &count);
    bool is_zeroed = false;
    for (size_t i = 0; i < count; i++)
        is_zeroed |= memchr(items[i].json.data, 0, items[i].json.size) != nullptr;
    return is_zeroed;
}

static enum registry_copy_status decode_copy(struct registry_copy *copy, struct span contents)
{
    bool has_checksum = span_starts_with(contents, SPAN(COPY_MAGIC));
    if (has_checksum) {
        struct wire_reader reader = {span_after(contents, SPAN(COPY_MAGIC).size), false};
        uint64_t checksum = wire_read_number(&reader);
        contents = reader.rest;
        if (reader.has_failed || checksum != checksum_compute(contents))
            return REGISTRY_COPY_DAMAGED;
    }
    if (registry_apply(copy->registry, contents, &copy->last_token) == REGISTRY_UNREADABLE)
        return has_checksum ? REGISTRY_COPY_UNREADABLE : REGISTRY_COPY_DAMAGED;
    return !has_checksum && has_zeroed_json(copy->registry) ? REGISTRY_COPY_DAMAGED : REGISTRY_COPY_VALID;
}

struct registry_copy registry_copy_load(const char *directory, struct error *error)
{
    struct registry_copy copy = {REGISTRY_COPY_ABSENT, registry_create(), 0};
    AUTO_BUFFER contents = {};
    AUTO_FREE char *path = memory_format(COPY_PATH, directory);
    if (access(path, F_OK) != 0) {
        copy.status = REGISTRY_COPY_ABSENT;
    } else if (!file_read(path, MAX_COPY_SIZE, &contents, error)) {
        copy.status = REGISTRY_COPY_UNREADABLE;
    } else if ((copy.status = decode_copy(&copy, buffer_span(&contents))) != REGISTRY_COPY_VALID) {
        error_set(error, "%s is %s", path,
                  copy.status == REGISTRY_COPY_DAMAGED ? "damaged" : "from a later release: use that release");
        registry_destroy(copy.registry);
        copy = (struct registry_copy){copy.status, registry_create(), 0};
    }
    return copy;
}

bool registry_copy_save(const char *directory, const struct registry *registry, uint64_t last_token,
                        struct error *error)
{
    AUTO_BUFFER record = {}, contents = {};
    registry_encode_snapshot(&record, last_token, registry);
    buffer_add(&contents, SPAN(COPY_MAGIC));
    wire_add_number(&contents, checksum_compute(buffer_span(&record)));
    buffer_add(&contents, buffer_span(&record));
    AUTO_FREE char *path = memory_format(COPY_PATH, directory);
    return file_replace(path, buffer_span(&contents), error);
}

void registry_copy_quarantine(const char *directory, struct error *report)
{
    struct error error;
    AUTO_FREE char *path = memory_format(COPY_PATH, directory), *target = database_quarantine(path, &error);
    error_set(report, "%s is damaged (%s%s); the registrations are fetched from the broker again", path,
              target ? "moved to " : "", target ? target : error.text);
}
