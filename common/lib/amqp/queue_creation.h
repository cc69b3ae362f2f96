/* queue_creation.h: A state machine that creates a quorum queue or a stream so that it survives a kill of the broker.
 * No I/O.
 *
 * RabbitMQ records a new quorum queue, and the coordinator that its first stream starts, in a file that it writes a
 * second later or at its next name lookup. If killed before that, it restarts with a queue that has lost confirmed
 * messages and never responds, or with streams that cannot be used or even deleted. Therefore:
 * - A trial queue is created after a quorum queue, which forces a name lookup. A trial stream is created one second
 * before a stream, so that a kill corrupts only the trial.
 * - A marker exists in the broker from before a queue's creation until the queue is safe. No client uses a marked
 * queue.
 * - Only the holder of a lock, which ends with its connection, creates a queue. An existing marker means that the
 * previous holder was interrupted and the queue may be corrupt, so the queue is recreated unless it is in use. */
#pragma once

enum creation_step {
    CREATION_CHECK_QUEUE,  /* CREATION_NO_QUEUE unless the queue exists */
    CREATION_CHECK_MARKER, /* CREATION_REFUSED if the queue is marked */
    CREATION_LOCK,
    CREATION_UNLOCK,
    CREATION_DECLARE_MARKER, /* a marker takes effect once it is bound */
    CREATION_BIND_MARKER,
    CREATION_DELETE_MARKER,
    CREATION_DECLARE,
    CREATION_DELETE,
    CREATION_DECLARE_TRIAL,
    CREATION_DELETE_TRIAL,
    CREATION_AWAIT_WRITE,    /* until the broker has written its file */
    CREATION_AWAIT_ELECTION, /* longer than a leader election */
    CREATION_RETRY,          /* restart after a delay */
    CREATION_DONE,
};

enum creation_result {
    CREATION_OK,
    CREATION_IN_USE, /* the declaration succeeded, and the queue has messages or consumers */
    CREATION_NO_QUEUE,
    CREATION_LOCK_TIMEOUT, /* locked for longer than any creation takes */
    CREATION_REFUSED,      /* a precondition failed */
    CREATION_FAILED,
};

/* Set `is_stream`, zero the other members, and call queue_creation_start. */
struct queue_creation {
    bool is_stream;
    const enum creation_step *plan, *step;
};

void queue_creation_start(struct queue_creation *creation);
/* Advances `step`. Returns false if `result` is a failure, rather than an expected result of a check. */
bool queue_creation_advance(struct queue_creation *creation, enum creation_result result);
