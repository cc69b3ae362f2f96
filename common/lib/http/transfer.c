#include "common/lib/http/transfer.h"

#include <openssl/x509.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/fields.h"

enum {
    MAX_HEAD_SIZE = 128 << 10,
    MAX_DISCARDED_SIZE = 64 << 10, /* body bytes beyond the limit that are read and discarded to keep the connection */
    MAX_RETAINED_CAPACITY = 16 << 10,
    FIRST_FINAL_STATUS = 200,
};

/* libcurl calls this before each send. A second call is its automatic retry after a reused connection failed. */
static int on_send(void *context, char *, char *, int, int) // NOLINT: its type
{
    struct transfer *transfer = context;
    return ++transfer->send_count == 1 ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static size_t on_header(char *bytes, size_t, size_t size, void *context) // NOLINT: libcurl's type
{
    struct transfer *transfer = context;
    struct span rest = {bytes, size};
    uint64_t status;
    transfer->head_size += size;
    if (transfer->head_size > MAX_HEAD_SIZE)
        return 0;
    if (transfer->status < FIRST_FINAL_STATUS && span_starts_with(rest, SPAN("HTTP/"))) {
        span_split(&rest, ' ');
        transfer->status = span_to_unsigned(span_head(span_trim(rest), 3), &status) ? (int)status : 0;
        buffer_clear(&transfer->headers);
        return size;
    }
    struct span name = span_split(&rest, ':');
    if (rest.data)
        headers_add(&transfer->headers, name, span_trim(rest));
    return size;
}

static size_t on_body(char *bytes, size_t, size_t size, void *context) // NOLINT: libcurl's type
{
    struct transfer *transfer = context;
    buffer_add(&transfer->body, span_head((struct span){bytes, size}, transfer->reply_limit - transfer->body.size));
    transfer->body_size += size;
    return transfer->body_size - transfer->body.size > MAX_DISCARDED_SIZE ? 0 : size;
}

void transfer_open(struct transfer *transfer)
{
    CURL *easy = curl_easy_init();
    if (!easy)
        abort();
    *transfer = (struct transfer){.easy = easy};
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "webr/" WEBR_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* otherwise a timeout would block on a slow name server */
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CAPATH, (char *)nullptr); /* or it is trusted beside a private CA */
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

void transfer_close(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    buffer_free(&transfer->lines);
    buffer_free(&transfer->list);
    buffer_free(&transfer->headers);
    buffer_free(&transfer->body);
}

static void add_line(struct buffer *lines, struct span name, struct span separator, struct span value)
{
    buffer_add(lines, name);
    buffer_add(lines, separator);
    buffer_add(lines, value);
    buffer_add_byte(lines, '\0');
}

/* curl_slist_append would allocate twice for each header. */
static struct curl_slist *link_lines(struct transfer *transfer, size_t count)
{
    struct curl_slist *nodes = (struct curl_slist *)buffer_reserve(&transfer->list, count * sizeof *nodes);
    char *line = transfer->lines.data;
    for (size_t i = 0; i < count; i++, line += strlen(line) + 1)
        nodes[i] = (struct curl_slist){line, i + 1 < count ? &nodes[i + 1] : nullptr};
    return nodes;
}

static bool set_headers(struct transfer *transfer, struct span headers)
{
    /* In libcurl, "Name:" suppresses its default header, and "Name;" sends an empty header. */
    const struct span suppressed[] = {SPAN("Expect"), SPAN("Accept"), SPAN("Content-Type")};
    size_t count = 0;
    buffer_clear(&transfer->lines);
    struct span rest = headers;
    for (struct header header; headers_next(&rest, &header);) {
        if (!http_is_token(header.name))
            return error_set(&transfer->problem, "a header's name is empty or has a character that HTTP forbids");
        if (!http_is_field_value(header.value))
            return error_set(&transfer->problem, "the header %.*s has a line break or another control character",
                             SPAN_PRINT(header.name));
        if (http_is_framing_header(header.name))
            continue;
        struct span value = span_trim(header.value);
        add_line(&transfer->lines, header.name, value.size ? SPAN(": ") : SPAN(";"), value);
        count++;
    }
    for (size_t i = 0; i < COUNT_OF(suppressed); i++, count++)
        add_line(&transfer->lines, suppressed[i], SPAN(":"), SPAN_ABSENT);
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, link_lines(transfer, count));
    return true;
}

static void set_method(CURL *easy, const char *method, struct span body)
{
    bool is_head = strcmp(method, "HEAD") == 0, is_post = strcmp(method, "POST") == 0;
    bool needs_body = is_post || strcmp(method, "PUT") == 0 || strcmp(method, "PATCH") == 0;
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (is_head) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (needs_body || body.size > 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body.size ? body.data : "");
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, is_post ? nullptr : method);
}

static void set_tls(CURL *easy, const struct tls_options *tls)
{
    char *system_authorities = nullptr;
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &system_authorities);
    curl_easy_setopt(easy, CURLOPT_CAINFO, tls->ca ? tls->ca : system_authorities);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, tls->cert);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, tls->key);
    curl_easy_setopt(easy, CURLOPT_PINNEDPUBLICKEY, tls->pinned_key);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, tls->is_unverified ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, tls->is_unverified ? 0L : 2L);
}

