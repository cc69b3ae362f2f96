// Warnings about valid registration changes that would break something. Each warning is a paragraph.

import {getJson} from "./api.js";
import {h} from "./dom.js";
import {formatCount, formatFullTime} from "./format.js";

const MAX_LISTED_NAMES = 10;

function formatNames(names) {
    const omittedCount = names.length - MAX_LISTED_NAMES;
    return names.slice(0, MAX_LISTED_NAMES).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}

const formatDependents = items => formatNames(items.map(item => item.subscription));
const listDependents = async query => (await getJson("dependents", query)).items;

// The history may be off or unreadable; the warning is then shown without this sentence.
async function describeLastEvent(query) {
    const {items: [last]} = await getJson("history", {...query, limit: 1}).catch(() => ({items: []}));
    return last ? ` The last such event was accepted at ${formatFullTime(last.accepted)}.` : "";
}

// Below, `changes` has the keys that are to change, or is null for a deletion.

const losesName = (entry, changes) => !changes || "name" in changes && changes.name !== entry.name;

async function getEndpointWarnings(entry, changes) {
    const callers = losesName(entry, changes) ? await listDependents({endpoint: entry.name}) : [];
    return [callers.length > 0 && `The scripts of ${formatDependents(callers)} call the endpoint ${entry.name}. ` +
        "Those calls will throw, and make dead letters of their deliveries."];
}

async function getPublisherWarnings(entry, changes) {
    if (!losesName(entry, changes))
        return ["auth" in changes && `Senders that still authenticate with ${entry.auth || "key"} may be refused.`];
    const {items} = await getJson("addresses", {publisher: entry.name});
    const inbox = items.find(item => item.kind === "inbox");
    const senders = changes ? `Senders that use the name ${entry.name}` : `All senders with the keys of ${entry.name}`;
    return [`${senders} will be refused with 401${inbox ? `, such as at ${inbox.url}` : ""}.` +
        await describeLastEvent({publisher: entry.name})];
}

async function getTypeWarnings(entry, newType) {
    const dependents = await listDependents({event: entry.name});
    const byPattern = dependents.filter(item => item.by === "pattern");
    const byName = dependents.filter(item => item.by === "name");
    const wasTopic = (entry.type || "topic").toLowerCase() === "topic";
    const effect = {topic: "every match will get each event",
                    queue: "of those with equal filters, only one will get each event",
                    sync: "only the first match will get each event, with no retry"}[newType];
    return [
        byPattern.length > 0 && (wasTopic || newType === "topic") && `${formatDependents(byPattern)} will ` +
            `${wasTopic ? "no longer get" : "start to get"} ${entry.name}: a pattern matches only topic events.`,
        byName.length > 0 && `It is named by ${formatDependents(byName)}: ${effect}.`,
        newType === "sync" && "Its publishers will wait for an answer, and get an error if no subscription gives one.",
    ];
}

async function getEventWarnings(entry, changes) {
    if (losesName(entry, changes))
        return [`Publishes of ${entry.name} will be refused with 404.` + await describeLastEvent({event: entry.name})];
    return [..."type" in changes ? await getTypeWarnings(entry, changes.type || "topic") : [],
            "input_schema" in changes && "Its publishers may need another URL or body, and its subscribers may get " +
                "another envelope."];
}

async function getBacklogWarnings(entry, changes) {
    if (!changes || String(changes.active) !== "false")
        return [];
    const name = entry.subscriber || entry.name;
    const {backlog} = (await getJson("status")).subscribers.find(item => item.name === name) || {};
    return [backlog > 0 && `${name} has ${formatCount(backlog, "waiting delivery", "waiting deliveries")}, ` +
        "which will still go out. To hold them, pause it in the overview."];
}

const WARNING_SOURCES = {endpoints: getEndpointWarnings, publishers: getPublisherWarnings, events: getEventWarnings,
                         subscribers: getBacklogWarnings, subscriptions: getBacklogWarnings};

// A `left_out` entry has no effect, so changing it needs no warning.
export async function getWarnings(kind, entry, changes) {
    const texts = kind in WARNING_SOURCES && !entry.left_out ? await WARNING_SOURCES[kind](entry, changes) : [];
    return texts.filter(Boolean).map(text => h("p", text));
}

export const renderUnknownSubscriberWarning = (name, knownNames) => [
    h("p", `No subscriber is named ${name}. A new one has its own queue, and no headers or signing secret.`),
    knownNames.length > 0 && h("p", `Existing subscribers: ${formatNames(knownNames)}.`),
];
