/* daemon.h: A daemon's life cycle: its model, state directory, event loop and signals. TERM and INT drain for up to 25
 * s, HUP reloads, and USR2 toggles debug logging. If the broker is reachable, another installation's state directory is
 * rejected at startup. A deleted state directory is recreated. A service with `needs_suite` keeps its databases there,
 * so it is stopped after a drain, its open files are copied back, and it restarts in the same process. */
#pragma once

#include "common/core/daemon/heartbeat.h"

/* The resources that a service may use from `start` until `stop`. The last four are NULL outside a suite. */
struct daemon {
    uv_loop_t *loop;
    struct live_config *live_config;
    const char *directory;            /* the daemon's own, under state_dir, locked against a second process */
    struct broker_connection *reader; /* to the first broker, for consuming; never pause it */
    struct broker_connection *writer; /* to the first broker, for publishing */
    struct journal *journal;
    struct heartbeat *heartbeat; /* also NULL for a one-shot service */
};

struct service {
    /* The name of the service's directory under state_dir. */
    const char *directory_name;
    /* Whether a file with only brokers and Gerrits is an error. */
    bool needs_suite;
    /* Returns the `state` that the other callbacks receive. On failure, frees its allocations and returns NULL. */
    void *(*start_process)(struct daemon *daemon, void *arguments, struct error *error);
    /* `live_config` has a new model. Brokers and state_dir are unchanged: a reload that changes them is rejected. */
    void (*model_changed)(void *state);
    /* Stop accepting work, finish the work in progress, then call daemon_finish. */
    void (*drain)(void *state);
    /* Frees everything, drained or not. */
    void (*stop_process)(void *state);
    /* May be NULL. Adds the service's current problems and Gerrit states to a heartbeat, every few seconds. */
    void (*fill_report)(void *state, struct service_report *report);
    /* The service exits by itself, so it has no heartbeat. */
    bool is_one_shot;
};

/* Returns the exit status: 1 for a bad configuration or a failed start. */
int daemon_run(const struct service *service, const char *config_path, void *arguments);
/* Ends daemon_run with this status, once the journal is written. It may be called at any time. */
void daemon_finish(struct daemon *daemon, int status);
