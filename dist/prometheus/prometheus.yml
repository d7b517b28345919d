# An example. One `ibscope serve` watches one subnet, so list a target for each.
rule_files:
  - ibscope.rules.yml

scrape_configs:
  - job_name: ibscope
    # The same as ibscope's --interval. Scraping more often gives the same sweep again.
    scrape_interval: 30s
    scrape_timeout: 25s
    # The lean set, which has all that the alerts and the dashboards need. For every series, or for
    # `serve --local`, remove these two lines.
    params:
      collect[]: [findings, names, traffic, congestion, errors, ber, switches]
    # Copy both files from /etc/ibscope-serve on the target, as docs/monitoring.md says.
    scheme: https
    tls_config:
      ca_file: ibscope.crt
    basic_auth:
      username: prometheus
      password_file: ibscope.password
    # The alerts and the dashboards link to the map with this scheme.
    relabel_configs:
      - source_labels: [__scheme__]
        target_label: scheme
    static_configs:
      # Use the host's name as it is in the certificate.
      - targets: ["127.0.0.1:9315"]
        labels:
          subnet: compute
