/* Replaces ledger_contains at link time, to build a worker that never deduplicates. The fault run must detect that. */
#include "webr-worker/ledger/ledger.h"

bool ledger_contains_nothing(struct ledger *ledger, const struct record *delivery) __asm__("__wrap_ledger_contains");

bool ledger_contains_nothing(struct ledger *, const struct record *)
{
    return false;
}
