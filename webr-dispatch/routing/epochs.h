/* epochs.h: a hybrid logical clock for the epochs of delivery numbers. An epoch has milliseconds in its high bits and
 * random low bits, so epochs increase across restarts and clock steps, and differ between dispatchers. */
#pragma once

#include <stdint.h>

struct epochs;

/* The state is stored in the file `epoch` in `directory`. */
struct epochs *epochs_create(const char *directory);
void epochs_destroy(struct epochs *epochs);

/* Returns an epoch above all generated or observed, and below 2^63. Syncs the file at most about once a second. */
uint64_t epochs_generate(struct epochs *epochs, int64_t wall_ms);
void epochs_observe(struct epochs *epochs, uint64_t epoch);
