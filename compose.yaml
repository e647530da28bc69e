# Put SECRET_KEY, POSTGRES_PASSWORD and the variables of docs/reference/configuration.md in .env, then: docker compose up
name: spillway

x-spillway: &spillway
  build: .
  env_file: .env
  environment:
    SECRET_KEY: ${SECRET_KEY:?set SECRET_KEY in .env}
    DATABASE_URL: postgresql://spillway:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@postgres/spillway
    REDIS_URL: redis://redis/0
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_started }

services:
  migrate:
    <<: *spillway
    command: migrate
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
  web:
    <<: *spillway
    ports: ["127.0.0.1:8000:8000"] # Your HTTPS proxy forwards to this.
  worker:
    <<: *spillway
    command: worker
  beat:
    <<: *spillway
    command: beat

  postgres:
    image: postgres:17
    command: postgres -c max_connections=250 -c jit=off -c random_page_cost=1.1
    environment:
      POSTGRES_USER: spillway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username spillway
      interval: 2s
      retries: 60
  redis:
    image: redis:7
    command: ["redis-server", "--save", ""]
    restart: unless-stopped

volumes:
  postgres:
