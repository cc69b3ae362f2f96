// The six kinds of registration, with their table columns and form fields. Only the server validates values.
//
// A field has the configuration file's `key` (dotted within a section) and a `type` of inputs.js. `suggest` names the
// kind whose names it offers. An `isImmutable` field is set only on creation. The first `open` groups are expanded.
// A field with a `keyRoute` is only in a new entry's form; afterwards keys.js manages it through that route.

const defineField = (key, label, hint, overrides) => ({key, label, hint, type: "text", ...overrides});

const defineName = (hint, overrides) => defineField("name", "Name", hint, {required: true, ...overrides});
const description = defineField("description", "Description");
const active = defineField("active", "Active",
    "With No, new events are not kept for it, but its backlog still goes out. To hold that, pause the subscriber.",
    {type: "switch"});
const headers = defineField("headers", "Headers", "One a line, as Name: value. *** keeps a stored value.",
    {type: "headers"});
const timeout = defineField("timeout", "Timeout", "For each request.", {example: "30s"});
const verify = defineField("tls.verify", "Verify TLS certificates", "", {type: "switch"});
const defineSecrets = (key, label, hint, keyRoute) =>
    defineField(key, label, `${hint} One a line.`, {type: "lines", keyRoute});
const defineNumber = (key, label, hint, example) => defineField(key, label, hint, {type: "number", example});
const defineChoice = (key, label, hint, options) => defineField(key, label, hint, {type: "choice", options});

const events = {
    noun: "event type", title: "Event types",
    summary: "What may be published over HTTP. Gerrit's events need no entry.",
    columns: {Type: entry => entry.type || "topic", Description: entry => entry.description},
    groups: {
        "Event": [
            defineName("Publishers put it in the URL.", {example: "Build.Finished"}),
            defineChoice("type", "Type", "topic: to every match. queue: to one of each group. sync: answered at once.",
                ["topic", "queue", "sync"]),
            description,
            defineField("content_type", "Content type", "Of a request that names none.", {example: "application/json"}),
            defineField("format", "Sample", "JSON, for people to read.", {type: "json"}),
        ],
        "Event Grid": [
            defineChoice("input_schema", "Input schema", "Makes it an Event Grid topic.",
                ["none", "EventGridSchema", "CloudEventSchemaV1_0", "CustomEventSchema"]),
            defineField("input_mapping", "Input mapping", "For CustomEventSchema.",
                {type: "json", example: "{\"subject\": {\"sourceField\": \"job\"}}"}),
        ],
    },
};

const publishers = {
    noun: "publisher", title: "Publishers", summary: "Who may publish, and how they prove it.",
    columns: {Authentication: entry => entry.auth || "key", Events: entry => entry.events || "Any but Gerrit's",
              Description: entry => entry.description},
    groups: {
        "Publisher": [
            defineName("In its inbox URL.", {example: "jenkins"}),
            defineChoice("auth", "Authentication", "How a request proves that it has the key.",
                ["key", "github", "gitlab", "standard-webhooks", "none"]),
            description,
            defineField("events", "Events", "Names or patterns, with commas. By default, any but Gerrit's.",
                {type: "list", suggest: "events"}),
            defineSecrets("key", "Keys", "Leave it empty to have one generated.", "keys"),
            defineField("callback_urls", "Callback URLs", "Prefixes that its CallbackURL may have, one a line.",
                {type: "lines"}),
        ],
    },
};

const subscribers = {
    noun: "subscriber", title: "Subscribers", summary: "Who gets events. Each has its own queue, order and rate.",
    columns: {Concurrency: entry => entry.concurrency || 1, Description: entry => entry.description},
    groups: {
        "Subscriber": [defineName("Names its queue, so it cannot change.", {isImmutable: true, example: "chat"}),
                       description, defineField("display_name", "Display name", "What WEBR's API calls it."), active],
        "Rate and order": [
            defineNumber("concurrency", "Concurrency", "Requests at once. Above 1 it needs an order.", "1"),
            defineField("rate_limit", "Rate limit", "The maximum request rate.", {example: "10/s"}),
            defineField("order_by", "Order by", "Events with equal values stay in order. Or none.",
                {type: "code", rows: 2, example: "$$->'Body'->'change'->>'number'"}),
        ],
        "Signing and credentials": [
            defineSecrets("secret", "Signing secrets", "whsec_ and base64.", "secrets"),
            defineSecrets("key", "Pull keys", "What it logs in with for pull://.", "keys"),
            defineChoice("sign", "Signature", "", ["standard-webhooks", "github"]), verify, headers,
        ],
    },
};

