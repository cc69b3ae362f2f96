/* Everything binary that comes from the broker: packs, journal batches, SYNC messages and AMQP frames. */
#include "tests/fuzz/fuzz.h"

#include "common/core/delivery/sync_message.h"
#include "common/core/journal/record.h"
#include "common/lib/amqp/frame.h"
#include "common/lib/base/headers.h"

static void read_pack(struct span input)
{
    struct pack_reader reader;
    if (!pack_open(&reader, input, nullptr))
        return;
    AUTO_BUFFER copy = {};
    pack_start(&copy, reader.registry_version);
    size_t count = 0;
    struct span record;
    for (struct delivery delivery; pack_next(&reader, &delivery, &record); count++) {
        assert_invariant(pack_read_record(record, &delivery));
        headers_get(delivery.event.headers, SPAN("name"));
        pack_add(&copy, &delivery);
    }
    assert_invariant(count == reader.count && pack_open(&reader, buffer_span(&copy), nullptr) && count == reader.count);
}

static void read_frames(struct span input)
{
    amqp_pool_t pool;
    init_amqp_pool(&pool, 4096);
    AUTO_BUFFER headers = {};
    for (struct frame frame; frame_read(&input, &frame) == FRAME_COMPLETE;) {
        if (frame.type == AMQP_FRAME_METHOD)
            frame_read_method(frame.payload, &pool, &(amqp_method_t){});
        else if (frame_read_body_size(frame.payload, &(uint64_t){}))
            frame_read_properties(frame.payload, &pool, &(struct message){}, &headers);
    }
    empty_amqp_pool(&pool);
}

static void run_fuzz_target(struct span input)
{
    struct buffer storage = {};
    read_pack(pack_decompress(input, &storage));
    buffer_free(&storage);
    read_frames(input);
    struct record_reader batch;
    for (bool has_more = record_open_batch(&batch, input); has_more;)
        has_more = record_next(&batch, &(struct record){});
    sync_request_decode(input, &(struct sync_request){});
    sync_response_decode(input, &(struct sync_response){});
}
