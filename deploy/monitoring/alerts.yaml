# Prometheus alert rules for Perdure. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
# The labels cluster, namespace and job tell installs apart. If yours has another name for one, replace it throughout.
groups:
  - name: perdure
    rules:
      - alert: PerdureAbsent
        expr: absent(perdure_temporal_up)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No Perdure operator is being scraped.
          description: Nothing is reconciled, and deletions wait on finalizers. Check the pods, then run `perdure doctor`.

      - alert: PerdureTemporalUnreachable
        expr: max by (cluster, namespace, job) (perdure_temporal_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica can reach Temporal.
          description: Changes are kept, but none is acted on until it is back. `perdure doctor` names the cause.

      - alert: PerdureNoLeader
        expr: max by (cluster, namespace, job, controller) (perdure_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.controller }} passes changes on to its workflows.
          description: Check the operator's access to its Lease with `perdure doctor`.

      - alert: PerdureWorkflowTasksFailing
        # A series begins with its first failure, which increase() alone would not count.
        expr: |
          sum by (cluster, namespace, job, task_queue, workflow_type) (
            increase(temporal_workflow_task_execution_failed_total[15m]) > 0
            or temporal_workflow_task_execution_failed_total unless temporal_workflow_task_execution_failed_total offset 15m
          )
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: Workflows of the type {{ $labels.workflow_type }} cannot go on.
          description: After an upgrade, `perdure replay` shows which ones this release cannot run. The log has the error.

      - alert: PerdureWatchDown
        expr: max by (cluster, namespace, job, controller, watch) (perdure_watch_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} cannot watch {{ $labels.watch }}."
          description: A cluster is away, or a CRD or a permission is missing. The operator's /readyz says which.

      - alert: PerdureObjectsFailing
        expr: max by (cluster, namespace, job, controller) (perdure_objects{phase="Retrying", deleting="false"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.controller }} keep failing."
          description: Find them with `perdure status -A --stuck`, then run `perdure explain`.

      - alert: PerdureObjectsStalled
        expr: max by (cluster, namespace, job, controller) (perdure_objects{phase="Stalled", deleting="false"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.controller }} are refused, and will not be tried again."
          description: Someone has to change them. Find them with `perdure status -A --stuck`, then run `perdure explain`.

      - alert: PerdureDeletionStuck
        # In the phase Deleting our part is done, and only other controllers' finalizers remain.
        expr: |
          sum by (cluster, namespace, job, controller) (
            max by (cluster, namespace, job, controller, phase) (perdure_objects{deleting="true", phase!="Deleting"})
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} holds up the deletion of {{ $value }} objects."
          description: Run `perdure explain` on them before you remove a finalizer, or what they own will leak.

      - alert: PerdureRunFailed
        # A run may fail before its replica is first scraped, which increase() alone would not count.
        expr: |
          sum by (cluster, namespace, job, controller, procedure) (
            increase(perdure_runs_total{outcome="failed"}[1h]) > 0
            or perdure_runs_total{outcome="failed"} > 0 unless perdure_runs_total{outcome="failed"} offset 1h
          )
        labels: {severity: warning}
        annotations:
          summary: A run of the procedure {{ $labels.procedure }} of {{ $labels.controller }} has failed, and was rolled back.
          description: The Warning Event ProcedureFailed names its object, and `perdure explain` shows the cause.

      - alert: PerdureRunStuck
        # An action is retried for ever unless its author says otherwise, so such a run never counts as failed.
        expr: |
          sum by (cluster, namespace, job, controller, procedure) (
            max by (cluster, namespace, job, controller, procedure, state) (perdure_open_runs{state=~"Retrying|Stalled"})
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs of the procedure {{ $labels.procedure }} of {{ $labels.controller }} cannot go on."
          description: Find them with `perdure status -A --stuck`, then run `perdure explain`.

      - alert: PerdureBacklog
        expr: max by (cluster, namespace, job, controller) (perdure_queue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.controller }} wait to be woken."
          description: Temporal is slow or limits the rate, or the operator is short of CPU.

      - alert: PerdureWorkersSlow
        expr: |
          histogram_quantile(0.9, sum by (cluster, namespace, job, task_queue, le) (
            rate(temporal_workflow_task_schedule_to_start_latency_seconds_bucket[10m])
          )) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tasks on {{ $labels.task_queue }} wait {{ $value | humanizeDuration }} for a worker.
          description: Give the operator more CPU, or more replicas.
