#include "webr-dispatch/accounting/lost_incident.h"

#include "common/lib/base/clock.h"
#include "common/lib/log/log.h"

void lost_incident_report(struct journal *journal, struct span destination, const struct epoch_account *account,
                          const struct ranges *numbers, const char *remedy)
{
    struct time_span accepted = account_get_time_span(account, numbers);
    uint64_t count = ranges_count_numbers(numbers);
    AUTO_BUFFER detail = {};
    buffer_format(&detail, "the broker lost %ju event%s, accepted between ", (uintmax_t)count, count == 1 ? "" : "s");
    clock_format(&detail, accepted.first_ms);
    buffer_add_text(&detail, " and ");
    clock_format(&detail, accepted.last_ms);
    buffer_format(&detail, ", and %s", remedy);
    log_error("%.*s: %s", SPAN_PRINT(destination), buffer_text(&detail));
    journal_write(journal, &(struct record){RECORD_LOST, .destination = destination, .generation = count,
                                            .accepted_ms = accepted.first_ms, .until_ms = accepted.last_ms,
                                            .detail = buffer_span(&detail)});
}

void lost_incident_write_closed(struct journal *journal, struct span destination, uint64_t epoch,
                                const struct ranges *numbers)
{
    AUTO_BUFFER detail = {};
    ranges_encode(numbers, &detail);
    journal_write(journal, &(struct record){RECORD_CLOSED, .destination = destination, .number.epoch = epoch,
                                            .detail = buffer_span(&detail)});
}
