# Verifies GitHub's webhooks. Jenkins receives all of them with a GitHub signature, and a chat receives pushes to main.
#   GITHUB_SECRET=one-secret JENKINS_SECRET=another-secret make run CONFIG=config/github.yaml
# At GitHub, set the payload URL to https://YOUR-HOST/inbox/GitHub/github, the content type to application/json and
# the secret to $GITHUB_SECRET. `webrctl listen 3003` can act as both receivers.

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}

events:
  - name: GitHub

publishers:
  - {name: github, auth: github, key: "${GITHUB_SECRET}", events: [GitHub]}

subscribers:
  - name: jenkins
    secret: "${JENKINS_SECRET}"
    sign: github
    subscriptions:
      - name: everything
        event: GitHub
        url: http://127.0.0.1:3003/github-webhook/

  - name: chat
    subscriptions:
      - name: pushes
        event: GitHub
        filter: $$->'Header'->>'X-GitHub-Event' = 'push' AND $$->'Body'->>'ref' = 'refs/heads/main'
        script: |
          $outmessage = {text: $inmessage.pusher.name + ' pushed to ' + $inmessage.repository.full_name};
        url: http://127.0.0.1:3003/chat
