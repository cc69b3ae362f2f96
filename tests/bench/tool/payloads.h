/* payloads.h: Gerrit-like events, which vary in text and size but are deterministic; or events from a file. Each
 * event's first members are its lane and its number. */
#pragma once

#include "common/lib/base/buffer.h"
#include "tests/bench/tool/options.h"

/* Precedes an event's number, wherever and however the event is delivered. */
#define PAYLOAD_MARK "\"sequence\":"

struct payloads;

struct payloads *payloads_new(const struct load_options *options);
void payloads_free(struct payloads *payloads);

/* `lane` identifies the publisher, whose events must stay in order. */
void payloads_add_event(const struct payloads *payloads, struct buffer *out, size_t number, size_t lane);
/* An Event Grid array of `count` events, from `first` on. */
void payloads_add_array(const struct payloads *payloads, struct buffer *out, size_t first, size_t count, size_t lane);
