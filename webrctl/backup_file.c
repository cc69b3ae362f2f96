#include "webrctl/backup_file.h"

#include <endian.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"

#define BACKUP_MAGIC "WEBRBKUP"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

enum { BACKUP_VERSION = 1, MAGIC_SIZE = sizeof BACKUP_MAGIC - 1, BLOCK_SIZE = 64 << 10 };

/* A file, and the checksum of the bytes that have passed through it. */
struct hashed_stream {
    const char *path;
    FILE *file;
    XXH3_state_t *hash;
};

struct backup_writer {
    struct hashed_stream stream;
    char *temporary_path;
    bool is_committed;
};

static struct hashed_stream create_stream(const char *path, FILE *file)
{
    struct hashed_stream stream = {path, file, XXH3_createState()};
    if (XXH3_64bits_reset(stream.hash) != XXH_OK)
        abort();
    return stream;
}

static void close_stream(struct hashed_stream *stream)
{
    fclose(stream->file);
    XXH3_freeState(stream->hash);
}

bool directory_sync(const char *path, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = (descriptor >= 0 && fsync(descriptor) == 0) || error_set(error, "cannot sync %s: %m", path);
    if (descriptor >= 0)
        close(descriptor);
    return is_synced;
}

static bool sync_file(FILE *file, const char *path, struct error *error)
{
    return (fflush(file) == 0 && fsync(fileno(file)) == 0) || error_set(error, "cannot write %s: %m", path);
}

static bool write_bytes(struct hashed_stream *stream, const void *bytes, size_t size, struct error *error)
{
    XXH3_64bits_update(stream->hash, bytes, size);
    return fwrite(bytes, 1, size, stream->file) == size || error_set(error, "cannot write %s: %m", stream->path);
}

static bool write_number(struct hashed_stream *stream, uint64_t number, struct error *error)
{
    return write_bytes(stream, &(uint64_t){htole64(number)}, sizeof number, error);
}

struct backup_writer *backup_writer_create(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_set(error, "cannot replace %s: it is not a regular file", path);
        return nullptr;
    }
    char *temporary_path = memory_format("%s.XXXXXX", path);
    int descriptor = mkostemp(temporary_path, O_CLOEXEC);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "wb") : nullptr;
    if (!file) {
        error_set(error, "cannot write %s: %m", path);
        free(temporary_path);
        return nullptr;
    }
    struct backup_writer *writer = memory_new(sizeof *writer);
    *writer = (struct backup_writer){create_stream(path, file), .temporary_path = temporary_path};
    if (write_bytes(&writer->stream, BACKUP_MAGIC, MAGIC_SIZE, error) &&
        write_number(&writer->stream, BACKUP_VERSION, error))
        return writer;
    backup_writer_destroy(writer);
    return nullptr;
}

void backup_writer_destroy(struct backup_writer *writer)
{
    if (!writer)
        return;
    close_stream(&writer->stream);
    if (!writer->is_committed)
        unlink(writer->temporary_path);
    free(writer->temporary_path);
    free(writer);
}

bool backup_writer_add_file(struct backup_writer *writer, const char *name, const char *source_path,
                            struct error *error)
{
    FILE *source = fopen(source_path, "rbe");
    if (!source)
        return error_set(error, "cannot read %s: %m", source_path);
    struct hashed_stream *stream = &writer->stream;
    struct stat status = {};
    bool is_added = (fstat(fileno(source), &status) == 0 || error_set(error, "cannot read %s: %m", source_path)) &&
                    write_number(stream, strlen(name), error) &&
                    write_number(stream, (uint64_t)status.st_size, error) &&
                    write_bytes(stream, name, strlen(name), error);
    char block[BLOCK_SIZE];
    for (uint64_t remaining = (uint64_t)status.st_size, size; is_added && remaining > 0; remaining -= size) {
        size = MIN(remaining, sizeof block);
        if (fread(block, 1, size, source) != size) {
            is_added = error_set(error, "cannot read all %jd bytes of %s", (intmax_t)status.st_size, source_path);
            break;
        }
        is_added = write_bytes(stream, block, size, error);
    }
    fclose(source);
    return is_added;
}

bool backup_writer_commit(struct backup_writer *writer, struct error *error)
{
    struct hashed_stream *stream = &writer->stream;
    writer->is_committed =
        write_number(stream, 0, error) && write_number(stream, XXH3_64bits_digest(stream->hash), error) &&
        sync_file(stream->file, stream->path, error) &&
        (rename(writer->temporary_path, stream->path) == 0 || error_set(error, "cannot write %s: %m", stream->path));
    return writer->is_committed && directory_sync(dirname(writer->temporary_path), error);
}

