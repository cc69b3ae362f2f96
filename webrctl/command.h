/* command.h: webrctl's command table, and the invocation passed to each command. The commands are in command_*.c. */
#pragma once

#include "common/core/config/load.h"
#include "common/lib/base/error.h"
#include "webrctl/options.h"
#include "webrctl/remote.h"

struct invocation {
    const char *config;       /* the path as typed */
    struct config_file *file; /* `file` and `model` are NULL with NEEDS_NOTHING */
    const struct model *model;
    /* With NEEDS_ADMIN, an error in the file outside its `admin` section, leaving `model` NULL. Otherwise empty. */
    struct error file_error;
    struct admin_settings admin; /* read separately if file_error is set */
    struct arena admin_arena;
    struct remote *remote; /* the listener that the command needs, if any */
    char **words;          /* after the command's name */
    size_t word_count;
    struct webrctl_options options;
};

enum command_needs { NEEDS_MODEL, NEEDS_NOTHING, NEEDS_INGEST, NEEDS_ADMIN };

struct command {
    const char *name;  /* one word, or two */
    const char *words; /* for --help */
    const char *help;
    size_t min_words, max_words;
    const char *options;   /* the accepted long option names, separated by spaces */
    bool names_subscriber; /* the first word is a subscriber; it becomes --subscriber and is not counted */
    enum command_needs needs;
    bool uses_model; /* with NEEDS_ADMIN: the command cannot run on a file that has an error */
    /* May be NULL. Returns a usage error for the words and options, or NULL. */
    const char *(*check_usage)(const struct invocation *invocation);
    /* On failure, the caller prints `error`. */
    bool (*run)(const struct invocation *invocation, struct error *error);
};

extern const struct command command_check, command_try, command_publish, command_listen, command_status, command_forget,
    command_tail, command_why, command_show, command_search, command_incidents, command_export, command_dead_list,
    command_dead_replay, command_dead_discard, command_pause, command_resume, command_retry, command_skip,
    command_replay, command_backup, command_restore;
extern const struct command command_erase, command_key_list, command_key_add, command_key_generate, command_key_revoke;

/* Reads the command line, runs the command that it names, and returns the exit status. */
int command_main(int argc, char **argv);
