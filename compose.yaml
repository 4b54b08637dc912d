# Not yet run: see docs/operations.md. It reads four passwords from .env, made of letters and digits.
name: veritally

x-settings: &settings
  DATABASE_URL: postgresql://veritally_app:${APP_PASSWORD:?}@postgresql/veritally
  CELERY_BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis/0
  VERITALLY_ALLOWED_HOSTS: ${VERITALLY_ALLOWED_HOSTS:-}
  VERITALLY_HTTPS: ${VERITALLY_HTTPS:-off}
  # A proxy on the host reaches the published port from the network's gateway.
  VERITALLY_TRUSTED_PROXIES: 172.28.5.1
  VERITALLY_LOG_FORMAT: json

x-veritally: &veritally
  build: .
  environment: *settings
  volumes: [data:/data]
  restart: unless-stopped
  init: true
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  web:
    <<: *veritally
    command: veritally serve --host 0.0.0.0 --workers 2
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *veritally
    command: celery -A veritally.celery worker --concurrency 2

  beat:
    <<: *veritally
    command: celery -A veritally.celery beat

  # The only Veritally container that is given the owner's password. Granting migrates first.
  migrate:
    <<: *veritally
    command: veritally grant veritally_app
    restart: "no"
    environment:
      <<: *settings
      DATABASE_URL: postgresql://veritally_owner:${OWNER_PASSWORD:?}@postgresql/veritally
    depends_on:
      postgresql: {condition: service_healthy}

  postgresql:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    configs:
      - {source: roles, target: /docker-entrypoint-initdb.d/roles.sql}
    volumes: [postgresql:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?}", --save, ""]

configs:
  roles:
    content: |
      CREATE ROLE veritally_owner LOGIN PASSWORD '${OWNER_PASSWORD:?}';
      CREATE ROLE veritally_app LOGIN PASSWORD '${APP_PASSWORD:?}';
      CREATE DATABASE veritally OWNER veritally_owner;

networks:
  default:
    ipam:
      config: [{subnet: 172.28.5.0/24, gateway: 172.28.5.1}]

volumes:
  data:
  postgresql:
