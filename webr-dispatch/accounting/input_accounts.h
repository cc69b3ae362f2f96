/* input_accounts.h: detects events that gerouter put in a dispatch queue and that no dispatcher received. No copy of
 * those events remains, so they are reported as an incident. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/journal/journal_barrier.h"
#include "webr-dispatch/routing/inbound_pack.h"

struct input_accounts;

struct input_accounts *input_accounts_create(struct daemon *daemon, struct journal_barrier *barrier);
void input_accounts_destroy(struct input_accounts *accounts);

/* Call when `received`, and every input before it in that broker's queue, is fully routed. */
void input_accounts_receive(struct input_accounts *accounts, const struct inbound_pack *received);
/* Call when all deliveries of `released` are queued. */
void input_accounts_close(struct input_accounts *accounts, const struct inbound_pack *released);
/* Tells the other dispatchers which numbers were closed since the last call. */
void input_accounts_announce(struct input_accounts *accounts);

/* For the records whose destination is TOPOLOGY_DISPATCH. */
void input_accounts_apply_record(struct input_accounts *accounts, const struct record *record);
/* Call when the journal has been read to its end: from then on, an unknown epoch is a new epoch. */
void input_accounts_mark_current(struct input_accounts *accounts);
/* Call when part of the journal expired unread, since other dispatchers may have received any event. */
void input_accounts_clear(struct input_accounts *accounts);
/* Call about once a second. Returns false once no number is open. */
bool input_accounts_check(struct input_accounts *accounts);

void input_accounts_save(struct buffer *out, const struct input_accounts *accounts);
void input_accounts_restore(struct wire_reader *reader, struct input_accounts *accounts);
