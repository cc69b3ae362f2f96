#include "common/core/delivery/queue_role.h"

#include <inttypes.h>

#include "common/core/broker/topology.h"
#include "common/lib/base/checksum.h"
#include "common/lib/base/memory.h"

enum { HASH_DIGIT_COUNT = 16 };

/* No destination has "@@" in its name. */
static const struct queue_suffix {
    const char *text;
    size_t digit_count;
} suffixes[] = {
    [QUEUE_ROLE_MAIN] = {"", 0},
    [QUEUE_ROLE_REPLAY] = {"@@replay", 0},
    [QUEUE_ROLE_HOLD] = {"@@hold.", HASH_DIGIT_COUNT},
    [QUEUE_ROLE_HELD_REPLAY] = {"@@held-replay.", HASH_DIGIT_COUNT},
};

uint64_t queue_role_hash_route(struct span route)
{
    return checksum_compute(route);
}

char *queue_role_add_suffix(struct span destination, struct queue_id id)
{
    const struct queue_suffix *suffix = &suffixes[id.role];
    if (suffix->digit_count == 0)
        return memory_format("%.*s%s", SPAN_PRINT(destination), suffix->text);
    return memory_format("%.*s%s%016" PRIx64, SPAN_PRINT(destination), suffix->text, id.route_hash);
}

struct queue_id queue_role_remove_suffix(struct span *name)
{
    for (enum queue_role role = QUEUE_ROLE_REPLAY; role < COUNT_OF(suffixes); role++) {
        const struct queue_suffix *suffix = &suffixes[role];
        struct span head = span_head(*name, name->size - suffix->digit_count);
        if (name->size < suffix->digit_count || !span_ends_with(head, span_of(suffix->text)))
            continue;
        char digits[HASH_DIGIT_COUNT + 1] = {};
        memcpy(digits, name->data + head.size, suffix->digit_count);
        name->size = head.size - strlen(suffix->text);
        return (struct queue_id){role, strtoull(digits, nullptr, 16)};
    }
    return (struct queue_id){QUEUE_ROLE_MAIN, 0};
}

char *queue_role_format_queue_name(struct span destination, struct queue_id id)
{
    char *suffixed = queue_role_add_suffix(destination, id), *queue = topology_format_queue_name(suffixed);
    free(suffixed);
    return queue;
}
