# Alerts for `ibscope serve`. Page on severity="critical", and send severity="warning" to a ticket
# queue. Thresholds and silences belong in ibscope's --config, where `ibscope check` shares them.
groups:
  - name: ibscope
    rules:
      # The errors and warnings, without the gaps that would start an alert's wait again:
      # - A link that flaps is link-lost in the sweeps in which it is down.
      # - A failed sweep, a failed scrape and a restart of ibscope give no findings.
      - record: ibscope:finding:held
        expr: |
          ibscope_finding_info{severity=~"error|warning"}
          or (
            max_over_time(ibscope_finding_info{severity="error", code="link-flapping"}[10m])
            and ignoring (code, severity) ibscope_finding_info{code=~"link-lost|link-missing"}
          )
          or (
            max_over_time(ibscope_finding_info{severity=~"error|warning"}[5m])
            unless on (job, instance, subnet) ibscope_up == 1
          )

      # An error of switches, of the links between switches, or of the whole subnet. The wait lets a
      # standby subnet manager take over.
      - alert: InfinibandFault
        expr: |
          ibscope:finding:held{severity="error", scope!="host"}
          unless ignoring (cause)
          max_over_time(ibscope_finding_possible_cause_info{cause=~"reboot|single-error"}[10m])
        for: 2m
        labels:
          severity: critical
          part: fabric
        annotations: &finding
          summary: '{{ $labels.code }}{{ with $labels.at }} at {{ . }}{{ end }}{{ with $labels.peer }} <-> {{ . }}{{ end }}'
          description: 'For the evidence and what to do, {{ if eq $labels.scope "host" }}run ibscope check --local on {{ $labels.instance }}{{ else }}see {{ or $labels.scheme "http" }}://{{ $labels.instance }}/#{{ $labels.code }}@{{ $labels.target }}{{ end }}'

      # An error of one host or its links. It must last longer than a reboot.
      - alert: InfinibandFault
        expr: |
          (
            ibscope:finding:held{severity="error", scope="host"}
            or
            ibscope:finding:held{severity="error"}
            and ignoring (cause) max_over_time(ibscope_finding_possible_cause_info{cause="reboot"}[10m])
          )
          unless ignoring (cause)
          max_over_time(ibscope_finding_possible_cause_info{cause="single-error"}[10m])
        for: 15m
        labels:
          severity: critical
          part: host
        annotations: *finding

      # What a reboot, old counts or a single error left behind stays on the map and the dashboards.
      - alert: InfinibandWarning
        expr: |
          ibscope:finding:held{severity="warning"}
          unless ignoring (cause) max_over_time(ibscope_finding_possible_cause_info[10m])
        for: 15m
        labels:
          severity: warning
        annotations: *finding

      # The host that runs ibscope may reboot too.
      - alert: IbscopeDown
        expr: up{job="ibscope"} == 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: 'ibscope on {{ $labels.instance }} cannot be scraped, so its subnet is unwatched'

      - alert: IbscopeBlind
        expr: ibscope_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'ibscope on {{ $labels.instance }} cannot read the fabric'
          description: '{{ or $labels.scheme "http" }}://{{ $labels.instance }}/healthz says why.'

      - alert: IbscopeSlow
        expr: ibscope_sweep_duration_seconds > ibscope_sweep_interval_seconds
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Sweeps on {{ $labels.instance }} take longer than their interval'
          description: 'Many nodes may be silent. Otherwise raise --interval or --max-rate.'

      # node_exporter goes on serving the last file that `ibscope check --textfile` wrote. The wait
      # lets a host that was off write a new file.
      - alert: IbscopeStale
        expr: time() - ibscope_check_timestamp_seconds > 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'ibscope has not checked {{ $labels.instance }} for an hour'
