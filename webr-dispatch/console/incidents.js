// The incidents page: refused publishes, events set aside, gaps in Gerrit streams, lost events and damaged files.

import {h} from "./dom.js";
import {formatCount, formatDuration, formatNumber, renderTime} from "./format.js";
import {createFilterForm, createFilterSelect, showList} from "./listing.js";
import {renderBadge, renderEmpty, renderHeading, renderTable} from "./widgets.js";

const KINDS = [["refused", "Refused publishes"], ["gap", "Gaps"], ["set_aside", "Set aside"],
               ["gerrit", "Gerrit connections"], ["lost", "Lost events"], ["damaged", "Damaged files"]];

function getBadgeState({kind, streaming, caught_up: isCaughtUp}) {
    if (kind === "gerrit")
        return streaming ? "streaming" : "disconnected";
    return isCaughtUp ? "caught_up" : kind;
}

function describeLoss({count, since, until, detail}) {
    return [h("span.name", `${formatCount(count, "event")}: `), detail,
            since && h("div.hint", "Accepted from ", renderTime(since), until && [" to ", renderTime(until)])];
}

const describeRefusal = ({count, since, client}) => h("div.hint",
    count > 1 && [`The last of ${formatNumber(count)} refusals since `, renderTime(since), ". "],
    client && `From ${client}.`);

const describeSource = ({source, publisher}) => publisher && publisher !== source ? `${publisher} ${source}` : source;

function describeIncident(incident) {
    const {kind, time, until, status, streaming, detail} = incident;
    if (kind === "lost")
        return describeLoss(incident);
    const span = kind === "gap" && until && `For ${formatDuration(new Date(until) - new Date(time))}: `;
    return [(span || status > 0) && h("span.name", span || `HTTP ${status}: `),
            detail || streaming && h("span.muted", "Its events are being read"),
            kind === "refused" && describeRefusal(incident)];
}

const COLUMNS = [
    ["Time", ".short.muted", incident => renderTime(incident.time)],
    ["Kind", ".short", incident => renderBadge(getBadgeState(incident))],
    ["Source", ".word", incident => h("span.name", describeSource(incident))],
    ["Event", ".word", incident => incident.event && h("span", incident.event)],
    ["What happened", ".long", describeIncident],
];

export function showIncidents(view) {
    view.show(renderHeading("Refusals and gaps", "When an event is not in the history, the cause is here.",
        createFilterForm(view, "incidents", {Kind: createFilterSelect(view, "kind", KINDS)})));
    return showList(view, {
        route: "incidents",
        render: ({items}) => items.length
            ? renderTable(COLUMNS, items, incident => `${incident.time} ${incident.kind} ${incident.source}`)
            : renderEmpty("Nothing to report", "A publish with a wrong key or an unknown event shows here, " +
                "and so does a time when a Gerrit was unreachable."),
    });
}
