/* backup_api.h: the dispatcher's part of a backup: a verified snapshot of everything accepted so far. */
#pragma once

#include "webr-dispatch/api/operations_api.h"

/* Abandons the backup in progress, if any, without responding. Call before operations_destroy. */
void backup_api_cancel(struct operations *ops);
