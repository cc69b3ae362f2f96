# An Event Grid custom topic: a partner posts JSON in a custom schema. One subscriber receives the original bytes,
# one receives an Event Grid envelope, and one pulls the events.
#   PARTNER_KEY=partner-key WAREHOUSE_KEY=warehouse-key make run CONFIG=config/custom-topic.yaml
#   build/bin/webrctl listen 3003
#   curl http://127.0.0.1:3000/topics/orders/api/events -H 'aeg-sas-key: partner-key' -d '[{"abcd": 12345}]'
#   curl -X POST http://127.0.0.1:3000/topics/orders/eventsubscriptions/picking:receive -H 'aeg-sas-key: warehouse-key'

brokers:
  - {name: main, uri: "amqp://127.0.0.1:5672"}

events:
  - name: orders
    input_schema: CustomEventSchema
    input_mapping:
      eventType: {sourceField: kind, defaultValue: notification}
      subject: {defaultValue: /webhook/events}
      dataVersion: {defaultValue: "1.0"}

publishers:
  - {name: partner, key: "${PARTNER_KEY}", events: [orders]}

subscribers:
  - name: archive
    subscriptions:
      - name: bare
        event: orders
        delivery_schema: CustomInputSchema
        url: http://127.0.0.1:3003/bare

  - name: billing
    subscriptions:
      - name: enveloped
        event: orders
        eventgrid_filter:
          includedEventTypes: [notification]
          advancedFilters: [{operatorType: NumberGreaterThan, key: data.abcd, value: 100}]
        url: http://127.0.0.1:3003/enveloped

  - name: warehouse
    key: "${WAREHOUSE_KEY}"
    subscriptions:
      - {name: picking, event: orders, url: "pull://"}
