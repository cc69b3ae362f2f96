#include "gerouter/outbox/quarantine.h"

#include <dirent.h>

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

#define QUARANTINE_PATH_FORMAT "%s/set-aside"

static bool write_file(const char *quarantine, struct span id, const char *extension, struct span contents,
                       struct error *error)
{
    AUTO_FREE char *path = memory_format("%s/%.*s.%s", quarantine, SPAN_PRINT(id), extension);
    return file_replace(path, contents, error);
}

bool quarantine_add_event(const char *directory, struct journal *journal, const struct event *event, const char *cause)
{
    AUTO_FREE char *quarantine = memory_format(QUARANTINE_PATH_FORMAT, directory);
    AUTO_FREE char *metadata =
        memory_format("event: %.*s\npublisher: %.*s\ncontent type: %.*s\ncause: %s\n", SPAN_PRINT(event->name),
                      SPAN_PRINT(event->publisher), SPAN_PRINT(event->content_type), cause);
    struct error error;
    bool is_kept = file_create_directory(quarantine, &error) &&
                   write_file(quarantine, event->id, "txt", span_of(metadata), &error) &&
                   write_file(quarantine, event->id, "body", event->body, &error);
    if (is_kept) {
        log_error("event %.*s (%.*s from %.*s) is set aside in %s, and later events go on: %s", SPAN_PRINT(event->id),
                  SPAN_PRINT(event->name), SPAN_PRINT(event->publisher), quarantine, cause);
        journal_write(journal, &(struct record){.kind = RECORD_QUARANTINED,
                                                .destination = event->publisher,
                                                .route = event->name,
                                                .occurrence_id = event->id,
                                                .position = event->position,
                                                .accepted_ms = event->accepted_ms,
                                                .detail = span_of(cause)});
    } else {
        log_error("event %.*s cannot be set aside, and blocks later events: %s", SPAN_PRINT(event->id), error.text);
    }
    return is_kept;
}

size_t quarantine_count_events(const char *directory)
{
    AUTO_FREE char *path = memory_format(QUARANTINE_PATH_FORMAT, directory);
    DIR *quarantine = opendir(path);
    if (!quarantine)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(quarantine));)
        count += span_ends_with(span_of(entry->d_name), SPAN(".body"));
    closedir(quarantine);
    return count;
}
