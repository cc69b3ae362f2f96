#include "tests/bench/tool/puller.h"

#include "common/lib/base/memory.h"
#include "tests/bench/tool/peer.h"

#define TOKEN_MARK "\"lockToken\":"

struct puller {
    const struct load_options *options;
    struct load_stats *stats;
    struct buffer acknowledgement; /* empty if the next request is a receive */
};

static void send_request(void *context, struct load_peer *peer)
{
    struct puller *puller = context;
    peer_post(peer, puller->options, puller->acknowledgement.size ? ":acknowledge" : ":receive?maxEvents=100",
              buffer_span(&puller->acknowledgement));
}

static void collect_tokens(struct buffer *out, const char *response)
{
    for (const char *token = response; (token = strstr(token, TOKEN_MARK));) {
        token += strlen(TOKEN_MARK);
        buffer_add_text(out, out->size ? "," : "{\"lockTokens\":[");
        buffer_add(out, span_between(token, strchr(token + 1, '"') + 1));
    }
    if (out->size)
        buffer_add_text(out, "]}");
}

static void on_response(void *context, struct load_peer *peer, const char *head, struct span body)
{
    struct puller *puller = context;
    peer_require_200(head);
    puller->acknowledgement.size = 0;
    load_stats_record_delivered(puller->stats, body.data, 0);
    collect_tokens(&puller->acknowledgement, body.data);
    peer_resume(peer, 0);
}

struct puller *puller_new(uv_loop_t *loop, const struct load_options *options, struct load_stats *stats)
{
    struct puller *puller = memory_new(sizeof *puller);
    *puller = (struct puller){.options = options, .stats = stats};
    peer_resume(peer_connect(loop, options->port, nullptr, (struct peer_handler){on_response, send_request, puller}),
                0);
    return puller;
}

void puller_free(struct puller *puller)
{
    buffer_free(&puller->acknowledgement);
    free(puller);
}
