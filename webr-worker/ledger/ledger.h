/* ledger.h: Records which deliveries are settled. The worker deduplicates by one rule: skip every delivery in the
 * ledger. Unkeyed events are stored as ranges of their source's sequence; keyed events and replays individually. */
#pragma once

#include "common/core/journal/record.h"
#include "common/lib/base/error.h"
#include "common/lib/base/ranges.h"

struct ledger;

[[nodiscard]] struct ledger *ledger_open(const char *directory, struct error *error);
/* Accepts NULL. */
void ledger_close(struct ledger *ledger);

/* A key is a duplicate if the two events were accepted within 24 hours of each other. */
bool ledger_contains(struct ledger *ledger, const struct record *delivery);
/* Once this returns, the entry survives kill -9. */
void ledger_add(struct ledger *ledger, const struct record *delivery, int64_t now_ms);
/* For all but the last delivery of a batch: staged entries become durable atomically with the next ledger_add. */
void ledger_stage(struct ledger *ledger, const struct record *delivery, int64_t now_ms);
/* Records the delivery numbers of acknowledged packs, by destination and epoch. Deduplication does not use them. */
void ledger_add_numbers(struct ledger *ledger, struct span destination, uint64_t epoch, struct range numbers);
/* The result is valid until the next call to the ledger. */
const struct ranges *ledger_get_numbers(struct ledger *ledger, struct span destination, uint64_t epoch);

/* False while the disk is full. No delivery may start then, because it could not be recorded. */
bool ledger_has_capacity(struct ledger *ledger);
/* Returns the cause of the last failed write, or NULL. Retries the write first if a retry is due. */
const char *ledger_get_failure(struct ledger *ledger);

/* `handler` (or NULL) gets the cause of any damage, at once if ledger_open found some. It must not call the ledger. */
void ledger_set_damage_handler(struct ledger *ledger, void (*handler)(void *context, const char *cause), void *context);
/* True from the call that detects damage until ledger_finish_rebuild or ledger_unblock_deliveries. Meanwhile, including
 * that call, a negative result of ledger_contains or ledger_get_numbers is unreliable. */
bool ledger_is_rebuilding(const struct ledger *ledger);
/* Call once the journal has been read to its end. Otherwise the next ledger_open restarts the rebuild. */
void ledger_finish_rebuild(struct ledger *ledger);
void ledger_unblock_deliveries(struct ledger *ledger);

/* Returns `wall_ms`, or an earlier time while a forward clock step is unconfirmed. No horizon may be later. */
int64_t ledger_get_expiry_time(struct ledger *ledger, int64_t wall_ms);
/* Returns the number that identifies the destination `name` in the ledger. */
int64_t ledger_get_destination_id(struct span name);
/* Returns the acceptance time of the oldest event that may still wait for `destination`, or the current time. */
typedef int64_t ledger_horizon_callback(void *context, int64_t destination);
/* Deletes the expired entries among the next few thousand. Returns false after the last entry. */
bool ledger_prune(struct ledger *ledger, ledger_horizon_callback *horizon, void *context);
