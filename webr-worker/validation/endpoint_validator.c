#include "webr-worker/validation/endpoint_validator.h"

#include <stdio.h>

#include "common/core/request/request_stages.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "webr-worker/policy/retry.h"
#include "webr-worker/validation/validation_request.h"

enum { SECRET_WAIT_MS = 100 };

struct validation_handshake {
    struct endpoint_validator *validator;
    char *label;
    struct sha256 url_digest;
    struct validation_request request;
    struct request_stages request_stages;
    const struct model *model; /* `request` borrows from it */
    struct timer *timer;
    int failure_count;
    struct error block_reason;
};

struct endpoint_validator {
    struct worker_context *worker;
    struct map pending; /* by label */
    void (*changed)(void *context);
    void *context;
};

static struct sha256 compute_url_digest(const struct subscription *subscription)
{
    return crypto_sha256(span_of(subscription->address.url));
}

static void free_handshake(void *value)
{
    struct validation_handshake *handshake = value;
    request_stages_cancel(&handshake->request_stages);
    model_release(handshake->model);
    timer_free(handshake->timer);
    request_free(&handshake->request.http);
    free(handshake->label);
    free(handshake);
}

static void remove_handshake(struct validation_handshake *handshake)
{
    free_handshake(map_remove(&handshake->validator->pending, span_of(handshake->label)));
}

static void mark_validated(struct endpoint_validator *validator, struct span label, const struct sha256 *url_digest)
{
    log_info("%.*s: its endpoint has passed validation", SPAN_PRINT(label));
    worker_state_set(validator->worker->state_db, STATE_VALIDATED, label, sha256_span(url_digest));
    struct validation_handshake *handshake = map_get(&validator->pending, label);
    if (handshake)
        remove_handshake(handshake);
    validator->changed(validator->context);
}

/* Every worker derives the same code, so that validation by URL applies to all workers and survives a restart. */
static void derive_code(char *code, struct span secret, struct span label, const struct sha256 *url_digest)
{
    char digits[32];
    struct sha256 mac =
        crypto_hmac_sha256(secret, (struct span[]){SPAN("validation code"), sha256_span(url_digest), label}, 3);
    crypto_write_hex(digits, span_head(sha256_span(&mac), sizeof digits / 2));
    snprintf(code, VALIDATION_CODE_SIZE + 1, "%.8s-%.4s-%.4s-%.4s-%.12s", digits, digits + 8, digits + 12, digits + 16,
             digits + 20);
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct validation_handshake *handshake = context;
    struct endpoint_validator *validator = handshake->validator;
    if (validation_request_check_reply(&handshake->request, reply, &handshake->block_reason)) {
        AUTO_FREE char *label = memory_copy_text(handshake->label);
        struct sha256 url_digest = handshake->url_digest;
        /* Journalled, so that the other workers need no handshake. */
        journal_write(validator->worker->daemon->journal, &(struct record){RECORD_VALIDATED, .route = span_of(label),
                                                                           .detail = span_of(handshake->request.code)});
        mark_validated(validator, span_of(label), &url_digest);
        return;
    }
    error_prefix(&handshake->block_reason, "the endpoint has not passed validation");
    int64_t delay_ms =
        retry_get_delay_ms(&(struct retry_policy){}, ++handshake->failure_count, crypto_get_random_number());
    log_warning("%s: %s; its events wait; retrying validation in %jd s", handshake->label, handshake->block_reason.text,
                (intmax_t)(delay_ms / SECOND_MS));
    timer_start(handshake->timer, delay_ms);
    validator->changed(validator->context);
}

static void send_request(void *context)
{
    struct validation_handshake *handshake = context;
    struct worker_context *worker = handshake->validator->worker;
    const struct model *model = worker_context_get_model(worker);
    const struct subscription *subscription = model_find_subscription(model, span_of(handshake->label));
    struct span secret = live_config_get_secret(worker->daemon->live_config);
    if (!subscription || !subscription->must_validate) {
        remove_handshake(handshake);
    } else if (!secret.data) {
        timer_start(handshake->timer, SECRET_WAIT_MS);
    } else {
        model_release(handshake->model);
        handshake->model = model_retain(model);
        handshake->url_digest = compute_url_digest(subscription);
        derive_code(handshake->request.code, secret, span_of(handshake->label), &handshake->url_digest);
        validation_request_build(&handshake->request, model, subscription, secret, clock_get_wall_ms());
        handshake->request_stages =
            (struct request_stages){&worker->pipeline, &handshake->request.http, on_reply, .context = handshake};
        request_stages_run(&handshake->request_stages);
    }
}

struct endpoint_validator *endpoint_validator_create(struct worker_context *worker, void (*changed)(void *context),
                                                     void *context)
{
    return MEMORY_COPY((struct endpoint_validator){.worker = worker, .changed = changed, .context = context});
}

void endpoint_validator_destroy(struct endpoint_validator *validator)
{
    if (!validator)
        return;
    map_free(&validator->pending, free_handshake);
    free(validator);
}

const char *endpoint_validator_block_reason(struct endpoint_validator *validator,
                                            const struct subscription *subscription)
{
    if (!subscription->must_validate)
        return nullptr;
    struct span label = span_of(subscription->label);
    struct sha256 url_digest = compute_url_digest(subscription);
    if (span_equals(worker_state_get(validator->worker->state_db, STATE_VALIDATED, label), sha256_span(&url_digest)))
        return nullptr;
    struct validation_handshake *handshake = map_get(&validator->pending, label);
    if (handshake && span_equals(sha256_span(&handshake->url_digest), sha256_span(&url_digest)))
        return handshake->block_reason.text;
    if (handshake)
        remove_handshake(handshake);
    handshake = memory_new(sizeof *handshake);
    *handshake =
        (struct validation_handshake){.validator = validator,
                                      .label = span_copy(label),
                                      .url_digest = url_digest,
                                      .timer = timer_new(validator->worker->daemon->loop, send_request, handshake),
                                      .block_reason = {.text = "the endpoint is being validated"}};
    map_put(&validator->pending, label, handshake);
    timer_start(handshake->timer, 0);
    return handshake->block_reason.text;
}

void endpoint_validator_confirm(struct endpoint_validator *validator, struct span label, struct span code)
{
    const struct subscription *subscription =
        model_find_subscription(worker_context_get_model(validator->worker), label);
    if (!subscription)
        return;
    char expected[VALIDATION_CODE_SIZE + 1];
    struct sha256 url_digest = compute_url_digest(subscription);
    derive_code(expected, live_config_get_secret(validator->worker->daemon->live_config), label, &url_digest);
    if (crypto_equals(code, span_of(expected)))
        mark_validated(validator, label, &url_digest);
}

void endpoint_validator_retry(struct endpoint_validator *validator)
{
    MAP_FOREACH (struct validation_handshake, handshake, &validator->pending)
        if (!request_stages_are_running(&handshake->request_stages))
            timer_start(handshake->timer, 0);
}
