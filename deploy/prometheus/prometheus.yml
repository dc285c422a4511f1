global:
  # A session outlives its link by 30 s, so a longer interval could miss a whole outage.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  # WeftNoNodes, WeftNodeDown and the dashboard's "Nodes down" know the job by this name.
  - job_name: weft
    file_sd_configs:
      - files: [targets.yml]
