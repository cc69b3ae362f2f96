# An orchestration script: when a build fails, comment on each existing Jira issue that the commit message names.
#   JENKINS_KEY=jenkins-key JIRA_PASSWORD=jira-password make run CONFIG=config/orchestration.yaml
#   build/bin/webrctl listen 3003
#   curl 'http://127.0.0.1:3000/inbox/v4/Build.Finished/jenkins?key=jenkins-key' -d '{"job": "backend", "result": "FAILURE", "message": "Fix SHOP-7"}'

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}

events:
  - name: Build.Finished

publishers:
  - {name: jenkins, key: "${JENKINS_KEY}"}

endpoints:
  - {name: jira, url: "http://127.0.0.1:3003/rest/api/2", user: bot, password: "${JIRA_PASSWORD}"}

scripts:
  - name: issues
    script: |
      function issuesIn(text) { return (text || '').match(/\b[A-Z]+-\d+\b/g) || []; }

  - name: note-failure
    script: |
      $include$issues
      issuesIn($inmessage.message).forEach(function (key) {
          if (webGet('jira', 'issue/' + key).Status === 404) return console.log('there is no issue', key);
          var reply = webPost('jira', 'issue/' + key + '/comment', {body: 'The build of ' + $inmessage.job + ' failed.'});
          if (reply.Error) throw new Error(key + ': ' + reply.Error);  // creates a dead letter, which can be replayed
      });

subscribers:
  - name: jira
    subscriptions:
      - name: failures
        event: Build.Finished
        filter: $$->'Body'->>'result' = 'FAILURE'
        url: orch://note-failure
