/* outbox_paths.h: the paths of outboxes: outbox/NAME under state_dir, in every mode of gerouter. */
#pragma once

#include "common/core/config/model.h"

/* The name of the listener's outbox, which cannot collide with an escaped Gerrit name. */
#define OUTBOX_LISTENER_NAME "@http"

/* A Gerrit's outbox name is its own name, with unsafe path characters written as %XX. The caller frees both results. */
char *outbox_paths_escape_name(const char *gerrit);
char *outbox_paths_get_directory(const struct model *model, const char *name);
/* Calls back with the name of each outbox on disk. */
void outbox_paths_for_each(const struct model *model, void (*found)(void *context, const char *name), void *context);
