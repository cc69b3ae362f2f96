#include "common/lib/document/expansion.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/utf8.h"

enum { MAX_FILE_SIZE = 1 << 20 };

static const char *get_home_directory(const char *user)
{
    const char *home = getenv("HOME");
    if (!*user && home && *home == '/')
        return home;
    const struct passwd *account = *user ? getpwnam(user) : getpwuid(geteuid());
    return account ? account->pw_dir : nullptr;
}

bool expansion_add_path(struct buffer *out, const char *path, const char *directory, struct error *error)
{
    if (*path == '~') {
        size_t size = strcspn(path, "/");
        AUTO_FREE char *user = span_copy((struct span){path + 1, size - 1});
        const char *home = get_home_directory(user);
        if (!home)
            return error_set(error, "there is no home directory for ~; write the absolute path");
        buffer_format(out, "%s%s", home, path + size);
    } else if (*path == '/') {
        buffer_add_text(out, path);
    } else {
        buffer_format(out, "%s/%s", directory, path);
    }
    return true;
}

static bool read_file(struct buffer *value, const char *name, const char *directory, struct error *error)
{
    AUTO_BUFFER path = {}, contents = {};
    bool is_valid = expansion_add_path(&path, name, directory, error) &&
                    file_read(buffer_text(&path), MAX_FILE_SIZE, &contents, error);
    buffer_add(value, span_trim(utf8_skip_bom(buffer_span(&contents))));
    if (!is_valid)
        return error_prefix(error, "${file:%s}", name);
    if (strlen(buffer_text(value)) != value->size)
        return error_set(error, "${file:%s} holds a NUL character; save it as UTF-8 text", name);
    return value->size || error_set(error, "${file:%s} is empty; put the value in that file", name);
}

static bool read_variable(struct buffer *value, const char *name, struct error *error)
{
    if (!*name || name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_")])
        return error_set(error, "${...} holds neither a variable's name nor file:PATH; write $${ for a literal ${");
    const char *text = getenv(name);
    if (!text || !span_trim(span_of(text)).size)
        return error_set(error, "the environment variable %s is %s; set it, or write $${ for a literal ${", name,
                         text ? "empty" : "not set");
    buffer_add(value, span_trim(span_of(text)));
    return true;
}

static bool is_in_user_info(const char *before, const char *after)
{
    const char *scheme_end = strstr(before, "://");
    if (!scheme_end || strpbrk(scheme_end + 3, "/?#@"))
        return false;
    for (; after && *after && !strchr("/?#@", *after); after = after ? after + 1 : nullptr)
        if (strncmp(after, "${", 2) == 0)
            after = strchr(after, '}');
    return after && *after == '@';
}

static void add_escaped(struct buffer *out, const char *value)
{
    for (; *value; value++)
        if (strchr("/?#@[] ", *value))
            buffer_format(out, "%%%02X", *value);
        else
            buffer_add_byte(out, *value);
}

static bool add_value(struct buffer *out, struct span reference, const char *directory, bool is_escaped,
                      struct error *error)
{
    AUTO_FREE char *name = span_copy(reference);
    AUTO_BUFFER value = {};
    bool is_valid = span_starts_with(reference, SPAN("file:"))
                        ? read_file(&value, name + strlen("file:"), directory, error)
                        : read_variable(&value, name, error);
    (is_escaped ? add_escaped : buffer_add_text)(out, buffer_text(&value));
    return is_valid;
}

bool expansion_add(struct buffer *out, const char *text, const char *directory, bool is_url, struct error *error)
{
    for (const char *start; (start = strstr(text, "${"));) {
        buffer_add(out, span_between(text, start));
        if (start > text && start[-1] == '$') {
            buffer_add_byte(out, '{');
            text = start + 2;
            continue;
        }
        const char *end = strchr(start, '}');
        if (!end)
            return error_set(error, "${ has no closing }; add it, or write $${ for a literal ${");
        text = end + 1;
        if (!add_value(out, span_between(start + 2, end), directory, is_url && is_in_user_info(buffer_text(out), text),
                       error))
            return false;
    }
    buffer_add_text(out, text);
    return true;
}
