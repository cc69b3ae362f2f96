#include "webr-dispatch/routing/epochs.h"

#include <sys/param.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"
#include "common/lib/log/log.h"

enum { RANDOM_BITS = 20, RESERVATION_MS = 1000, MAX_FILE_SIZE = 64 };

/* The year 2214. Clamping the wall clock to this value keeps all later epochs below 2^63. */
constexpr int64_t MAX_TIME_MS = (INT64_C(7) << 40);

struct epochs {
    char *path;
    int64_t last_ms;
    int64_t reserved_ms; /* persisted before any epoch up to this time is used */
};

static bool read_reservation(struct epochs *epochs, struct error *error)
{
    AUTO_BUFFER bytes = {};
    bool is_read = file_read(epochs->path, MAX_FILE_SIZE, &bytes, error);
    if (!is_read && error->code == ERROR_NOT_FOUND)
        return true;
    struct wire_reader reader = {buffer_span(&bytes), false};
    uint64_t reserved_ms = wire_read_number(&reader);
    uint64_t checksum = checksum_compute(span_head(buffer_span(&bytes), bytes.size - reader.rest.size));
    bool is_valid = wire_read_number(&reader) == checksum && !reader.has_failed;
    if (is_valid)
        epochs->last_ms = epochs->reserved_ms = (int64_t)reserved_ms;
    return is_read && (is_valid || error_set(error, "%s has a wrong checksum", epochs->path));
}

static void write_reservation(struct epochs *epochs)
{
    epochs->reserved_ms = epochs->last_ms + RESERVATION_MS;
    AUTO_BUFFER bytes = {};
    wire_add_number(&bytes, (uint64_t)epochs->reserved_ms);
    wire_add_number(&bytes, checksum_compute(buffer_span(&bytes)));
    struct error error;
    if (!file_replace(epochs->path, buffer_span(&bytes), &error))
        log_warning("%s; after a restart, the order of dead letters depends on the wall clock", error.text);
}

struct epochs *epochs_create(const char *directory)
{
    struct epochs *epochs = memory_new(sizeof *epochs);
    epochs->path = memory_format("%s/epoch", directory);
    struct error error;
    if (!read_reservation(epochs, &error))
        log_warning("%s; the next epoch is taken from the wall clock", error.text);
    return epochs;
}

void epochs_destroy(struct epochs *epochs)
{
    free(epochs->path);
    free(epochs);
}

static void advance_time(struct epochs *epochs, int64_t time_ms)
{
    time_ms = MIN(time_ms, MAX_TIME_MS);
    epochs->last_ms = MAX(epochs->last_ms, time_ms);
}

uint64_t epochs_generate(struct epochs *epochs, int64_t wall_ms)
{
    epochs->last_ms++;
    advance_time(epochs, wall_ms);
    if (epochs->last_ms > epochs->reserved_ms)
        write_reservation(epochs);
    return (uint64_t)epochs->last_ms << RANDOM_BITS | crypto_get_random_number() >> (64 - RANDOM_BITS);
}

void epochs_observe(struct epochs *epochs, uint64_t epoch)
{
    advance_time(epochs, (int64_t)(epoch >> RANDOM_BITS));
}
