/* daemon_table.h: the daemons' states, derived from heartbeats. No I/O; times are on the journal reader's steady clock.
 * A zeroed table is empty. Only once the reader's own heartbeats show that it has caught up with the journal does
 * another daemon's heartbeat prove that it is running, or a missing one that it is silent. */
#pragma once

#include "common/core/daemon/report.h"
#include "common/lib/base/map.h"

enum { DAEMON_ID_SIZE = 8 };

enum daemon_state { DAEMON_RUNNING, DAEMON_STOPPED, DAEMON_SILENT, DAEMON_UNKNOWN };

struct daemon_entry {
    char id[DAEMON_ID_SIZE + 1]; /* derived from the host and directory, so it survives a restart */
    struct buffer bytes;
    struct daemon_report report; /* borrows from `bytes` */
    int64_t received_ms;
    uint64_t first_serial, last_serial; /* positions of its first and last heartbeats among all those read */
    bool is_current;                    /* its last heartbeat was read at the journal's end */
    bool is_silent, is_replacement;
};

struct daemon_table {
    struct map entries; /* by id */
    uint64_t serial;
    bool has_own_heartbeat;
    int64_t own_received_ms, current_since_ms;
};

void daemon_table_free(struct daemon_table *table);

/* `report` is the `detail` of a RECORD_HEARTBEAT. A heartbeat with `is_own` also marks silent daemons, and removes each
 * stopped or silent daemon after a day, or once a daemon of the same name has appeared on another host or directory. */
void daemon_table_add_heartbeat(struct daemon_table *table, struct span report, bool is_own, int64_t steady_ms);
/* Stores the reader's own report directly, without the journal. */
void daemon_table_set_own_report(struct daemon_table *table, struct span report, int64_t steady_ms);
void daemon_table_remove(struct daemon_table *table, struct span id);

enum daemon_state daemon_entry_get_state(const struct daemon_entry *entry, int64_t steady_ms);
/* Whether running daemons have different configuration digests. */
bool daemon_table_has_mismatch(const struct daemon_table *table, int64_t steady_ms);

struct gerrit_source {
    const struct daemon_entry *daemon; /* NULL if no gerouter has reported the Gerrit */
    bool is_known;                     /* false if `state` is the last report of a daemon that is silent or unknown */
    struct gerrit_state state;
};

/* Returns the best state among the gerouters that serve Gerrit `name`: one open stream is enough. */
struct gerrit_source daemon_table_find_gerrit(const struct daemon_table *table, struct span name, int64_t steady_ms);

void daemon_table_save(struct buffer *out, const struct daemon_table *table, int64_t steady_ms);
void daemon_table_restore(struct wire_reader *reader, struct daemon_table *table, int64_t steady_ms);
