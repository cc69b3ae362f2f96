#include "common/lib/metrics/metrics.h"

void metrics_describe(struct buffer *out, const char *name, const char *help)
{
    const char *type = span_ends_with(span_of(name), SPAN("_total")) ? "counter" : "gauge";
    buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add_label(struct buffer *out, const char *name, const char *value)
{
    buffer_format(out, "%s=\"", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, (char)(*value == '\n' ? 'n' : *value));
    }
    buffer_add_byte(out, '"');
}

void metrics_add_sample(struct buffer *out, const char *name, const char *const *labels, double value)
{
    buffer_add_text(out, name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buffer_add_byte(out, i == 0 ? '{' : ',');
        add_label(out, labels[i], labels[i + 1]);
    }
    buffer_format(out, "%s %.15g\n", labels && labels[0] ? "}" : "", value);
}

void metrics_add(struct buffer *out, const char *name, const char *help, double value)
{
    metrics_describe(out, name, help);
    metrics_add_sample(out, name, nullptr, value);
}
