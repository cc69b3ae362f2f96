/* pull_check.h: finds a pull:// subscription whose queue holds more events than its subscriber's backlog. That happens
 * when an earlier release queued them without delivery numbers. */
#pragma once

#include "common/core/config/model.h"
#include "common/lib/amqp/broker_connection.h"
#include "common/lib/base/error.h"
#include "webr-dispatch/status/status_table.h"

struct pull_check;

struct pull_check *pull_check_start(struct broker_connection *connection, const struct model *model,
                                    struct status_table *status_table);
/* Accepts NULL. */
void pull_check_destroy(struct pull_check *check);

bool pull_check_is_finished(const struct pull_check *check);
/* Call after the check ends. Returns whether every queue is accounted for; otherwise `error` names a subscription. */
[[nodiscard]] bool pull_check_get_result(const struct pull_check *check, struct error *error);
