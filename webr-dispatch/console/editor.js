// The form that creates, edits or deletes one entry. It is read-only for viewers, and for the file's entries.

import {encodePath, getJson, isAdmin, postJson, sendRequest} from "./api.js";
import {confirmAction, showDialog} from "./dialog.js";
import {h} from "./dom.js";
import {createFieldError, createForm} from "./form.js";
import {createInput, encodeChanges, getFieldText} from "./inputs.js";
import {splitObject} from "./json.js";
import {createKeysCard, showNewKey} from "./keys.js";
import {getPageName, KINDS} from "./kinds.js";
import {formatAddress} from "./links.js";
import {getEntryName} from "./registrations.js";
import {createAddressesCard} from "./sample.js";
import {showToast} from "./toasts.js";
import {getWarnings, renderUnknownSubscriberWarning} from "./warnings.js";
import {createButton, renderHeading, renderLinkButton, renderNotice, renderProperties} from "./widgets.js";

const PREFILL_KEYS = ["event", "url", "filter", "script"];

const getFields = kind => Object.values(KINDS[kind].groups).flat();
const getFormFields = (kind, isNew) => getFields(kind).filter(field => isNew || !field.keyRoute);
const getEntryUrl = (kind, id = "") => encodePath`api/v1/registrations/${kind}/${id}`;

// Validation messages have the form `subscription "a/b": url: CAUSE`, or mention a key in quotes.
function toFieldError(error, kind) {
    if (error.field)
        return error;
    const text = error.message.replace(/^\w+( ".*?")?: /, (prefix, name) => name ? "" : prefix);
    for (const {key} of getFields(kind)) {
        const match = new RegExp(`^(?:\\w+: )?${key.split(".").pop()}: (.*)`, "s").exec(text);
        if (match)
            return createFieldError(key, match[1]);
    }
    const mentioned = getFields(kind).find(({key}) => text.includes(`"${key}"`) || text.startsWith(`duplicate ${key}`));
    return createFieldError(mentioned && mentioned.key, text);
}

// Below, each function that saves resolves to the saved entry, or to undefined if the user cancels.

// A subscription may name a new subscriber, which is created first, and deleted if the subscription is refused.
async function createEntry(kind, body) {
    const {subscriber, key} = JSON.parse(body);
    const knownNames = subscriber ? (await getJson("registrations/subscribers")).map(getEntryName) : [];
    const isNew = subscriber && !knownNames.includes(subscriber);
    if (isNew && !await confirmAction({title: `Create the subscriber ${subscriber}?`, confirmLabel: "Create both",
                                       content: renderUnknownSubscriberWarning(subscriber, knownNames)}))
        return undefined;
    const newSubscriber = isNew && await postJson("registrations/subscribers", {name: subscriber}).catch(error => {
        throw new Error(`subscriber: ${toFieldError(error, "subscribers").message}`);
    });
    const saved = JSON.parse(await sendRequest("POST", getEntryUrl(kind), body).catch(async error => {
        if (newSubscriber)
            await sendRequest("DELETE", getEntryUrl("subscribers", newSubscriber.id));
        throw error;
    }));
    if (kind === "publishers" && saved.key && !key)
        await showNewKey(kind, saved, [].concat(saved.key)[0]);
    return saved;
}

function confirmOverwrite(kind, members, latestMembers, controls) {
    const changedFields = getFormFields(kind, false)
        .filter(field => getFieldText(field, members) !== getFieldText(field, latestMembers));
    const describeChange = field => {
        const {value, dataset} = controls[field.key];
        return [field.label, [h("pre", getFieldText(field, latestMembers) || "(empty)"),
                              value !== dataset.initial && h("p.error", "Your change would replace this.")]];
    };
    return confirmAction({
        title: "Someone else has changed this",
        content: [h("p", "Nothing was saved. Since you opened the form, ",
                    changedFields.length ? "these values were stored:" : "it was saved again, or a secret changed."),
                  renderProperties(changedFields.map(describeChange)),
                  h("p", "Saving changes only the fields that you edited.")],
        confirmLabel: "Save anyway",
        isDestructive: true,
    });
}

async function updateEntry(kind, entry, members, controls) {
    const url = getEntryUrl(kind, entry.id);
    const getBody = base => encodeChanges(getFormFields(kind, false), controls, base, false);
    const warnings = await getWarnings(kind, entry, JSON.parse(getBody(members)));
    if (warnings.length && !await confirmAction({title: `Change ${getEntryName(entry)}?`, content: warnings,
                                                 confirmLabel: "Change it", isDestructive: true}))
        return undefined;
    for (let base = members, {version} = entry; ;) {
        try {
            return JSON.parse(await sendRequest("PATCH", url, getBody(base), version));
        } catch (error) {
            if (error.status !== 412)
                throw error;
        }
        const latest = await sendRequest("GET", url);
        base = splitObject(latest);
        version = JSON.parse(latest).version;
        if (!await confirmOverwrite(kind, members, base, controls))
            return undefined;
    }
}

