# The configuration of gerouter, webr-dispatch and webr-worker: see webr.yaml(5).
# Add events, publishers and subscribers here or in the console. This file is world-readable, so keep secrets in
# separate files, as admin.password does.

ingest: {listen: "127.0.0.1:3000"}
admin: {listen: "127.0.0.1:3001", user: admin, password: "${file:admin-password}"}

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}
