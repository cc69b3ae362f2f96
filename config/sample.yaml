# The default for `make run`: a failed build becomes a chat message, and a successful one is filtered out.
# Run an edited copy with `make run CONFIG=copy.yaml`. `webrctl listen 3003` can act as the chat server.

ingest: {listen: "127.0.0.1:3000"}
admin: {listen: "127.0.0.1:3001", user: admin, password: "${WEBR_ADMIN_PASSWORD}"}

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}

events:
  - name: Build.Finished

publishers:
  - {name: jenkins, key: sample-key-change-me}    # a real key belongs in "${NAME}" or "${file:PATH}"

subscribers:
  - name: chat
    subscriptions:
      - name: failed-builds
        event: Build.Finished
        filter: $$->'Body'->>'result' = 'FAILURE'
        script: |
          $outmessage = {text: $inmessage.job + ' #' + $inmessage.number + ' failed'};
        url: http://127.0.0.1:3003/chat
