#include "common/core/config/config_digest.h"

#include "common/core/config/config_file.h"
#include "common/lib/base/checksum.h"

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : 0;
}

static bool is_host_specific(const char *key, int depth)
{
    if (depth == 0)
        return strcmp(key, "state_dir") == 0 || strcmp(key, "brokers") == 0 || strcmp(key, "proxy") == 0;
    return depth == 1 && (strcmp(key, "listen") == 0 || strcmp(key, "tls") == 0);
}

/* Returns the sum of the values' hashes, each seeded by its path. Recursion is bounded by NODE_MAX_DEPTH. */
static uint64_t hash_node(const struct node *node, uint64_t path_hash, int depth)
{
    uint64_t sum = node->kind == NODE_TEXT ? hash_text(node->text, path_hash) : 0;
    for (size_t i = 0; i < node->count; i++) {
        const struct node *item = &node->items[i];
        if (node->kind == NODE_LIST)
            sum += hash_node(item, hash_text("[]", path_hash + i), depth + 1);
        else if (!is_host_specific(item->key, depth))
            sum += hash_node(item, hash_text(item->key, path_hash), depth + 1);
    }
    return sum;
}

uint64_t config_digest_compute(const struct config_file *file)
{
    const struct parsed_file *parsed = &file->parsed;
    const struct parsed_script *scripts = parsed->scripts.items;
    const struct parsed_subscriber *subscribers = parsed->subscribers.items;
    uint64_t digest = hash_node(file->root, 0, 0);
    digest += hash_text(parsed->init_script, digest);
    for (size_t i = 0; i < parsed->scripts.count; i++)
        digest += hash_text(scripts[i].source, digest);
    for (size_t i = 0; i < parsed->subscribers.count; i++) {
        const struct parsed_subscription *subscriptions = subscribers[i].subscriptions.items;
        for (size_t j = 0; j < subscribers[i].subscriptions.count; j++)
            digest += hash_text(subscriptions[j].script, digest);
    }
    return digest;
}
