#include "webr-dispatch/status/account.h"

#include <sys/param.h>

#include "common/core/delivery/pull_queue.h"
#include "common/core/delivery/queue_role.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

enum { MAX_SAMPLES = 64 };
enum { FLAG_OWN = 1, FLAG_SIDE_QUEUE = 2 };
/* The time allowed for outcomes that a previous owner of the queue has not yet journaled. */
enum { RECOVERY_DELAY_MS = 1500 };

struct acceptance_sample {
    uint64_t number;     /* the sample covers the numbers from here up to the next sample */
    int64_t accepted_ms; /* of `number` */
};

struct epoch_account *account_create(uint64_t epoch, int64_t steady_ms)
{
    return MEMORY_COPY((struct epoch_account){epoch, .progress_ms = steady_ms, .peer_activity_ms = steady_ms});
}

void account_destroy(void *value)
{
    struct epoch_account *account = value;
    struct ranges *sets[] = {&account->known,    &account->open,         &account->settled_early,
                             &account->missing,  &account->acknowledged, &account->unrecoverable,
                             &account->unlocked, &account->suspected};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        ranges_free(sets[i]);
    fifo_free(&account->time_samples);
    free(account->side_queue);
    free(account);
}

bool account_is_in_queue(const struct epoch_account *account, struct span side_queue)
{
    return account->side_queue ? span_equals(span_of(account->side_queue), side_queue) : side_queue.size == 0;
}

bool account_is_pulled(const struct epoch_account *account)
{
    return account->side_queue && span_starts_with(span_of(account->side_queue), SPAN(PULL_QUEUE_PREFIX));
}

bool account_is_numbered_here(const struct epoch_account *account)
{
    struct span queue = span_of(account->side_queue);
    return account->is_own && account->epoch != 0 &&
           (!account->side_queue || queue_role_remove_suffix(&queue).role == QUEUE_ROLE_REPLAY);
}

static const struct acceptance_sample *get_sample(const struct epoch_account *account, size_t index)
{
    return fifo_at(&account->time_samples, index);
}

static void halve_samples(struct epoch_account *account)
{
    for (size_t pairs = account->time_samples.count / 2; pairs > 0; pairs--) {
        struct acceptance_sample kept = *get_sample(account, 0);
        fifo_pop(&account->time_samples);
        fifo_pop(&account->time_samples);
        *fifo_push(&account->time_samples) = kept;
    }
}

static void add_sample(struct epoch_account *account, uint64_t number, int64_t accepted_ms)
{
    const struct acceptance_sample *last = get_sample(account, account->time_samples.count - 1);
    if (last && (number <= last->number || llabs(accepted_ms - last->accepted_ms) < SECOND_MS))
        return;
    if (account->time_samples.count == MAX_SAMPLES)
        halve_samples(account);
    *fifo_push(&account->time_samples) = (struct acceptance_sample){number, accepted_ms};
}

/* Frees `unknown`. */
static void open_unknown(struct epoch_account *account, struct ranges *unknown, int64_t steady_ms)
{
    ranges_remove_all(unknown, &account->settled_early);
    ranges_remove_all(&account->settled_early, &account->known);
    if (account->open_count == 0)
        account->progress_ms = steady_ms;
    ranges_add_all(&account->open, unknown);
    account->open_count += ranges_count_numbers(unknown);
    ranges_free(unknown);
}

void account_open(struct epoch_account *account, struct range numbers, struct time_span accepted, int64_t steady_ms)
{
    uint64_t last_number = ranges_get_last(&account->known);
    if (numbers.through <= last_number)
        return;
    if (account->open_count == 0)
        fifo_free(&account->time_samples);
    if (last_number > 0 && numbers.after != last_number)
        add_sample(account, last_number + 1, account->last_accepted_ms);
    add_sample(account, numbers.after + 1, accepted.first_ms);
    account->last_accepted_ms = accepted.last_ms;
    numbers.after = last_number > 0 ? last_number : numbers.after;
    struct ranges unknown = {};
    ranges_add(&unknown, numbers);
    ranges_add(&account->known, numbers);
    open_unknown(account, &unknown, steady_ms);
}

void account_open_number(struct epoch_account *account, uint64_t number, int64_t accepted_ms, int64_t steady_ms)
{
    if (ranges_contain(&account->known, number))
        return;
    if (account->open_count == 0) {
        fifo_free(&account->time_samples);
        account->progress_ms = steady_ms;
    }
    add_sample(account, number, accepted_ms);
    account->last_accepted_ms = accepted_ms;
    ranges_add(&account->known, range_of_number(number));
    if (ranges_contain(&account->settled_early, number)) {
        ranges_remove(&account->settled_early, range_of_number(number));
    } else {
        ranges_add(&account->open, range_of_number(number));
        account->open_count++;
    }
}

