#include "common/core/ingest/gerrit_stamp.h"

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"

void gerrit_stamp_make(struct buffer *headers, struct buffer *stamp, const struct gerrit *gerrit, struct span version,
                       struct span digest)
{
    AUTO_FREE char *port = memory_format("%d", gerrit->port);
    const struct {
        const char *header, *member;
        struct span value;
    } fields[] = {
        {"gerrit-name", "name", span_of(gerrit->name)},
        {"gerrit-host", "host", span_of(gerrit->host)},
        {"gerrit-port", "port", span_of(port)},
        {"gerrit-scheme", "scheme", SPAN("ssh")},
        {"gerrit-front-url", "url", span_of(gerrit->weburl)},
        {"gerrit-version", "version", version},
        {"event_id", "event_id", digest},
    };
    json_write_raw(stamp, "provider", "{");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].value.size == 0)
            continue;
        headers_add(headers, span_of(fields[i].header), fields[i].value);
        json_write_text(stamp, fields[i].member, fields[i].value);
    }
    json_write_close(stamp, "}");
}

void gerrit_stamp_splice(struct buffer *out, struct span object, struct span stamp)
{
    struct span unclosed = span_head(object, object.size - 1);
    buffer_reserve(out, unclosed.size + stamp.size + strlen(",}"));
    buffer_add(out, unclosed);
    if (span_trim(unclosed).size > strlen("{"))
        buffer_add_byte(out, ',');
    buffer_add(out, stamp);
    buffer_add_byte(out, '}');
}
