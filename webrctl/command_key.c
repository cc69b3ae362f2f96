/* command_key.c: lists, adds, generates and revokes keys and signing secrets. */
#include <stdio.h>
#include <stdlib.h>

#include "common/lib/base/memory.h"
#include "webrctl/api_client.h"
#include "webrctl/api_reply.h"
#include "webrctl/command.h"
#include "webrctl/printout.h"
#include "webrctl/text_table.h"

static const struct key_command_kind {
    const char *name, *owners, *collection;
} key_kinds[] = {
    {"publisher", "publishers", "keys"},
    {"subscriber", "subscribers", "keys"},
    {"signing", "subscribers", "secrets"},
};

static const struct key_command_kind *find_kind(const struct invocation *invocation)
{
    for (size_t i = 0; i < COUNT_OF(key_kinds); i++)
        if (strcmp(key_kinds[i].name, invocation->words[0]) == 0)
            return &key_kinds[i];
    return nullptr;
}

static const char *check_kind(const struct invocation *invocation)
{
    return find_kind(invocation) ? nullptr : "takes the KIND publisher, subscriber (for pull://) or signing";
}

/* Frees the call. */
static void print_keys(struct span reply)
{
    static const struct text_table_column columns[] = {
        {"ID", "id", nullptr}, {"HINT", "hint", nullptr}, {"LAST USED", "last_used", api_reply_add_time}, {}};
    struct text_table table = {.columns = columns};
    API_REPLY_FOREACH (item, reply, "items")
        text_table_add_row(&table, item);
    if (table.row_count == 0)
        printout_line("No keys.");
    text_table_print(&table);
}

static void print_added(struct span reply)
{
    struct arena arena = {};
    printout_line("Added the key with the id %s.", api_reply_get_text(&arena, reply, "id"));
    if (api_reply_has(reply, "key"))
        printout_line("It is shown only this once: %s", api_reply_get_text(&arena, reply, "key"));
    arena_free(&arena);
}

static void print_revoked(struct span reply)
{
    struct arena arena = {};
    printout_line("Revoked the key with the id %s.", api_reply_get_text(&arena, reply, "id"));
    arena_free(&arena);
}

/* `key` is the key to add, or NULL. Only `key revoke` has a third word, the key's id. */
static bool call_api(const struct invocation *invocation, api_client_method *send, const char *key,
                     void (*print)(struct span reply), struct error *error)
{
    const struct key_command_kind *kind = find_kind(invocation);
    AUTO_API_CALL(call, "registrations", kind->owners, invocation->words[1], kind->collection,
                  invocation->word_count > 2 ? invocation->words[2] : nullptr);
    api_client_set_text(&call, "key", key);
    if (!send(invocation->remote, &call, error))
        return false;
    if (invocation->options.json)
        printf("%.*s\n", SPAN_PRINT(call.reply));
    else
        print(call.reply);
    return true;
}

static bool list_keys(const struct invocation *invocation, struct error *error)
{
    return call_api(invocation, api_client_get, nullptr, print_keys, error);
}

static bool generate_key(const struct invocation *invocation, struct error *error)
{
    return call_api(invocation, api_client_post, nullptr, print_added, error);
}

/* Reads standard input, because other users could see an argument in the process list. */
static bool add_key(const struct invocation *invocation, struct error *error)
{
    AUTO_FREE char *line = nullptr;
    if (getline(&line, &(size_t){}, stdin) <= 0)
        return error_set(error, "expected the key on standard input");
    return call_api(invocation, api_client_post, line, print_added, error);
}

static bool revoke_key(const struct invocation *invocation, struct error *error)
{
    return call_api(invocation, api_client_delete, nullptr, print_revoked, error);
}

#define KEY_COMMAND .options = "json", .needs = NEEDS_ADMIN, .check_usage = check_kind

const struct command command_key_list = {
    "key list",  "KIND NAME",     "list keys; KIND is publisher, subscriber or signing", 2, 2,
    KEY_COMMAND, .run = list_keys};
const struct command command_key_add = {"key add",   "KIND NAME",   "add the key on standard input", 2, 2,
                                        KEY_COMMAND, .run = add_key};
const struct command command_key_generate = {
    "key generate", "KIND NAME", "add a random key, and print it once", 2, 2, KEY_COMMAND, .run = generate_key};
const struct command command_key_revoke = {"key revoke", "KIND NAME ID",   "revoke one key", 3, 3,
                                           KEY_COMMAND,  .run = revoke_key};
