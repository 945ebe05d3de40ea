groups:
  - name: softgrip
    rules:
      - alert: StopNotConfirmed
        expr: max(softgrip_unconfirmed_stops) > 0
        for: 15s
        labels: {severity: page}
        annotations: {summary: A robot has not confirmed a stop. Use its wired stop.}
      - alert: GatewayAlarm
        expr: softgrip_gateway_alarm > 0
        for: 15s
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} has a fault, or may have a fruit in its fingers; see `softgrip status`."}
      - alert: FruitRuptured
        expr: >-
          sum(rate(softgrip_picks_total{outcome="ruptured"}[30m]))
          > 0.002 * sum(rate(softgrip_picks_total{outcome!="refused"}[30m]))
        labels: {severity: page}
        annotations: {summary: Over 0.2 % of gripped fruit bursts. Check the hardness model and camera scale.}
      - alert: FruitDropped
        expr: >-
          sum(rate(softgrip_picks_total{outcome=~"dropped|missed|unknown"}[30m]))
          > 0.05 * sum(rate(softgrip_picks_total{outcome!="refused"}[30m]))
        for: 10m
        labels: {severity: warn}
        annotations: {summary: Over 5 % of grips end in a drop, a miss or doubt. Check the pads and the arm's aim.}
      - alert: FleetAlert
        expr: max by (kind) (softgrip_open_alerts) > 0
        labels: {severity: warn}
        annotations: {summary: "An alert of the kind {{ $labels.kind }} is open; see the console, or `softgrip fleet alerts`."}
      - alert: CallsFailing
        expr: >-
          sum by (method) (rate(softgrip_rpc_calls_total{code=~"UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED"}[5m]))
          > 0.05 * sum by (method) (rate(softgrip_rpc_calls_total[5m]))
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 5 % of {{ $labels.method }} calls fail."}
      - alert: VisionOverloaded
        expr: sum(rate(softgrip_rpc_calls_total{method=~".*Measure", code="RESOURCE_EXHAUSTED"}[5m])) > 0.5
        for: 10m
        labels: {severity: warn}
        annotations: {summary: Vision is refusing frames. Add replicas.}
      - alert: EventsNotStored
        expr: softgrip_gateway_spooled_events > 1000
        for: 5m
        labels: {severity: warn}
        annotations: {summary: "{{ $labels.instance }} cannot hand over its records, and stops picking at 250,000."}
      - alert: PermitEnded
        expr: softgrip_gateway_permit_seconds == 0
        for: 1m
        labels: {severity: warn}
        annotations: {summary: "{{ $labels.robot }} has stopped picking, because it cannot reach its fleet."}
      - alert: JobsWaiting
        expr: min_over_time(softgrip_jobs_queued_units[2h]) > 0
        labels: {severity: warn}
        annotations: {summary: The job queue has not been empty for two hours.}
