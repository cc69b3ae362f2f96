/* report.h: A daemon's status report, which is the `detail` of RECORD_HEARTBEAT. No I/O. Its times come from the
 * daemon's wall clock: they are for display, and are never compared with the reader's clock. */
#pragma once

#include "common/lib/base/wire.h"

enum { HEARTBEAT_INTERVAL_MS = 4000, HEARTBEAT_TIMEOUT_MS = 10000 };

/* The spans are borrowed. */
struct daemon_report {
    struct span name; /* of its directory under state_dir */
    struct span host, directory, version;
    uint64_t pid;
    int64_t started_ms;
    bool is_stopped;           /* the last report of a clean stop */
    struct span config_digest; /* empty until the broker was first reached */
    int64_t reloaded_ms;       /* 0 before the first reload */
    struct span reload_error;  /* empty unless the last reload failed */
    struct span problems, gerrits;
};

void report_encode(struct buffer *out, const struct daemon_report *report);
bool report_decode(struct span bytes, struct daemon_report *report);

/* The two lists that a daemon's service fills in. */
struct service_report {
    struct buffer problems, gerrits;
};

/* A condition that fails `status --check` while it lasts. `kind` is a metric's label. */
struct daemon_problem {
    struct span kind, detail;
};

struct gerrit_state {
    struct span name;
    bool is_streaming;
    int64_t since_ms;
    struct span detail; /* why it is not streaming */
};

[[gnu::format(printf, 3, 4)]] void report_add_problem(struct service_report *report, const char *kind,
                                                      const char *format, ...);
void report_add_gerrit(struct service_report *report, const struct gerrit_state *state);
/* Each reads the next item of a report's list, and returns false at the end. */
bool report_read_problem(struct wire_reader *problems, struct daemon_problem *problem);
bool report_read_gerrit(struct wire_reader *gerrits, struct gerrit_state *state);
