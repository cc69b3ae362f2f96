#include "common/lib/amqp/queue_creation.h"

#define FINAL_STEPS CREATION_DELETE_MARKER, CREATION_UNLOCK, CREATION_DONE

/* Check the queue first: if it exists and afterwards has no marker, its creation is complete. */
static const enum creation_step check_plan[] = {CREATION_CHECK_QUEUE, CREATION_CHECK_MARKER, CREATION_DONE};
static const enum creation_step lock_plan[] = {CREATION_LOCK, CREATION_CHECK_MARKER, CREATION_CHECK_QUEUE,
                                               CREATION_UNLOCK, CREATION_DONE};
static const enum creation_step new_queue_plan[] = {CREATION_DECLARE_MARKER, CREATION_BIND_MARKER,  CREATION_DECLARE,
                                                    CREATION_DECLARE_TRIAL,  CREATION_DELETE_TRIAL, FINAL_STEPS};
static const enum creation_step new_stream_plan[] = {
    CREATION_DECLARE_TRIAL, CREATION_AWAIT_WRITE, CREATION_DELETE_TRIAL, CREATION_DECLARE_MARKER, CREATION_BIND_MARKER,
    CREATION_DECLARE,       FINAL_STEPS};
/* Other programs ignore markers, and a queue that is slow to respond reports zero counts, so the counts are read twice.
 * Declaring before deleting also clears the state that RabbitMQ 3.10 keeps of a queue deleted just before a kill, which
 * would corrupt the next queue of that name at a later restart. */
static const enum creation_step discard_plan[] = {CREATION_DECLARE, CREATION_AWAIT_ELECTION, CREATION_DECLARE,
                                                  CREATION_DELETE};
static const enum creation_step resume_plan[] = {CREATION_DELETE_TRIAL, CREATION_DECLARE, CREATION_DECLARE_TRIAL,
                                                 CREATION_DELETE_TRIAL, FINAL_STEPS};
/* The virtual host has reached its queue limit. */
static const enum creation_step no_trial_plan[] = {CREATION_AWAIT_WRITE, FINAL_STEPS};
/* RabbitMQ 4 keeps the lock of a node that is down. Nothing may be deleted without the lock. */
static const enum creation_step no_lock_plan[] = {CREATION_DECLARE, CREATION_AWAIT_WRITE, CREATION_DELETE_MARKER,
                                                  CREATION_DONE};
/* The queue exists with other arguments, or may not be created. The channel's own declaration gets the error. */
static const enum creation_step conflict_plan[] = {FINAL_STEPS};
static const enum creation_step unlock_and_retry_plan[] = {CREATION_UNLOCK, CREATION_RETRY};
static const enum creation_step retry_plan[] = {CREATION_RETRY};

static void set_plan(struct queue_creation *creation, const enum creation_step *plan)
{
    creation->plan = creation->step = plan;
}

void queue_creation_start(struct queue_creation *creation)
{
    set_plan(creation, check_plan);
}

static const enum creation_step *get_creation_plan(const struct queue_creation *creation, bool is_marked)
{
    if (creation->plan == check_plan)
        return lock_plan;
    if (is_marked)
        return discard_plan;
    return creation->is_stream ? new_stream_plan : new_queue_plan;
}

static const enum creation_step *get_recovery_plan(const struct queue_creation *creation, enum creation_result result)
{
    enum creation_step step = *creation->step;
    if (step == CREATION_DECLARE && result == CREATION_REFUSED)
        return conflict_plan;
    if (step == CREATION_DECLARE_TRIAL && result == CREATION_REFUSED && creation->plan != new_stream_plan)
        return no_trial_plan;
    if (step == CREATION_LOCK && result == CREATION_LOCK_TIMEOUT)
        return no_lock_plan;
    return creation->plan == check_plan || step == CREATION_LOCK || step == CREATION_UNLOCK ? retry_plan
                                                                                            : unlock_and_retry_plan;
}

bool queue_creation_advance(struct queue_creation *creation, enum creation_result result)
{
    bool is_missing = *creation->step == CREATION_CHECK_QUEUE && result == CREATION_NO_QUEUE;
    bool is_marked = *creation->step == CREATION_CHECK_MARKER && result == CREATION_REFUSED;
    if (is_missing || is_marked) {
        set_plan(creation, get_creation_plan(creation, is_marked));
    } else if (result != CREATION_OK && result != CREATION_IN_USE) {
        set_plan(creation, get_recovery_plan(creation, result));
        return false;
    } else if (creation->plan == discard_plan && (result == CREATION_IN_USE || *creation->step == CREATION_DELETE)) {
        set_plan(creation, resume_plan);
    } else {
        creation->step++;
    }
    return true;
}
