/* service.h: wires together the dispatcher, the admin listener and the modules that add routes to the listener. */
#pragma once

#include "common/core/daemon/daemon.h"

extern const struct service dispatch_service;
