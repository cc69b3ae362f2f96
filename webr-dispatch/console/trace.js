// An event's trace: its deliveries and attempts, and why other subscriptions did not match, with actions for each.

import {createDiscardButton, createReplayButton, createResendButton, createRetryButton, createSendButton,
        createSkipButton} from "./actions.js";
import {encodePath, getJson, isAdmin} from "./api.js";
import {h, patchChildren} from "./dom.js";
import {createEraseButton} from "./erase.js";
import {formatBytes, formatCount, formatDuration, formatFullTime, renderTime} from "./format.js";
import {formatAddress, formatEditorAddress, renderEventLink} from "./links.js";
import {createCopyButton, renderBadge, renderCard, renderEmpty, renderHeading, renderLinkButton, renderPayload,
        renderProperties} from "./widgets.js";

// The history replaces the headers of an erased event with this marker, and never replays that event.
const isErased = event => "(erased)" in (event.headers || {});

// Returns no link for a QUEUE group, a callback or a removed subscription.
function renderSubscriptionLink(subscriptions, label) {
    const registration = subscriptions.find(item => item.label === label);
    return registration && renderLinkButton(formatEditorAddress("subscriptions", registration.id),
        isAdmin() && !registration.read_only ? "Edit subscription" : "View subscription");
}

const renderCall = ({endpoint, method, path: callPath, status}) => h(status && status < 400 ? "div" : "div.error",
    h("code", `${method} ${endpoint} ${callPath}: ${status ? `HTTP ${status}` : "no answer"}`));

// A `dead` record is not an attempt, and its detail may only repeat the last attempt's response.
function renderAttempt({kind, attempt, status, time, duration_ms: durationMs, detail, calls, log}, index, attempts) {
    const isEnd = kind === "dead", previous = index > 0 && attempts[index - 1].detail;
    return h("li",
        h("div.row", renderBadge(kind), status > 0 && h("span.name", `HTTP ${status}`),
            h("span.muted", isEnd ? "Given up at " : attempt > 0 && `Attempt ${attempt} at `, renderTime(time),
                durationMs > 0 && `, ${formatDuration(durationMs)}`)),
        detail && !(isEnd && previous && detail.endsWith(previous)) && h("pre", detail),
        calls.map(renderCall),
        log.length > 0 && h("pre.muted", log.map(line => `console.log: ${line}`).join("\n")));
}

function renderDeliveryButtons(view, event, delivery, isCurrent) {
    const {state, subscriber, subscription, dead_letter: letter, webhook_id: id} = delivery;
    if (letter && state === "dead")
        return [createReplayButton(view, "Replay", {ids: [letter]}),
                createDiscardButton(view, "Discard", {ids: [letter]}, 1)];
    if (state === "retrying")
        return [createRetryButton(view, subscriber),
                createSkipButton(view, subscriber, {id, event_id: event.id, subscription})];
    return isCurrent && state !== "waiting" && !isErased(event) && createResendButton(view, event, subscription);
}

function renderDelivery(view, event, subscriptions, delivery) {
    const {attempts, state} = delivery, last = attempts[attempts.length - 1];
    const link = renderSubscriptionLink(subscriptions, delivery.subscription);
    return h("article.entry.stack.tight", {"data-key": delivery.webhook_id},
        h("div.space-between",
            h("div.row", h("h3", delivery.subscription), renderBadge(state),
                delivery.refused_calls > 0 && renderBadge("calls_refused"), delivery.replay && h("span.hint", "replay"),
                delivery.member && h("span.hint", `to ${delivery.member}`)),
            h("div.row", {"data-key": state}, link, renderDeliveryButtons(view, event, delivery, Boolean(link)))),
        last && h("ol.attempts", attempts.map(renderAttempt)),
        state === "waiting" && h("p.hint", "It is in the backlog of ", h("a", {href: "#/"}, delivery.subscriber), "."),
        state === "retrying" && last && last.next_attempt &&
            h("p.hint", "The next attempt is at ", renderTime(last.next_attempt), "."));
}

