#include "gerouter/http/registry_wait.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { CHECK_INTERVAL_MS = 100, LARGE_INTERVAL_MS = 5000 };

struct registry_wait {
    struct daemon *daemon;
    registry_wait_callback *on_checked;
    void *context;
    struct buffer waiting, checking; /* arrays of pointers to requests */
    struct timer *interval_timer;
    int64_t next_large_ms;
};

static void start_check(void *context);

static void on_check_done(void *context, bool is_current)
{
    struct registry_wait *registry_wait = context;
    void **requests = (void **)registry_wait->checking.data;
    for (size_t i = 0; i < registry_wait->checking.size / sizeof *requests; i++)
        registry_wait->on_checked(registry_wait->context, requests[i], is_current);
    buffer_free(&registry_wait->checking);
    start_check(registry_wait);
}

static void start_check(void *context)
{
    struct registry_wait *registry_wait = context;
    if (registry_wait->waiting.size == 0 || registry_wait->checking.size > 0 ||
        timer_is_running(registry_wait->interval_timer))
        return;
    registry_wait->checking = registry_wait->waiting;
    registry_wait->waiting = (struct buffer){};
    timer_start(registry_wait->interval_timer, CHECK_INTERVAL_MS);
    live_config_await_current(registry_wait->daemon->live_config, on_check_done, registry_wait);
}

struct registry_wait *registry_wait_create(struct daemon *daemon, registry_wait_callback *on_checked, void *context)
{
    struct registry_wait *registry_wait = memory_new(sizeof *registry_wait);
    *registry_wait = (struct registry_wait){daemon, on_checked, context,
                                            .interval_timer = timer_new(daemon->loop, start_check, registry_wait)};
    return registry_wait;
}

void registry_wait_destroy(struct registry_wait *registry_wait)
{
    timer_free(registry_wait->interval_timer);
    buffer_free(&registry_wait->waiting);
    buffer_free(&registry_wait->checking);
    free(registry_wait);
}

void registry_wait_add(struct registry_wait *registry_wait, struct http_request *request)
{
    void *pointer = request;
    buffer_add(&registry_wait->waiting, (struct span){(const char *)&pointer, sizeof pointer});
    start_check(registry_wait);
}

bool registry_wait_allow_large_body(struct registry_wait *registry_wait)
{
    int64_t now_ms = clock_get_steady_ms();
    if (now_ms < registry_wait->next_large_ms)
        return false;
    registry_wait->next_large_ms = now_ms + LARGE_INTERVAL_MS;
    return true;
}
