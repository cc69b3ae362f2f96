#include "common/core/daemon/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/core/broker/connect.h"
#include "common/core/daemon/crash_guard.h"
#include "common/core/daemon/state_directory.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { DRAIN_TIMEOUT_MS = 24000, JOURNAL_TIMEOUT_MS = 900, JOURNAL_CHECK_MS = 5 };
enum { DIRECTORY_CHECK_MS = 500, CONNECT_TIMEOUT_MS = 2000 };

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR2};

enum daemon_phase { PHASE_RUNNING, PHASE_DRAINING, PHASE_FINISHING };

struct daemon_process {
    struct daemon daemon; /* first, so that daemon_finish can cast to the process */
    const struct service *service;
    void *arguments, *state;
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(handled_signals)];
    struct timer *timer, *start_timer, *directory_timer;
    char *directory_path;
    struct state_directory *directory;
    bool is_detached; /* the directory is gone, and could not be created again yet */
    bool restores_files, is_restarting;
    enum daemon_phase phase;
    int64_t finish_deadline_ms;
    int status;
};

void daemon_finish(struct daemon *daemon, int status)
{
    struct daemon_process *process = (struct daemon_process *)daemon;
    if (process->phase == PHASE_FINISHING)
        return;
    process->phase = PHASE_FINISHING;
    process->status = status;
    if (status == 0 && process->state)
        heartbeat_finish(daemon->heartbeat);
    process->finish_deadline_ms = clock_get_steady_ms() + JOURNAL_TIMEOUT_MS;
    timer_start(process->timer, 0);
}

static void on_timer(void *context)
{
    struct daemon_process *process = context;
    struct daemon *daemon = &process->daemon;
    if (process->phase == PHASE_DRAINING) {
        log_warning("drain timeout expired; unfinished work resumes at the next start");
        daemon_finish(daemon, 0);
    } else if (daemon->journal && !journal_is_confirmed(daemon->journal) &&
               broker_connection_is_alive(daemon->writer) && clock_get_steady_ms() < process->finish_deadline_ms) {
        journal_flush(daemon->journal);
        timer_start(process->timer, JOURNAL_CHECK_MS);
    } else {
        uv_stop(daemon->loop);
    }
}

static void on_model_changed(void *context)
{
    struct daemon_process *process = context;
    log_set_json(live_config_get_model(process->daemon.live_config)->settings.has_json_logs);
    if (process->phase == PHASE_FINISHING)
        return;
    const char *refusal = live_config_get_refusal(process->daemon.live_config);
    if (refusal) {
        log_error("%s", refusal);
        daemon_finish(&process->daemon, 1);
    } else if (process->state) {
        process->service->model_changed(process->state);
        heartbeat_update_config(process->daemon.heartbeat);
    } else if (replica_is_verified(live_config_get_replica(process->daemon.live_config))) {
        timer_start(process->start_timer, 0);
    }
}

static void fill_report(void *context, struct service_report *report)
{
    struct daemon_process *process = context;
    if (process->state && process->service->fill_report)
        process->service->fill_report(process->state, report);
}

static bool start_service(struct daemon_process *process, struct error *error)
{
    struct daemon *daemon = &process->daemon;
    const char *damage = replica_get_damage(live_config_get_replica(daemon->live_config));
    if (damage)
        journal_report_damage(daemon->journal, process->service->directory_name, damage);
    if (daemon->journal && !process->service->is_one_shot)
        daemon->heartbeat = heartbeat_create(&(struct heartbeat_options){
            daemon->loop, daemon->journal, daemon->live_config, process->service->directory_name,
            process->directory_path, fill_report, process});
    process->state = process->service->start_process(daemon, process->arguments, error);
    if (!process->state)
        return false;
    heartbeat_update_config(daemon->heartbeat);
    heartbeat_schedule(daemon->heartbeat);
    log_info("started, version %s", WEBR_VERSION);
    timer_start(process->directory_timer, DIRECTORY_CHECK_MS);
    return true;
}

