/* events_log_pager.h: chooses the next events-log query, so one pass sees every row from a given second on. No I/O. The
 * plugin silently truncates at 5,000 rows, before removing rows that the user may not see, so only a query with nothing
 * newer ends a pass. Queries use the server's unreported time zone, so the first is wide. Each page remeasures the
 * zone, to follow daylight saving: it is the largest offset at which a query still includes the page's last row. */
#pragma once

#include <stdint.h>

enum pager_step { PAGER_PAGE, PAGER_PROBE, PAGER_DONE };

/* Zero it once: it keeps the time zone between passes. */
struct events_log_pager {
    enum pager_step step;
    int64_t query_s; /* t1 of the next query: the server's local time, counted as if it were UTC */

    int64_t from_s;
    int64_t anchor_s; /* the last row seen */
    int64_t cursor_s; /* where the next page starts */
    bool has_zone;
    int64_t zone_s, lowest_zone_s, highest_zone_s;
};

void events_log_pager_start(struct events_log_pager *pager, int64_t from_s);
/* `last_s` is the time of a page's last row, and `first_s` of a probe's first row; 0 if there were no rows. */
void events_log_pager_end_page(struct events_log_pager *pager, int64_t last_s);
void events_log_pager_end_probe(struct events_log_pager *pager, int64_t first_s);
/* Whether a page that ends at `last_s` makes no progress over the previous page. */
bool events_log_pager_is_stuck(const struct events_log_pager *pager, int64_t last_s);
