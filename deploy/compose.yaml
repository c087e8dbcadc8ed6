# A cluster on one host. See docs/deployment.md.
name: negcal

x-negcal: &negcal
  image: negcal
  pull_policy: never
  init: true
  restart: unless-stopped
  environment:
    NEGCAL_BROKER: redis://:${REDIS_PASSWORD:?choose a password}@redis:6379/0
    NEGCAL_POSTGRES: postgresql+psycopg2://negcal:${POSTGRES_PASSWORD:?choose a password}@postgres:5432/negcal
    NEGCAL_BATCH: ${NEGCAL_BATCH:-16}
    GOOGLE_APPLICATION_CREDENTIALS:
    GOOGLE_CLOUD_PROJECT:
  volumes:
    - shared:/shared
    - ${NEGCAL_DATA:?set it to the directory of your input files}:/data:ro
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: negcal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    command: [postgres, -c, max_connections=300]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, negcal]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose a password}
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 12

  code:
    <<: *negcal
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [dagster, code-server, start, -h, 127.0.0.1, -p, "4000", -m, negcal_assets.definitions]
    ports: ["127.0.0.1:3000:3000"] # the UI's port: it has no authentication

  ui:
    <<: *negcal
    network_mode: service:code
    command: [dagster-webserver, -h, 0.0.0.0, -p, "3000", -w, workspace.yaml]

  daemon:
    <<: *negcal
    network_mode: service:code
    command: [dagster-daemon, run, -w, workspace.yaml]

  cpu-worker:
    <<: *negcal
    command: [negcal, worker, cpu, --steps, "${NEGCAL_STEPS:-2}"]
    deploy: {replicas: 2}

  gpu-worker:
    <<: *negcal
    profiles: [gpu]
    command: [negcal, worker, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

volumes:
  shared:
  postgres:
  redis:
