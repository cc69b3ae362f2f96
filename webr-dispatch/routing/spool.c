#include "webr-dispatch/routing/spool.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

/* A file is named KEY-EPOCH-VALUE-COUNT, in fixed-width hexadecimal, where KEY is a digest of the destination. It
 * contains a checksum of the remaining bytes, the format version, the destination and the pack. */
enum { FORMAT_VERSION = 1, KEY_SIZE = 32, FIELD_SIZE = 17, NAME_SIZE = KEY_SIZE + 3 * FIELD_SIZE };
enum { BLOCK_SIZE = 4096, MAX_FILE_SIZE = 1 << 30 };

struct spool_key {
    char text[KEY_SIZE + 1];
};

struct spool_entry {
    struct pack_range range;
    uint64_t bytes;
};

struct spool_entry_list {
    char *destination;
    FIFO(struct spool_entry) entries; /* never empty */
    uint64_t delivery_count, bytes;
};

struct spool_append_request {
    uv_work_t work;
    struct spool *spool; /* NULL once the spool is closed */
    char *directory, *path, *destination;
    struct pack_range range;
    struct buffer contents;
    bool is_written;
    struct error error;
    spool_callback *done;
    void *context;
    LIST_ENTRY(spool_append_request) siblings;
};

struct spool {
    uv_loop_t *loop;
    struct spool_options options;
    struct map lists; /* by destination */
    struct spool_usage total;
    LIST_HEAD(, spool_append_request) appends;
};

static struct spool_key compute_key(struct span destination)
{
    struct sha256 digest = crypto_sha256(destination);
    struct spool_key key = {""};
    crypto_write_hex(key.text, span_head(sha256_span(&digest), KEY_SIZE / 2));
    return key;
}

static char *format_path(const struct spool *spool, struct spool_key key, struct pack_range range)
{
    return memory_format("%s/%s-%016" PRIx64 "-%016" PRIx64 "-%016" PRIx64, spool->options.directory, key.text,
                         range.first.epoch, range.first.value, range.count);
}

/* Ignores what follows the first NAME_SIZE characters. */
static bool parse_name(const char *name, struct spool_key *key, struct pack_range *range)
{
    static const char digits[] = "0123456789abcdef";
    if (strspn(name, digits) != KEY_SIZE)
        return false;
    *key = (struct spool_key){""};
    memcpy(key->text, name, KEY_SIZE);
    uint64_t *fields[] = {&range->first.epoch, &range->first.value, &range->count};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *field = name + KEY_SIZE + i * FIELD_SIZE;
        if (field[0] != '-' || strspn(field + 1, digits) != FIELD_SIZE - 1)
            return false;
        *fields[i] = strtoull(field + 1, nullptr, 16);
    }
    return true;
}

static void remove_file(const char *path)
{
    if (unlink(path) != 0 && errno != ENOENT)
        log_warning("cannot delete %s: %m; the next start reads it again", path);
}

