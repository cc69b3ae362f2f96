# A pre-submit rule: TeamForge waits for the response, and blocks the user's change unless the status is 200.
#   TEAMFORGE_KEY=teamforge-key make run CONFIG=config/presubmit.yaml
#   curl -i 'http://127.0.0.1:3000/inbox/v4/Teamforge.Artifact.Update.Presubmit/teamforge?key=teamforge-key' -d '{"original": {"project": {"id": "proj1"}, "fields": {"status": "Open"}}, "updated": {"fields": {"status": "Closed"}}}'

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}

events:
  - {name: Teamforge.Artifact.Update.Presubmit, type: sync}

publishers:
  - {name: teamforge, key: "${TEAMFORGE_KEY}"}

subscribers:
  - name: rules
    subscriptions:
      # This subscription has no filter, because an unmatched event gets 422, which would also block the change.
      - name: closing-needs-effort
        event: Teamforge.Artifact.Update.Presubmit
        url: webr://
        script: |
          var before = $inmessage.original.fields, after = $inmessage.updated.fields;
          if (after.status === 'Closed' && before.status !== 'Closed' && !after.actualEffort) {
              $statuscode = 400;
              $outmessage = 'Enter the actual effort before you close this.';
          } else {
              $outmessage = {};
          }
