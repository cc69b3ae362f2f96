# Example alerts. They expect the three daemons in one job named webr; docs/operating.md has the scrape settings.
groups:
  - name: webr
    rules:
      - alert: WebrDaemonDown
        expr: up{job="webr"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer"
          description: Start it. Accepted events wait in the outbox or the broker meanwhile.

      - alert: WebrSubscriberStuck
        # The gauge is briefly 0 between two deliveries that both fail, hence max_over_time.
        expr: max by (subscriber) (max_over_time(webr_subscriber_stuck[1m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Deliveries to {{ $labels.subscriber }} have been failing for ten minutes"
          description: webrctl status gives the cause. Mend the endpoint and retry, or skip the delivery.

      - alert: WebrSubscriberHolding
        expr: max by (subscriber) (webr_subscriber_holding) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The endpoint of {{ $labels.subscriber }} refuses everything, so its backlog is held"
          description: Correct its URL or credentials, then replay its dead letters.

      - alert: WebrSubscriberBehind
        expr: max by (subscriber) (webr_backlog_age_seconds unless webr_subscriber_paused == 1) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} is {{ $value | humanizeDuration }} behind"
          description: If it is slow and not stuck, raise its concurrency.

      - alert: WebrSubscriberLeftPaused
        expr: max by (subscriber) (webr_subscriber_paused) == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has been paused for twelve hours"
          description: Its backlog grows in the broker until webrctl resume.

      - alert: WebrNoWorker
        expr: min by (subscriber) (webr_subscriber_no_worker) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves {{ $labels.subscriber }}"
          description: Start webr-worker, and check that the shards cover every subscriber.

      - alert: WebrDeadLetters
        expr: max(webr_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deliveries were given up"
          description: webrctl dead list gives the reasons. Replay or discard them.

      - alert: WebrGerritStreamClosed
        expr: max by (gerrit) (webr_gerrit_up or webr_dispatch_gerrit_streaming) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No gerouter has a stream from Gerrit {{ $labels.gerrit }}"
          description: webrctl status gives the cause. Without the events-log plugin, events are being missed.

      - alert: WebrGerritGap
        # The dispatcher's counter survives a restart of gerouter, and covers a gerouter that has no listener.
        expr: max by (gerrit) (increase(webr_dispatch_gerrit_gaps_total[1h]) > 0 or increase(webr_gerrit_gaps_total[1h]) > 0)
        labels: {severity: warning}
        annotations:
          summary: "Events of Gerrit {{ $labels.gerrit }} may have been missed"
          description: webrctl incidents gives the start and end. Trigger again the builds of that time.

      - alert: WebrGerritCatchUpFailing
        expr: webr_gerrit_events_log_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The events-log of Gerrit {{ $labels.gerrit }} cannot be read"
          description: gerouter's log gives the cause. Until it is mended, gaps are not caught up.

      - alert: WebrBrokerAway
        expr: webr_outbox_flowing == 0 or webr_worker_broker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the broker"
          description: RabbitMQ is down, unreachable or blocked by an alarm. Events wait in the outbox.

      - alert: WebrOutboxFilling
        expr: webr_outbox_bytes / ignoring (outbox) group_left webr_outbox_max_bytes > 0.5
        labels: {severity: warning}
        annotations:
          summary: "The outbox {{ $labels.outbox }} is {{ $value | humanizePercentage }} full"
          description: Bring the broker back, or raise outbox.max_size and send gerouter HUP.

      - alert: WebrOutboxRefusing
        expr: webr_outbox_full == 1 or webr_outbox_disk_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "The outbox {{ $labels.outbox }} is full or cannot be written"
          description: While the broker is away too, publishers get 503 and Gerrit's events are not taken.

      - alert: WebrEventsStranded
        expr: webr_outbox_set_aside_events > 0 or webr_outbox_left_behind_events > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The outbox {{ $labels.outbox }} has events that will not leave by themselves"
          description: gerouter's log says where they are and what to do.

      - alert: WebrPublishesRefused
        expr: sum by (publisher, status) (rate(webr_ingest_requests_total{status!~"2..", publisher!="(unknown)"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.publisher }} keeps getting {{ $labels.status }}"
          description: webrctl incidents gives the cause.

      - alert: WebrRegistrationsLeftOut
        expr: max(webr_registrations_left_out) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} registrations no longer fit the configuration file, and match nothing"
          description: The console and the API give each one's cause under left_out.

      - alert: WebrDaemonSilent
        expr: min by (daemon, host, id) (webr_daemon_silent) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No heartbeat from {{ $labels.daemon }} on {{ $labels.host }}"
          description: It was killed, hangs, or cannot reach the broker. If it is retired, run webrctl forget with its id.

      - alert: WebrReloadFailed
        expr: max by (daemon, host, id) (webr_daemon_reload_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: "The last reload of {{ $labels.daemon }} on {{ $labels.host }} failed"
          description: webrctl status gives the cause. Correct the file and send HUP.

      - alert: WebrConfigMismatch
        expr: max(webr_config_mismatch) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The daemons run on different configurations"
          description: webrctl status lists their digests. Give each the same file and send it HUP.

      - alert: WebrDaemonProblem
        expr: max by (daemon, host, id) (webr_daemon_problems) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.daemon }} on {{ $labels.host }} has a problem with an outbox or its ledger"
          description: webrctl status gives the cause.

      - alert: WebrEventsLost
        expr: max(webr_lost_events) > 0
        labels: {severity: critical}
        annotations:
          summary: "No copy is left of {{ $value }} accepted events"
          description: webrctl incidents gives the time span. Publish them again, then acknowledge the incidents.

      - alert: WebrFilesDamaged
        expr: max(webr_damaged_files) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stored data was found damaged {{ $value }} times"
          description: webrctl incidents names the files. Check the disk, then acknowledge the incidents.

      - alert: WebrSubscriberStalled
        expr: max by (subscriber) (webr_subscriber_stalled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The backlog of {{ $labels.subscriber }} is stalled, blocked or in an unknown state"
          description: webrctl status gives the cause.

      - alert: WebrDeliveriesMissing
        expr: max by (subscriber) (webr_backlog_missing_deliveries) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The broker no longer has {{ $value }} deliveries to {{ $labels.subscriber }}"
          description: Its queue was purged or deleted, or a policy drops messages. They become dead letters.
