/* remote_model.h: webr-dispatch's model: the configuration file plus the registrations made through the API. */
#pragma once

#include "webrctl/command.h"

/* Registrations' secrets are HIDDEN_VALUE in the result. If webr-dispatch cannot be queried, returns the file's model
 * and sets `reason`, which is otherwise empty. The caller releases the result. */
[[nodiscard]] const struct model *remote_model_load(const struct invocation *invocation, struct error *reason);