bool transfer_prepare(struct transfer *transfer, const struct http_outgoing *outgoing,
                      const struct proxy_options *proxy)
{
    CURL *easy = transfer->easy;
    const char *method = outgoing->method ? outgoing->method : "POST";
    struct span url = span_of(outgoing->url);
    if (span_starts_with_any_case(url, SPAN("https://")))
        set_tls(easy, outgoing->tls ? outgoing->tls : &(struct tls_options){});
    else if (!span_starts_with_any_case(url, SPAN("http://")))
        return error_set(&transfer->problem, "the URL does not start with http:// or https://");
    if (!http_is_token(span_of(method)))
        return error_set(&transfer->problem, "the method is not a word such as POST");
    if (curl_easy_setopt(easy, CURLOPT_URL, outgoing->url) != CURLE_OK)
        return error_set(&transfer->problem, "the URL is too long");
    set_method(easy, method, outgoing->body);
    curl_easy_setopt(easy, CURLOPT_USERNAME, outgoing->user);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, outgoing->password);
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy->url);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, proxy->no_proxy);
    transfer->timeout_ms = outgoing->timeout_ms;
    transfer->reply_limit = outgoing->reply_limit;
    transfer->head_size = transfer->body_size = 0;
    transfer->status = transfer->send_count = 0;
    return set_headers(transfer, outgoing->headers);
}

static long get_info_number(const struct transfer *transfer, CURLINFO what)
{
    long number = 0;
    curl_easy_getinfo(transfer->easy, what, &number);
    return number;
}

static void explain_unanswered(struct transfer *transfer, CURLcode result)
{
    if (result == CURLE_OPERATION_TIMEDOUT)
        error_set(&transfer->problem, "no answer within %g s", (double)transfer->timeout_ms / SECOND_MS);
    else if (result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR)
        error_set(&transfer->problem, "the connection broke before an answer: %s", transfer->detail);
    else if (result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_WEIRD_SERVER_REPLY || transfer->head_size > 0)
        error_set(&transfer->problem, "the answer is not HTTP, or has no final status");
    else
        error_set(&transfer->problem, "the connection was closed before an answer");
}

/* libcurl's error details contain the host name, which may be a secret. */
static void explain_unsent(struct transfer *transfer, CURLcode result)
{
    long tunnel_status = get_info_number(transfer, CURLINFO_HTTP_CONNECTCODE);
    long verify_result = get_info_number(transfer, CURLINFO_SSL_VERIFYRESULT),
         cause = get_info_number(transfer, CURLINFO_OS_ERRNO);
    if (tunnel_status > FIRST_FINAL_STATUS)
        error_set(&transfer->problem, "the proxy answered %ld", tunnel_status);
    else if (result == CURLE_OPERATION_TIMEDOUT)
        error_set(&transfer->problem, "no connection within %g s", (double)transfer->timeout_ms / SECOND_MS);
    else if (result == CURLE_PEER_FAILED_VERIFICATION && verify_result > X509_V_ERR_UNSPECIFIED)
        error_set(&transfer->problem, "the server's certificate is not trusted: %s; for a private CA, set tls.ca",
                  X509_verify_cert_error_string(verify_result));
    else if (result == CURLE_PEER_FAILED_VERIFICATION)
        error_set(&transfer->problem, "the server's certificate is for another host name");
    else if (result == CURLE_COULDNT_CONNECT && cause != 0)
        error_set(&transfer->problem, "cannot connect: %s", strerror((int)cause));
    else
        error_set(&transfer->problem, "%s", curl_easy_strerror(result));
}

struct http_reply transfer_get_reply(struct transfer *transfer, CURLcode result)
{
    if (result == TRANSFER_REJECTED)
        return (struct http_reply){.outcome = HTTP_INVALID, .problem = transfer->problem.text};
    if (transfer->status >= FIRST_FINAL_STATUS) {
        struct span headers = buffer_span(&transfer->headers), retry_after = headers_get(headers, SPAN("Retry-After"));
        return (struct http_reply){
            .outcome = HTTP_ANSWERED,
            .status = transfer->status,
            .headers = headers,
            .body = buffer_span(&transfer->body),
            .is_truncated = result != CURLE_OK || transfer->body_size > transfer->body.size,
            .retry_after_ms = retry_after.data ? http_parse_retry_after_ms(retry_after, clock_get_wall_ms()) : 0};
    }
    if (transfer->send_count > 0) {
        explain_unanswered(transfer, result);
        return (struct http_reply){.outcome = HTTP_UNANSWERED, .problem = transfer->problem.text};
    }
    explain_unsent(transfer, result);
    return (struct http_reply){.outcome = result == CURLE_URL_MALFORMAT ? HTTP_INVALID : HTTP_UNREACHABLE,
                               .problem = transfer->problem.text};
}

void transfer_release_body(struct transfer *transfer)
{
    if (transfer->body.capacity > MAX_RETAINED_CAPACITY)
        buffer_free(&transfer->body);
    buffer_clear(&transfer->body);
}
