/* ingest_listener.h: the ingest listener, which routes each request to its handler. */
#pragma once

#include "gerouter/source/sources.h"

struct ingest_listener;

/* `sources` must have the listener's outbox, and be destroyed immediately after the listener. */
[[nodiscard]] struct ingest_listener *ingest_listener_create(struct daemon *daemon, const struct sources *sources,
                                                             struct error *error);
/* Accepts NULL. */
void ingest_listener_destroy(struct ingest_listener *listener);

void ingest_listener_apply_model(struct ingest_listener *listener);
/* Stops accepting requests. */
void ingest_listener_drain(struct ingest_listener *listener);
/* Whether every request has had its response since ingest_listener_drain. */
bool ingest_listener_is_drained(const struct ingest_listener *listener);
/* Reports the refusals that so far are only counted. */
void ingest_listener_flush_journal(struct ingest_listener *listener);
