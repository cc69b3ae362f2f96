#include "gerouter/outbox/outbox_paths.h"

#include <ctype.h>
#include <dirent.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/memory.h"

char *outbox_paths_escape_name(const char *gerrit)
{
    struct buffer name = {};
    for (const char *at = gerrit; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (isalnum(byte) || byte == '-' || byte == '_' || (byte == '.' && at != gerrit))
            buffer_add_byte(&name, *at);
        else
            buffer_format(&name, "%%%02X", byte);
    }
    buffer_text(&name);
    return name.data;
}

char *outbox_paths_get_directory(const struct model *model, const char *name)
{
    return memory_format("%s/outbox/%s", model->settings.state_dir, name);
}

void outbox_paths_for_each(const struct model *model, void (*found)(void *context, const char *name), void *context)
{
    AUTO_FREE char *path = outbox_paths_get_directory(model, "");
    DIR *outboxes = opendir(path);
    if (!outboxes)
        return;
    for (const struct dirent *entry; (entry = readdir(outboxes));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
            found(context, entry->d_name);
    closedir(outboxes);
}
