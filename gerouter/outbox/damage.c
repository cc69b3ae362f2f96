#include "gerouter/outbox/damage.h"

#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { CHECK_INTERVAL_MS = 250, MAX_FILE_SIZE = 1 << 20 };

struct damage_reporter {
    struct journal *journal;
    char *source, *path;
    struct buffer unconfirmed; /* a journal batch, as in the file; or empty */
    struct timer *check_timer;
};

static void check_journal(void *context)
{
    struct damage_reporter *reporter = context;
    if (!journal_is_confirmed(reporter->journal)) {
        timer_start(reporter->check_timer, CHECK_INTERVAL_MS);
        return;
    }
    unlink(reporter->path);
    buffer_free(&reporter->unconfirmed);
}

static void write_record(struct damage_reporter *reporter, const struct record *record)
{
    if (reporter->unconfirmed.size == 0)
        record_start_batch(&reporter->unconfirmed, 0);
    record_add(&reporter->unconfirmed, record);
    journal_write(reporter->journal, record);
    timer_ensure_started(reporter->check_timer, CHECK_INTERVAL_MS);
}

struct damage_reporter *damage_create_reporter(uv_loop_t *loop, struct journal *journal, const char *outbox_name,
                                               const char *directory)
{
    struct damage_reporter *reporter = memory_new(sizeof *reporter);
    *reporter = (struct damage_reporter){.journal = journal,
                                         .source = memory_format("outbox %s", outbox_name),
                                         .path = memory_format("%s/unreported-damage", directory),
                                         .check_timer = timer_new(loop, check_journal, reporter)};
    AUTO_BUFFER stored = {};
    struct record_reader reader;
    if (journal && file_read(reporter->path, MAX_FILE_SIZE, &stored, nullptr) &&
        record_open_batch(&reader, buffer_span(&stored)))
        for (struct record record; record_next(&reader, &record);)
            write_record(reporter, &record);
    return reporter;
}

void damage_destroy_reporter(struct damage_reporter *reporter)
{
    if (reporter->unconfirmed.size > 0)
        check_journal(reporter);
    timer_free(reporter->check_timer);
    buffer_free(&reporter->unconfirmed);
    free(reporter->path);
    free(reporter->source);
    free(reporter);
}

static void raise_incident(struct damage_reporter *reporter, struct record record)
{
    log_error("%s: %.*s", reporter->source, SPAN_PRINT(record.detail));
    if (!reporter->journal)
        return;
    record.at_ms = clock_get_wall_ms();
    record.destination = span_of(reporter->source);
    write_record(reporter, &record);
    struct error error;
    if (!file_replace(reporter->path, buffer_span(&reporter->unconfirmed), &error))
        log_warning("%s; the incident is lost if gerouter stops before the broker has it", error.text);
}

void damage_report(struct damage_reporter *reporter, const struct damage *damage)
{
    if (damage->description.text[0] == '\0')
        return;
    raise_incident(reporter, (struct record){.kind = RECORD_DAMAGED, .detail = span_of(damage->description.text)});
    if (damage->lost_count == 0)
        return;
    AUTO_BUFFER detail = {};
    buffer_format(&detail, "%ju stored events are unreadable and lost; they date from ", (uintmax_t)damage->lost_count);
    clock_format(&detail, damage->lost_from_ms);
    buffer_add_text(&detail, " to ");
    clock_format(&detail, damage->lost_until_ms);
    raise_incident(reporter, (struct record){.kind = RECORD_LOST,
                                             .generation = damage->lost_count,
                                             .accepted_ms = damage->lost_from_ms,
                                             .until_ms = damage->lost_until_ms,
                                             .detail = buffer_span(&detail)});
}
