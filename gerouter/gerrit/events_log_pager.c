#include "gerouter/gerrit/events_log_pager.h"

#include <sys/param.h>

constexpr int64_t HOUR_S = 3600;
constexpr int64_t ZONE_STEP_S = HOUR_S / 4;
constexpr int64_t LOWEST_ZONE_S = -12 * HOUR_S;
constexpr int64_t HIGHEST_ZONE_S = 14 * HOUR_S;
constexpr int64_t DAYLIGHT_SAVING_S = HOUR_S;

static void set_query(struct events_log_pager *pager, enum pager_step step, int64_t query_s)
{
    pager->step = step;
    pager->query_s = query_s;
}

void events_log_pager_start(struct events_log_pager *pager, int64_t from_s)
{
    pager->from_s = pager->cursor_s = from_s;
    pager->anchor_s = 0;
    set_query(pager, PAGER_PAGE, from_s + (pager->has_zone ? pager->zone_s - DAYLIGHT_SAVING_S : LOWEST_ZONE_S));
}

/* Tries the previous zone and the next higher one, which usually suffice, then uses binary search. */
static int64_t get_next_zone_guess(const struct events_log_pager *pager)
{
    for (int64_t guess = pager->zone_s; guess <= pager->zone_s + ZONE_STEP_S; guess += ZONE_STEP_S)
        if (guess > pager->lowest_zone_s && guess <= pager->highest_zone_s)
            return guess;
    int64_t steps = (pager->highest_zone_s - pager->lowest_zone_s) / ZONE_STEP_S;
    return pager->lowest_zone_s + (steps + 1) / 2 * ZONE_STEP_S;
}

static void probe_or_continue(struct events_log_pager *pager)
{
    if (pager->lowest_zone_s < pager->highest_zone_s) {
        set_query(pager, PAGER_PROBE, pager->anchor_s + get_next_zone_guess(pager));
        return;
    }
    pager->has_zone = true;
    pager->zone_s = pager->lowest_zone_s;
    /* Skips rows before from_s, less the hour by which the zone may have changed since. */
    int64_t earliest_s = pager->from_s - DAYLIGHT_SAVING_S;
    pager->cursor_s = MAX(pager->anchor_s, earliest_s);
    set_query(pager, PAGER_PAGE, pager->cursor_s + pager->zone_s);
}

bool events_log_pager_is_stuck(const struct events_log_pager *pager, int64_t last_s)
{
    return last_s <= pager->anchor_s;
}

void events_log_pager_end_page(struct events_log_pager *pager, int64_t last_s)
{
    if (!events_log_pager_is_stuck(pager, last_s)) {
        pager->anchor_s = last_s;
        pager->lowest_zone_s = LOWEST_ZONE_S;
        pager->highest_zone_s = HIGHEST_ZONE_S;
        probe_or_continue(pager);
    } else if (pager->cursor_s == pager->anchor_s) {
        pager->cursor_s++; /* that second may have filled the page */
        set_query(pager, PAGER_PAGE, pager->cursor_s + pager->zone_s);
    } else {
        pager->step = PAGER_DONE;
    }
}

void events_log_pager_end_probe(struct events_log_pager *pager, int64_t first_s)
{
    int64_t guess = pager->query_s - pager->anchor_s;
    if (first_s != 0 && first_s <= pager->anchor_s)
        pager->lowest_zone_s = guess;
    else
        pager->highest_zone_s = guess - ZONE_STEP_S;
    probe_or_continue(pager);
}
