/* config_digest.h: a checksum of the settings that all daemons of a suite must share. */
#pragma once

#include "common/core/config/load.h"

/* Covers the values as written, with ${...} unexpanded, and the contents of script files. Excludes comments, key order
 * and host-specific settings: state_dir, brokers, proxy, and each listener's `listen` and `tls`. */
uint64_t config_digest_compute(const struct config_file *file);
