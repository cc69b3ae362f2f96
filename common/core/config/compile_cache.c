#include "common/core/config/compile_cache.h"

#include "common/core/filter/filter.h"
#include "common/lib/base/memory.h"

struct compile_cache_entry {
    struct sha256 key;
    size_t reference_count;
    struct filter *filter;
    struct script *script;
};

static bool compile_entry(struct compile_cache_entry *entry, const struct compile_input *source, struct error *error)
{
    struct span text = span_of(source->text);
    switch (source->language) {
    case LANGUAGE_FILTER:
        entry->filter = filter_compile(text, error);
        break;
    case LANGUAGE_KEY:
        entry->filter = filter_compile_key(text, error);
        break;
    case LANGUAGE_GRID_FILTER:
        entry->filter = filter_compile_grid(text, error);
        break;
    case LANGUAGE_SCRIPT:
        entry->script = script_compile(source->name, text, source->library, error);
        break;
    }
    return entry->filter || entry->script;
}

const void *compile_cache_acquire(struct compile_cache *cache, compile_cache_references *references,
                                  const struct compile_input *source, struct error *error)
{
    struct span fields[] = {MAP_KEY(source->language), span_of(source->text), span_of(source->name ? source->name : ""),
                            sha256_span(&source->library_digest)};
    struct sha256 key = crypto_sha256_fields(fields, COUNT_OF(fields));
    struct compile_cache_entry *entry = map_get(&cache->entries, sha256_span(&key));
    if (!entry) {
        struct compile_cache_entry new_entry = {.key = key};
        if (!compile_entry(&new_entry, source, error))
            return nullptr;
        entry = memory_new(sizeof *entry);
        *entry = new_entry;
        map_put(&cache->entries, sha256_span(&key), entry);
    }
    entry->reference_count++;
    vector_push(references, entry);
    return entry->filter ? (const void *)entry->filter : entry->script;
}

void compile_cache_release(struct compile_cache *cache, compile_cache_references *references)
{
    for (size_t i = 0; i < references->count; i++) {
        struct compile_cache_entry *entry = references->items[i];
        if (--entry->reference_count)
            continue;
        map_remove(&cache->entries, sha256_span(&entry->key));
        filter_destroy(entry->filter);
        script_destroy(entry->script);
        free(entry);
    }
    vector_free(references);
}

void compile_cache_free(struct compile_cache *cache)
{
    map_free(&cache->entries, nullptr);
}
