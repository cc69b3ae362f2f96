#include "webr-dispatch/console/console.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/admin/admin_auth.h"
#include "webr-dispatch/console/assets.h"

static void allow_inline(struct buffer *policy, const char *directive, struct span text)
{
    struct sha256 digest = crypto_sha256(text);
    buffer_format(policy, "; %s 'self' 'sha256-", directive);
    crypto_add_base64(policy, sha256_span(&digest));
    buffer_add_text(policy, "'");
}

static void serve_login_page(struct admin_call *call)
{
    struct span style = assets_find_file("base.css"), script = assets_find_file("login.js");
    AUTO_BUFFER policy = {}, page = {};
    buffer_add_text(&policy, "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
                             "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
    allow_inline(&policy, "style-src", style);
    allow_inline(&policy, "script-src", script);
    headers_add(&call->headers, SPAN("Content-Security-Policy"), buffer_span(&policy));

    struct span html = assets_find_file("login.html");
    const char *head_end = strstr(html.data, "</head>");
    buffer_format(&page, "%.*s<style>%.*s</style>\n<script type=\"module\">%.*s</script>\n%s",
                  SPAN_PRINT(span_between(html.data, head_end)), SPAN_PRINT(style), SPAN_PRINT(script), head_end);
    admin_call_reply_as(call, 200, "text/html; charset=utf-8", buffer_span(&page));
}

static void issue_session_cookie(struct admin_call *call)
{
    admin_auth_add_cookie(&call->headers, call->request->headers);
    admin_call_reply(call, 200, SPAN("{}"));
}

static void serve_file(struct admin_call *call)
{
    const char *name = call->parameters[0];
    struct span text = assets_find_file(name);
    if (text.data && span_ends_with(span_of(name), SPAN(".js")))
        admin_call_reply_as(call, 200, "text/javascript; charset=utf-8", text);
    else if (text.data && span_ends_with(span_of(name), SPAN(".css")))
        admin_call_reply_as(call, 200, "text/css; charset=utf-8", text);
    else
        admin_call_fail(call, 404, "the console has no such file");
}

static const struct api_route routes[] = {
    {"GET", "/", ACCESS_ANYONE, DIALECT_NATIVE, serve_login_page, .summary = "The console's login page"},
    {"GET", "/console/pass", ACCESS_VIEWER, DIALECT_NATIVE, issue_session_cookie,
     .summary = "Exchange a session's token for a cookie that admits to the console's files"},
    {"GET", "/console/{file}", ACCESS_VIEWER, DIALECT_NATIVE, serve_file, .summary = "A file of the console",
     .accepts_cookie = true},
    {},
};

void console_add_routes(struct admin_listener *listener)
{
    admin_listener_add_routes(listener, routes, nullptr);
}
