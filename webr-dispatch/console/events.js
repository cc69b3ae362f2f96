// The events page: the history, newest first, with live updates and search.

import {encodePath, getJson} from "./api.js";
import {h} from "./dom.js";
import {capitalize, formatNumber, renderTime} from "./format.js";
import {formatAddress, renderEventLink} from "./links.js";
import {createFilterForm, createFilterSelect, showList} from "./listing.js";
import {createPublishingSample} from "./sample.js";
import {renderBadge, renderEmpty, renderHeading, renderLinkButton, renderTable} from "./widgets.js";

const STATES = ["delivered", "waiting", "retrying", "dead", "unmatched", "dropped", "duplicate", "unknown"];
const AGES = [["900", "15 minutes"], ["3600", "1 hour"], ["86400", "1 day"], ["604800", "7 days"]];

const COLUMNS = [
    ["Accepted", ".short.muted", event => renderTime(event.accepted)],
    ["Event", ".word", event => renderEventLink(event.id, event.event)],
    ["Publisher", ".word.optional", event => h("span", event.publisher)],
    ["State", ".short", event =>
        [renderBadge(event.state), event.refused_calls > 0 && [" ", renderBadge("calls_refused")]]],
    ["Matched", ".number.optional", event => formatNumber(event.matched)],
    ["About", ".long", event => h("div.truncated.code.muted", event.preview)],
];

// `text` may be an event id, a digest or a webhook-id, none of which a search of bodies would find.
async function openIfId(text) {
    const event = /^[\w.:-]{20,}$/.test(text) && await getJson(encodePath`history/${text}`).catch(() => null);
    if (event)
        location.hash = formatAddress("events", event.id);
}

const toSearchParameters = ({text = "", within, ...others}) =>
    ({...others, [text.includes("$$") ? "filter" : "text"]: text, since: within && Date.now() - within * 1000});

function createSearchForm(view, status, publishers) {
    const createInput = (name, attributes) => h("input", {name, value: view.query[name], ...attributes});
    const text = createInput("text", {type: "search", placeholder: "Text, an id, or a $$ filter"});
    text.onchange = () => openIfId(text.value.trim());
    return createFilterForm(view, "events", {
        "Search": text,
        "Event": createInput("event", {placeholder: "Gerrit.*"}),
        "Publisher": createFilterSelect(view, "publisher", [...status.gerrits, ...publishers].map(item => item.name)),
        "Subscriber": createFilterSelect(view, "subscriber", status.subscribers.map(item => item.name)),
        "State": createFilterSelect(view, "state", STATES.map(state => [state, capitalize(state)])),
        "Within": createFilterSelect(view, "within", AGES),
    });
}

export async function showEvents(view) {
    const [status, publishers] = await Promise.all([getJson("status"), getJson("registrations/publishers")]);
    const liveCheckbox = h("input", {type: "checkbox", checked: true, onchange: () => view.refresh()});
    view.show(renderHeading("Events", "Open one to see who got it, and why the others did not.",
        status.history.enabled && h("label.row", liveCheckbox, "Live")));
    if (!status.history.enabled)
        return view.show(h("section.card",
            renderEmpty("The history is off", "Set history.enabled in the configuration file to keep events here.")));

    const emptyHistory = renderEmpty("No events yet", "Publish one, and it shows here at once.",
        await createPublishingSample());
    const renderNoResults = () => Object.values(view.query).some(Boolean)
        ? renderEmpty("No event matches", "A publish that was refused never became an event.",
            renderLinkButton(formatAddress("incidents"), "See refusals and gaps"))
        : emptyHistory;
    view.show(createSearchForm(view, status, publishers));
    await showList(view, {
        route: "history",
        getParameters: () => toSearchParameters(view.query),
        render: ({items}) => items.length ? renderTable(COLUMNS, items, event => event.id) : renderNoResults(),
        isLive: () => liveCheckbox.checked,
    });
}
