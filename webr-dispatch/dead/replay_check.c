#include "webr-dispatch/dead/replay_check.h"

#include "common/core/event/pattern.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

#define EMPTY_BODY_DIGEST "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static bool is_unreadable(const struct dead_letter *letter)
{
    return letter->delivery.route.size == 0 && span_equals(letter->delivery.event.name, SPAN(DEAD_LETTER_UNREADABLE));
}

static bool check_content(const struct listed_dead_letter *listed, struct error *error)
{
    const struct dead_letter *letter = &listed->letter;
    const struct event *event = &letter->delivery.event;
    struct pack_reader pack;
    if (is_unreadable(letter) && letter->destination.size > 0)
        return error_set(error, "it is a message that %.*s could not read", SPAN_PRINT(letter->destination));
    if (!listed->has_body)
        return true;
    if (is_unreadable(letter))
        return pack_open(&pack, event->body, error) || error_prefix(error, "it is still unreadable");
    if (event->body.size == 0 && event->digest.size > 0 && !span_equals(event->digest, SPAN(EMPTY_BODY_DIGEST)))
        return error_set(error, "its body was too large for the broker to keep");
    return true;
}

/* If no members were recorded, a member is any subscription whose filters produce the group's name. */
static bool was_member(const struct subscription *subscription, const struct dead_letter *letter, struct span members,
                       const struct model *model)
{
    if (members.size > 0)
        return headers_get(members, span_of(subscription->label)).data != nullptr;
    const struct event_type *type = model_find_event_type(model, letter->delivery.event.name);
    if (!type || subscription->events.count != 1 ||
        model_find_event_type(model, span_of(subscription->events.items[0])) != type)
        return false;
    AUTO_FREE char *name = subscription_format_group_name(subscription, type->identity.name);
    return span_equals(span_of(name), letter->destination);
}

static bool is_successor(const struct subscription *subscription, const struct dead_letter *letter, struct span members,
                         const struct model *model)
{
    bool matches_event = false;
    for (size_t i = 0; i < subscription->events.count; i++)
        matches_event |= pattern_matches(span_of(subscription->events.items[i]), letter->delivery.event.name);
    return matches_event && subscription->is_active && subscription->kind != EVENT_SYNC &&
           was_member(subscription, letter, members, model);
}

void replay_check_add_successors(successor_fifo *successors, const struct dead_letter *letter, struct span members,
                                 const struct model *model)
{
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        if (!is_successor(subscription, letter, members, model))
            continue;
        const struct destination *group = subscription->group;
        bool can_use_group = group != nullptr;
        for (size_t j = 0; can_use_group && j < group->member_count; j++)
            can_use_group = was_member(group->members[j], letter, members, model);
        *fifo_push(successors) =
            can_use_group ? (struct successor){group->name, group->name}
                          : (struct successor){subscription->subscriber->destination->name, subscription->label};
        /* A QUEUE job runs once. */
        if (group)
            return;
    }
}

enum replay_target replay_check_get_target(const struct listed_dead_letter *listed, struct span members,
                                           const struct model *model, struct error *error)
{
    const struct dead_letter *letter = &listed->letter;
    if (!check_content(listed, error))
        return REPLAY_TARGET_NONE;
    if (letter->destination.size == 0)
        return REPLAY_TARGET_DISPATCH;
    const struct destination *destination = model_find_destination(model, letter->destination);
    if (destination && (!destination->subscriber || model_find_subscription(model, letter->delivery.route)))
        return REPLAY_TARGET_DESTINATION;
    successor_fifo successors = {};
    if (span_equals(letter->destination, letter->delivery.route))
        replay_check_add_successors(&successors, letter, members, model);
    bool has_successor = successors.count > 0;
    fifo_free(&successors);
    if (has_successor)
        return REPLAY_TARGET_SUCCESSORS;
    error_set(error, "its subscription %.*s no longer exists", SPAN_PRINT(letter->delivery.route));
    return REPLAY_TARGET_NONE;
}

void replay_check_add_pack(struct buffer *pack, const struct dead_letter *letter, int64_t now_ms)
{
    if (is_unreadable(letter)) {
        buffer_add(pack, letter->delivery.event.body);
        return;
    }
    /* The event's sequence has already been passed, and a second failure must create a new dead letter. */
    struct event event = letter->delivery.event;
    event.position = (struct event_position){};
    event.is_keyed = true;
    event.accepted_ms = now_ms;
    pack_start(pack, 0);
    pack_add(pack, &(struct delivery){.event = event});
}
