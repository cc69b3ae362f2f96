// The dead letters page: lists them in their original order, to replay or discard.

import {createDiscardButton, createReplayButton} from "./actions.js";
import {getJson, isAdmin} from "./api.js";
import {h} from "./dom.js";
import {formatCount, formatNumber, renderTime} from "./format.js";
import {renderEventLink} from "./links.js";
import {createFilterForm, createFilterSelect, showList} from "./listing.js";
import {renderBadge, renderEmpty, renderHeading, renderTable} from "./widgets.js";

const COLUMNS = [
    ["Accepted", ".short.muted", letter => renderTime(letter.accepted)],
    ["Event", ".word", letter => renderEventLink(letter.event_id, letter.event)],
    ["About", ".long", letter => letter.preview && h("div.truncated.code.muted", letter.preview)],
    ["Subscription", ".word", letter => h("span", letter.subscription)],
    ["State", ".short", letter => renderBadge(letter.state)],
    ["Why", ".long", letter => h("div.truncated", {title: letter.deadLetterReason}, letter.deadLetterReason)],
    ["Attempts", ".number.optional", letter => formatNumber(letter.deliveryAttempts)],
];

function renderLetters(view, selectedIds, {items, total}) {
    const ids = items.map(letter => letter.id).filter(id => selectedIds.has(id));
    const renderButtons = (scopeLabel, selection, count) => h("div.row", {"data-key": Object.keys(selection)[0]},
        createReplayButton(view, `Replay ${scopeLabel}`, selection),
        createDiscardButton(view, `Discard ${scopeLabel}`, selection, count));
    const renderCheckbox = ({id, event}) => h("input", {
        type: "checkbox", checked: selectedIds.has(id), "aria-label": `Select ${event} ${id}`,
        onchange: () => {
            selectedIds.delete(id) || selectedIds.add(id);
            view.refresh();
        },
    });
    return [
        h("header.space-between",
            h("div.row", h("h2", formatCount(total, "dead letter")),
                ids.length > 0 && renderButtons(`${formatNumber(ids.length)} selected`, {ids}, ids.length)),
            renderButtons("all", {all: true, subscriber: view.query.subscriber || undefined}, total)),
        renderTable(isAdmin() ? [["Select", ".short.untitled", renderCheckbox], ...COLUMNS] : COLUMNS, items,
            letter => letter.id),
    ];
}

export async function showDeadLetters(view) {
    const {subscribers} = await getJson("status");
    const selectedIds = new Set();
    view.show(renderHeading("Dead letters",
        "Deliveries that were given up. Each stays until it is delivered or discarded.",
        createFilterForm(view, "dead",
            {Subscriber: createFilterSelect(view, "subscriber", subscribers.map(subscriber => subscriber.name))})));
    await showList(view, {
        route: "dead",
        render: list => list.items.length ? renderLetters(view, selectedIds, list)
            : renderEmpty("No dead letters",
                "A delivery is listed here when its endpoint refuses it, or its script fails."),
    });
}
