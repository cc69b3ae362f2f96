#include "webr-dispatch/routing/inbound_pack.h"

#include "common/lib/base/memory.h"
#include "webr-dispatch/routing/external_message.h"

static struct inbound_pack *open_pack(struct buffer bytes)
{
    struct inbound_pack *input = memory_new(sizeof *input);
    *input = (struct inbound_pack){.bytes = bytes, .reference_count = 1};
    struct pack_reader pack;
    struct error error;
    if (!pack_open(&pack, buffer_span(&input->bytes), &error)) {
        input->decode_error = memory_copy_text(error.text);
        return input;
    }
    input->registry_version = pack.registry_version;
    input->first = pack.next;
    input->deliveries = memory_resize(nullptr, pack.count * sizeof *input->deliveries);
    while (input->count < pack.count)
        pack_next(&pack, &input->deliveries[input->count++], nullptr);
    return input;
}

struct inbound_pack *inbound_pack_from_message(const struct message *message, const char *gerrit_exchange)
{
    struct buffer bytes = {};
    bool is_pack = message->exchange.size == 0 && span_equals(message->content_type, SPAN(PACK_CONTENT_TYPE));
    if (!is_pack)
        external_message_to_pack(&bytes, message, gerrit_exchange);
    else if (pack_decompress(message->body, &bytes).data != bytes.data)
        buffer_add(&bytes, message->body);
    return open_pack(bytes);
}

struct inbound_pack *inbound_pack_from_deliveries(const struct delivery *deliveries, size_t count)
{
    struct buffer bytes = {};
    pack_start(&bytes, 0);
    for (size_t i = 0; i < count; i++)
        pack_add(&bytes, &deliveries[i]);
    return open_pack(bytes);
}

struct inbound_pack *inbound_pack_retain(struct inbound_pack *input)
{
    input->reference_count++;
    return input;
}

void inbound_pack_release(struct inbound_pack *input)
{
    if (--input->reference_count > 0)
        return;
    if (input->released)
        input->released(input);
    buffer_free(&input->bytes);
    free(input->deliveries);
    free(input->decode_error);
    free(input);
}
