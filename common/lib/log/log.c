#include "common/lib/log/log.h"

#include <stdatomic.h>
#include <stdio.h>

#include "common/lib/base/clock.h"
#include "common/lib/json/writer.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static struct {
    const char *program;
    atomic_bool is_json, is_debug;
} settings = {.program = "webr"};

void log_set_program(const char *program)
{
    settings.program = program;
}

void log_set_json(bool is_json)
{
    settings.is_json = is_json;
}

void log_set_debug(bool is_debug)
{
    settings.is_debug = is_debug;
}

bool log_is_debug(void)
{
    return settings.is_debug;
}

static void add_plain_line(struct buffer *line, enum log_level level, struct span message)
{
    clock_format(line, clock_get_wall_ms());
    buffer_format(line, " %s %s: ", settings.program, level_names[level]);
    for (size_t i = 0; i < message.size; i++) {
        unsigned char byte = (unsigned char)message.data[i];
        if (byte < ' ' || byte == 0x7f)
            buffer_format(line, "\\x%02x", byte);
        else
            buffer_add_byte(line, (char)byte);
    }
}

static void add_json_line(struct buffer *line, enum log_level level, struct span message)
{
    json_write_raw(line, nullptr, "{");
    json_write_time(line, "time", clock_get_wall_ms());
    json_write_text(line, "program", span_of(settings.program));
    json_write_text(line, "level", span_of(level_names[level]));
    json_write_text(line, "message", message);
    json_write_close(line, "}");
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level == LOG_LEVEL_DEBUG && !settings.is_debug)
        return;
    AUTO_BUFFER message = {}, line = {};
    BUFFER_FORMAT_VARARGS(&message, format);
    (settings.is_json ? add_json_line : add_plain_line)(&line, level, buffer_span(&message));
    buffer_add_byte(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
}
