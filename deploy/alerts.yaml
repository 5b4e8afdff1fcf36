# Example alert rules for Prometheus. docs/monitoring.md says what to do about each.
# Every node reports the shared state, so those gauges are taken with max(), and the counters with sum().
groups:
  - name: routingplane
    rules:
      - alert: RoutingplaneNodeDown
        expr: up{job="routingplane"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: RoutingplaneDatabaseDown
        expr: routingplane_database_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot reach the database, so requests under a budget get 503."}

      - alert: RoutingplaneRedisDown
        expr: routingplane_redis_up == 0
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} cannot reach Redis, so nobody is in trial."}

      - alert: RoutingplaneAuditLag
        expr: max by (queue) (routingplane_audit_lag_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Records have waited {{ $value | humanizeDuration }} in the {{ $labels.queue }} queue."}

      - alert: RoutingplaneRecordsRefused
        expr: max(delta(routingplane_audit_refused_records[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "The results table refused a record."}

      - alert: RoutingplaneRollupLag
        expr: max(routingplane_rollup_lag_seconds) > 300
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The dashboard is {{ $value | humanizeDuration }} behind."}

      - alert: RoutingplaneSpendBacklog
        expr: max(routingplane_spend_backlog) > 100000
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Reports on spend have to read {{ $value | humanize }} ledger entries."}

      - alert: RoutingplanePolicyStale
        expr: routingplane_policy_version < routingplane_policy_published_version
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} still decides by version {{ $value }}."}

      - alert: RoutingplaneSlowDecisions
        expr: histogram_quantile(0.99, sum by (le) (rate(routingplane_decision_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "One decision in a hundred takes more than {{ $value | humanizeDuration }}."}

      - alert: RoutingplaneRejections
        expr: |
          sum(rate(routingplane_decisions_total{status="rejected"}[10m]))
            / sum(rate(routingplane_decisions_total[10m])) > 0.05
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of requests are rejected."}

      - alert: RoutingplaneFallingThrough
        expr: |
          sum by (scene) (rate(routingplane_decisions_total{strategy=~"fallback_.*"}[15m]))
            / sum by (scene) (rate(routingplane_decisions_total[15m])) > 0.25
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.scene }} requests reach the fallbacks."}

      - alert: RoutingplaneModelFailing
        expr: |
          sum by (model) (rate(routingplane_calls_total{outcome!="ok"}[10m]))
            / sum by (model) (rate(routingplane_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.model }} fail."}

      - alert: RoutingplaneSessionsSwitching
        expr: |
          sum by (requested) (rate(routingplane_requests_total{warmth="switched"}[30m]))
            / sum by (requested) (rate(routingplane_requests_total{warmth=~"stayed|switched"}[30m])) > 0.2
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of warm calls to {{ $labels.requested }} lose their cache."}

      - alert: RoutingplaneBudgetNearlyUsed
        expr: max by (project, budget) (routingplane_budget_used_ratio) > 0.9
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.project }} has used {{ $value | humanizePercentage }} of {{ $labels.budget }}."}

      - alert: RoutingplaneWorkPaused
        expr: max by (project) (routingplane_paused_decisions) > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} decisions of {{ $labels.project }} are waiting for room in a budget."}
