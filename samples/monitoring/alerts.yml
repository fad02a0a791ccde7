# Alerts on the metrics of `dltui metrics`. `promtool test rules alerts_test.yml` tries them.
groups:
  - name: dltui
    rules:
      # The verdict is absent while it is unclear, and one such moment must not restart the ten minutes.
      - alert: JobStarvedOfData
        expr: avg_over_time(dltui_starved[2m]) > 0.5 and dltui_job_start_time_seconds
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.pid }} on {{ $labels.instance }} has been waiting for data for 10 minutes."
          description: "On that machine, `dltui attach {{ $labels.pid }}` shows why."

      - alert: LoaderStalled
        expr: dltui_current_wait_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: "Rank {{ $labels.rank }} of job {{ $labels.pid }} on {{ $labels.instance }} has had no batch for 5 minutes."
          description: "On that machine, `dltui attach {{ $labels.pid }}` shows where its loader is stuck."
