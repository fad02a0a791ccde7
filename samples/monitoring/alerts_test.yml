# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: only the job that stays starved is reported, even if its verdict is unclear for a moment
    interval: 1m
    input_series:
      - series: dltui_starved{instance="box", pid="1"}
        values: 1x4 stale 1x14
      - series: dltui_starved{instance="box", pid="2"}
        values: 1x4 0x15
      - series: dltui_job_start_time_seconds{instance="box", pid="1"}
        values: 5x20
      - series: dltui_job_start_time_seconds{instance="box", pid="2"}
        values: 5x20
    alert_rule_test:
      - eval_time: 9m
        alertname: JobStarvedOfData
      - eval_time: 11m
        alertname: JobStarvedOfData
        exp_alerts:
          - exp_labels: {instance: box, pid: "1", severity: warning}
            exp_annotations:
              summary: Job 1 on box has been waiting for data for 10 minutes.
              description: On that machine, `dltui attach 1` shows why.

  - name: the alert ends with the job
    interval: 1m
    input_series:
      - series: dltui_starved{instance="box", pid="1"}
        values: 1x12 stale
      - series: dltui_job_start_time_seconds{instance="box", pid="1"}
        values: 5x12 stale
    alert_rule_test:
      - eval_time: 13m
        alertname: JobStarvedOfData

  - name: a long wait for one batch is a stall, and a slow start of an epoch is not
    interval: 1m
    input_series:
      - series: dltui_current_wait_seconds{instance="box", pid="1", rank="3", loader="train"}
        values: 0+60x8
      - series: dltui_current_wait_seconds{instance="box", pid="2", rank="0", loader="train"}
        values: 0x4 60 120 0 0
    alert_rule_test:
      - eval_time: 4m
        alertname: LoaderStalled
      - eval_time: 6m
        alertname: LoaderStalled
        exp_alerts:
          - exp_labels: {instance: box, pid: "1", rank: "3", loader: train, severity: critical}
            exp_annotations:
              summary: Rank 3 of job 1 on box has had no batch for 5 minutes.
              description: On that machine, `dltui attach 1` shows where its loader is stuck.
