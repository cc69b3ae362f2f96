/* The layout is that of https://www.sqlite.org/fileformat2.html, sections 1.6 and 2.1. */
#include "common/lib/sqlite/salvage.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/wire.h"

enum {
    PAGE_BYTES = 4096,
    TABLE_LEAF_TYPE = 13,
    LEAF_HEADER_SIZE = 8,
    PAGE_NUMBER_SIZE = 4,
    MAX_LOCAL_SIZE = PAGE_BYTES - 35,
    MIN_LOCAL_SIZE = (PAGE_BYTES - 12) * 32 / 255 - 23,
    FIRST_BLOB_TYPE = 12,
};

struct salvage_reader {
    int descriptor;
    uint64_t file_size;
    struct buffer payload;
};

static struct span read_bytes(struct wire_reader *reader, size_t size)
{
    struct span bytes = span_head(reader->rest, size);
    reader->has_failed |= bytes.size < size;
    reader->rest = span_after(reader->rest, bytes.size);
    return bytes;
}

static uint64_t read_big_endian(struct wire_reader *reader, size_t size, bool is_signed)
{
    struct span bytes = read_bytes(reader, size);
    uint64_t value = is_signed && bytes.size > 0 && (bytes.data[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (unsigned char)bytes.data[i];
    return value;
}

static uint64_t read_varint(struct wire_reader *reader)
{
    uint64_t value = 0;
    for (int i = 0; i < 8; i++) {
        uint64_t byte = read_big_endian(reader, 1, false);
        value = value << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return value;
    }
    return value << 8 | read_big_endian(reader, 1, false);
}

static bool read_page(const struct salvage_reader *salvage, uint64_t page_number, char *page)
{
    return page_number > 0 &&
           pread(salvage->descriptor, page, PAGE_BYTES, (off_t)(page_number - 1) * PAGE_BYTES) == PAGE_BYTES;
}

static bool read_payload(struct salvage_reader *salvage, struct wire_reader *cell, uint64_t size)
{
    if (size > salvage->file_size)
        return false;
    size_t local_size = size;
    if (size > MAX_LOCAL_SIZE) {
        local_size = MIN_LOCAL_SIZE + (size - MIN_LOCAL_SIZE) % (PAGE_BYTES - PAGE_NUMBER_SIZE);
        local_size = local_size > MAX_LOCAL_SIZE ? MIN_LOCAL_SIZE : local_size;
    }
    buffer_set(&salvage->payload, read_bytes(cell, local_size));
    uint64_t next_page = local_size < size ? read_big_endian(cell, PAGE_NUMBER_SIZE, false) : 0;
    char page[PAGE_BYTES];
    while (!cell->has_failed && salvage->payload.size < size && read_page(salvage, next_page, page)) {
        struct wire_reader overflow = {{page, sizeof page}, false};
        next_page = read_big_endian(&overflow, PAGE_NUMBER_SIZE, false);
        buffer_add(&salvage->payload, span_head(overflow.rest, size - salvage->payload.size));
    }
    return !cell->has_failed && salvage->payload.size == size;
}

static bool decode_record(struct span payload, struct salvaged_row *row)
{
    static const size_t integer_sizes[] = {0, 1, 2, 3, 4, 6, 8};
    struct wire_reader body = {payload, false};
    uint64_t header_size = read_varint(&(struct wire_reader){payload, false});
    struct wire_reader header = {read_bytes(&body, header_size), false};
    read_varint(&header);
    for (size_t i = 0; i < SALVAGE_MAX_COLUMNS && header.rest.size > 0; i++) {
        uint64_t type = read_varint(&header);
        if (type >= FIRST_BLOB_TYPE) {
            row->types[i] = type % 2 ? 't' : 'b';
            row->bytes[i] = read_bytes(&body, (type - FIRST_BLOB_TYPE) / 2);
        } else if (type == 8 || type == 9) { /* the constants 0 and 1 */
            row->types[i] = 'i';
            row->integers[i] = type == 9;
        } else if (type <= 6) {
            row->types[i] = type == 0 ? 'n' : 'i';
            row->integers[i] = (int64_t)read_big_endian(&body, integer_sizes[type], true);
        } else {
            return false;
        }
    }
    return !header.has_failed && !body.has_failed && header.rest.size == 0 && body.rest.size == 0;
}

/* Any failure other than a lock means that the log is unreadable, and then only the main file can be salvaged. */
static bool checkpoint_log(const char *path, struct error *error)
{
    sqlite3 *handle;
    sqlite3_open_v2(path, &handle, SQLITE_OPEN_READWRITE, nullptr);
    sqlite3_busy_timeout(handle, 2000);
    sqlite3_exec(handle, "PRAGMA user_version", nullptr, nullptr, nullptr);
    int status = sqlite3_wal_checkpoint_v2(handle, nullptr, SQLITE_CHECKPOINT_FULL, nullptr, nullptr);
    sqlite3_close(handle);
    return status == SQLITE_OK || status == SQLITE_CORRUPT || status == SQLITE_NOTADB ||
           error_set(error, "cannot checkpoint %s: %s", path, sqlite3_errstr(status));
}

bool salvage_read_rows(const char *path, void (*visit)(void *context, const struct salvaged_row *row), void *context,
                       struct error *error)
{
    struct stat status;
    if (!checkpoint_log(path, error))
        return false;
    int descriptor = stat(path, &status) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return error_set(error, "cannot read %s: %m", path);
    struct salvage_reader salvage = {descriptor, (uint64_t)status.st_size, {}};
    char page[PAGE_BYTES];
    for (uint64_t page_number = 2; page_number <= salvage.file_size / PAGE_BYTES; page_number++) {
        if (!read_page(&salvage, page_number, page) || page[0] != TABLE_LEAF_TYPE)
            continue;
        struct span bytes = {page, sizeof page};
        uint64_t cell_count = read_big_endian(&(struct wire_reader){span_after(bytes, 3), false}, 2, false);
        struct wire_reader offsets = {span_after(bytes, LEAF_HEADER_SIZE), false};
        for (; cell_count > 0 && !offsets.has_failed; cell_count--) {
            struct wire_reader cell = {span_after(bytes, read_big_endian(&offsets, 2, false)), false};
            uint64_t payload_size = read_varint(&cell);
            struct salvaged_row row = {.rowid = (int64_t)read_varint(&cell)};
            if (read_payload(&salvage, &cell, payload_size) && decode_record(buffer_span(&salvage.payload), &row))
                visit(context, &row);
        }
    }
    buffer_free(&salvage.payload);
    close(descriptor);
    return true;
}
