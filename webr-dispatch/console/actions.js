// Buttons for operator commands, hidden from viewers. Each refreshes the page view when its command completes.

import {encodePath, isAdmin, postJson, sendRequest} from "./api.js";
import {showDialog} from "./dialog.js";
import {h} from "./dom.js";
import {createCodeArea, createField} from "./form.js";
import {formatCount, formatLocalTime, formatNumber} from "./format.js";
import {reportTask, waitForTask} from "./tasks.js";
import {showToast} from "./toasts.js";
import {createButton, createSelect, renderProperties} from "./widgets.js";

function createActionButton(view, text, action, classes) {
    return isAdmin() && createButton(text, async () => {
        await action();
        await view.refresh();
    }, classes);
}

const sendCommand = (subscriber, command, body) => postJson(encodePath`subscribers/${subscriber}/${command}`, body);

export const createPauseButton = (view, name, isPaused) =>
    createActionButton(view, isPaused ? "Resume" : "Pause", async () => {
        await sendCommand(name, isPaused ? "resume" : "pause");
        showToast(isPaused ? `Resumed ${name}.` : `Paused ${name}. Its events are kept.`);
    });

const countDeliveries = items =>
    formatCount(items.reduce((total, item) => total + (item.batch_size || 1), 0), "delivery", "deliveries");

export const createRetryButton = (view, name) => createActionButton(view, "Retry now", async () => {
    const {retried} = await sendCommand(name, "retry");
    showToast(retried.length
        ? `Retrying ${countDeliveries(retried)} to ${name}.` : `Ended the retry delay of ${name}.`);
});

async function skipDeliveries(name, selection) {
    const {skipped, pending, delivered} = await sendCommand(name, "skip", selection);
    if (skipped.length)
        showToast(`Skipped ${countDeliveries(skipped)} to ${name}.`);
    if (pending.length)
        showToast(`Not yet skipped: ${countDeliveries(pending)} in flight, to become dead letters on failure.`, "warn");
    if (delivered.length)
        showToast(`Not skipped: ${countDeliveries(delivered)} succeeded in the meantime.`, "warn");
}

// `stuck` is the displayed delivery. The request has its id, so that no other delivery can be skipped instead.
export const createSkipButton = (view, name, stuck) => createActionButton(view, "Skip", () => showDialog({
    title: `Skip the delivery that blocks ${name}?`,
    content: [renderProperties([["Event", h("code", stuck.event_id)], ["Subscription", stuck.subscription],
                                ["Last failure", stuck.detail]]),
              h("p", "It becomes a dead letter, which you can replay, and the events behind it are delivered.",
                  stuck.batch_size > 1 && ` So does the rest of its batch of ${formatNumber(stuck.batch_size)}.`)],
    confirmLabel: "Skip it",
    action: () => skipDeliveries(name, {event_id: stuck.id}),
}));

export const createSkipAllButton = (view, name, count) => createActionButton(view, "Skip all", () => showDialog({
    title: `Skip all stuck deliveries of ${name}?`,
    content: h("p", `Those that are stuck when you confirm (now ${formatNumber(count)}) become dead letters. ` +
        "The events behind them are delivered."),
    confirmLabel: "Skip them",
    action: () => skipDeliveries(name, {all: true}),
}));

const REPLAY_STATES = [["", "Any"], ["dead", "Dead"], ["dropped", "Dropped"], ["unmatched", "Unmatched"],
                       ["delivered", "Delivered"]];

