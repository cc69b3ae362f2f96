/* admin_section.h: Reads only the `admin` section of a configuration file that has an error elsewhere, so that webrctl
 * can still reach a webr-dispatch that runs on the last valid version. */
#pragma once

#include "common/core/config/settings.h"
#include "common/lib/base/arena.h"

/* Returns false if the section is missing or invalid. `admin` borrows from `arena`. */
bool admin_section_read(const char *path, struct arena *arena, struct admin_settings *admin);
