/* dead_letter_task.h: replays or discards the selected dead letters in original order, a few hundred at a time. A dead
 * letter is marked only after the broker confirms its replay, so a crash in between allows a second replay. */
#pragma once

#include "webr-dispatch/dead/replay_check.h"
#include "webr-dispatch/operations/operations.h"

enum dead_letter_action { DEAD_LETTER_ACTION_REPLAY, DEAD_LETTER_ACTION_DISCARD };

/* Returns the dead letter's replay target; see replay_check_get_target. May be called from dead_index_visit. */
[[nodiscard]] enum replay_target
dead_letter_task_get_target(struct operations *ops, const struct listed_dead_letter *listed, struct error *error);

/* Copies `selection`. Skips later dead letters, and those being replayed. Returns NULL if counting fails. */
struct task *dead_letter_task_start(struct operations *ops, enum dead_letter_action action,
                                    const struct dead_letter_selection *selection, bool is_dry_run);

/* Call once, before any task starts. A killed worker may never report that it delivered a replay, so replays that
 * have left their queue with no outcome are sent again. The worker's ledger deduplicates them. */
void dead_letter_task_start_resend_timer(struct operations *ops);
