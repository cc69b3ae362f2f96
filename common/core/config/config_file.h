/* config_file.h: Defines load.h's struct config_file, privately. Models borrow its strings, and so retain it. */
#pragma once

#include "common/core/config/compile_cache.h"
#include "common/core/config/load.h"
#include "common/core/config/parsed_entries.h"

enum { CONFIG_FILE_MAX_SIZE = 16 << 20 };

struct config_file {
    size_t reference_count;
    struct arena arena;
    const char *path;
    const struct node *root;
    struct parsed_file parsed;
    bool is_suite;
    struct compile_cache compile_cache;
};

struct config_file *config_file_retain(const struct config_file *file);