const subscriptions = {
    noun: "subscription", title: "Subscriptions", summary: "Which events go where.", open: 2,
    columns: {Event: entry => entry.event, URL: entry => entry.url, Filter: entry => entry.filter},
    groups: {
        "Subscription": [
            defineField("subscriber", "Subscriber", "One that exists, or the name of one to create.",
                {required: true, isImmutable: true, suggest: "subscribers"}),
            defineName("Unique within its subscriber.", {required: false, isImmutable: true}),
            defineField("event", "Events", "Names or patterns, with commas: * is one dotted word, # any number.",
                {type: "list", required: true, suggest: "events", example: "Gerrit.change-merged"}),
            defineField("url", "URL", "A webhook, or queue://NAME, orch://NAME, pull:// or webr://.",
                {required: true, example: "https://chat.example.org/hook"}),
            description, active,
        ],
        "Filter and script": [
            defineField("filter", "Filter", "A PostgreSQL condition on $$->'Body' and $$->'Header'.",
                {type: "code", rows: 2, example: "$$->'Body'->'change'->>'branch' = 'main'"}),
            defineField("script", "Script", "ES5. It reads $inmessage, and sets $outmessage, $outheader or $drop.",
                {type: "code", rows: 4, example: "$outmessage = {text: $inmessage.change.subject};"}),
        ],
        "More conditions": [
            defineField("publisher", "Publishers", "Only from these, with commas.",
                {type: "list", suggest: "publishers"}),
            defineField("header_filter", "Header filter", "Must equal the FILTER_STRING header."),
            defineField("eventgrid_filter", "Event Grid filter", "",
                {type: "json", example: "{\"subjectEndsWith\": \".c\"}"}),
        ],
        "Request": [
            headers, timeout,
            defineField("success_filter", "Success filter",
                "A condition on the reply. Unless it holds, the attempt failed.",
                {type: "code", rows: 2, example: "$$->'Body'->>'ok' = 'true'"}),
            defineField("forward_headers", "Forwarded headers", "More of the publisher's, with commas.",
                {type: "list"}),
            defineField("allow_urls", "Allowed URLs", "Prefixes that a script's $url may have, one a line.",
                {type: "lines"}),
        ],
        "Retries": [
            defineField("retry.delays", "Delays", "The last repeats. By default, 1s doubling to 5m.",
                {type: "list", example: "1s, 5s, 1m"}),
            defineNumber("retry.max_attempts", "Max attempts", "Then a dead letter."),
            defineField("retry.ttl", "Time to live", "An older event becomes a dead letter.", {example: "6h"}),
            defineNumber("retry.hold_after", "Hold after", "Dead letters in a row; 0 never holds.", "3"),
        ],
        "Batches and Event Grid": [
            defineNumber("batch.max_events", "Events in a batch", "Sends what waits as one JSON array."),
            defineField("batch.preferred_size", "Size of a batch", "", {example: "64KiB"}),
            defineChoice("delivery_schema", "Delivery schema", "",
                ["auto", "EventGridSchema", "CloudEventSchemaV1_0", "CustomInputSchema"]),
            defineChoice("array", "One event in an array", "", ["as its schema", "true", "false"]),
            defineChoice("validate", "Validation handshake", "Delivers only after it.", ["false", "true"]),
        ],
    },
};

const scripts = {
    noun: "script", title: "Scripts", summary: "Stored code, for orch://NAME and $include$NAME.",
    columns: {Description: entry => entry.description},
    groups: {
        "Script": [defineName(""), description,
                   defineField("script", "Code", "ES5.", {type: "code", rows: 16, required: true})],
    },
};

const endpoints = {
    noun: "endpoint", title: "Endpoints", summary: "The services that scripts may call.",
    columns: {URL: entry => entry.url, Description: entry => entry.description},
    groups: {
        "Endpoint": [
            defineName("What scripts call it."),
            defineField("url", "URL", "The base of a script's paths.",
                {required: true, example: "https://api.example.org"}),
            description, timeout,
            defineField("user", "User", "For Basic authentication."),
            defineField("password", "Password", "", {type: "password"}), headers, verify,
        ],
    },
};

export const KINDS = {subscriptions, subscribers, publishers, events, scripts, endpoints};

// The page "events" is the history, so the page of registered events has another name.
export const getPageName = kind => kind === "events" ? "event-types" : kind;
