#include "webr-dispatch/backup/pull_check.h"

#include "common/lib/amqp/channel.h"
#include "common/lib/base/memory.h"

struct pull_check {
    const struct model *model;
    struct channel *channel;
    size_t index; /* of the subscription that is being counted */
    struct status_table *status_table;
    uint64_t unaccounted_count;
};

static void on_counted(void *context, uint32_t message_count, uint32_t consumer_count);

static void count_next_queue(void *context)
{
    struct pull_check *check = context;
    const struct subscription *subscriptions = check->model->subscriptions;
    while (check->index < check->model->subscription_count && subscriptions[check->index].target != TARGET_PULL)
        check->index++;
    if (!pull_check_is_finished(check))
        channel_count_messages(check->channel, subscriptions[check->index].queue, on_counted, check);
}

static void on_counted(void *context, uint32_t message_count, uint32_t consumer_count)
{
    struct pull_check *check = context;
    (void)consumer_count;
    const char *name = check->model->subscriptions[check->index].subscriber->identity.name;
    uint64_t backlog = status_table_get_destination(check->status_table, span_of(name))->backlog;
    check->unaccounted_count = message_count > backlog ? message_count - backlog : 0;
    check->index += check->unaccounted_count == 0;
    count_next_queue(check);
}

static void on_lost(void *context, int code, const char *)
{
    struct pull_check *check = context;
    check->index += code == CHANNEL_NOT_FOUND;
}

struct pull_check *pull_check_start(struct broker_connection *connection, const struct model *model,
                                    struct status_table *status_table)
{
    static const struct channel_handlers handlers = {.ready = count_next_queue, .lost = on_lost};
    struct pull_check *check = memory_new(sizeof *check);
    *check = (struct pull_check){model_retain(model), .channel = channel_create(connection, &handlers, check),
                                 .status_table = status_table};
    return check;
}

void pull_check_destroy(struct pull_check *check)
{
    if (!check)
        return;
    channel_destroy(check->channel);
    model_release(check->model);
    free(check);
}

bool pull_check_is_finished(const struct pull_check *check)
{
    return check->index >= check->model->subscription_count || check->unaccounted_count > 0;
}

bool pull_check_get_result(const struct pull_check *check, struct error *error)
{
    if (check->index >= check->model->subscription_count)
        return true;
    const char *label = check->model->subscriptions[check->index].label;
    return error_set(error, "%ju events that wait to be pulled from %s are only in the broker; pull them first",
                     (uintmax_t)check->unaccounted_count, label);
}