static void add_entry(struct spool *spool, struct span destination, struct pack_range range, uint64_t file_size)
{
    struct spool_entry_list *list = map_get(&spool->lists, destination);
    if (!list) {
        list = memory_new(sizeof *list);
        *list = (struct spool_entry_list){.destination = span_copy(destination)};
        map_put(&spool->lists, destination, list);
    }
    uint64_t bytes = (file_size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
    *fifo_push(&list->entries) = (struct spool_entry){range, bytes};
    list->delivery_count += range.count;
    list->bytes += bytes;
    spool->total.pack_count++;
    spool->total.delivery_count += range.count;
    spool->total.bytes += bytes;
}

static void free_list(void *value)
{
    struct spool_entry_list *list = value;
    fifo_free(&list->entries);
    free(list->destination);
    free(list);
}

static void remove_first_entry(struct spool *spool, struct span destination)
{
    struct spool_entry_list *list = map_get(&spool->lists, destination);
    const struct spool_entry *entry = fifo_at(&list->entries, 0);
    AUTO_FREE char *path = format_path(spool, compute_key(destination), entry->range);
    remove_file(path);
    list->delivery_count -= entry->range.count;
    list->bytes -= entry->bytes;
    spool->total.pack_count--;
    spool->total.delivery_count -= entry->range.count;
    spool->total.bytes -= entry->bytes;
    fifo_pop(&list->entries);
    if (list->entries.count == 0)
        free_list(map_remove(&spool->lists, destination));
}

static enum spool_status report_damage(const struct spool *spool, const char *path, const char *cause)
{
    AUTO_FREE char *detail = memory_format("the spooled pack %s %s, and is skipped", path, cause);
    spool->options.damaged(spool->options.context, detail);
    return SPOOL_DAMAGED;
}

/* `destination` and `pack` borrow from `contents`. */
static enum spool_status read_file(const struct spool *spool, const char *path, struct buffer *contents,
                                   struct span *destination, struct span *pack, struct error *error)
{
    if (!file_read(path, MAX_FILE_SIZE, contents, error))
        return access(path, F_OK) != 0 && errno == ENOENT ? report_damage(spool, path, "is missing") : SPOOL_FAILED;
    uint64_t checksum;
    if (contents->size < sizeof checksum)
        return report_damage(spool, path, "is truncated");
    memcpy(&checksum, contents->data, sizeof checksum);
    struct wire_reader reader = {span_after(buffer_span(contents), sizeof checksum), false};
    if (le64toh(checksum) != checksum_compute(reader.rest))
        return report_damage(spool, path, "has a wrong checksum");
    uint64_t version = wire_read_number(&reader);
    if (version != FORMAT_VERSION) {
        error_set(error, "%s has spool format version %ju, and this release reads up to %d: use a later release", path,
                  (uintmax_t)version, FORMAT_VERSION);
        return SPOOL_FAILED;
    }
    *destination = wire_read_bytes(&reader);
    *pack = reader.rest;
    return SPOOL_OK;
}

/* File names are sorted, so only the first intact file with each key is read, to get its destination. */
struct spool_scan {
    struct spool_key key;
    struct buffer contents;
    struct span destination;
};

static bool load_entry(struct spool *spool, struct spool_scan *scan, const char *name, struct error *error)
{
    struct spool_key key;
    struct pack_range range;
    if (!parse_name(name, &key, &range))
        return true;
    AUTO_FREE char *path = memory_format("%s/%s", spool->options.directory, name);
    enum spool_status status = SPOOL_OK;
    struct stat file_status;
    if (name[NAME_SIZE] != '\0') {
        status = SPOOL_DAMAGED; /* the temporary file of an append that was never reported as done */
    } else if (stat(path, &file_status) != 0) {
        error_set(error, "cannot read %s: %m", path);
        status = SPOOL_FAILED;
    } else if (strcmp(key.text, scan->key.text) != 0) {
        buffer_clear(&scan->contents);
        status = read_file(spool, path, &scan->contents, &scan->destination, &(struct span){}, error);
        scan->key = status == SPOOL_OK ? key : (struct spool_key){""};
    }
    if (status == SPOOL_OK)
        add_entry(spool, scan->destination, range, (uint64_t)file_status.st_size);
    else if (status == SPOOL_DAMAGED)
        remove_file(path);
    return status != SPOOL_FAILED;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

struct spool *spool_open(uv_loop_t *loop, const struct spool_options *options, struct error *error)
{
    struct spool *spool = memory_new(sizeof *spool);
    *spool = (struct spool){.loop = loop, .options = *options};
    spool->options.directory = memory_copy_text(options->directory);
    (void)file_create_directory(options->directory, nullptr); /* each append retries this, and reports any failure */
    AUTO_FREE struct dirent **files = nullptr;
    int file_count = scandir(options->directory, &files, nullptr, compare_names);
    bool is_loaded = file_count >= 0 || errno == ENOENT || errno == ENOTDIR ||
                     error_set(error, "cannot list %s: %m", options->directory);
    struct spool_scan scan = {};
    for (int i = 0; i < file_count; i++) {
        is_loaded = is_loaded && load_entry(spool, &scan, files[i]->d_name, error);
        free(files[i]);
    }
    buffer_free(&scan.contents);
    if (is_loaded)
        return spool;
    spool_close(spool);
    return nullptr;
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    struct spool_append_request *append;
    LIST_FOREACH (append, &spool->appends, siblings)
        append->spool = nullptr;
    map_free(&spool->lists, free_list);
    free((char *)spool->options.directory);
    free(spool);
}

const char *spool_get_next_destination(const struct spool *spool, struct map_cursor *cursor)
{
    const struct spool_entry_list *list = map_next(&spool->lists, cursor);
    return list ? list->destination : nullptr;
}

struct spool_usage spool_get_usage(const struct spool *spool, struct span destination)
{
    const struct spool_entry_list *list = spool->lists.count > 0 ? map_get(&spool->lists, destination) : nullptr;
    if (!list)
        return (struct spool_usage){};
    const struct spool_entry *first = fifo_at(&list->entries, 0),
                             *last = fifo_at(&list->entries, list->entries.count - 1);
    return (struct spool_usage){.pack_count = list->entries.count,
                                .delivery_count = list->delivery_count,
                                .bytes = list->bytes,
                                .first = first->range,
                                .first_bytes = first->bytes,
                                .last_epoch = last->range.first.epoch};
}

struct spool_usage spool_get_total_usage(const struct spool *spool)
{
    return spool->total;
}

bool spool_has_capacity(const struct spool *spool, struct span destination)
{
    return spool->total.bytes < spool->options.max_bytes &&
           spool_get_usage(spool, destination).bytes < spool->options.max_destination_bytes;
}

static void write_file(uv_work_t *work)
{
    struct spool_append_request *append = work->data;
    uint64_t checksum = htole64(checksum_compute(span_after(buffer_span(&append->contents), sizeof checksum)));
    memcpy(append->contents.data, &checksum, sizeof checksum);
    append->is_written = file_create_directory(append->directory, &append->error) &&
                         file_replace(append->path, buffer_span(&append->contents), &append->error);
    if (!append->is_written)
        unlink(append->path); /* the file exists if only the directory's sync failed */
}

static void on_file_written(uv_work_t *work, int)
{
    struct spool_append_request *append = work->data;
    if (append->spool) {
        LIST_REMOVE(append, siblings);
        if (append->is_written)
            add_entry(append->spool, span_of(append->destination), append->range, append->contents.size);
        append->done(append->context, append->is_written ? nullptr : append->error.text);
    }
    buffer_free(&append->contents);
    free(append->directory);
    free(append->path);
    free(append->destination);
    free(append);
}

void spool_append(struct spool *spool, struct span destination, struct pack_range range, struct span pack,
                  spool_callback *done, void *context)
{
    struct spool_append_request *append = memory_new(sizeof *append);
    *append = (struct spool_append_request){.work.data = append,
                                            .spool = spool,
                                            .directory = memory_copy_text(spool->options.directory),
                                            .path = format_path(spool, compute_key(destination), range),
                                            .destination = span_copy(destination),
                                            .range = range,
                                            .done = done,
                                            .context = context};
    buffer_add(&append->contents, SPAN("checksum")); /* overwritten by write_file */
    wire_add_number(&append->contents, FORMAT_VERSION);
    wire_add_bytes(&append->contents, destination);
    buffer_add(&append->contents, pack);
    LIST_INSERT_HEAD(&spool->appends, append, siblings);
    uv_queue_work(spool->loop, &append->work, write_file, on_file_written);
}

static bool open_pack(struct span pack, struct pack_range range, struct pack_reader *reader, struct buffer *storage)
{
    if (pack_decompress(pack, storage).data != storage->data)
        buffer_add(storage, pack);
    return pack_open(reader, buffer_span(storage), nullptr) && reader->next.epoch == range.first.epoch &&
           reader->next.value == range.first.value && reader->count == range.count;
}

enum spool_status spool_read_first(struct spool *spool, struct span destination, struct pack_reader *reader,
                                   struct buffer *storage, struct error *error)
{
    struct pack_range range = spool_get_usage(spool, destination).first;
    AUTO_FREE char *path = format_path(spool, compute_key(destination), range);
    AUTO_BUFFER contents = {};
    struct span owner = SPAN(""), pack = SPAN("");
    enum spool_status status = read_file(spool, path, &contents, &owner, &pack, error);
    if (status == SPOOL_OK && !(span_equals(owner, destination) && open_pack(pack, range, reader, storage)))
        status = report_damage(spool, path, "does not match its name");
    if (status == SPOOL_DAMAGED)
        remove_first_entry(spool, destination);
    return status;
}

void spool_remove_before(struct spool *spool, struct span destination, struct delivery_number end)
{
    for (struct spool_usage usage; (usage = spool_get_usage(spool, destination)).pack_count > 0 &&
                                   !delivery_number_precedes(end, pack_range_get_end(usage.first));)
        remove_first_entry(spool, destination);
}
