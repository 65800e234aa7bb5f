# A config for orchestrator serve. docs/serve.md has every key.
cli: autohand
cli_config: autohand.json
listen: 127.0.0.1:7420
idle_timeout: 10m

profiles:
  thorough:
    cli_config: thorough.json

tenants:
  acme:
    cli_config: acme.json
    ceiling:
      deny_patterns: [sudo, git push]
    quota:
      live_processes: 20
      sessions: 10000
      tokens_per_day: 50000000
  ops:
    monitor: true