void account_adopt(struct epoch_account *account, uint64_t last_number, const struct ranges *open, int64_t accepted_ms,
                   int64_t steady_ms)
{
    struct ranges unknown = {};
    ranges_add_all(&unknown, open);
    ranges_remove_all(&unknown, &account->known);
    if (unknown.count > 0 && account->open_count == 0) {
        fifo_free(&account->time_samples);
        add_sample(account, 1, accepted_ms);
        account->last_accepted_ms = MAX(account->last_accepted_ms, accepted_ms);
    }
    ranges_add(&account->known, (struct range){0, last_number});
    open_unknown(account, &unknown, steady_ms);
}

void account_close(struct epoch_account *account, struct range numbers, int64_t steady_ms)
{
    uint64_t open_count = ranges_count_within(&account->open, numbers);
    if (open_count < numbers.through - numbers.after) {
        ranges_add(&account->settled_early, numbers);
        ranges_remove_all(&account->settled_early, &account->known);
    }
    if (open_count == 0)
        return;
    if (numbers.after <= account->open.items[0].after)
        account->progress_ms = steady_ms;
    account->open_count -= open_count;
    ranges_remove(&account->open, numbers);
    ranges_remove(&account->missing, numbers);
    ranges_remove(&account->unrecoverable, numbers);
    while (account->open_count > 0 && account->time_samples.count > 1 &&
           get_sample(account, 1)->number <= account->open.items[0].after + 1)
        fifo_pop(&account->time_samples);
}

void account_close_all(struct epoch_account *account, const struct ranges *numbers, int64_t steady_ms)
{
    for (size_t i = 0; i < numbers->count; i++)
        account_close(account, numbers->items[i], steady_ms);
}

void account_find_missing(struct epoch_account *account, uint64_t last_number, const struct ranges *held,
                          int64_t steady_ms)
{
    if (account->missing.count == 0)
        account->recovery_due_ms = steady_ms + RECOVERY_DELAY_MS;
    for (const struct range *open = account->open.items; open && open < account->open.items + account->open.count;
         open++)
        ranges_add(&account->missing, (struct range){open->after, MIN(open->through, last_number)});
    ranges_remove_all(&account->missing, held);
    ranges_remove_all(&account->unrecoverable, held);
}

struct time_span account_get_time_span(const struct epoch_account *account, const struct ranges *numbers)
{
    struct time_span span = {account->last_accepted_ms, account->last_accepted_ms};
    const struct acceptance_sample *sample;
    for (size_t i = 0; (sample = get_sample(account, i)); i++) {
        if (i == 0 || sample->number <= numbers->items[0].after + 1) {
            span.first_ms = sample->accepted_ms;
        } else if (sample->number > ranges_get_last(numbers)) {
            span.last_ms = sample->accepted_ms;
            break;
        }
    }
    return span;
}

void account_save(struct buffer *out, const struct epoch_account *account)
{
    wire_add_number(out, account->epoch);
    wire_add_number(out, (account->is_own ? FLAG_OWN : 0) | (account->side_queue ? FLAG_SIDE_QUEUE : 0));
    if (account->side_queue)
        wire_add_bytes(out, span_of(account->side_queue));
    ranges_write_field(&account->known, out);
    ranges_write_field(&account->open, out);
    ranges_write_field(&account->settled_early, out);
    wire_add_number(out, (uint64_t)account->last_accepted_ms);
    size_t sample_count = account->open_count > 0 ? account->time_samples.count : 0;
    wire_add_number(out, sample_count);
    for (size_t i = 0; i < sample_count; i++) {
        wire_add_number(out, get_sample(account, i)->number);
        wire_add_number(out, (uint64_t)get_sample(account, i)->accepted_ms);
    }
}

struct epoch_account *account_restore(struct wire_reader *reader, int64_t steady_ms)
{
    struct epoch_account *account = account_create(wire_read_number(reader), steady_ms);
    uint64_t flags = wire_read_number(reader);
    account->is_own = flags & FLAG_OWN;
    account->side_queue = flags & FLAG_SIDE_QUEUE ? span_copy(wire_read_bytes(reader)) : nullptr;
    ranges_decode(&account->known, wire_read_bytes(reader));
    ranges_decode(&account->open, wire_read_bytes(reader));
    ranges_decode(&account->settled_early, wire_read_bytes(reader));
    account->open_count = ranges_count_numbers(&account->open);
    account->saved_number = account->announced_number = ranges_get_last(&account->known);
    account->last_accepted_ms = wire_read_time(reader);
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        uint64_t number = wire_read_number(reader);
        add_sample(account, number, wire_read_time(reader));
    }
    return account;
}
