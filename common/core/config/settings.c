#include "common/core/config/settings.h"

void settings_add_listener_url(struct buffer *out, const struct listener_options *listener)
{
    const char *host = listener->host;
    if (strcmp(host, "0.0.0.0") == 0)
        host = "127.0.0.1";
    else if (strcmp(host, "::") == 0)
        host = "::1";
    buffer_format(out, strchr(host, ':') ? "%s://[%s]:%d" : "%s://%s:%d", listener->tls_cert ? "https" : "http", host,
                  listener->port);
}
