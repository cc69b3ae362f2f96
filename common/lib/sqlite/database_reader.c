#include "common/lib/sqlite/database_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/lib/base/memory.h"

#define IS_INTACT_SQL "SELECT quick_check = 'ok' FROM pragma_quick_check(1)"

enum { BUSY_TIMEOUT_MS = 5000, MAX_COPY_ATTEMPTS = 20, MAX_TRANSFER_SIZE = 1 << 30 };

/* The header changes whenever the write-ahead log restarts. It is all zeros if there is no log. */
struct wal_header {
    char bytes[32];
};

static bool report_failure(sqlite3 *handle, const char *path, struct error *error)
{
    return error_set(error, "%s: %s", path, sqlite3_errmsg(handle));
}

/* A read-only connection would leave its -wal and -shm files behind. Close `handle` also after a failure. */
static bool open_connection(const char *path, int extra_flags, sqlite3 **handle, struct error *error)
{
    if (sqlite3_open_v2(path, handle, SQLITE_OPEN_READWRITE | extra_flags, nullptr) != SQLITE_OK)
        return report_failure(*handle, path, error);
    sqlite3_busy_timeout(*handle, BUSY_TIMEOUT_MS);
    return true;
}

static bool read_row(sqlite3 *handle, const char *sql, int64_t *values, int count)
{
    sqlite3_stmt *query = nullptr;
    bool has_row =
        sqlite3_prepare_v2(handle, sql, -1, &query, nullptr) == SQLITE_OK && sqlite3_step(query) == SQLITE_ROW;
    for (int i = 0; has_row && i < count; i++)
        values[i] = sqlite3_column_int64(query, i);
    sqlite3_finalize(query);
    return has_row;
}

static bool copy_pages(sqlite3 *source, sqlite3 *copy, struct error *error)
{
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
    /* A single step is a single read transaction, which does not block the writer of a write-ahead log. */
    int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    int64_t is_intact = false;
    if (status != SQLITE_DONE)
        return error_set(error, "%s", sqlite3_errstr(status));
    if (!read_row(copy, IS_INTACT_SQL, &is_intact, 1))
        return error_set(error, "%s", sqlite3_errmsg(copy));
    return is_intact || error_set(error, "the database is damaged");
}

bool database_copy(const char *path, const char *copy_path, struct error *error)
{
    sqlite3 *source = nullptr, *copy = nullptr;
    bool is_copied = open_connection(path, 0, &source, error) &&
                     open_connection(copy_path, SQLITE_OPEN_CREATE, &copy, error) &&
                     (copy_pages(source, copy, error) || error_prefix(error, "cannot copy %s to %s", path, copy_path));
    sqlite3_close(copy);
    sqlite3_close(source);
    return is_copied;
}

bool database_read_integers(const char *path, const char *sql, int64_t *values, int count, struct error *error)
{
    sqlite3 *handle = nullptr;
    bool is_read = open_connection(path, 0, &handle, error) &&
                   (read_row(handle, sql, values, count) || report_failure(handle, path, error));
    sqlite3_close(handle);
    return is_read;
}

static struct wal_header read_wal_header(const char *wal_path)
{
    struct wal_header header = {};
    int descriptor = open(wal_path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return header;
    if (read(descriptor, header.bytes, sizeof header.bytes) != (ssize_t)sizeof header.bytes)
        header = (struct wal_header){};
    close(descriptor);
    return header;
}

static bool copy_file(const char *path, const char *copy_path, bool is_optional, struct error *error)
{
    unlink(copy_path);
    int source = open(path, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return (is_optional && errno == ENOENT) || error_set(error, "cannot read %s: %m", path);
    int copy = open(copy_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t size = -1;
    while (copy >= 0 && (size = sendfile(copy, source, nullptr, MAX_TRANSFER_SIZE)) > 0)
        continue;
    bool is_copied = size == 0 || error_set(error, "cannot copy %s to %s: %m", path, copy_path);
    if (copy >= 0)
        close(copy);
    close(source);
    return is_copied;
}

/* Until the write-ahead log restarts, it has every page that a checkpoint writes. Copying the file and then the log,
 * with no restart in between, therefore gives the state that a crash would leave, and opening the copy recovers it. */
bool database_copy_unlocked(const char *path, const char *copy_path, struct error *error)
{
    AUTO_FREE char *wal_path = memory_format("%s-wal", path), *wal_copy_path = memory_format("%s-wal", copy_path);
    bool is_copied = true, is_consistent = false;
    for (int attempt = 0; attempt < MAX_COPY_ATTEMPTS && is_copied && !is_consistent; attempt++) {
        struct wal_header before = read_wal_header(wal_path);
        is_copied = copy_file(path, copy_path, false, error) && copy_file(wal_path, wal_copy_path, true, error);
        struct wal_header after = read_wal_header(wal_path);
        is_consistent = memcmp(before.bytes, after.bytes, sizeof after.bytes) == 0;
    }
    int64_t is_intact = false;
    is_copied = is_copied && (is_consistent || error_set(error, "%s changes too fast to be copied", path)) &&
                database_read_integers(copy_path, IS_INTACT_SQL, &is_intact, 1, error) &&
                (is_intact || error_set(error, "%s is damaged", path)) &&
                /* Closing the copy has merged its log, unless a write failed. */
                (access(wal_copy_path, F_OK) != 0 || error_set(error, "cannot merge %s", wal_copy_path));
    return is_copied;
}
