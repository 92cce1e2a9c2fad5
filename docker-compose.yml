# The sample shop behind a gateway and two workers, with the Go tools and Jaeger. See docs/deployment.md.
# The keys are samples, so the ports are published on loopback alone.
x-traced: &traced
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
  # Jaeger takes traces only.
  OTEL_METRICS_EXPORTER: none

services:
  gateway:
    build: .
    command: [serve, --config, /etc/cortex/gateway.toml]
    environment:
      <<: *traced
      GATEWAY_LISTEN: 0.0.0.0:8080
      PUBLIC_URL: http://127.0.0.1:8080
      OPS_URL: postgres://ops:sample-ops-password@db:5432/postgres
      CORTEX_DATASET_KEY: sample-dataset-key
      CORTEX_SERVER_KEY: sample-server-key
      CORTEX_INTERNAL_KEY: sample-internal-key
      TOOLS_KEY: sample-tools-key
    volumes: ["./deploy:/etc/cortex:ro"]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 35s

  query:
    build: .
    command: [worker, --config, /etc/cortex/worker.toml, --listen, "0.0.0.0:50051"]
    environment:
      <<: *traced
      DATABASE_URL: postgres://reader:sample-password@db:5432/postgres
      CORTEX_INTERNAL_KEY: sample-internal-key
    volumes: ["./deploy:/etc/cortex:ro"]
    deploy:
      replicas: 2
    depends_on:
      db:
        condition: service_healthy
    restart: on-failure
    stop_grace_period: 35s

  tools:
    build: examples/go-tools
    environment:
      <<: *traced
      TOOLS_LISTEN: 0.0.0.0:50052
      TOOLS_KEY: sample-tools-key

  db:
    image: postgres:15
    environment:
      POSTGRES_PASSWORD: sample-admin-password
    volumes:
      - ./deploy/postgres/types.sql:/docker-entrypoint-initdb.d/1.sql:ro
      - ./cli/src/demo/schema.sql:/docker-entrypoint-initdb.d/2.sql:ro
      - ./deploy/postgres/rows.sql:/docker-entrypoint-initdb.d/3.sql:ro
    healthcheck:
      # Over TCP, because the server that runs those scripts listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    environment:
      COLLECTOR_OTLP_HTTP_HOST_PORT: 0.0.0.0:4318
    ports: ["127.0.0.1:16686:16686"]
