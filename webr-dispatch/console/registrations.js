// The list of one kind of registration.

import {getJson, isAdmin} from "./api.js";
import {h, patchChildren} from "./dom.js";
import {getPageName, KINDS} from "./kinds.js";
import {formatAddress} from "./links.js";
import {renderBadge, renderEmpty, renderHeading, renderSnippet, renderTable} from "./widgets.js";

const EXAMPLES = {
    events: {name: "Build.Finished"},
    publishers: {name: "jenkins"},
    subscribers: {name: "chat"},
    subscriptions: {subscriber: "chat", event: "Build.Finished", url: "https://chat.example.org/hook"},
    scripts: {name: "helpers", script: "function short(id) { return id.slice(0, 7); }"},
    endpoints: {name: "tracker", url: "https://tracker.example.org/api"},
};

export const getEntryName = entry => entry.label || entry.name;

const renderBadges = entry => h("div.row",
    entry.left_out && renderBadge("left_out"), entry.paused && renderBadge("paused"),
    entry.active === false && renderBadge("inactive"),
    h("span.hint", entry.read_only ? "In the file" : "Registered"));

function renderEntries(kind, entries) {
    const formatValue = value => value && [].concat(value).join(", ");
    return renderTable([
        ["Name", ".word", entry =>
            h("a.name", {href: formatAddress(getPageName(kind), entry.id)}, getEntryName(entry))],
        ...Object.entries(KINDS[kind].columns).map(([title, getValue], index, columns) => index === columns.length - 1
            ? [title, ".long.muted", entry => formatValue(getValue(entry))]
            : [title, ".word", entry => h("span", formatValue(getValue(entry)))]),
        ["Source", ".buttons", renderBadges],
    ], entries, entry => entry.id);
}

function renderEmptyState(kind) {
    const url = new URL(`api/v1/registrations/${kind}`, location.href);
    return renderEmpty(`No ${KINDS[kind].title.toLowerCase()} yet`,
        isAdmin() ? "Add one here, in the configuration file, or through the API:" : "An administrator can add one.",
        isAdmin() && renderSnippet(`curl -u admin ${url} \\\n  -d '${JSON.stringify(EXAMPLES[kind])}'`));
}

export async function showRegistrations(view, kind) {
    const {noun, title, summary} = KINDS[kind];
    const entries = await getJson(`registrations/${kind}`);
    const body = h("section.card", entries.length ? renderEntries(kind, entries) : renderEmptyState(kind));
    const oninput = ({target}) => {
        const matches = entries.filter(entry => JSON.stringify(Object.values(entry)).toLowerCase()
            .includes(target.value.trim().toLowerCase()));
        patchChildren(body, matches.length
            ? renderEntries(kind, matches) : renderEmpty(`No ${noun} matches`, "Try fewer letters."));
    };
    view.show(renderHeading(title, summary,
        entries.length > 5 && h("input", {type: "search", placeholder: "Find", "aria-label": "Find", oninput}),
        isAdmin() && h("a.button.primary", {href: formatAddress(getPageName(kind), "new")}, `New ${noun}`)), body);
}
