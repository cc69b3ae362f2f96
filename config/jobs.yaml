# Load-balanced jobs: each job goes to the less busy of two builders, and fails over if that builder is down.
#   JENKINS_KEY=jenkins-key make run CONFIG=config/jobs.yaml
#   build/bin/webrctl listen 3003
#   curl 'http://127.0.0.1:3000/inbox/v4/Build.Requested/jenkins?key=jenkins-key' -H 'CallbackURL: http://127.0.0.1:3003/results/1' -d '{"os": "linux", "target": "backend"}'
# A builder responds immediately, and later posts its result to the CallbackURL that it received. That URL points to
# gerouter, and the result is forwarded to the publisher's CallbackURL.

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}

events:
  - {name: Build.Requested, type: queue}

publishers:
  - {name: jenkins, key: "${JENKINS_KEY}", callback_urls: ["http://127.0.0.1:3003/results/"]}

subscribers:
  # These two subscriptions form one group, because their filters are equal.
  - name: builder-1
    subscriptions:
      - name: linux
        event: Build.Requested
        filter: $$->'Body'->>'os' = 'linux'
        url: http://127.0.0.1:3003/builder-1

  - name: builder-2
    subscriptions:
      - name: linux
        event: Build.Requested
        filter: $$->'Body'->>'os' = 'linux'
        url: http://127.0.0.1:3003/builder-2
