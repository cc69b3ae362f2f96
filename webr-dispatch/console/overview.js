// The overview page: throughput, and the state of each subscriber, Gerrit and daemon.

import {createAcknowledgeButton, createHistoryReplayButton, createPauseButton, createRetryButton, createSkipAllButton,
        createSkipButton} from "./actions.js";
import {getJson, isAdmin} from "./api.js";
import {renderChart, renderLegend} from "./chart.js";
import {renderDaemons} from "./daemons.js";
import {h, patchChildren} from "./dom.js";
import {formatBytes, formatCount, formatNumber, renderRelativeTime} from "./format.js";
import {formatAddress, formatEditorAddress, renderEventLink} from "./links.js";
import {createPublishingSample} from "./sample.js";
import {createSelect, renderBadge, renderCard, renderEmpty, renderHeading, renderLinkButton, renderNotice,
        renderTable} from "./widgets.js";

const WINDOWS = [["300", "Last 5 minutes"], ["900", "Last 15 minutes"], ["3600", "Last hour"],
                 ["21600", "Last 6 hours"], ["86400", "Last day"]];
const STATES_BY_SEVERITY = ["no_worker", "blocked", "stalled", "needs_reload", "unknown", "holding", "retrying",
                            "removed", "validating", "paused", "flowing", "inactive"];
const STATE_EXPLANATIONS = {
    no_worker: "No webr-worker consumes its queue.",
    needs_reload: "Its worker has an older configuration. Reload webr-worker.",
    stalled: "Events are waiting, but its worker reports no progress.",
    removed: "It is no longer registered. Its backlog becomes dead letters.",
};
const MIN_DISPLAYED_WAIT_MS = 5000;

const sumMember = (items, key) => items.reduce((total, item) => total + item[key], 0);

const describeDeadLetters = count =>
    count === null ? "They are being counted again" : count ? "To replay or discard" : "Nothing to do";

function renderStats(status, {points}) {
    const renderStat = (name, value, note, href, tone = "") => h(`a.card.stat${value ? tone : ""}`, {href},
        h("span.muted", name), h("strong", formatNumber(value)), h("span.hint", note));
    const {history, subscribers} = status;
    return h("div.stats",
        renderStat("Events", sumMember(points, "events"),
            history.enabled
                ? `${formatNumber(history.events)} kept, ${formatBytes(history.bytes)}` : "The history is off",
            formatAddress("events")),
        renderStat("Delivered", sumMember(points, "delivered"),
            formatCount(sumMember(points, "failed"), "failed attempt"),
            formatAddress("events", null, {state: "delivered"})),
        renderStat("Waiting now", sumMember(subscribers, "backlog"),
            `For ${formatCount(subscribers.filter(row => row.backlog).length, "subscriber")}`,
            formatAddress("events", null, {state: "waiting"})),
        renderStat("Dead letters", status.dead_letters, describeDeadLetters(status.dead_letters),
            formatAddress("dead"), ".bad"));
}

function renderLossNotice(view, {lost_events: lostCount, damaged_files: damagedCount}) {
    const parts = [[lostCount, "lost event", "lost"], [damagedCount, "damaged file", "damaged"]]
        .filter(([count]) => count > 0);
    const links = parts.map(([count, noun, kind], index) =>
        [index > 0 && " and ", h("a", {href: formatAddress("incidents", null, {kind})}, formatCount(count, noun))]);
    const summary = parts.map(([count, noun]) => formatCount(count, noun)).join(" and ");
    return parts.length > 0 && h("div", {"data-key": "losses"}, renderNotice("bad",
        h("div.space-between", h("p", "Not yet acknowledged: ", links, "."), createAcknowledgeButton(view, summary))));
}

function renderCharts({points: allPoints, step_s: step}) {
    const points = allPoints.slice(0, -1); // the last step is incomplete, and would look like a drop
    const isBusy = points.some(point => point.events > 10 * step);
    const createRateSeries = (name, tone, key) =>
        ({name, tone, getValue: point => point[key] / step * (isBusy ? 1 : 60)});
    const renderChartCard = (title, series) =>
        renderCard(title, renderLegend(series), renderChart(title, series, points));
    return h("div.two-columns",
        renderChartCard(isBusy ? "Throughput per second" : "Throughput per minute",
            [createRateSeries("Events", "accent", "events"), createRateSeries("Delivered", "good", "delivered"),
             createRateSeries("Failed", "bad", "failed")]),
        renderChartCard("Backlog", [{name: "Waiting", tone: "warn", getValue: point => point.backlog}]));
}

function describeActivity(subscriber, now) {
    const {stuck, stuck_count: stuckCount, oldest_waiting: oldest, last_delivery: last} = subscriber;
    if (stuck && subscriber.state !== "removed")
        return [h("div.truncated", {title: stuck.detail}, renderEventLink(stuck.event_id, stuck.detail || "Stuck")),
                h("div.hint", formatCount(stuck.attempts, "attempt"),
                    stuck.next_attempt && ["; next ", renderRelativeTime(stuck.next_attempt, now)],
                    stuckCount > 1 && `; ${formatNumber(stuckCount - 1)} more stuck`)];
    if (subscriber.backlog && oldest && new Date(now) - new Date(oldest) > MIN_DISPLAYED_WAIT_MS)
        return h("span.muted", "The oldest came ", renderRelativeTime(oldest, now));
    return h("span.muted", last ? ["Last delivery ", renderRelativeTime(last, now)] : "No delivery yet");
}

