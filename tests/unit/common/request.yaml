# The model of test_request.c.
brokers: {name: main, uri: "amqp://127.0.0.1"}
state_dir: unused
events:
  - {name: plain}
  - {name: orders, input_schema: CustomEventSchema}
publishers:
  - {name: ci, key: a-key-0123456789, callback_urls: ["https://ci.example/results/"]}
subscribers:
  - name: a
    secret: whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw
    key: a-key-for-pulling
    subscriptions:
      - name: plain
        event: plain
        url: https://a.example/hook?token=1
        allow_urls: [https://b.example/open/]
        headers: {X-Team: configured, X-Other: configured}
        forward_headers: [X-Team, X-Wanted, Host]
      - {name: batch, event: plain, url: "https://a.example/", batch: 10}
      - {name: pull, event: plain, url: "pull://"}
      - {name: grid, event: orders, url: "https://a.example/"}
      - {name: cloud, event: orders, url: "https://a.example/", delivery_schema: CloudEventSchemaV1_0}
      - {name: custom, event: orders, url: "https://a.example/", delivery_schema: CustomInputSchema}
      - {name: queue, event: orders, url: "queue://orders"}
  - name: github
    secret: It's a Secret to Everybody
    sign: github
    subscriptions: [{name: plain, event: plain, url: "https://a.example/"}]
