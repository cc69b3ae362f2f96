# The container image's configuration. docker-compose.yml mounts this file into the containers.
# Add events, publishers and subscribers here or in the console.

ingest: {listen: "0.0.0.0:3000"}
admin: {listen: "0.0.0.0:3001", user: admin, password: "${WEBR_ADMIN_PASSWORD}"}
worker: {listen: "0.0.0.0:3002"}

brokers:
  - {name: main, uri: "${WEBR_BROKER_URI}"}
