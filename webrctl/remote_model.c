#include "webrctl/remote_model.h"

#include <stdio.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"
#include "webrctl/api_reply.h"

struct fetched_registrations {
    struct remote *remote;
    VECTOR(struct registration) registrations;
    struct arena texts;
};

static bool is_added_by_api(struct span name)
{
    for (const char *const *member = registration_read_only_members; *member; member++)
        if (json_is_text(name, span_of(*member)))
            return true;
    return false;
}

static void add_registration(struct fetched_registrations *fetched, enum registration_kind kind, struct span item)
{
    AUTO_BUFFER keys = {};
    json_write_raw(&keys, nullptr, "{");
    struct span name, value;
    for (struct json_cursor members = json_iterate_items(item); json_next(&members, &name, &value);)
        if (!is_added_by_api(name))
            json_write_member(&keys, name, value);
    json_write_close(&keys, "}");
    struct registration registration = {kind, (int64_t)api_reply_get_count(item, "id"),
                                        .json = span_of(arena_copy(&fetched->texts, buffer_span(&keys)))};
    vector_push(&fetched->registrations, registration);
}

static bool fetch_registrations(struct fetched_registrations *fetched, struct error *error)
{
    static const char *const kinds[REGISTRATION_PAUSE] = {"events",        "publishers", "subscribers",
                                                          "subscriptions", "scripts",    "endpoints"};
    AUTO_BUFFER reply = {};
    bool is_fetched = true;
    for (enum registration_kind kind = 0; is_fetched && kind < COUNT_OF(kinds); kind++) {
        AUTO_FREE char *path = memory_format("/api/v1/registrations/%s", kinds[kind]);
        is_fetched = remote_call(fetched->remote, (struct http_outgoing){"GET", path, .timeout_ms = 2 * SECOND_MS},
                                 &reply, error);
        struct span item;
        struct json_cursor items = json_iterate_items(json_validate(buffer_span(&reply), nullptr));
        while (is_fetched && json_next(&items, nullptr, &item))
            if (!api_reply_has(item, "read_only") && !api_reply_has(item, "left_out"))
                add_registration(fetched, kind, item);
    }
    return is_fetched;
}

/* The file may have been edited since webr-dispatch read it. */
static void count_left_out(void *count, const struct registration *, const char *)
{
    ++*(size_t *)count;
}

const struct model *remote_model_load(const struct invocation *invocation, struct error *reason)
{
    const struct admin_settings *admin = &invocation->model->settings.admin;
    const struct model *model = nullptr;
    struct fetched_registrations fetched = {remote_create(&admin->listener, "webr-dispatch", admin->accounts),
                                            .texts = {}};
    size_t left_out = 0;
    *reason->text = '\0';
    if (admin->account_count == 0)
        error_set(reason, "the file has no admin.password");
    else if (fetch_registrations(&fetched, reason))
        model = model_load(invocation->file,
                           &(struct registrations){fetched.registrations.items, fetched.registrations.count,
                                                   .on_rejected = count_left_out, .context = &left_out},
                           reason);
    if (left_out)
        fprintf(stderr, "warning: %zu of the API's registrations would not fit this file, and are left out\n",
                left_out);
    remote_destroy(fetched.remote);
    vector_free(&fetched.registrations);
    arena_free(&fetched.texts);
    return model ? model : model_retain(invocation->model);
}
