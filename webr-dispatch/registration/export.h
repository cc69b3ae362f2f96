/* export.h: exports the configuration file's entries and the registrations as one YAML document, which loads once a
 * `brokers` section is added. Each secret becomes a ${...} placeholder. Rejected registrations are omitted. No I/O. */
#pragma once

#include "webr-dispatch/registration/change_set.h"

void export_add_yaml(struct buffer *out, struct change_set *changes);
