# Prometheus alert rules for `cupola metrics`. Name this file under `rule_files`.
groups:
  - name: gpus
    rules:
      - alert: GpuCritical
        expr: cupola_gpu_health_finding{verdict="critical"} == 1
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} fails the check {{ $labels.check }}"
          description: "Drain the node. `cupola health` there gives the reason and the action."
      - alert: GpuDown
        expr: cupola_gpu_up == 0 unless on (instance, gpu) cupola_gpu_health == 1
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is lost or hangs"
      - alert: GpuXid
        # Programs cause Xids 13, 31, 43 and 45. The second half catches a code's first occurrence.
        expr: |
          increase(cupola_gpu_xid_errors_total{xid!~"13|31|43|45"}[10m]) > 0
            or (cupola_gpu_xid_errors_total{xid!~"13|31|43|45"} > 0
              unless cupola_gpu_xid_errors_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} reported Xid {{ $labels.xid }}"
      - alert: GpuWarning
        expr: cupola_gpu_health_finding{verdict="warning"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} fails the check {{ $labels.check }}"
