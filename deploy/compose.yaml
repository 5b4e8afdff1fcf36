# One machine's production set-up. It reads deploy/.env: see docs/deploying.md.
name: routingplane

x-routingplane: &routingplane
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  env_file: .env
  environment:
    SECRET_KEY: ${SECRET_KEY:?put a long random SECRET_KEY in deploy/.env}
    DATABASE_URL: postgres://routingplane:${POSTGRES_PASSWORD:?put a POSTGRES_PASSWORD in deploy/.env}@postgres/routingplane
    REDIS_URL: redis://redis
    ROUTINGPLANE_DRAIN_SECONDS: ${ROUTINGPLANE_DRAIN_SECONDS:-600}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web:
    <<: *routingplane
    command: [serve, --host, 0.0.0.0, --workers, "${WEB_WORKERS:-2}"]
    # Loopback only: a TLS proxy goes in front (nginx.conf).
    ports: ["127.0.0.1:8000:8000"]
    # ROUTINGPLANE_DRAIN_SECONDS, and 15 more.
    stop_grace_period: 615s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *routingplane
    command: [worker]
    stop_grace_period: 30s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: routingplane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, routingplane]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # Audit records wait here, so it must keep them over a restart and never evict them.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

volumes:
  postgres:
  redis:
