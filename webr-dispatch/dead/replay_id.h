/* replay_id.h: the generation and webhook-id (replay id) of a dead letter's replay. No I/O. The generation depends only
 * on the dead letter, so all its replays, by any dispatcher, are one delivery that a worker's ledger deduplicates, and
 * any dispatcher can tell from the journal which dead letter an outcome ends. */
#pragma once

#include "common/core/journal/record.h"

/* The generation with which the delivery in `dead_letter` is replayed. */
uint64_t replay_id_compute_generation(const struct record *dead_letter);
/* The webhook-id of that replay. */
struct occurrence_id replay_id_compute(const struct record *dead_letter);

bool replay_id_is_from_dead_letter(uint64_t generation);
bool replay_id_is_from_history(uint64_t generation);
/* Returns a random generation, for a replay from the history. */
uint64_t replay_id_create_generation(void);
