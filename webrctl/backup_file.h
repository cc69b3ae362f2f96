/* backup_file.h: the format of a backup: `WEBRBKUP`, the format version, the members, and the XXH3 of all that.
 * A member is the size of its name, the size of its contents, and both; an empty name ends the list. Each number is
 * 64 bits, little-endian. A name is DIRECTORY/FILE, relative to state_dir. */
#pragma once

#include "common/lib/base/error.h"

struct backup_writer;

/* Writes to an owner-only temporary file beside `path`. */
[[nodiscard]] struct backup_writer *backup_writer_create(const char *path, struct error *error);
/* Accepts NULL. Without a commit, `path` is unchanged. */
void backup_writer_destroy(struct backup_writer *writer);
[[nodiscard]] bool backup_writer_add_file(struct backup_writer *writer, const char *name, const char *source_path,
                                          struct error *error);
/* Replaces `path` durably and atomically. */
[[nodiscard]] bool backup_writer_commit(struct backup_writer *writer, struct error *error);

/* Verifies the file, and durably extracts to `output_directory` if set. On failure the caller removes the members. */
[[nodiscard]] bool backup_file_read(const char *path, const char *output_directory, struct error *error);
[[nodiscard]] bool directory_sync(const char *path, struct error *error);
