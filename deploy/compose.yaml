# A small fleet's server on one machine.
#   deploy/make-secrets deploy/secrets THIS_HOST
#   docker compose -f deploy/compose.yaml --env-file deploy/secrets/urls.env up --build
name: softgrip

x-softgrip: &softgrip
  build: {context: .., target: serve}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  environment:
    SOFTGRIP_DATABASE_URL: ${database:?run make-secrets, and pass --env-file}
    SOFTGRIP_REDIS_URL: ${redis}
    SOFTGRIP_BROKER_URL: ${broker}
    SOFTGRIP_HOME: /var/lib/softgrip
    SOFTGRIP_TLS_CERT: /run/secrets/tls.crt
    SOFTGRIP_TLS_KEY: /run/secrets/tls.key
    SOFTGRIP_TLS_CA: /run/secrets/ca.crt
    SOFTGRIP_TLS_NAME: softgrip
  secrets: [tls.crt, tls.key, ca.crt]
  volumes: ["home:/var/lib/softgrip"]
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  server:
    <<: *softgrip
    command: [serve, --host=0.0.0.0]
    ports: ["50051:50051", "8443:8443"] # gRPC, and the console
  worker:
    <<: *softgrip
    build: {context: .., target: train}
    command: [worker]
  migrate:
    <<: *softgrip
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: softgrip, POSTGRES_PASSWORD: "${database_password}"}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -U, softgrip, -h, 127.0.0.1], interval: 2s, retries: 30}
  redis-commands:
    image: redis:7.2
    restart: unless-stopped
    command: >-
      --save "" --requirepass ${redis_password} --port 0 --tls-port 6379 --tls-auth-clients no
      --tls-cert-file /run/secrets/tls.crt --tls-key-file /run/secrets/tls.key
    secrets: [tls.crt, tls.key]
    ports: ["6379:6379"]
  redis-jobs:
    image: redis:7.2
    restart: unless-stopped
    command: --save "" --requirepass ${broker_password}

secrets:
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}
  ca.crt: {file: secrets/ca.crt}

volumes:
  home:
  postgres:
