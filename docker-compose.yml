# The whole stack on one machine. docs/deploying.md says how to set the five secrets; none has a default.

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-probe: &probe {interval: 15s, timeout: 10s, retries: 4, start_period: 30s}

x-audit-secrets: &audit-secrets
  OPENAI_API_KEY: ${OPENAI_API_KEY:?the key for the upstream}
  REDIS_PASSWORD: ${REDIS_PASSWORD:?any long random text}

services:
  gateway:
    <<: *hardened
    build: .
    command: [serve, -c, /etc/spreadgate/spreadgate.yaml, --no-worker]
    environment:
      <<: *audit-secrets
      APP_KEY: ${APP_KEY:?the key that your app will send to the gateway}
      SPREADGATE_ADMIN_KEY: ${SPREADGATE_ADMIN_KEY:?the key for the dashboard}
    volumes: ["./deploy/spreadgate.yaml:/etc/spreadgate/spreadgate.yaml:ro"]
    ports: ["127.0.0.1:8000:8000"]
    # It serves without Redis, so it does not wait for it. Open requests may finish before it stops.
    stop_grace_period: 10m
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *hardened
    build: {context: ., args: {EXTRAS: "[local]"}}
    command: [worker, -c, /etc/spreadgate/spreadgate.yaml]
    environment: *audit-secrets
    volumes: ["./deploy/spreadgate.yaml:/etc/spreadgate/spreadgate.yaml:ro", "models:/data"]
    depends_on: {redis: {condition: service_healthy}}
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      test: [CMD, spreadgate, check, -c, /etc/spreadgate/spreadgate.yaml, --store]

  redis:
    <<: *hardened
    image: redis:7.2-alpine
    user: redis
    command: [redis-server, /etc/redis/redis.conf, --requirepass, "${REDIS_PASSWORD:?any long random text}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?any long random text}
    volumes: ["./deploy/redis.conf:/etc/redis/redis.conf:ro", "redis:/data"]
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./policies/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *hardened
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --cluster.listen-address=
    volumes: ["./deploy/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro", "alertmanager:/alertmanager"]
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *hardened
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?the password of the user admin in Grafana}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/spreadgate.json
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/spreadgate.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/spreadgate.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/spreadgate.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  alertmanager:
  grafana:
  models:
  prometheus:
  redis:
