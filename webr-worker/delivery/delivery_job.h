/* delivery_job.h: The unit of work for one delivery: its decoded record and the results of its event stages. */
#pragma once

#include "common/core/request/event_stages.h"
#include "webr-worker/backlog/delivery_window.h"
#include "webr-worker/delivery/worker_context.h"

struct delivery_job {
    struct delivery_ref *ref;
    struct buffer storage;
    struct delivery delivery;
    struct occurrence_id id; /* the webhook-id */
    STAILQ_ENTRY(delivery_job) entries;
    bool is_discarded; /* a replay of a dead letter that an operator has since discarded */

    /* While the job waits, a large body is only in its pack, and a script's large message only in `stored_message`. */
    size_t loaded_size; /* counted against the budget for bodies in flight; 0 while unloaded */
    bool has_body;
    struct held_pack *stored_message;
    struct buffer message_storage;

    struct event_stages stages;
    void (*stages_done)(void *context); /* or NULL */
    void *context;
};

STAILQ_HEAD(delivery_job_list, delivery_job);

/* Returns NULL if `jobs` is empty. */
struct delivery_job *delivery_job_list_pop(struct delivery_job_list *jobs);

/* Gets or creates `ref`'s job, with its body and script's message loaded. Returns NULL if the pack store is damaged. */
struct delivery_job *delivery_job_load(struct delivery_ref *ref);
/* Returns the bytes that delivery_job_load would add to those in flight. */
size_t delivery_job_get_load_size(const struct delivery_ref *ref);
/* Whether those bytes fit in the budget of a first attempt. */
bool delivery_job_can_load(const struct delivery_ref *ref);
/* Frees a waiting job's large buffers, unless its script is running. Invalidates spans of its delivery and result. */
void delivery_job_unload(struct delivery_job *job);
/* Releases `ref` and its job, if any. */
void delivery_job_release(struct delivery_ref *ref, bool is_settled);

/* As event_stages_run, for a loaded job and a `subscription` of the current model. `done` may be NULL. A job that
 * finishes its stages outside an attempt (without `subscription` or `done`) is unloaded. */
bool delivery_job_run_stages(struct delivery_job *job, struct worker_context *worker,
                             const struct subscription *subscription, void (*done)(void *context), void *context);