const createDeleteButton = (kind, entry, closeEditor) => createButton("Delete", async () => showDialog({
    title: `Delete ${getEntryName(entry)}?`,
    content: [await getWarnings(kind, entry, null),
              h("p", kind.startsWith("subscri") ? "Deliveries that still wait for it become dead letters."
                  : "This cannot be undone.")],
    confirmLabel: "Delete",
    isDestructive: true,
    action: async () => {
        await sendRequest("DELETE", getEntryUrl(kind, entry.id), undefined, entry.version);
        showToast(`Deleted ${getEntryName(entry)}.`);
        closeEditor();
    },
}), ".danger");

async function fetchSuggestions(kind) {
    const kinds = getFields(kind).map(field => field.suggest).filter(Boolean);
    return Object.fromEntries(await Promise.all(kinds.map(async suggestedKind =>
        [suggestedKind, (await getJson(`registrations/${suggestedKind}`)).map(getEntryName)])));
}

function renderGroups(kind, members, names, {isNew, isReadOnly}) {
    const {groups: allGroups, open = 1} = KINDS[kind];
    return Object.entries(allGroups).map(([title, allFields], index) => {
        const fields = allFields.filter(field => getFormFields(kind, isNew).includes(field));
        const filledFields = fields.filter(field => getFieldText(field, members));
        const visibleFields = isReadOnly ? filledFields : fields;
        return visibleFields.length > 0 && h("details.card", {open: index < open || filledFields.length > 0},
            h("summary", title), h("div.two-columns.padded", visibleFields.map(field => createInput(field, members,
                {isReadOnly: isReadOnly || field.isImmutable && !isNew, suggestions: names[field.suggest]}))));
    });
}

// The query may have a return address in `back`, values for PREFILL_KEYS, and a list of keys to `clear`.
export async function showEditor(view, kind) {
    const {noun, summary} = KINDS[kind], {back: from = ""} = view.query;
    const isNew = view.id === "new" && isAdmin();
    const [json, names] = await Promise.all([isNew ? "{}" : sendRequest("GET", getEntryUrl(kind, view.id)),
                                             fetchSuggestions(kind)]);
    const entry = isNew ? null : JSON.parse(json), members = splitObject(json);
    const isReadOnly = !isAdmin() || !isNew && entry.read_only;
    const returnAddress = from.startsWith("#/") ? from : formatAddress(getPageName(kind));
    const closeEditor = () => {
        view.hasUnsavedChanges = () => false;
        location.hash = returnAddress;
    };
    const keyFields = isNew ? [] : getFields(kind).filter(field => field.keyRoute);
    const cards = await Promise.all([
        ...keyFields.map(field =>
            createKeysCard({kind, entry, entryUrl: getEntryUrl(kind, entry.id), isReadOnly}, field)),
        entry && createAddressesCard(kind, entry)]);

    const submitForm = async controls => {
        if (isReadOnly)
            return closeEditor();
        const saving = isNew ? createEntry(kind, encodeChanges(getFields(kind), controls, members, true))
            : updateEntry(kind, entry, members, controls);
        const saved = await saving.catch(error => Promise.reject(toFieldError(error, kind)));
        if (saved) {
            showToast(`Saved ${getEntryName(saved)}.`);
            closeEditor();
        }
    };
    const element = createForm(".stack", submitForm, renderGroups(kind, members, names, {isNew, isReadOnly}),
        h("footer.space-between",
            h("div.row", !isReadOnly && h("button.primary", isNew ? "Create" : "Save"),
                renderLinkButton(returnAddress, isReadOnly ? "Back" : "Cancel")),
            entry && !isReadOnly && createDeleteButton(kind, entry, closeEditor)));
    const clearedKeys = (view.query.clear || "").split(",");
    const prefilledKeys = PREFILL_KEYS.filter(key =>
        !isReadOnly && (view.query[key] || clearedKeys.includes(key)) && element.elements[key]);
    prefilledKeys.forEach(key => element.elements[key].value = view.query[key] || "");
    const serializeForm = () => JSON.stringify([...new FormData(element)]), initialValues = serializeForm();
    view.hasUnsavedChanges = () => serializeForm() !== initialValues;

    view.element.classList.add("editor");
    view.show(
        renderHeading(isNew ? `New ${noun}` : getEntryName(entry),
            isNew ? summary : `${KINDS[kind].title} · id ${entry.id}`,
            entry && !entry.left_out && kind === "subscriptions" &&
                renderLinkButton(formatAddress("playground", null, {subscription: entry.id}), "Try in playground")),
        entry && entry.left_out && renderNotice("bad", `Left out, so it matches nothing: ${entry.left_out}`),
        entry && entry.read_only && renderNotice("plain", "This is in the configuration file. Change it there."),
        prefilledKeys.length > 0 && renderNotice("accent", `Changed, and not yet saved: ${prefilledKeys.join(", ")}.`),
        element, ...cards);
}
