# Temporal on PostgreSQL, its UI, Jaeger and a Perdure worker, for one machine. Nothing here asks for a login, so every
# port is on 127.0.0.1. docs/install.md says how to give the worker a cluster.
name: perdure

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 30s

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *probe
      # Over TCP: while the image sets up a new database, a passing server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  # Each step leaves alone what is already there, so this also upgrades.
  schema:
    image: temporalio/admin-tools:1.31.0
    restart: on-failure:3
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PASSWORD: *password
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/perdure.yaml
    volumes:
      - ./deploy/compose/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/perdure.yaml:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  # The port opens before the server can serve, hence the tries.
  namespace:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        for _ in $$(seq 60); do
          temporal operator namespace describe --namespace "$$TEMPORAL_NAMESPACE" && exit
          temporal operator namespace create --namespace "$$TEMPORAL_NAMESPACE" --retention 24h || sleep 2
        done
        exit 1

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  # It keeps traces in memory only.
  jaeger:
    image: jaegertracing/jaeger:2.21.0
    restart: unless-stopped
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:4318:4318
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:16686"]

  worker:
    build: .
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
      jaeger: {condition: service_started}
    # The API server of kind, k3d or `perdure dev` is on the host's loopback, and its certificate says so.
    network_mode: host
    # The owner of the kubeconfigs.
    user: ${WORKER_UID:-65532}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    env_file:
      - {path: .env, required: false}
    environment:
      PERDURE_CONTROLLERS: ${PERDURE_CONTROLLERS:-globalservice}
      PERDURE_HEALTH_PROBE_BIND_ADDRESS: 127.0.0.1:8081
      PERDURE_METRICS_BIND_ADDRESS: 127.0.0.1:9464
      KUBECONFIG: /etc/perdure/config
      TEMPORAL_ADDRESS: 127.0.0.1:7233
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://127.0.0.1:4318/v1/traces
    volumes:
      # Not ~/.kube: starting this file must never set controllers on whatever cluster is current.
      - ./deploy/compose/kube:/etc/perdure:ro
    healthcheck:
      <<: *probe
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          probe = HTTPConnection("127.0.0.1", 8081)
          probe.request("GET", "/readyz")
          reply = probe.getresponse()
          print(reply.read().decode())
          raise SystemExit(reply.status != 200)

volumes:
  postgres:
