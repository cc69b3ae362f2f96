/* validation_request.h: Builds the request of an endpoint validation handshake, and checks the response. No I/O. */
#pragma once

#include "common/core/request/request.h"

enum { VALIDATION_CODE_SIZE = 36 };

/* Zero the struct, then set `code`. Free `http` with request_free. */
struct validation_request {
    char code[VALIDATION_CODE_SIZE + 1];
    bool is_cloud_events;
    struct span origin; /* borrows from the model */
    struct request http;
};

/* `secret` is the registry's secret, used for the token in the validationUrl. */
void validation_request_build(struct validation_request *request, const struct model *model,
                              const struct subscription *subscription, struct span secret, int64_t now_ms);
/* On failure, `error` says what the response lacked. */
[[nodiscard]] bool validation_request_check_reply(const struct validation_request *request,
                                                  const struct http_reply *reply, struct error *error);
