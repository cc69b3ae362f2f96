/* reload.h: Decides whether a running program can apply a new configuration file without a restart. */
#pragma once

#include "common/core/config/model.h"
#include "common/lib/base/error.h"

/* Returns false, and sets `error`, if the models differ in a setting that needs a restart. */
[[nodiscard]] bool reload_is_possible(const struct model *current, const struct model *next, struct error *error);
