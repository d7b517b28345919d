# promtool test rules ibscope.rules.test.yml
rule_files:
  - ibscope.rules.yml

tests:
  - name: an error between switches fires after two minutes and clears with its finding, and a warning must last
    interval: 1m
    input_series:
      - { series: 'ibscope_up{instance="a:9315"}', values: 1x20 }
      - series: 'ibscope_finding_info{instance="a:9315",scheme="https",code="link-lost",severity="error",at="leaf07:12",peer="spine01:7",target="0x1:12"}'
        values: _ 1 1 1 stale
      - series: 'ibscope_finding_info{instance="a:9315",code="no-subnet-manager",severity="error"}'
        values: _ _ 1 1 stale
      - series: 'ibscope_finding_info{instance="a:9315",code="supply-failed",severity="warning",at="leaf07:0",target="0x1:0"}'
        values: 1x20
      - series: 'ibscope_finding_info{instance="a:9315",code="background-counts",severity="notice"}'
        values: 1x20
    alert_rule_test:
      - { eval_time: 2m, alertname: InfinibandFault }
      - eval_time: 3m
        alertname: InfinibandFault
        exp_alerts:
          - exp_labels: { instance: "a:9315", scheme: https, part: fabric, code: link-lost, severity: critical, at: "leaf07:12", peer: "spine01:7", target: "0x1:12" }
            exp_annotations:
              summary: link-lost at leaf07:12 <-> spine01:7
              description: For the evidence and what to do, see https://a:9315/#link-lost@0x1:12
      - { eval_time: 4m, alertname: InfinibandFault }
      - { eval_time: 14m, alertname: InfinibandWarning }
      - eval_time: 16m
        alertname: InfinibandWarning
        exp_alerts:
          - exp_labels: { instance: "a:9315", code: supply-failed, severity: warning, at: "leaf07:0", target: "0x1:0" }
            exp_annotations:
              summary: supply-failed at leaf07:0
              description: For the evidence and what to do, see http://a:9315/#supply-failed@0x1:0

  - name: a reboot of 14 minutes, what it leaves behind, old counts and a single error fire nothing
    interval: 1m
    input_series:
      - { series: 'ibscope_up{instance="a"}', values: 1x60 }
      - { series: 'up{job="ibscope",instance="rebooting"}', values: 1 0x13 1x45 }
      - { series: 'ibscope_finding_info{instance="a",code="link-missing",severity="error",at="a:1"}', values: 1x13 stale }
      - { series: 'ibscope_finding_possible_cause_info{instance="a",code="link-missing",severity="error",at="a:1",cause="reboot"}', values: 1x13 stale }
      - { series: 'ibscope_finding_info{instance="a",code="link-flapping",severity="error",at="a:1"}', values: _x14 1 1 stale }
      - { series: 'ibscope_finding_possible_cause_info{instance="a",code="link-flapping",severity="error",at="a:1",cause="reboot"}', values: _x14 1 1 stale }
      - { series: 'ibscope_finding_info{instance="a",code="link-flapping",severity="warning",at="a:1"}', values: _x16 1x44 }
      - { series: 'ibscope_finding_possible_cause_info{instance="a",code="link-flapping",severity="warning",at="a:1",cause="reboot"}', values: _x16 1x44 }
      - { series: 'ibscope_finding_info{instance="a",code="link-errors",severity="warning",at="a:2"}', values: 1x60 }
      - { series: 'ibscope_finding_possible_cause_info{instance="a",code="link-errors",severity="warning",at="a:2",cause="old-counts"}', values: 1x60 }
      - { series: 'ibscope_finding_info{instance="a",code="link-errors",severity="error",at="a:3"}', values: 1x60 }
      - { series: 'ibscope_finding_possible_cause_info{instance="a",code="link-errors",severity="error",at="a:3",cause="single-error"}', values: 1x60 }
      - { series: 'ibscope_finding_info{instance="gpu01",code="port-down",severity="error",scope="host"}', values: 1x4 stale }
      - { series: 'ibscope_finding_info{instance="gpu01",code="link-errors",severity="error",scope="host"}', values: 1x60 }
      - { series: 'ibscope_finding_possible_cause_info{instance="gpu01",code="link-errors",severity="error",scope="host",cause="single-error"}', values: 1x60 }
    promql_expr_test:
      - { eval_time: 60m, expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', exp_samples: [] }
      - eval_time: 60m
        expr: 'count by (alertname) (max_over_time(ALERTS{alertstate="pending"}[1h]))'
        exp_samples:
          - { labels: '{alertname="InfinibandFault"}', value: 3 }
          - { labels: '{alertname="IbscopeDown"}', value: 1 }

  - name: a host's link that stays bad fires, through failed sweeps and through the times when it is down
    interval: 1m
    input_series:
      - { series: 'ibscope_up{instance="a"}', values: 1x5 0 0 1x12 }
      - { series: 'ibscope_finding_info{instance="a",code="link-narrow",severity="error"}', values: 1x5 stale _ 1x12 }
      - { series: 'ibscope_finding_possible_cause_info{instance="a",code="link-narrow",severity="error",cause="reboot"}', values: 1x5 stale _ 1x12 }
      - { series: 'ibscope_up{instance="b"}', values: 1x20 }
      - { series: 'ibscope_finding_info{instance="b",code="link-lost",severity="warning"}', values: _ _ 1x5 stale _ 1x5 stale }
      - { series: 'ibscope_finding_info{instance="b",code="link-flapping",severity="error"}', values: 1 1 stale _x5 1 1 stale _x5 1 1 }
      - { series: 'ibscope_finding_possible_cause_info{instance="b",code="link-flapping",severity="error",cause="reboot"}', values: 1 1 stale _x5 1 1 stale _x5 1 1 }
    promql_expr_test:
      - { eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 15m
        expr: 'count by (alertname, part, code) (ALERTS{alertstate="firing"})'
        exp_samples:
          - { labels: '{alertname="InfinibandFault",part="host",code="link-narrow"}', value: 1 }
          - { labels: '{alertname="InfinibandFault",part="host",code="link-flapping"}', value: 1 }

  - name: a monitor that is gone, blind or slow is reported
    interval: 1m
    input_series:
      - { series: 'up{job="ibscope",instance="gone"}', values: 0x20 }
      - { series: 'up{job="other",instance="other"}', values: 0x20 }
      - { series: 'ibscope_up{instance="blind"}', values: 0x20 }
      - { series: 'ibscope_up{instance="slow"}', values: 1x20 }
      - { series: 'ibscope_sweep_duration_seconds{instance="slow"}', values: 31x20 }
      - { series: 'ibscope_sweep_interval_seconds{instance="slow"}', values: 30x20 }
      - { series: 'ibscope_sweep_duration_seconds{instance="quick"}', values: 1x20 }
      - { series: 'ibscope_sweep_interval_seconds{instance="quick"}', values: 30x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: IbscopeBlind }
      - eval_time: 16m
        alertname: IbscopeDown
        exp_alerts:
          - exp_labels: { job: ibscope, instance: gone, severity: critical }
            exp_annotations:
              summary: ibscope on gone cannot be scraped, so its subnet is unwatched
      - eval_time: 6m
        alertname: IbscopeBlind
        exp_alerts:
          - exp_labels: { instance: blind, severity: critical }
            exp_annotations:
              summary: ibscope on blind cannot read the fabric
              description: http://blind/healthz says why.
      - eval_time: 16m
        alertname: IbscopeSlow
        exp_alerts:
          - exp_labels: { instance: slow, severity: warning }
            exp_annotations:
              summary: Sweeps on slow take longer than their interval
              description: Many nodes may be silent. Otherwise raise --interval or --max-rate.

  - name: a host's fault names the command for that host, and an old textfile is reported
    interval: 1m
    input_series:
      - series: 'ibscope_finding_info{instance="gpu01:9100",code="port-down",severity="error",at="mlx5_5:1",scope="host"}'
        values: 1x80
      - { series: 'ibscope_check_timestamp_seconds{instance="gpu01:9100"}', values: 0x80 }
    alert_rule_test:
      - { eval_time: 14m, alertname: InfinibandFault }
      - eval_time: 15m
        alertname: InfinibandFault
        exp_alerts:
          - exp_labels: { instance: "gpu01:9100", part: host, code: port-down, severity: critical, at: "mlx5_5:1", scope: host }
            exp_annotations:
              summary: port-down at mlx5_5:1
              description: For the evidence and what to do, run ibscope check --local on gpu01:9100
      - { eval_time: 75m, alertname: IbscopeStale }
      - eval_time: 77m
        alertname: IbscopeStale
        exp_alerts:
          - exp_labels: { instance: "gpu01:9100", severity: warning }
            exp_annotations:
              summary: ibscope has not checked gpu01:9100 for an hour
