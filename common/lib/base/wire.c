#include "common/lib/base/wire.h"

enum { MAX_NUMBER_SIZE = 10 };

void wire_add_number(struct buffer *out, uint64_t number)
{
    buffer_reserve(out, MAX_NUMBER_SIZE);
    for (; number >= 0x80; number >>= 7)
        out->data[out->size++] = (char)(number | 0x80);
    out->data[out->size++] = (char)number;
}

void wire_add_bytes(struct buffer *out, struct span bytes)
{
    wire_add_number(out, bytes.size);
    buffer_add(out, bytes);
}

static void fail_reader(struct wire_reader *reader)
{
    *reader = (struct wire_reader){SPAN(""), true};
}

uint64_t wire_read_number(struct wire_reader *reader)
{
    uint64_t number = 0;
    for (size_t i = 0; i < reader->rest.size && i < MAX_NUMBER_SIZE; i++) {
        unsigned char byte = (unsigned char)reader->rest.data[i];
        number |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            reader->rest.data += i + 1;
            reader->rest.size -= i + 1;
            return number;
        }
    }
    fail_reader(reader);
    return 0;
}

struct span wire_read_bytes(struct wire_reader *reader)
{
    uint64_t size = wire_read_number(reader);
    if (size > reader->rest.size) {
        fail_reader(reader);
        size = 0;
    }
    struct span bytes = {reader->rest.data, size};
    reader->rest.data += size;
    reader->rest.size -= size;
    return bytes;
}

int64_t wire_read_time(struct wire_reader *reader)
{
    return (int64_t)(wire_read_number(reader) & ((UINT64_C(1) << 48) - 1));
}
