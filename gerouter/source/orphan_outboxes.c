#include "gerouter/source/orphan_outboxes.h"

#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "gerouter/outbox/outbox_db.h"
#include "gerouter/outbox/outbox_paths.h"

struct orphan_search {
    const struct model *model;
    const struct daemon *daemon;
    struct orphan_outbox *found;
};

static bool is_configured(const struct model *model, const char *name)
{
    bool is_found = model->is_suite && strcmp(name, OUTBOX_LISTENER_NAME) == 0;
    for (size_t i = 0; i < model->gerrit_count && !is_found; i++) {
        AUTO_FREE char *outbox_name = outbox_paths_escape_name(model->gerrits[i].name);
        is_found = strcmp(name, outbox_name) == 0;
    }
    return is_found;
}

static void on_outbox(void *context, const char *name)
{
    struct orphan_search *search = context;
    if (is_configured(search->model, name))
        return;
    AUTO_FREE char *path = outbox_paths_get_directory(search->model, name);
    struct error error;
    struct damage damage = {};
    struct outbox_db *db = outbox_db_open(path, &damage, &error);
    if (damage.description.text[0] != '\0') {
        struct damage_reporter *reporter =
            damage_create_reporter(search->daemon->loop, search->daemon->journal, name, path);
        damage_report(reporter, &damage);
        damage_destroy_reporter(reporter);
    }
    if (!db) {
        log_debug("outbox %s belongs to no configured source, and is skipped: %s", name, error.text);
    } else if (outbox_db_get_contents(db).event_count > 0) {
        struct orphan_outbox *orphan = memory_new(sizeof *orphan);
        *orphan =
            (struct orphan_outbox){search->found, memory_copy_text(name), {}, outbox_db_get_contents(db).event_count};
        buffer_add(&orphan->broker, outbox_db_get_broker(db));
        search->found = orphan;
    }
    outbox_db_close(db);
}

struct orphan_outbox *orphan_outboxes_find(const struct daemon *daemon)
{
    const struct model *model = live_config_get_model(daemon->live_config);
    struct orphan_search search = {model, daemon, nullptr};
    outbox_paths_for_each(model, on_outbox, &search);
    return search.found;
}

void orphan_outboxes_destroy(struct orphan_outbox *orphans)
{
    for (struct orphan_outbox *next; orphans; orphans = next) {
        next = orphans->next;
        buffer_free(&orphans->broker);
        free(orphans->name);
        free(orphans);
    }
}