static bool read_bytes(struct hashed_stream *stream, void *bytes, size_t size, struct error *error)
{
    if (fread(bytes, 1, size, stream->file) != size)
        return ferror(stream->file) ? error_set(error, "cannot read %s: %m", stream->path)
                                    : error_set(error, "%s is damaged: it is truncated", stream->path);
    XXH3_64bits_update(stream->hash, bytes, size);
    return true;
}

static bool read_number(struct hashed_stream *stream, uint64_t *number, struct error *error)
{
    bool is_read = read_bytes(stream, number, sizeof *number, error);
    *number = le64toh(*number);
    return is_read;
}

static bool read_header(struct hashed_stream *stream, struct error *error)
{
    char magic[MAGIC_SIZE];
    uint64_t version = 0;
    if (!read_bytes(stream, magic, sizeof magic, error) && ferror(stream->file))
        return false;
    if (feof(stream->file) || memcmp(magic, BACKUP_MAGIC, sizeof magic) != 0)
        return error_set(error, "%s is not a file that `webrctl backup` wrote", stream->path);
    return read_number(stream, &version, error) &&
           (version == BACKUP_VERSION ||
            error_set(error, "%s has backup format version %ju, and this release reads %d: use a later release",
                      stream->path, (uintmax_t)version, BACKUP_VERSION));
}

static bool is_valid_name(const char *name, size_t size)
{
    size_t directory_size = strspn(name, NAME_CHARACTERS);
    if (directory_size == 0 || name[0] == '.' || name[directory_size] != '/')
        return false;
    const char *file = name + directory_size + 1;
    return file[0] && file[0] != '.' && directory_size + 1 + strspn(file, NAME_CHARACTERS) == size;
}

/* `output` may be NULL. */
static bool copy_contents(struct hashed_stream *stream, uint64_t remaining, FILE *output, const char *output_path,
                          struct error *error)
{
    char block[BLOCK_SIZE];
    for (uint64_t size; remaining > 0; remaining -= size) {
        size = MIN(remaining, sizeof block);
        if (!read_bytes(stream, block, size, error))
            return false;
        if (output && fwrite(block, 1, size, output) != size)
            return error_set(error, "cannot write %s: %m", output_path);
    }
    return true;
}

static bool extract_member(struct hashed_stream *stream, const char *name, uint64_t size, const char *output_directory,
                           struct error *error)
{
    AUTO_FREE char *path = memory_format("%s/%s", output_directory, name);
    AUTO_FREE char *directory = memory_format("%s/%.*s", output_directory, (int)strcspn(name, "/"), name);
    bool is_extracted = file_create_directory(directory, error);
    int descriptor = is_extracted ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    FILE *output = descriptor >= 0 ? fdopen(descriptor, "wb") : nullptr;
    is_extracted = is_extracted && (output || error_set(error, "cannot write %s: %m", path)) &&
                   copy_contents(stream, size, output, path, error) && sync_file(output, path, error) &&
                   directory_sync(directory, error);
    if (output)
        fclose(output);
    return is_extracted;
}

static bool read_members(struct hashed_stream *stream, const char *output_directory, struct error *error)
{
    for (uint64_t name_size = 0, size = 0; read_number(stream, &name_size, error);) {
        if (name_size == 0)
            return true;
        char name[NAME_MAX + 1] = "";
        if (!read_number(stream, &size, error) || !read_bytes(stream, name, MIN(name_size, NAME_MAX), error))
            return false;
        if (!is_valid_name(name, name_size))
            return error_set(error, "%s is damaged: a member's name is invalid", stream->path);
        if (!(output_directory ? extract_member(stream, name, size, output_directory, error)
                               : copy_contents(stream, size, nullptr, nullptr, error)))
            return false;
    }
    return false;
}

static bool read_checksum(struct hashed_stream *stream, struct error *error)
{
    uint64_t expected = XXH3_64bits_digest(stream->hash), stored = 0;
    return read_number(stream, &stored, error) &&
           ((stored == expected && fgetc(stream->file) == EOF) ||
            error_set(error, "%s is damaged: its checksum does not match", stream->path));
}

bool backup_file_read(const char *path, const char *output_directory, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_set(error, "cannot read %s: %m", path);
    struct hashed_stream stream = create_stream(path, file);
    bool is_read =
        read_header(&stream, error) && read_members(&stream, output_directory, error) && read_checksum(&stream, error);
    close_stream(&stream);
    return is_read;
}
