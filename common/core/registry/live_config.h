/* live_config.h: A running program's current model: the configuration file combined with the registrations in the
 * registry stream. A durable copy of the registrations lets the program start while the broker is unavailable. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/registry/config_snapshot.h"
#include "common/core/registry/replica.h"
#include "common/lib/amqp/broker_connection.h"
#include "common/lib/base/error.h"

struct live_config;

/* Reads only the configuration file. */
[[nodiscard]] struct live_config *live_config_create(const char *path, struct error *error);
/* Accepts NULL. Waiters are not called back. */
void live_config_destroy(struct live_config *config);

/* Loads the copy in `directory`, then follows the registry on `connection`, which must outlive `config`. From then on
 * `changed` is called after each new model, whether from a registration or a reload. With a NULL `connection` (outside
 * a suite) there are no registrations. */
[[nodiscard]] bool live_config_follow(struct live_config *config, uv_loop_t *loop, struct broker_connection *connection,
                                      const char *directory, void (*changed)(void *context), void *context,
                                      struct error *error);

/* Returns NULL outside a suite. */
struct replica *live_config_get_replica(const struct live_config *config);
/* Returns why `directory` was rejected, or NULL. `changed` is called when it is verified or rejected. */
const char *live_config_get_refusal(const struct live_config *config);

const struct model *live_config_get_model(const struct live_config *config);
/* Returns the 32 persistent random bytes that all the suite's processes share, for seal.h; valid during the current
 * callback. Absent until the broker is first reached, which triggers `changed`. */
struct span live_config_get_secret(const struct live_config *config);
/* Rereads the configuration file. An invalid file changes nothing. */
[[nodiscard]] bool live_config_reload(struct live_config *config, struct error *error);

/* Whether the model is at least as new as a pack's `registry_version`. If not, `changed` will follow, even if the
 * registry never reaches that version, so that no caller waits forever. */
bool live_config_has_version(struct live_config *config, uint64_t registry_version);
/* Calls `done` asynchronously, within two seconds, once the model has every registration made before this call; or with
 * false if the broker cannot confirm that. Concurrent calls share one broker request. */
void live_config_await_current(struct live_config *config, void (*done)(void *context, bool is_current), void *context);

/* The remaining functions are for writers of registrations, in a suite. */

/* These two results are valid during the current callback. */
const struct config_snapshot *live_config_get_snapshot(const struct live_config *config);
const struct config_file *live_config_get_file(const struct live_config *config);
/* Calls `read` once the record with `token` has been read and is in the model. `was_applied` is false if another change
 * came first. Replaces any earlier call; a NULL `read` only cancels it. */
void live_config_await_record(struct live_config *config, uint64_t token, void (*read)(void *context, bool was_applied),
                              void *context);
