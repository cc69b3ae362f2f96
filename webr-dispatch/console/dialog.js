// Modal dialogs. The browser's <dialog> traps the focus, and restores it on close.

import {h} from "./dom.js";
import {createForm} from "./form.js";

// Resolves to the result of `action`, or to undefined if cancelled. If `action` throws, the dialog shows the error.
// Without `action` the dialog is informational, and has no Cancel button.
export function showDialog({title, content, confirmLabel, action, isDestructive}) {
    return new Promise(resolve => {
        const dialog = h("dialog.card", {"aria-labelledby": "dialog-title"});
        const submit = async controls => {
            resolve(action && await action(controls));
            dialog.close();
        };
        dialog.append(createForm(".stack", submit, h("h2", {id: "dialog-title"}, title), content, h("footer.row",
            action && h("button", {type: "button", onclick: () => dialog.close()}, "Cancel"),
            h(isDestructive ? "button.danger" : "button.primary", confirmLabel))));
        dialog.onclose = () => {
            dialog.remove();
            resolve();
        };
        document.body.append(dialog);
        dialog.showModal();
    });
}

// Resolves to true if the user agrees, and to undefined if not.
export const confirmAction = options => showDialog({...options, action: () => true});
