/* transfer.h: client.c's reusable libcurl easy handle: sets up a request, collects and classifies the reply. */
#pragma once

#include <curl/curl.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"
#include "common/lib/http/client.h"

/* The result of a request that was never given to libcurl. `problem` has the cause. */
#define TRANSFER_REJECTED CURL_LAST

struct transfer {
    CURL *easy;
    struct buffer lines, list; /* the request's headers, and the curl_slist nodes that point at them */
    struct buffer headers, body;
    size_t reply_limit, head_size, body_size;
    int64_t timeout_ms;
    int status, send_count;
    struct error problem;
    char detail[CURL_ERROR_SIZE];
};

/* A transfer must stay at the same address from transfer_open to transfer_close. */
void transfer_open(struct transfer *transfer);
void transfer_close(struct transfer *transfer);

/* Returns false if the request can never be sent. */
bool transfer_prepare(struct transfer *transfer, const struct http_outgoing *outgoing,
                      const struct proxy_options *proxy);
/* The reply points into `transfer`. */
struct http_reply transfer_get_reply(struct transfer *transfer, CURLcode result);
/* Clears the body, and frees its buffer after a large reply. */
void transfer_release_body(struct transfer *transfer);
