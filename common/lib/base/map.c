#include "common/lib/base/map.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

struct map_entry {
    struct map_entry *next;
    void *value;
    uint64_t hash;
    size_t key_size;
    char key[];
};

static uint64_t mix_hash(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_key(const struct map *map, struct span key)
{
    uint64_t hash = map->seed + key.size;
    for (size_t at = 0; at < key.size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, key.data + at, key.size - at < sizeof word ? key.size - at : sizeof word);
        hash = mix_hash(hash ^ word, map->seed | 1);
    }
    return mix_hash(hash, UINT64_C(0x9e3779b97f4a7c15));
}

static struct map_entry **find_slot(const struct map *map, struct span key, uint64_t hash)
{
    struct map_entry **slot = &map->buckets[hash & (map->bucket_count - 1)];
    while (*slot && !((*slot)->hash == hash && span_equals((struct span){(*slot)->key, (*slot)->key_size}, key)))
        slot = &(*slot)->next;
    return slot;
}

static void grow_buckets(struct map *map)
{
    size_t count = map->bucket_count ? map->bucket_count * 2 : 8;
    struct map_entry **buckets = memory_new(count * sizeof(struct map_entry *));
    for (size_t i = 0; i < map->bucket_count; i++) {
        while (map->buckets[i]) {
            struct map_entry *entry = map->buckets[i];
            map->buckets[i] = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    if (map->bucket_count == 0)
        map->seed = crypto_get_random_number();
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
}

void map_free(struct map *map, void (*free_value)(void *))
{
    for (size_t i = 0; i < map->bucket_count; i++) {
        while (map->buckets[i]) {
            AUTO_FREE struct map_entry *entry = map->buckets[i];
            map->buckets[i] = entry->next;
            if (free_value)
                free_value(entry->value);
        }
    }
    free(map->buckets);
    *map = (struct map){};
}

void *map_get(const struct map *map, struct span key)
{
    struct map_entry *entry = map->count ? *find_slot(map, key, hash_key(map, key)) : nullptr;
    return entry ? entry->value : nullptr;
}

void *map_put(struct map *map, struct span key, void *value)
{
    if (map->count >= map->bucket_count)
        grow_buckets(map);
    uint64_t hash = hash_key(map, key);
    struct map_entry **slot = find_slot(map, key, hash);
    if (!*slot) {
        *slot = memory_new(sizeof **slot + key.size);
        (*slot)->hash = hash;
        (*slot)->key_size = key.size;
        if (key.size)
            memcpy((*slot)->key, key.data, key.size);
        map->count++;
    }
    void *previous = (*slot)->value;
    (*slot)->value = value;
    return previous;
}

void *map_get_or_create(struct map *map, struct span key, size_t size)
{
    void *value = map_get(map, key);
    if (!value) {
        value = memory_new(size);
        map_put(map, key, value);
    }
    return value;
}

void *map_remove(struct map *map, struct span key)
{
    struct map_entry **slot = map->count ? find_slot(map, key, hash_key(map, key)) : nullptr;
    if (!slot || !*slot)
        return nullptr;
    AUTO_FREE struct map_entry *entry = *slot;
    void *value = entry->value;
    *slot = entry->next;
    map->count--;
    return value;
}

void *map_next(const struct map *map, struct map_cursor *cursor)
{
    while (!cursor->next && cursor->bucket < map->bucket_count)
        cursor->next = map->buckets[cursor->bucket++];
    struct map_entry *entry = cursor->next;
    if (!entry)
        return nullptr;
    cursor->next = entry->next;
    cursor->key = (struct span){entry->key, entry->key_size};
    return entry->value;
}
