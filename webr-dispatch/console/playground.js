// Dry-runs a subscription, or only a filter and a script, on a stored or typed event. Nothing is sent.

import {encodePath, getJson, isAdmin, postJson} from "./api.js";
import {h, patchChildren} from "./dom.js";
import {openDraft} from "./draft.js";
import {renderDryRun} from "./dry_run.js";
import {createCodeArea, createField, createFieldError, createForm} from "./form.js";
import {formatFullTime} from "./format.js";
import {formatHeaders, readHeaders} from "./inputs.js";
import {formatJson} from "./json.js";
import {formatAddress} from "./links.js";
import {showToast} from "./toasts.js";
import {createButton, createSelect, renderEmpty, renderHeading} from "./widgets.js";

const SAMPLE_BODY = "{\"job\": \"nightly\", \"result\": \"FAILURE\"}";

// Returns an event that matches the subscription's `event` and `publisher`.
function createSampleEvent({event = "Build.Finished", publisher = ""}) {
    return {id: "", event: [].concat(event)[0].replace(/[*#]/g, "Sample"), publisher: [].concat(publisher)[0],
            body: SAMPLE_BODY, headers: {}};
}

// The text of the controls that describe an event, by their names.
const formatEvent = event => ({name: event.event, publisher: event.publisher, body: formatJson(event.body || ""),
                               headers: formatHeaders(event.headers || {})});

// The history may be off or empty, and the event of a draft may have expired.
async function loadEvents(view, subscription, draftValues) {
    const [pattern] = [].concat(subscription.event), sample = createSampleEvent(subscription);
    const {items} = await getJson("history", {event: pattern, limit: 30}).catch(() => ({items: []}));
    const id = draftValues ? draftValues.event : view.id || items.length > 0 && items[0].id;
    const initialEvent = !id ? sample : await getJson(encodePath`history/${id}`)
        .catch(error => draftValues && error.status === 404 ? sample : Promise.reject(error));
    const isUnlisted = initialEvent.id && !items.some(item => item.id === initialEvent.id);
    return [initialEvent, isUnlisted ? [initialEvent, ...items] : items];
}

const readCode = controls => ({filter: controls.filter.value.trim(), script: controls.script.value.trimEnd()});

function createDryRunRequest(subscription, event, controls) {
    const isEdited = Object.entries(formatEvent(event)).some(([name, text]) => controls[name].value !== text);
    const input = event.id && !isEdited ? {event_id: event.id}
        : {event: controls.name.value.trim(), publisher: controls.publisher.value.trim(), body: controls.body.value,
           headers: readHeaders(controls.headers.value, {key: "headers"})};
    const {filter, script} = readCode(controls);
    return {...input, filter, script: subscription.script_file && !script ? undefined : script,
            ...subscription.id ? {subscription: subscription.label} : {url: controls.url.value.trim()}};
}

// Returns the address of the editor, prefilled with the current filter and script, whether or not they have run.
function getEditorAddress(subscription, event, controls) {
    const code = readCode(controls);
    if (!subscription.id)
        return formatAddress("subscriptions", "new",
            {event: controls.name.value.trim(), url: controls.url.value, ...code});
    const changes = Object.entries(code).filter(([key, text]) => text !== (subscription[key] || "").trimEnd());
    return formatAddress("subscriptions", subscription.id, {
        ...Object.fromEntries(changes), clear: changes.filter(([, text]) => !text).map(([key]) => key).join(","),
        back: event.id && formatAddress("events", event.id)});
}

function createFields(subscription, event, recentEvents) {
    const options = recentEvents.map(item =>
        [item.id, `${formatFullTime(item.accepted)} · ${item.event} · ${item.preview.slice(0, 60)}`]);
    return [
        createField("Event", createSelect({name: "event"}, [...options, ["", "A sample"]], event.id)),
        createField("Body", createCodeArea({name: "body", rows: 10}), "Edit it to try a variation."),
        h("details", h("summary", "Name, publisher and headers"), h("div.stack",
            createField("Event name", h("input", {name: "name"})),
            createField("Publisher", h("input", {name: "publisher"})),
            createField("Headers", createCodeArea({name: "headers", rows: 3}), "One a line, as Name: value."))),
        createField("Filter", createCodeArea(
            {name: "filter", rows: 3, placeholder: "$$->'Body'->>'result' = 'FAILURE'"}, subscription.filter)),
        createField("Script", createCodeArea(
            {name: "script", rows: 6, placeholder: "$outmessage = {text: $inmessage.job};"}, subscription.script),
        subscription.script_file && "Leave it empty to run the subscription's script_file."),
        !subscription.id && createField("URL", h("input", {name: "url", placeholder: "https://example.org/hook"}),
            "A script's $url must stay on its origin."),
    ];
}

function toFieldError(error) {
    const [, name, cause] = /^(body|url): (.*)/s.exec(error.message) || [];
    return name ? createFieldError(name, cause) : error;
}

export async function showPlayground(view) {
    const {subscription: id} = view.query, draft = openDraft(), draftValues = draft.load();
    const subscription = id ? await getJson(encodePath`registrations/subscriptions/${id}`) : {};
    const [initialEvent, recentEvents] = await loadEvents(view, subscription, draftValues);
    let event = initialEvent, editCount = 0;

    const results = h("div.stack", {"aria-live": "polite"});
    const showPlaceholder = title =>
        patchChildren(results,
            h("section.card", renderEmpty(title, "Press Run or Ctrl+Enter to see what would happen.")));
    const submitDryRun = async () => {
        const editCountAtStart = editCount;
        const report = await postJson("try", createDryRunRequest(subscription, event, controls))
            .catch(error => Promise.reject(toFieldError(error)));
        if (editCount !== editCountAtStart)
            return;
        patchChildren(results, renderDryRun(report));
        if (report.outcome === "invalid")
            throw createFieldError(report.filter && report.filter.result === "invalid" ? "filter" : "script",
                report.detail);
    };
    const useButton = isAdmin() && !subscription.read_only &&
        createButton(subscription.id ? `Use in ${subscription.label}` : "Make a subscription",
            () => location.hash = getEditorAddress(subscription, event, controls));
    const formElement = createForm(".card.padded.stack", submitDryRun, createFields(subscription, event, recentEvents),
        h("div.space-between", h("div.row", h("button.primary", "Run"), h("span.hint", "Ctrl+Enter")), useButton));
    const controls = formElement.elements;
    const setValues = values => Object.entries(values).forEach(([name, text]) => controls[name].value = text);

    formElement.oninput = () => {
        editCount++;
        draft.save(Object.fromEntries(new FormData(formElement)));
        showPlaceholder("Not run since the last change");
    };
    controls.event.onchange = async ({target}) => {
        try {
            event = target.value ? await getJson(encodePath`history/${target.value}`) : createSampleEvent(subscription);
            setValues(formatEvent(event));
        } catch (error) {
            showToast(error.message, "bad");
        }
        target.value = event.id;
        formElement.oninput();
    };

    setValues({...formatEvent(event), ...draftValues, event: event.id});
    showPlaceholder("Nothing has run yet");
    view.show(renderHeading("Playground", subscription.id
        ? `What ${subscription.label} would do with an event, with all its settings. Nothing is sent.`
        : "What a subscription with this filter and script would do with an event. Nothing is sent."),
    h("div.two-columns", formElement, results));
    if (subscription.id || draftValues)
        formElement.requestSubmit();
}
