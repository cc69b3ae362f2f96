#include "webrctl/command.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/core/config/admin_section.h"
#include "common/lib/document/spelling_suggestion.h"
#include "webrctl/printout.h"

enum { EXIT_UNREACHABLE = 3, EXIT_DENIED = 4 };

static const struct command *const commands[] = {
    &command_check,     &command_try,          &command_publish,      &command_listen,
    &command_status,    &command_forget,       &command_tail,         &command_why,
    &command_show,      &command_search,       &command_incidents,    &command_export,
    &command_dead_list, &command_dead_replay,  &command_dead_discard, &command_pause,
    &command_resume,    &command_retry,        &command_skip,         &command_replay,
    &command_backup,    &command_restore,      &command_erase,        &command_key_list,
    &command_key_add,   &command_key_generate, &command_key_revoke,   nullptr};

static void add_usage(struct buffer *usage)
{
    buffer_add_text(usage, "Usage: webrctl -c FILE COMMAND [OPTION]...\n\nCommands:");
    for (const struct command *const *command = commands; *command; command++)
        buffer_format(usage, "\n  %s %-*s %s", (*command)->name, (int)(25 - strlen((*command)->name)),
                      (*command)->words, (*command)->help);
}

/* Returns how many leading words match the command's name, or 0. */
static size_t count_name_words(const struct command *command, const struct command_line *line)
{
    size_t count = 0;
    for (struct span rest = span_of(command->name); rest.data; count++)
        if (count == line->operand_count || !span_equals(span_split(&rest, ' '), span_of(line->operands[count])))
            return 0;
    return count;
}

static const struct command *find_command(const struct command_line *line, struct invocation *invocation)
{
    if (!line->operand_count)
        command_line_fail(line, "name a command");
    struct spelling_suggestion suggestion = {.written = line->operands[0]};
    for (const struct command *const *command = commands; *command; command++) {
        size_t count = count_name_words(*command, line);
        if (count) {
            invocation->words = line->operands + count;
            invocation->word_count = line->operand_count - count;
            return *command;
        }
        spelling_suggestion_add_candidate(&suggestion, (*command)->name);
    }
    if (strcmp(suggestion.written, "dead") == 0)
        command_line_fail(line, "expected: webrctl dead list, dead replay or dead discard");
    if (strcmp(suggestion.written, "key") == 0)
        command_line_fail(line, "expected: webrctl key list, key add, key generate or key revoke");
    if (suggestion.name)
        command_line_fail(line, "unknown command '%s'; did you mean '%s'?", suggestion.written, suggestion.name);
    command_line_fail(line, "unknown command '%s'", suggestion.written);
}

static bool takes_option(const struct command *command, const char *name)
{
    for (struct span rest = span_of(command->options); rest.data;)
        if (span_equals(span_split(&rest, ' '), span_of(name)))
            return true;
    return false;
}

/* Returns whether a subscriber was given, as the first word or as --subscriber. */
static bool take_subscriber(struct invocation *invocation)
{
    const char **name = &invocation->options.subscriber;
    if (invocation->word_count && (!*name || strcmp(*name, invocation->words[0]) == 0)) {
        *name = *invocation->words++;
        invocation->word_count--;
    }
    return *name != nullptr;
}

static void validate_usage(const struct command *command, const struct command_line *line,
                           struct invocation *invocation)
{
    if ((command->names_subscriber && !take_subscriber(invocation)) || invocation->word_count < command->min_words ||
        invocation->word_count > command->max_words)
        command_line_fail(line, "expected: webrctl %s %s", command->name, command->words);
    for (size_t i = 0; i < line->option_count; i++)
        if (*line->options[i].value && !takes_option(command, line->options[i].name))
            command_line_fail(line, "%s does not take --%s", command->name, line->options[i].name);
    const char *usage_error = command->check_usage ? command->check_usage(invocation) : nullptr;
    if (usage_error)
        command_line_fail(line, "%s %s", command->name, usage_error);
    if (command->needs != NEEDS_NOTHING && !line->config)
        command_line_fail(line, "%s needs the configuration file; name it with -c FILE", command->name);
}

/* The daemons keep their last good configuration, so an error elsewhere in the file must not lock the operator out. */
static bool prepare_without_model(struct invocation *invocation, const struct error *error)
{
    if (!admin_section_read(invocation->config, &invocation->admin_arena, &invocation->admin) ||
        invocation->admin.account_count == 0)
        return false;
    invocation->file_error = *error;
    invocation->remote = remote_create(&invocation->admin.listener, "webr-dispatch", invocation->admin.accounts);
    AUTO_BUFFER escaped = {};
    printout_escape(&escaped, span_of(error->text));
    fprintf(stderr, "webrctl: warning: only the `admin` section is used, because of this error: %s\n",
            buffer_text(&escaped));
    return true;
}

static bool prepare_invocation(const struct command *command, struct invocation *invocation, struct error *error)
{
    enum command_needs needs = command->needs;
    if (needs == NEEDS_NOTHING)
        return true;
    invocation->file = config_file_read(invocation->config, error);
    invocation->model = invocation->file ? model_load(invocation->file, nullptr, error) : nullptr;
    if (!invocation->model)
        return needs == NEEDS_ADMIN && !command->uses_model && prepare_without_model(invocation, error);
    const struct settings *settings = &invocation->model->settings;
    if (needs == NEEDS_ADMIN && settings->admin.account_count == 0)
        return error_set(error,
                         "%s has no admin.password, so nobody can log in to webr-dispatch; set one there, and send "
                         "webr-dispatch HUP",
                         invocation->config);
    if (needs == NEEDS_ADMIN)
        invocation->remote = remote_create(&settings->admin.listener, "webr-dispatch", settings->admin.accounts);
    else if (needs == NEEDS_INGEST)
        invocation->remote = remote_create(&settings->ingest.listener, "gerouter", nullptr);
    return true;
}

static int report_failure(const struct invocation *invocation, const struct error *error)
{
    static const int statuses[] = {
        [REMOTE_NO_FAILURE] = EXIT_FAILURE, [REMOTE_UNREACHABLE] = EXIT_UNREACHABLE, [REMOTE_DENIED] = EXIT_DENIED};
    AUTO_BUFFER escaped = {};
    printout_escape(&escaped, span_of(error->text));
    fprintf(stderr, "webrctl: %s\n", buffer_text(&escaped));
    return invocation->remote ? statuses[remote_get_failure(invocation->remote)] : EXIT_FAILURE;
}

static int run_command(const struct command *command, struct invocation *invocation)
{
    struct error error;
    bool is_done = prepare_invocation(command, invocation, &error) && command->run(invocation, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && is_done)
        is_done = error_set(&error, "cannot write the output");
    int status = is_done ? EXIT_SUCCESS : report_failure(invocation, &error);
    remote_destroy(invocation->remote);
    model_release(invocation->model);
    config_file_destroy(invocation->file);
    arena_free(&invocation->admin_arena);
    return status;
}

int command_main(int argc, char **argv)
{
    struct invocation invocation = {};
    struct arena arena = {};
    AUTO_BUFFER usage = {};
    add_usage(&usage);
    struct command_line line = {"webrctl", buffer_text(&usage), .takes_operands = true};
    options_parse(&invocation.options, &line, argc, argv, &arena);
    invocation.config = line.config;
    const struct command *command = find_command(&line, &invocation);
    validate_usage(command, &line, &invocation);
    int status = run_command(command, &invocation);
    arena_free(&arena);
    return status;
}
