# An example. One `ibscope serve` watches one subnet, so list a target for each.
rule_files:
  - ibscope.rules.yml

scrape_configs:
  - job_name: ibscope
    # The same as ibscope's --interval. Scraping more often gives the same sweep again.
    scrape_interval: 30s
    scrape_timeout: 25s
    static_configs:
      - targets: ["127.0.0.1:9315"]
        labels:
          subnet: compute
