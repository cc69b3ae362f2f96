/* console.h: serves the web console. The login page is public, and inlines its style and script. The other files
 * require credentials or the session cookie (see admin_auth.h), since a browser fetches modules without a token. */
#pragma once

#include "webr-dispatch/admin/admin_listener.h"

void console_add_routes(struct admin_listener *listener);
