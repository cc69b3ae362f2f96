# RabbitMQ and the three daemons. Put WEBR_ADMIN_PASSWORD and RABBITMQ_PASSWORD (letters and digits) in .env, then
# run `docker compose up -d`. The console is at http://127.0.0.1:3001/.

x-daemon: &daemon
  build: .
  environment:
    WEBR_ADMIN_PASSWORD: ${WEBR_ADMIN_PASSWORD:?choose a password for the console}
    WEBR_BROKER_URI: amqp://webr:${RABBITMQ_PASSWORD:?choose a password for the broker}@rabbitmq:5672
  volumes:
    - ./config/container.yaml:/etc/webr/webr.yaml:ro
    - state:/var/lib/webr
  depends_on:
    rabbitmq: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 35s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  rabbitmq:
    image: rabbitmq:4.2
    hostname: rabbitmq    # its data is filed under this name
    environment:
      RABBITMQ_DEFAULT_USER: webr
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?choose a password for the broker}
    volumes: ["broker:/var/lib/rabbitmq"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  gerouter:
    <<: *daemon
    command: [gerouter, -c, /etc/webr/webr.yaml, --all]
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3000/healthz"]
      interval: 10s

  webr-dispatch:
    <<: *daemon
    command: [webr-dispatch, -c, /etc/webr/webr.yaml]
    ports: ["127.0.0.1:3001:3001"]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3001/healthz"]
      interval: 10s

  webr-worker:
    <<: *daemon
    command: [webr-worker, -c, /etc/webr/webr.yaml]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3002/healthz"]
      interval: 10s

volumes:
  broker:
  state:
