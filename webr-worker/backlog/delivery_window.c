#include "webr-worker/backlog/delivery_window.h"

#include <unistd.h>

#include "common/core/daemon/crash_guard.h"
#include "common/core/dead_letter/dead_letter.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

void delivery_window_init(struct delivery_window *window, struct pack_store_budget *budget,
                          void (*finished)(void *context, uint64_t tag), void *context)
{
    pack_store_init(&window->store, budget, finished, context);
    lanes_init(&window->lanes, true);
}

void delivery_window_free(struct delivery_window *window)
{
    lanes_free(&window->lanes);
    fifo_free(&window->closed_packs);
}

static struct span wrap_unreadable(struct span message, const char *reason, struct buffer *storage)
{
    struct occurrence_id id;
    struct delivery delivery = dead_letter_make_unreadable(message, SPAN(""), reason, &id).delivery;
    delivery.failure = span_of(reason);
    pack_start(storage, 0);
    pack_add(storage, &delivery);
    return buffer_span(storage);
}

bool delivery_window_add(struct delivery_window *window, struct span message, uint64_t tag, int64_t now_ms)
{
    AUTO_BUFFER expanded = {}, storage = {};
    struct pack_reader reader;
    struct error error;
    while (!pack_open(&reader, pack_decompress(message, &expanded), &error))
        message = wrap_unreadable(message, error.text, &storage);
    bool is_marker = reader.count == 0 && reader.next.epoch != 0;
    struct held_pack *pack = is_marker ? nullptr : pack_store_add(&window->store, message, tag);
    if (pack || is_marker)
        pack_numbers_add(&window->numbers, tag, reader.next, reader.count);
    if (is_marker)
        window->store.finished(window->store.context, tag);
    if (pack) {
        struct delivery first;
        pack->received_ms = now_ms;
        pack->first = reader.next;
        pack->registry_version = reader.registry_version;
        pack->accepted_ms = pack_next(&reader, &first, nullptr) ? first.event.accepted_ms : 0;
        *fifo_push(&window->closed_packs) = pack;
    }
    return pack || is_marker;
}

static struct held_pack *take_next_pack(struct delivery_window *window)
{
    struct held_pack *pack = *fifo_at(&window->closed_packs, 0);
    fifo_pop(&window->closed_packs);
    return pack;
}

void delivery_window_clear(struct delivery_window *window, void (*discard)(struct delivery_ref *ref))
{
    pack_store_cancel_acks(&window->store);
    pack_numbers_clear(&window->numbers);
    lanes_clear(&window->lanes, discard);
    while (window->closed_packs.count > 0)
        pack_store_release(take_next_pack(window), false);
}

const struct held_pack *delivery_window_peek_pack(const struct delivery_window *window)
{
    struct held_pack **first = fifo_at(&window->closed_packs, 0);
    return first ? *first : nullptr;
}

/* Returns a digest, so that a lane's memory does not depend on the size of its key. */
static struct sha256 compute_lane_key(const struct event *event, const struct filter *order_by,
                                      struct filter_input *input, struct buffer *text)
{
    buffer_clear(text);
    filter_input_set(input, event->headers, event->body);
    if (!crash_guard_enter(event->id) || !filter_evaluate_key(order_by, input, text, nullptr))
        buffer_clear(text);
    crash_guard_leave();
    return crypto_sha256(buffer_span(text));
}

bool delivery_window_open_next_pack(struct delivery_window *window, const struct filter *order_by)
{
    /* Opening decompresses a pack, so while the store is full only one pack may be open. */
    if (window->store.count != window->closed_packs.count && pack_store_is_full(&window->store))
        return false;
    AUTO_BUFFER storage = {}, expanded = {}, text = {};
    const struct held_pack *next = delivery_window_peek_pack(window);
    struct span bytes, record;
    if (!pack_store_try_read(next, 0, next->size, &storage, &bytes))
        return false;
    struct held_pack *pack = take_next_pack(window);
    struct filter_input *input = order_by ? filter_input_create() : nullptr;
    bytes = pack_decompress(bytes, &expanded);
    if (expanded.size > 0)
        pack_store_replace(pack, bytes);
    struct pack_reader reader;
    (void)pack_open(&reader, bytes, nullptr);
    for (struct delivery delivery; pack_next(&reader, &delivery, &record); pack->reference_count++) {
        struct delivery_ref *ref = memory_new(sizeof *ref);
        *ref = (struct delivery_ref){.pack = pack,
                                     .offset = (uint32_t)(record.data - bytes.data),
                                     .size = (uint32_t)record.size,
                                     .index = (uint32_t)(delivery.number.value - pack->first.value)};
        struct sha256 key = order_by ? compute_lane_key(&delivery.event, order_by, input, &text) : (struct sha256){};
        lanes_add(&window->lanes, sha256_span(&key), ref);
    }
    if (input)
        filter_input_destroy(input);
    pack_store_release(pack, true);
    return true;
}

void delivery_window_collect_ids(const struct delivery_window *window, struct map *ids)
{
    AUTO_BUFFER storage = {}, expanded = {};
    const struct held_pack *pack;
    TAILQ_FOREACH (pack, &window->store.packs, entries) {
        struct span bytes;
        if (!pack_store_try_read(pack, 0, pack->size, &storage, &bytes)) {
            log_error("cannot read a spilled pack back; exiting, so that the broker redelivers it");
            _exit(1);
        }
        struct pack_reader reader;
        (void)pack_open(&reader, pack_decompress(bytes, &expanded), nullptr);
        for (struct delivery delivery; pack_next(&reader, &delivery, nullptr);) {
            struct occurrence_id id =
                delivery_get_webhook_id(delivery.event.id, delivery.route, delivery.replay_generation);
            map_put(ids, occurrence_id_span(&id), ids);
        }
    }
}