const promptForSelection = name => showDialog({
    title: `Replay to ${name}`,
    content: [
        createField("Events accepted since", h("input", {name: "replay-since", type: "datetime-local", step: 1,
                                                         required: true, value: formatLocalTime(Date.now() - 36e5)}),
        "Those in the history that its present subscriptions match."),
        createField("State", createSelect({name: "replay-state"}, REPLAY_STATES, ""),
            `Of its latest delivery to ${name}.`),
        createField("Filter", createCodeArea({name: "replay-filter", rows: 2}),
            "Optional. Only events for which it is true."),
    ],
    confirmLabel: "Count them",
    action: async controls => {
        const selection = {since: new Date(controls["replay-since"].value).toISOString(),
                           until: new Date().toISOString(), state: controls["replay-state"].value || undefined,
                           filter: controls["replay-filter"].value.trim() || undefined};
        return [selection, await sendCommand(name, "replay", {...selection, dry_run: true})];
    },
});

async function replayHistory(name) {
    const [selection, dryRun] = await promptForSelection(name) || [];
    if (!selection)
        return;
    const {events, requests, may_drop: mayDrop, batched, repeats} = await waitForTask(dryRun, "Found");
    if (requests === 0)
        return showToast(`No such event matches a subscription of ${name}.`, "warn");
    const task = await showDialog({
        title: `Send ${formatCount(events, "event")} to ${name}?`,
        content: [
            `That is ${formatCount(requests, "request")}, one for each event and subscription, ` +
                "each with a new webhook-id.",
            mayDrop > 0 && `A script may still drop ${formatNumber(mayDrop)} of them.`,
            batched > 0 && `${formatNumber(batched)} of them may be joined into batches.`,
            repeats > 0 && `Left out: ${formatCount(repeats, "repeated publish", "repeated publishes")}.`,
        ].map(text => text && h("p", text)),
        confirmLabel: "Replay",
        action: () => sendCommand(name, "replay", selection),
    });
    await reportTask(task, "Queued", "request");
}

export const createHistoryReplayButton = (view, name) => createActionButton(view, "Replay…", () => replayHistory(name));

// Sends one event of the history to one subscription.
const replayEvent = (event, subscription) =>
    sendCommand(subscription.split("/")[0], "replay", {event_id: event.id, subscription});

export const createSendButton = (view, event, subscription) => createActionButton(view, "Send now", async () =>
    reportTask(await replayEvent(event, subscription), "Queued", "request"));

export const createResendButton = (view, event, subscription) => createActionButton(view, "Send again", async () => {
    const task = await showDialog({
        title: `Send this event to ${subscription} again?`,
        content: h("p", "It gets a new webhook-id, so the receiver will not take it for a repeat."),
        confirmLabel: "Send",
        action: () => replayEvent(event, subscription),
    });
    await reportTask(task, "Queued", "request");
});

export const createAcknowledgeButton = (view, summary) => createActionButton(view, "Acknowledge", () => showDialog({
    title: `Acknowledge ${summary}?`,
    content: h("p", "This clears the warning and recovers nothing. The incidents stay under Refusals and gaps."),
    confirmLabel: "Acknowledge",
    action: () => postJson("incidents/acknowledge"),
}));

// A `selection` of dead letters is {ids}, or {all: true} with an optional subscriber.
export const createReplayButton = (view, text, selection) => createActionButton(view, text, async () =>
    reportTask(await postJson("dead/replay", selection), "Queued", "dead letter"), ".primary");

export const createDiscardButton = (view, text, selection, count) => createActionButton(view, text, async () => {
    const task = await showDialog({
        title: `Discard ${formatCount(count, "dead letter")}?`,
        content: h("p", "A discarded dead letter is never delivered. This cannot be undone.",
            selection.all && " Any that were added since this list was loaded are discarded too."),
        confirmLabel: "Discard",
        isDestructive: true,
        action: () => postJson("dead/discard", selection),
    });
    await reportTask(task, "Discarded", "dead letter");
}, ".danger");

export const createForgetButton = (view, {id, name, host}) => createActionButton(view, "Forget", () => showDialog({
    title: `Forget ${name} on ${host}?`,
    content: h("p", "Do this for a daemon that is retired. It is listed again if it starts."),
    confirmLabel: "Forget it",
    action: () => sendRequest("DELETE", encodePath`api/v1/daemons/${id}`),
}));
