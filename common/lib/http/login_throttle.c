#include "common/lib/http/login_throttle.h"

#include <arpa/inet.h>
#include <sys/param.h>

#include "common/lib/base/memory.h"

static struct span get_client_key(const char *address, struct in6_addr *storage)
{
    if (address && inet_pton(AF_INET6, address, storage) == 1 && !IN6_IS_ADDR_V4MAPPED(storage))
        return (struct span){(const char *)storage, sizeof *storage / 2};
    return span_of(address ? address : "");
}

void login_throttle_free(struct login_throttle *throttle)
{
    map_free(&throttle->expires_ms, free);
}

bool login_throttle_allows(const struct login_throttle *throttle, const char *address, int64_t now_ms)
{
    const int64_t *expires_ms = map_get(&throttle->expires_ms, get_client_key(address, &(struct in6_addr){}));
    return !expires_ms || *expires_ms - now_ms <= (LOGIN_THROTTLE_BURST - 1) * LOGIN_THROTTLE_INTERVAL_MS;
}

static void remove_expired(struct login_throttle *throttle, int64_t now_ms)
{
    MAP_FOREACH (const int64_t, expires_ms, &throttle->expires_ms)
        if (*expires_ms <= now_ms)
            free(map_remove(&throttle->expires_ms, MAP_KEY_OF(expires_ms)));
    throttle->last_cleanup_ms = now_ms;
}

void login_throttle_count_failure(struct login_throttle *throttle, const char *address, int64_t now_ms)
{
    if (now_ms - throttle->last_cleanup_ms >= LOGIN_THROTTLE_INTERVAL_MS)
        remove_expired(throttle, now_ms);
    struct in6_addr storage;
    struct span client = get_client_key(address, &storage);
    int64_t *expires_ms = map_get_or_create(&throttle->expires_ms, client, sizeof *expires_ms);
    *expires_ms = MAX(*expires_ms, now_ms) + LOGIN_THROTTLE_INTERVAL_MS;
}
