/* gerouter_service.h: runs gerouter as a daemon, in each of its modes. */
#pragma once

enum gerouter_mode {
    MODE_GERRIT, /* -n: one Gerrit */
    MODE_ALL,    /* every Gerrit and, in a suite, the listener */
    MODE_HTTP,
    MODE_DRAIN, /* sends the events stored in the outboxes, and exits */
};

struct gerouter_options {
    enum gerouter_mode mode;
    const char *gerrit; /* for MODE_GERRIT; with MODE_DRAIN, selects that Gerrit's outbox; otherwise NULL */
    const char *app_id; /* may be NULL */
};

/* Returns the exit status. */
int gerouter_service_run(const char *config_path, struct gerouter_options *options);
