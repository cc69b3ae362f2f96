// The ingest listener's URLs, and curl commands that use them.

import {getJson} from "./api.js";
import {h} from "./dom.js";
import {getPageName} from "./kinds.js";
import {formatAddress} from "./links.js";
import {renderCard, renderSnippet} from "./widgets.js";

const SAMPLE_DATA = {hello: "world"};
const MAX_LISTED_ADDRESSES = 10;

const quoteForShell = text => `'${text.replace(/'/g, "'\\''")}'`;
const usesKey = publisher => (publisher.auth || "key") === "key";
const listAddresses = async query => (await getJson("addresses", query)).items;

// The id is new each time, because a topic deduplicates events by id.
function createSampleContent({input_schema: schema = ""}) {
    const id = `sample-${Date.now()}`;
    if (/^EventGrid/i.test(schema))
        return ["application/json", [{id, subject: "sample", eventType: "Sample", eventTime: new Date().toISOString(),
                                      dataVersion: "1.0", data: SAMPLE_DATA}]];
    if (/^CloudEvent/i.test(schema))
        return ["application/cloudevents+json",
                {specversion: "1.0", id, source: "/sample", type: "Sample", data: SAMPLE_DATA}];
    return ["application/json", SAMPLE_DATA];
}

function formatPublishCommand({url, kind}, event, key) {
    const prefix = kind === "topic" ? "aeg-sas-key: " : "Authorization: Bearer ";
    const [contentType, body] = createSampleContent(event);
    return `curl ${quoteForShell(url)} \\\n  -H ${key ? quoteForShell(prefix + key) : `"${prefix}$KEY"`} \\\n` +
        `  -H 'Content-Type: ${contentType}' -d ${quoteForShell(JSON.stringify(body))}`;
}

const renderRegistrationAdvice = (kind, text) =>
    h("p", "To publish over HTTP, first register ", h("a", {href: formatAddress(getPageName(kind))}, text), ".");

// Returns a curl command for the publisher `name`, or the first that has a key and may send an event; or else a hint.
export async function createPublishingSample(name, key) {
    const [events, allPublishers] =
        await Promise.all([getJson("registrations/events"), getJson("registrations/publishers")]);
    const publishers = allPublishers.filter(item => name ? item.name === name : usesKey(item));
    if (!events.length)
        return renderRegistrationAdvice("events", "an event");
    if (!publishers.length)
        return renderRegistrationAdvice("publishers", "a publisher");
    for (const publisher of publishers) {
        const [first] = await listAddresses({publisher: publisher.name});
        const event = first && events.find(item => item.name === first.event);
        if (event)
            return renderSnippet(formatPublishCommand(first, event, key));
    }
    return renderRegistrationAdvice("events", `an event that ${publishers[0].name} may send`);
}

function renderAddress(item, entry) {
    const {kind, url, event, publisher} = item;
    const title = {topic: `Topic ${event}`, inbox: `${event} from ${publisher}`, pull: `Pull from ${event}`}[kind];
    return h("div.entry.stack.tight", h("h3", title), renderSnippet(url),
        kind === "topic" && entry.input_schema && renderSnippet(formatPublishCommand(item, entry)),
        kind === "pull" && [renderSnippet(`curl -X POST ${quoteForShell(url)} -H "aeg-sas-key: $KEY"`),
                            h("p.hint", `KEY is a pull key of the subscriber ${entry.subscriber}.`)]);
}

// The card with an entry's URLs, or false if it has none.
export async function createAddressesCard(kind, entry) {
    const query = {events: {event: entry.name}, publishers: {publisher: entry.name},
                   subscriptions: {subscription: entry.label}}[kind];
    const items = query && !entry.left_out ? await listAddresses(query) : [];
    const omittedCount = items.length - MAX_LISTED_ADDRESSES;
    return items.length > 0 && renderCard("URLs", null,
        items.slice(0, MAX_LISTED_ADDRESSES).map(item => renderAddress(item, entry)),
        omittedCount > 0 && h("footer.muted", `And ${omittedCount} more of the same form.`));
}
