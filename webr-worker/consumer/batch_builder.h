/* batch_builder.h: Takes the jobs of a destination's next batch from its backlog. Skips duplicates and deliveries that
 * fail a deferred filter, and moves those that belong in a hold queue. */
#pragma once

#include "webr-worker/consumer/destination_config.h"
#include "webr-worker/consumer/side_queues.h"
#include "webr-worker/delivery/outcome_recorder.h"

enum batch_builder_result {
    BUILD_EMPTY,         /* until a pack arrives, a lane is released or the model changes */
    BUILD_AGAIN,         /* made progress without producing a job; call again */
    BUILD_NEEDS_FILTERS, /* the next job has unevaluated deferred filters, and is still in its lane */
    BUILD_OVER_BUDGET,   /* until other bodies in flight are freed */
    BUILD_READY,
};

/* On BUILD_READY, `recorder` has marked `jobs` as in progress, and `*lane` is taken. */
enum batch_builder_result batch_builder_take_next(struct queue_consumer *consumer,
                                                  const struct side_queues *side_queues,
                                                  const struct destination_config *config,
                                                  struct outcome_recorder *recorder, struct delivery_job_list *jobs,
                                                  struct lane **lane);
