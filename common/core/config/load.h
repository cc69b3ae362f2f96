/* load.h: Builds a model from the configuration file and the registrations, with the same validation for both. */
#pragma once

#include "common/core/config/model.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* A parsed configuration file, including its expanded ${...} values and script files. */
struct config_file;

[[nodiscard]] struct config_file *config_file_read(const char *path, struct error *error);
/* Accepts NULL. Models built from `file` remain valid. */
void config_file_destroy(struct config_file *file);

enum registration_kind {
    REGISTRATION_EVENT,
    REGISTRATION_PUBLISHER,
    REGISTRATION_SUBSCRIBER,
    REGISTRATION_SUBSCRIPTION,
    REGISTRATION_SCRIPT,
    REGISTRATION_ENDPOINT,
    REGISTRATION_PAUSE, /* {"name": SUBSCRIBER}, which may be declared in the file */
    REGISTRATION_KIND_COUNT
};

/* `json` is an object with the keys that an entry of that kind has in the file; a subscription also has `subscriber`, a
 * name. ${...} is not expanded and keys that name a file are rejected, because the API must not read from this host. */
struct registration {
    enum registration_kind kind;
    int64_t id;
    int64_t created_ms, updated_ms;
    struct span json;
};

/* The members that the API adds to a registration when it shows one. They are never stored. NULL ends the list. */
extern const char *const registration_read_only_members[];

struct registrations {
    const struct registration *items;
    size_t count;
    uint64_t version;
    /* If set, an invalid registration (for example, the file now uses its name or no longer declares its event) is
     * reported here and skipped. If NULL, an invalid registration fails the load. */
    void (*on_rejected)(void *context, const struct registration *registration, const char *cause);
    void *context;
};

/* `registrations` may be NULL. A file error gives its path, line, cause and remedy. The caller releases the model. */
[[nodiscard]] const struct model *model_load(const struct config_file *file, const struct registrations *registrations,
                                             struct error *error);
/* Loads without registrations. */
[[nodiscard]] const struct model *model_read(const char *path, struct error *error);
/* Appends the registration's display_json, or nothing and returns false if `json` is invalid in isolation. */
bool registration_format_display_json(struct buffer *out, enum registration_kind kind, struct span json);
