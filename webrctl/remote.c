#include "webrctl/remote.h"

#include <openssl/pem.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

enum { REPLY_LIMIT = 256 << 20 };

struct remote {
    uv_loop_t loop;
    struct http_client *client;
    const char *program;
    const struct account *account;
    const char *certificate;
    struct buffer base, pin;
    struct tls_options tls;
    enum remote_failure failure;
};

struct remote_exchange {
    struct remote *remote;
    struct buffer *reply;
    struct error *error;
    bool is_ok;
};

/* Appends sha256//BASE64 for the public key of the first certificate in a PEM file. False if none can be read. */
static bool add_key_pin(struct buffer *out, const char *path)
{
    BIO *file = BIO_new_file(path, "r");
    X509 *certificate = file ? PEM_read_bio_X509(file, nullptr, nullptr, nullptr) : nullptr;
    unsigned char *key = nullptr;
    int size = certificate ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
    if (size > 0) {
        struct sha256 digest = crypto_sha256((struct span){(const char *)key, (size_t)size});
        buffer_add_text(out, "sha256//");
        crypto_add_base64(out, sha256_span(&digest));
    }
    OPENSSL_free(key);
    X509_free(certificate);
    BIO_free(file);
    return size > 0;
}

struct remote *remote_create(const struct listener_options *listener, const char *program,
                             const struct account *account)
{
    static const struct proxy_options direct = {.no_proxy = "*"};
    struct remote *remote = memory_new(sizeof *remote);
    uv_loop_init(&remote->loop);
    remote->client = http_client_create(&remote->loop, &direct);
    remote->program = program;
    settings_add_listener_url(&remote->base, listener);
    remote->account = account;
    remote->certificate = listener->tls_cert;
    /* The certificate bears the listener's public name, which is seldom the address that it listens on. */
    if (listener->tls_cert && add_key_pin(&remote->pin, listener->tls_cert))
        remote->tls = (struct tls_options){.is_unverified = true, .pinned_key = buffer_text(&remote->pin)};
    return remote;
}

void remote_destroy(struct remote *remote)
{
    if (!remote)
        return;
    http_client_destroy(remote->client);
    uv_run(&remote->loop, UV_RUN_DEFAULT);
    uv_loop_close(&remote->loop);
    buffer_free(&remote->base);
    buffer_free(&remote->pin);
    free(remote);
}

/* Takes the cause from WEBR's or Event Grid's error format, or else uses the whole body. */
static void fail_refused(const struct remote_exchange *exchange, const struct http_reply *reply)
{
    struct span json = json_validate(reply->body, nullptr), cause = json_get_member(json, SPAN("ErrorText"));
    if (!cause.data)
        cause = json_get_path(json, SPAN("error.message"));
    struct remote *remote = exchange->remote;
    AUTO_BUFFER scratch = {};
    cause = cause.data ? json_get_text(cause, &scratch) : span_trim(reply->body);
    if (reply->status == 401 && remote->account)
        error_set(exchange->error,
                  "%s refused the password of \"%s\"; give webrctl the file and the variables that "
                  "it has, and send it HUP if the password has changed",
                  remote->program, remote->account->user);
    else
        error_set(exchange->error, "%s answered %d: %.*s", remote->program, reply->status, SPAN_PRINT(cause));
    if (reply->status == 401 || reply->status == 403)
        remote->failure = REMOTE_DENIED;
}

static void fail_unreachable(const struct remote_exchange *exchange, const char *problem)
{
    struct remote *remote = exchange->remote;
    if (remote->pin.size && strstr(problem, "pinned"))
        error_set(exchange->error, "the server does not have the key of %s; if that was renewed, send %s HUP",
                  remote->certificate, remote->program);
    else if (remote->certificate && strstr(problem, "certificate"))
        error_set(exchange->error,
                  "%s cannot be read here, and no system certificate authority verifies the server at "
                  "this address; make that file readable",
                  remote->certificate);
    else
        error_set(exchange->error, "%s; is it running on this configuration?", problem);
    error_prefix(exchange->error, "cannot reach %s at %s", remote->program, buffer_text(&remote->base));
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct remote_exchange *exchange = context;
    struct remote *remote = exchange->remote;
    /* Without this, the loop would go on to poll the idle connection until the server closes it. */
    uv_stop(&remote->loop);
    buffer_add(exchange->reply, reply->body);
    bool is_lost = reply->outcome == HTTP_UNANSWERED || reply->is_truncated;
    remote->failure = is_lost || reply->outcome == HTTP_UNREACHABLE ? REMOTE_UNREACHABLE : REMOTE_NO_FAILURE;
    if (reply->outcome == HTTP_UNREACHABLE)
        fail_unreachable(exchange, reply->problem);
    else if (reply->outcome == HTTP_INVALID)
        error_set(exchange->error, "cannot send the request: %s", reply->problem);
    else if (is_lost)
        error_set(exchange->error, "%s may have acted, but its answer did not arrive: %s", remote->program,
                  reply->problem ? reply->problem : "it was cut short");
    else if (reply->status / 100 != 2)
        fail_refused(exchange, reply);
    else
        exchange->is_ok = true;
}

bool remote_call(struct remote *remote, struct http_outgoing request, struct buffer *reply, struct error *error)
{
    AUTO_FREE char *url = memory_format("%s%s", buffer_text(&remote->base), request.url);
    request.url = url;
    if (remote->account) {
        request.user = remote->account->user;
        request.password = remote->account->password;
    }
    request.tls = &remote->tls;
    request.reply_limit = REPLY_LIMIT;
    request.timeout_ms = request.timeout_ms ? request.timeout_ms : MINUTE_MS;
    struct remote_exchange exchange = {remote, reply, .error = error};
    buffer_clear(reply);
    uv_update_time(&remote->loop);
    http_client_send(remote->client, &request, on_reply, &exchange);
    uv_run(&remote->loop, UV_RUN_DEFAULT);
    return exchange.is_ok;
}

enum remote_failure remote_get_failure(const struct remote *remote)
{
    return remote->failure;
}
