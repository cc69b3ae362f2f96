// An entry's keys or signing secrets. Each is added and revoked by id, so that a rotation cannot revoke the wrong one.

import {sendRequest} from "./api.js";
import {showDialog} from "./dialog.js";
import {h, patchChildren} from "./dom.js";
import {createField} from "./form.js";
import {formatFullTime, renderTime} from "./format.js";
import {createPublishingSample} from "./sample.js";
import {showToast} from "./toasts.js";
import {createButton, renderCard, renderSnippet, renderTable} from "./widgets.js";

export async function showNewKey(kind, {name, auth = "key"}, key) {
    // The key cannot be read again, so it is shown even if the sample fails.
    const sample = kind === "publishers" && auth === "key" && await createPublishingSample(name, key).catch(() => null);
    await showDialog({title: `The key of ${name}`, confirmLabel: "Done",
                      content: [h("p", "Copy it now. It is not shown again."), renderSnippet(key), sample]});
}

// Each change gives `entry` its new version, so that the entry's form can still be saved.
export async function createKeysCard({kind, entry, entryUrl, isReadOnly}, {label, keyRoute}) {
    const url = `${entryUrl}/${keyRoute}`, noun = keyRoute === "keys" ? "key" : "secret";
    const element = h("div");
    const sendChange = async (method, target, body) => {
        const reply = JSON.parse(await sendRequest(method, target, body && JSON.stringify(body), entry.version));
        entry.version = reply.version;
        return reply;
    };
    const addKey = () => showDialog({
        title: `Add a ${noun} to ${entry.name}`,
        content: createField("Value", h("input", {name: "new-key", type: "password", required: true,
                                                  autocomplete: "new-password"}), "The present ones stay valid."),
        confirmLabel: "Add",
        action: async controls => {
            const {id} = await sendChange("POST", url, {key: controls["new-key"].value.trim()});
            showToast(`Added the ${noun} ${id}.`);
        },
    });
    const generateKey = async () => showNewKey(kind, entry, (await sendChange("POST", url, {})).key);
    const revokeKey = ({id, hint, last_used: lastUsed}) => showDialog({
        title: `Revoke the ${noun} ${id}${hint ? ` (${hint})` : ""}?`,
        content: h("p", lastUsed && `It was last used at ${formatFullTime(lastUsed)}. `, "This cannot be undone."),
        confirmLabel: "Revoke",
        isDestructive: true,
        action: () => sendChange("DELETE", `${url}/${id}`).then(() => showToast(`Revoked the ${noun} ${id}.`)),
    });
    const createKeyButton = (text, action, classes) =>
        !isReadOnly && createButton(text, () => action().then(refreshCard), classes);
    const columns = [
        ["Id", ".short", ({id}) => h("code", id)],
        ["Ends in", ".long", ({hint}) => hint && h("code", hint)],
        keyRoute === "keys" && ["Last used", ".short.muted", item => renderTime(item.last_used) || "No use recorded"],
        !isReadOnly && ["Actions", ".buttons", item => createKeyButton("Revoke", () => revokeKey(item), ".danger")],
    ].filter(Boolean);
    async function refreshCard() {
        const {items} = JSON.parse(await sendRequest("GET", url));
        patchChildren(element, (items.length > 0 || !isReadOnly) && renderCard(label,
            [createKeyButton(`Add a ${noun}`, addKey), createKeyButton(`Generate a ${noun}`, generateKey)],
            items.length ? renderTable(columns, items, item => item.id) : h("p.entry.muted", "None.")));
    }
    await refreshCard();
    return element.hasChildNodes() && element;
}