function renderUnmatched(view, event, subscriptions, entry) {
    const {subscription, why, matches_now: matchesNow, for_other_events: isForOtherEvents} = entry;
    const registration = subscriptions.find(item => item.label === subscription) || {};
    return h("article.entry.stack.tight", {"data-key": subscription},
        h("div.space-between", h("h3", subscription), h("div.row",
            renderSubscriptionLink(subscriptions, subscription),
            registration.id && !registration.left_out && !isForOtherEvents &&
                renderLinkButton(formatAddress("playground", event.id, {subscription: registration.id}),
                    "Try its filter"),
            matchesNow && !isErased(event) && createSendButton(view, event, subscription))),
        h("pre.muted", why));
}

function renderOutcomes(view, event, subscriptions) {
    const {deliveries, unmatched} = event;
    const forThisEvent = unmatched.filter(item => !item.for_other_events);
    const forOtherEvents = unmatched.filter(item => item.for_other_events);
    const renderEntries = list => list.map(item => renderUnmatched(view, event, subscriptions, item));
    const subscribeAddress = formatAddress("subscriptions", "new", {event: event.event, back: location.hash});
    return [
        renderCard("Deliveries", h("span.hint", formatCount(deliveries.length, "delivery", "deliveries")),
            deliveries.length ? deliveries.map(item => renderDelivery(view, event, subscriptions, item))
                : renderEmpty("Nobody got this event", "No subscription matched it when it came.",
                    isAdmin() && renderLinkButton(subscribeAddress, "Subscribe"))),
        forThisEvent.length > 0 && renderCard("Not matched",
            h("span.hint", "Evaluated on the subscriptions as they are now"), renderEntries(forThisEvent)),
        forOtherEvents.length > 0 && h("details.card",
            h("summary", `${formatCount(forOtherEvents.length, "subscription")} for other events`),
            renderEntries(forOtherEvents)),
    ];
}

function renderDetails(event) {
    const headers = Object.entries(event.headers || {}).map(([name, value]) => [name, h("code", value)]);
    return [
        renderCard("Body", [h("span.hint", formatBytes(event.size)), event.body && createCopyButton(event.body)],
            renderPayload(event)),
        renderCard("Details", null, h("div.padded", renderProperties([
            ["Id", h("code", event.id)],
            ["Digest", h("code", event.digest)],
            ["Content type", event.content_type && h("code", event.content_type)],
            ["Sent again", event.repeats.map(formatFullTime).join(", ")],
            ["Same bytes", event.others.length > 0 && event.others.map(id => h("div", renderEventLink(id, id)))],
        ]))),
        headers.length > 0 && renderCard("Headers", null, h("div.padded", renderProperties(headers))),
    ];
}

export async function showTrace(view) {
    const fetchEvent = () => getJson(encodePath`history/${view.id}`);
    const [initialEvent, subscriptions] = await Promise.all([fetchEvent(), getJson("registrations/subscriptions")]);
    const body = h("div.stack", renderOutcomes(view, initialEvent, subscriptions));
    const aside = h("div.stack", renderDetails(initialEvent));
    let displayedEvent = initialEvent;
    view.show(
        renderHeading(initialEvent.event,
            `From ${initialEvent.publisher}, accepted ${formatFullTime(initialEvent.accepted)}`,
            renderLinkButton(formatAddress("playground", initialEvent.id), "Open in playground"),
            createEraseButton(view, initialEvent)),
        h("div.two-columns", body, aside));
    view.poll(2000, async () => {
        const event = await fetchEvent();
        patchChildren(body, renderOutcomes(view, event, subscriptions));
        // Only an erasure changes the content, and a large body is slow to render.
        if (event.body !== displayedEvent.body || event.body_base64 !== displayedEvent.body_base64)
            patchChildren(aside, renderDetails(event));
        displayedEvent = event;
    });
}