/* An unreachable broker does not keep the service from starting, because gerouter must accept events meanwhile. */
static void on_start_timer(void *context)
{
    struct daemon_process *process = context;
    struct error error;
    if (process->phase != PHASE_RUNNING)
        return;
    if (replica_is_verifying(live_config_get_replica(process->daemon.live_config))) {
        log_warning("waiting for the broker's registry, to verify that %s belongs to its installation",
                    process->directory_path);
        timer_start(process->start_timer, CONNECT_TIMEOUT_MS);
    } else if (!start_service(process, &error)) {
        log_error("%s", error.text);
        daemon_finish(&process->daemon, 1);
    }
}

static void drain_service(struct daemon_process *process)
{
    process->phase = PHASE_DRAINING;
    timer_start(process->timer, DRAIN_TIMEOUT_MS);
    if (process->state)
        process->service->drain(process->state);
    else
        daemon_finish(&process->daemon, 0);
}

/* The files are restored once the service has closed them. */
static void restart_to_restore_files(struct daemon_process *process)
{
    process->restores_files = true;
    if (process->phase == PHASE_RUNNING) {
        process->is_restarting = true;
        drain_service(process);
    }
}

static void check_databases(struct daemon_process *process)
{
    AUTO_FREE char *path =
        process->restores_files ? nullptr : state_directory_find_deleted_database(process->directory);
    if (!path)
        return;
    struct error report;
    error_set(&report, "%s was deleted while in use; it is being restored", path);
    journal_report_damage(process->daemon.journal, process->service->directory_name, report.text);
    restart_to_restore_files(process);
}

static void check_directory(void *context)
{
    struct daemon_process *process = context;
    struct daemon *daemon = &process->daemon;
    timer_start(process->directory_timer, DIRECTORY_CHECK_MS);
    if (!state_directory_is_detached(process->directory)) {
        if (process->service->needs_suite)
            check_databases(process);
        return;
    }
    struct error error, report;
    bool is_recreated = state_directory_recreate(process->directory, &error);
    error_set(&report, "the state directory %s was deleted or moved while in use; %s", process->directory_path,
              is_recreated ? "it is being restored" : error.text);
    if (is_recreated || !process->is_detached)
        journal_report_damage(daemon->journal, process->service->directory_name, report.text);
    process->is_detached = !is_recreated;
    if (!is_recreated)
        return;
    crash_guard_enable(process->directory_path);
    replica_save(live_config_get_replica(daemon->live_config));
    if (process->service->needs_suite)
        restart_to_restore_files(process);
}

static void reload_config(struct daemon_process *process)
{
    struct error error;
    heartbeat_begin_reload(process->daemon.heartbeat);
    if (live_config_reload(process->daemon.live_config, &error)) {
        log_info("reloaded %s", live_config_get_model(process->daemon.live_config)->path);
    } else {
        log_error("the reload failed, and the old settings stay: %s", error.text);
        heartbeat_fail_reload(process->daemon.heartbeat, error.text);
    }
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon_process *process = handle->data;
    if (number == SIGUSR2) {
        log_set_debug(!log_is_debug());
        log_info("debug logging is %s", log_is_debug() ? "on" : "off");
    } else if (number != SIGHUP) {
        process->is_restarting = false;
        if (process->phase != PHASE_RUNNING)
            return;
        log_info("stopping once the work in progress is finished");
        drain_service(process);
    } else if (process->phase == PHASE_RUNNING) {
        reload_config(process);
    }
}

static void mask_signals(int how)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaddset(&signals, handled_signals[i]);
    pthread_sigmask(how, &signals, nullptr);
}

static void prepare_process(struct daemon_process *process)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* With glibc's thresholds, the memory of each pack goes back to the kernel and is faulted in again. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    /* Each publisher and each lane has a socket, and the usual soft limit is 1,024. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    uv_loop_init(&process->loop);
    process->daemon.loop = &process->loop;
    process->timer = timer_new(&process->loop, on_timer, process);
    process->start_timer = timer_new(&process->loop, on_start_timer, process);
    process->directory_timer = timer_new(&process->loop, check_directory, process);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        uv_signal_init(&process->loop, &process->signals[i]);
        process->signals[i].data = process;
        uv_signal_start(&process->signals[i], on_signal, handled_signals[i]);
    }
    mask_signals(SIG_UNBLOCK);
}