function describeSubscriber(subscriber, now) {
    const {state, detail, backlog, missing} = subscriber;
    const explanation = state === "blocked" && `Its queue takes no packs: ${detail}` ||
        detail || STATE_EXPLANATIONS[state] ||
        state === "inactive" && backlog > 0 && "It gets no new events. Its backlog still goes out.";
    return [explanation && h("p", explanation), describeActivity(subscriber, now),
            missing > 0 && h("p.error", `${formatCount(missing, "delivery", "deliveries")} missing from the broker`)];
}

// Sorts by severity, but keeps row positions while the table is hovered, so that a click hits the intended row.
function createRowSorter() {
    let positions = new Map();
    return subscribers => {
        const isHovered = document.querySelector(".card[data-key=Subscribers]:hover");
        const getRank = ({name, state}) =>
            !isHovered ? STATES_BY_SEVERITY.indexOf(state) : positions.has(name) ? positions.get(name) : positions.size;
        const sorted = [...subscribers].sort((a, b) => getRank(a) - getRank(b));
        positions = new Map(sorted.map(({name}, index) => [name, index]));
        return sorted;
    };
}

function renderSubscriberButtons(view, {name, kind, state, stuck, stuck_count: stuckCount}) {
    return state !== "removed" && h("div.row.actions", {"data-key": stuck && stuck.id},
        stuck && [stuckCount > 1 && createSkipAllButton(view, name, stuckCount), createRetryButton(view, name),
                  createSkipButton(view, name, stuck)],
        kind === "subscriber" &&
            [createPauseButton(view, name, state === "paused"), createHistoryReplayButton(view, name)]);
}

function renderSubscribers(view, subscribers, now) {
    const columns = [
        ["Name", ".word", ({name}) => h("a.name", {href: formatAddress("events", null, {subscriber: name})}, name)],
        ["State", ".short", row => renderBadge(row.state)],
        ["Activity", ".long", row => describeSubscriber(row, now)],
        ["Waiting", ".number", row => formatNumber(row.backlog)],
        ["Delivered", ".number.optional", row => formatNumber(row.delivered)],
        ["Dead", ".number", ({name, dead}) =>
            dead ? h("a", {href: formatAddress("dead", null, {subscriber: name})}, formatNumber(dead))
                : formatNumber(dead)],
        isAdmin() && ["Actions", ".buttons", row => renderSubscriberButtons(view, row)],
    ].filter(Boolean);
    return renderCard("Subscribers", null, subscribers.length
        ? renderTable(columns, subscribers, row => row.name)
        : renderEmpty("Nobody subscribes yet", "A subscriber is a system that gets events, in order, at its own pace.",
            isAdmin() && renderLinkButton(formatEditorAddress("subscribers", "new"), "New subscriber")));
}

function renderGerrits({gerrits, now}) {
    const getState = ({streaming}) => streaming == null ? "no_news" : streaming ? "streaming" : "disconnected";
    return gerrits.length > 0 && renderCard("Gerrits", null, renderTable([
        ["Name", ".word", ({name}) => h("a.name", {href: formatAddress("events", null, {publisher: name})}, name)],
        ["State", ".short", row => renderBadge(getState(row))],
        ["Detail", ".long", row => h("span.muted",
            row.streaming ? ["Connected ", renderRelativeTime(row.since, now)] : row.detail)],
        ["Last event", ".number", row => renderRelativeTime(row.last_event, now) || "None"],
        ["Gaps", ".number", ({gaps}) =>
            gaps ? h("a.count.bad", {href: formatAddress("incidents", null, {kind: "gap"})}, formatNumber(gaps)) : "0"],
    ], gerrits, row => row.name));
}

export async function showOverview(view) {
    const periodSelect = createSelect({"aria-label": "Period"}, WINDOWS, localStorage.webrWindow || "3600");
    periodSelect.onchange = () => {
        localStorage.webrWindow = periodSelect.value;
        view.refresh();
    };
    const body = h("div.stack");
    const sortRows = createRowSorter();
    let sample;
    view.show(renderHeading("Overview", "Throughput, and each subscriber's state and backlog.", periodSelect), body);
    await view.poll(2000, async () => {
        const [status, throughput] =
            await Promise.all([getJson("status"), getJson("throughput", {window: periodSelect.value})]);
        const isNew = status.history.enabled && status.history.events === 0;
        sample = sample || isNew && h("section.card",
            renderEmpty("No events yet", "Publish one, and watch it arrive.", await createPublishingSample()));
        patchChildren(body, renderLossNotice(view, status), renderStats(status, throughput),
            isNew ? sample : renderCharts(throughput),
            renderSubscribers(view, sortRows(status.subscribers), status.now), renderGerrits(status),
            renderDaemons(view, status));
    });
}
