#include "common/core/journal/audit.h"

void audit_add_entry(struct buffer *out, const struct audit_entry *entry)
{
    wire_add_number(out, entry->epoch);
    wire_add_number(out, entry->last_number);
    ranges_write_field(&entry->numbers, out);
    ranges_write_field(&entry->acknowledged, out);
}

bool audit_read_entry(struct wire_reader *reader, struct audit_entry *entry)
{
    ranges_free(&entry->numbers);
    ranges_free(&entry->acknowledged);
    entry->epoch = wire_read_number(reader);
    entry->last_number = wire_read_number(reader);
    struct span numbers = wire_read_bytes(reader), acknowledged = wire_read_bytes(reader);
    if (reader->has_failed)
        return false;
    ranges_decode(&entry->numbers, numbers);
    ranges_decode(&entry->acknowledged, acknowledged);
    return true;
}