static bool open_state_directory(struct daemon_process *process, const struct model *model, struct error *error)
{
    process->directory_path = memory_format("%s/%s", model->settings.state_dir, process->service->directory_name);
    process->daemon.directory = process->directory_path;
    process->directory = state_directory_open(process->directory_path, error);
    return process->directory != nullptr;
}

static bool start_process(struct daemon_process *process, const char *config_path, struct error *error)
{
    struct daemon *daemon = &process->daemon;
    if (!config_path)
        return error_set(error, "name the configuration file with -c FILE");
    daemon->live_config = live_config_create(config_path, error);
    if (!daemon->live_config)
        return false;
    const struct model *model = live_config_get_model(daemon->live_config);
    log_set_json(model->settings.has_json_logs);
    if (process->service->needs_suite && !model->is_suite)
        return error_set(error,
                         "%s has only brokers and Gerrits, which gerouter serves alone; add `subscribers` or "
                         "`admin` to deliver webhooks",
                         config_path);
    if (!open_state_directory(process, model, error))
        return false;
    crash_guard_enable(daemon->directory);
    if (model->is_suite) {
        daemon->reader = connect_to_broker(daemon->loop, &model->brokers[0], "reader");
        daemon->writer = connect_to_broker(daemon->loop, &model->brokers[0], "writer");
        daemon->journal = journal_create(daemon->loop, daemon->writer);
    }
    if (!live_config_follow(daemon->live_config, daemon->loop, daemon->reader, daemon->directory, on_model_changed,
                            process, error))
        return false;
    if (replica_is_verified(live_config_get_replica(daemon->live_config)))
        return start_service(process, error);
    timer_start(process->start_timer, CONNECT_TIMEOUT_MS);
    return true;
}

static void stop_service(struct daemon_process *process)
{
    struct error error;
    check_directory(process);
    if (process->restores_files)
        state_directory_retain_files(process->directory);
    process->service->stop_process(process->state);
    if (!state_directory_restore_files(process->directory, &error)) {
        log_error("%s", error.text);
        process->status = 1;
    }
    process->is_restarting &= process->status == 0;
}

static void stop_process(struct daemon_process *process)
{
    /* Closing a signal's handle restores its default action; a late TERM must not kill a cleanly exiting process. */
    mask_signals(SIG_BLOCK);
    if (process->state)
        stop_service(process);
    heartbeat_destroy(process->daemon.heartbeat);
    journal_destroy(process->daemon.journal);
    live_config_destroy(process->daemon.live_config);
    broker_connection_destroy(process->daemon.reader);
    broker_connection_destroy(process->daemon.writer);
    timer_free(process->timer);
    timer_free(process->start_timer);
    timer_free(process->directory_timer);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        uv_close((uv_handle_t *)&process->signals[i], nullptr);
        if (!process->is_restarting)
            signal(handled_signals[i], SIG_IGN);
    }
    uv_run(&process->loop, UV_RUN_DEFAULT);
    uv_loop_close(&process->loop);
    state_directory_close(process->directory);
    free(process->directory_path);
}

int daemon_run(const struct service *service, const char *config_path, void *arguments)
{
    struct daemon_process process;
    do {
        struct error error;
        process = (struct daemon_process){.service = service, .arguments = arguments, .status = 1};
        prepare_process(&process);
        if (start_process(&process, config_path, &error)) {
            uv_run(&process.loop, UV_RUN_DEFAULT);
            if (process.state)
                crash_guard_clear();
            log_info("%s", process.is_restarting ? "restarting" : "stopped");
        } else {
            log_error("%s", error.text);
        }
        stop_process(&process);
    } while (process.is_restarting);
    return process.status;
}
