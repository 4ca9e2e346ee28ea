# One of everything, on loopback. From this folder:
#   docker compose up --build --detach
#   docker compose exec console holue user add NAME --role admin
name: holue

x-holue: &holue
  image: holue:cpu
  pull_policy: never # the worker builds it, once, and the console runs it too
  restart: unless-stopped
  init: true
  stop_grace_period: 1m
  cap_drop: [ALL]
  environment:
    HOLUE_BROKERS: kafka:19092
    HOLUE_REDIS_URL: redis://redis:6379/0
    HOLUE_DATABASE_URL: postgresql://holue@postgres/holue
    PGPASSWORD: ${POSTGRES_PASSWORD:-holue}
    HOLUE_HOST: 0.0.0.0 # within the compose network
    HOLUE_METRICS_PORT: "9100"
  depends_on:
    topics: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/healthz')"]
    start_period: 1m

services:
  worker:
    <<: *holue
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [run]

  console:
    <<: *holue
    command: [serve]
    ports: ["127.0.0.1:8080:8080"]

  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data

  topics:
    image: apache/kafka:4.3.1
    restart: on-failure
    depends_on: [kafka]
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic holue.items --partitions 12

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep PONG"]
      interval: 5s

  postgres: # nothing waits for it, since the records catch up
    image: postgres:15
    restart: unless-stopped
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: holue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-holue} # it has no port outside the compose network

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./monitoring:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin} # with the default, it asks for a new one
    volumes:
      - ./monitoring/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/holue.yaml:ro
      - ./monitoring/grafana/provider.yaml:/etc/grafana/provisioning/dashboards/holue.yaml:ro
      - ./monitoring/grafana/dashboard.json:/etc/grafana/holue/dashboard.json:ro
      - grafana:/var/lib/grafana

volumes: {kafka: {}, redis: {}, postgres: {}, prometheus: {}, grafana: {}}
