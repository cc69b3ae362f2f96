/* replay_check.h: decides whether a dead letter can be replayed, and to which target. No I/O. */
#pragma once

#include "common/core/config/model.h"
#include "common/lib/base/fifo.h"
#include "webr-dispatch/dead/dead_index.h"

enum replay_target {
    REPLAY_TARGET_NONE,
    REPLAY_TARGET_DESTINATION,
    REPLAY_TARGET_DISPATCH,  /* the event was never routed */
    REPLAY_TARGET_SUCCESSORS /* its QUEUE group was deleted, but some members remain */
};

/* Borrows from the model. */
struct successor {
    const char *destination, *route;
};

/* `members` comes from dead_index_read_members for the letter's destination. Sets `error` with REPLAY_TARGET_NONE. */
[[nodiscard]] enum replay_target replay_check_get_target(const struct listed_dead_letter *listed, struct span members,
                                                         const struct model *model, struct error *error);
typedef FIFO(struct successor) successor_fifo;

/* For REPLAY_TARGET_SUCCESSORS: pushes each struct successor. Only the deleted group's members can get the replay. */
void replay_check_add_successors(successor_fifo *successors, const struct dead_letter *letter, struct span members,
                                 const struct model *model);
/* For REPLAY_TARGET_DISPATCH: builds the pack to publish. */
void replay_check_add_pack(struct buffer *pack, const struct dead_letter *letter, int64_t now_ms);
