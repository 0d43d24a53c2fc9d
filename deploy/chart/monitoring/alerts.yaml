# Prometheus alert rules. `retainer status` gives the cause of most of them.
groups:
  - name: retainer
    rules:
      - alert: RetainerNoWorker
        expr: absent(up{job="retainer-worker"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is running, so nobody is scored.
          description: Events wait in Kafka until retention deletes them. See the workers' logs.

      - alert: RetainerWorkerWaiting
        expr: rate(retainer_waits_total{job="retainer-worker"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is waiting for Kafka, Redis or the model server."
          description: Its log names the server. It carries on by itself when that is back.

      # Even an idle worker decodes an empty fetch every second.
      - alert: RetainerWorkerStalled
        expr: |
          up{job="retainer-worker"} == 1
            unless on (job, instance) rate(retainer_waits_total{job="retainer-worker"}[2m]) > 0
            unless on (job, instance) rate(retainer_step_seconds_count{job="retainer-worker", step="decode"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is up, but is not reading from Kafka."
          description: If its log shows no server that it needs in order to start, restart it.

      - alert: RetainerModelServerDown
        expr: absent(up{job="retainer-serving"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No model server is running.
          description: It cannot start before `retainer train` has written models.config.

      - alert: RetainerNoModel
        expr: max by (job) (retainer_model_version{job="retainer-worker"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The workers have no model that they can use, so nobody is scored.
          description: "`retainer models` says why a version is refused."

      - alert: RetainerLagging
        expr: sum by (job) (retainer_lag_events{job="retainer-worker"}) > 100000
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The workers are {{ $value | humanize }} events behind.
          description: Add workers, up to the number of partitions of an input topic.

      - alert: RetainerEventsWaiting
        expr: max by (job) (retainer_event_wait_seconds{job="retainer-worker"}) > 180
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Events have waited for {{ $value | humanizeDuration }}.
          description: An open transaction or another deployment in the group may hold them back.

      - alert: RetainerDayNotClosing
        expr: max by (job, feed) (retainer_day_close_wait_seconds{job="retainer-worker"}) > 180
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A day of the {{ $labels.feed }} feed has its records and does not close.
          description: No silence on it is noticed. If it is complete, run `retainer close-day`.

      - alert: RetainerFeedLate
        expr: max by (job, feed) (retainer_feed_late_days{job="retainer-worker"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.feed }} feed has days that should have closed.
          description: Silent subscribers are not rescored until they do. Check its producer.

      - alert: RetainerFeedIncomplete
        expr: max by (job, feed) (retainer_feed_unhealthy_days{job="retainer-worker"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.feed }} feed has too few records or a broken field on a recent day.
          description: retainer status names them. Until the right ones are sent, they count as unknown.

      - alert: RetainerAlertStorm
        expr: max by (job, rule) (retainer_rule_held{job="retainer-worker"}) > 0
        labels: { severity: warning }
        annotations:
          summary: Rule {{ $labels.rule }} fired at several times its usual rate, and is held.
          description: Check the feeds, then run retainer release.

      - alert: RetainerDeadLetters
        expr: |
          sum by (job, topic) (rate(retainer_dead_letters_total{job="retainer-worker", reason!="no_known_field"}[15m]))
            / sum by (job, topic) (rate(retainer_events_total{job="retainer-worker"}[15m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.topic }} became dead letters."
          description: "`retainer tail dead-letters --from-start` says why."

      - alert: RetainerNoKnownField
        expr: |
          sum by (job, topic) (rate(retainer_dead_letters_total{job="retainer-worker", reason="no_known_field"}[15m]))
            / sum by (job, topic) (rate(retainer_events_total{job="retainer-worker"}[15m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.topic }} has no known field."
          description: Declare or rename the fields in the settings, then run `retainer replay`.

      - alert: RetainerDamagedProfiles
        expr: max by (job) (retainer_damaged_profiles{job="retainer-worker"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} damaged profiles are set aside, and get no scores or alerts."
          description: Run `retainer repair DIR`.

      - alert: RetainerTotalsGoDown
        expr: |
          sum by (job, feed) (rate(retainer_usage_events_total{job="retainer-worker", outcome="lower"}[1h]))
            / sum by (job, feed) (rate(retainer_usage_events_total{job="retainer-worker"}[1h])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Many {{ $labels.feed }} events are lower than that day's stored total.
          description: A producer may be sending single calls or sessions in place of daily totals.

      - alert: RetainerUnscored
        expr: sum by (job) (rate(retainer_unscored_total{job="retainer-worker"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A model gives no probability for some subscribers.
          description: If it began with a new version, run `retainer models rollback MODEL`.

      - alert: RetainerRedisLostWrites
        expr: sum by (job) (increase(retainer_rewinds_total{job="retainer-worker"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Redis was behind the workers, which have read those events from Kafka again.
          description: Look for a restart or a failover. If a backfill ran just before it, repeat it.
