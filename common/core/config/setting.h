/* setting.h: Setting tables, which drive parsing, validation, API output and the configuration reference. */
#pragma once

#include "common/core/config/values.h"
#include "common/lib/document/node.h"

struct setting;
struct registration;

struct setting_decoder {
    struct arena *arena;
    const char *directory; /* of the file; NULL for a registration, which may not read from this host */
    struct error *error;
};

/* A value to decode into `field`. Errors quote the unexpanded node->text, never `text`, which may hold a secret. */
struct setting_value {
    const struct setting_decoder *decoder;
    const struct setting *setting;
    const struct node *node;
    const char *text; /* with ${...} expanded; NULL for a list or a map */
    void *field;
    size_t size; /* of the field */
};

struct value_type {
    const char *name; /* as printed in the reference */
    bool (*read)(const struct setting_value *value);
    /* Appends the value as JSON. If NULL, the value is output as written. */
    void (*format)(struct buffer *out, const struct setting *setting, const struct node *node);
    size_t item_size;  /* size of one list item */
    bool is_structure; /* also accepts lists and maps */
    bool is_verbatim;  /* ${...} is not expanded */
    bool is_url;
};

enum setting_flag {
    SETTING_REQUIRED = 1,
    SETTING_LIST = 2, /* the field is a struct setting_list; a scalar is a list of one item */
    SETTING_SECRET = 4,
    SETTING_FILE_ONLY = 8,
    SETTING_API_ONLY = 16,
    SETTING_SHORTHAND = 32,  /* a scalar given for the whole section sets this setting */
    SETTING_SUITE = 64,      /* its presence in the file sets model->is_suite */
    SETTING_NOT_EMPTY = 128, /* no blank value in the file, which would silently lift a restriction */
};

struct setting {
    const char *name; /* NULL ends a table */
    const struct value_type *type;
    size_t offset, size;
    const char *help;
    unsigned flags;
    const char *default_value; /* in the file's syntax */
    int64_t min, max;
    const char *const *choices;        /* in enum order, NULL-terminated */
    const struct setting_table *table; /* of a section or of entries */
};

#define FIELD(type, member) offsetof(type, member), sizeof(typeof(((type *)nullptr)->member))
/* Offset and size for a section whose settings are stored in the enclosing struct. */
#define SAME_STRUCT 0, 0
#define CHOICES(...)                                                                                                   \
    .choices = (const char *const[])                                                                                   \
    {                                                                                                                  \
        __VA_ARGS__, nullptr                                                                                           \
    }

struct setting_table {
    const char *noun; /* with its article, for error messages */
    const struct setting *settings;
    size_t entry_size; /* of a struct that starts with a struct config_entry */
    /* May be NULL. Validates the settings together and computes derived fields. */
    bool (*finish)(const struct setting_decoder *decoder, const struct node *node, void *fields);
};

/* Has the same layout as struct string_list. */
struct setting_list {
    void *items;
    size_t count;
};

struct config_entry {
    const struct node *node;
    const struct registration *registration; /* NULL for an entry from the file */
    struct identity identity;
};
