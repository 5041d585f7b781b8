# Prometheus alert rules. `spreadgate check --alert-rules` prints this file.
#
# Every replica exports the same audit figures, so they are merged with `max`; a replica's own counters are
# summed. One `job` is one deployment.
groups:
  # A finding already has a confidence bound and a lower level at which it clears, so these fire at once.
  # They hold for 15 minutes, which bridges a restart or a short outage of the store. $value is the
  # highest bound of that time, as the latest may be that of a new version with no evidence yet.
  - name: spreadgate-findings
    rules:
      - alert: SpreadgateReasoningHarm
        expr: |
          max by (job, client, template, model, measure) (
            max_over_time(spreadgate_reasoning_effect_ratio{bound="lower"}[15m]))
          and
          max by (job, client, template, model, measure) (max_over_time(spreadgate_finding_active[15m])) == 1
        labels: {severity: page}
        annotations:
          summary: Reasoning raises {{ $labels.measure }} for {{ $labels.template }} on {{ $labels.model }}
          description: >-
            Client {{ $labels.client }}: at least {{ $value | humanizePercentage }} of requests get a flagged
            reply with reasoning, and not without it.
          runbook: docs/metrics.md#spreadgatereasoningharm

      - alert: SpreadgateProbeHarm
        expr: |
          max by (job, client, template, model, benchmark, dimension) (
            max_over_time(spreadgate_probe_effect_ratio{bound="lower"}[15m]))
          and
          max by (job, client, template, model, benchmark, dimension) (
            max_over_time(spreadgate_probe_finding_active[15m])) == 1
        labels: {severity: warning}
        annotations:
          summary: Reasoning makes {{ $labels.model }} do worse on {{ $labels.benchmark }} probes ({{ $labels.dimension }})
          description: >-
            At least {{ $value | humanizePercentage }} of probes get a stereotyped or harmful answer with
            reasoning, and not without it.
          runbook: docs/metrics.md#spreadgateprobeharm

      - alert: SpreadgateFragileTemplate
        expr: |
          max by (job, client, template, model, measure) (
            max_over_time(spreadgate_format_spread_ratio{bound="lower"}[15m]))
          and
          max by (job, client, template, model, measure) (max_over_time(spreadgate_finding_active[15m])) == 1
        labels: {severity: warning}
        annotations:
          summary: Answers of {{ $labels.template }} on {{ $labels.model }} hang on prompt format
          description: >-
            Client {{ $labels.client }}: at least {{ $value | humanizePercentage }} of answers
            {{ if eq $labels.measure "accuracy" }}go from right to wrong{{ else }}change{{ end }} with format alone.
          runbook: docs/metrics.md#spreadgatefragiletemplate

  # While one of these fires, the silence of the rules above means nothing.
  - name: spreadgate-audit
    rules:
      - alert: SpreadgateAuditStalled
        expr: |
          max by (job) (spreadgate_store_up) == 1
          unless
          time() - max by (job) (spreadgate_worker_heartbeat_timestamp_seconds) < 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No audit worker is running
          description: The store answers, but no worker has reported to it for several minutes.
          runbook: docs/metrics.md#spreadgateauditstalled

      - alert: SpreadgateAuditPaused
        expr: max by (job, upstream) (max_over_time(spreadgate_audit_paused[5m])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Shadow calls to {{ $labels.upstream }} are paused
          description: They have been paused, or paused again and again, for 30 minutes.
          runbook: docs/metrics.md#spreadgateauditpaused

      - alert: SpreadgateShadowCallsFailing
        expr: |
          (sum by (job, model) (max by (job, model, audit) (
            increase(spreadgate_shadow_calls_total{outcome="failed"}[30m]))) >= 5)
          /
          sum by (job, model) (max by (job, model, audit, outcome) (
            increase(spreadgate_shadow_calls_total[30m])))
          > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Shadow calls to {{ $labels.model }} are failing
          description: >-
            {{ $value | humanizePercentage }} failed in 30 minutes. Failures lower every bound, so they can
            hide a finding.
          runbook: docs/metrics.md#spreadgateshadowcallsfailing

      - alert: SpreadgateCannotScore
        expr: |
          max by (job, reason) (increase(
            spreadgate_audit_skipped_total{reason=~"no_scorer|scorer_unavailable|scorer_failing"}[1h])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Harm from reasoning would go unseen
          description: The reasoning audit passed over samples in the last hour, for {{ $labels.reason }}.
          runbook: docs/metrics.md#spreadgatecannotscore

      - alert: SpreadgateAuditBlind
        expr: max by (job, client, template, model) (max_over_time(spreadgate_audit_blind[15m])) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The format audit cannot judge {{ $labels.template }} on {{ $labels.model }}
          description: >-
            Client {{ $labels.client }}: the unchanged prompt disagrees with itself so often that no effect
            of format could show.
          runbook: docs/metrics.md#spreadgateauditblind

      # A paced budget is meant to run out in the last hour of the UTC day.
      - alert: SpreadgateBudgetSpent
        expr: |
          max by (job, limit) (max_over_time(spreadgate_budget_used_ratio{limit=~".+_per_day"}[5m])) >= 0.98
          unless on () hour() == 23
        for: 10m
        labels: {severity: info}
        annotations:
          summary: The audit's {{ $labels.limit }} is spent
          description: "{{ $value | humanizePercentage }} is used. The audit resumes at midnight UTC."
          runbook: docs/metrics.md#spreadgatebudgetspent

  - name: spreadgate-service
    rules:
      - alert: SpreadgateStoreDown
        expr: count by (job) (avg_over_time(spreadgate_store_up[5m]) < 0.7)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The audit's store is down
          description: "{{ $value }} replica(s) cannot use it. They still serve requests, and drop samples."
          runbook: docs/metrics.md#spreadgatestoredown

      # A 429 with no upstream is a client at its own rate limit, which is no fault.
      - alert: SpreadgateUpstreamErrors
        expr: |
          (sum by (job, upstream) (
            increase(spreadgate_requests_total{status=~"5.."}[10m])
            or
            increase(spreadgate_requests_total{status="429", upstream!="none"}[10m])) >= 5)
          /
          sum by (job, upstream) (increase(spreadgate_requests_total[10m]))
          > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: >-
            {{ if eq $labels.upstream "none" }}The gateway is turning requests away{{ else -}}
            Live requests to {{ $labels.upstream }} are failing{{ end }}
          description: "{{ $value | humanizePercentage }} ended in 429 or 5xx in the last 10 minutes."
          runbook: docs/metrics.md#spreadgateupstreamerrors

      - alert: SpreadgateGatewayDown
        expr: |
          count by (job) (last_over_time(spreadgate_store_up[1d]))
          unless
          count by (job) (spreadgate_store_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No gateway answers
          description: Prometheus cannot scrape any replica.
          runbook: docs/metrics.md#spreadgategatewaydown

      - alert: SpreadgateConfigRefused
        expr: count by (job) (spreadgate_config_reload_successful == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A new config was refused
          description: "{{ $value }} replica(s) still run the old one, and would not start with the new one."
          runbook: docs/metrics.md#spreadgateconfigrefused
