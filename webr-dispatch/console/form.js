// Labelled form controls, with each error shown next to its control.

import {h} from "./dom.js";

// The control's `name` must be unique on the page.
export function createField(label, control, hint, classes = "") {
    const id = control.id = `field-${control.name}`;
    control.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
    return h(`div.field${classes}`, h("label", {for: id}, label), control,
        h("p.error", {id: `${id}-error`}), hint && h("p.hint", {id: `${id}-hint`}, hint));
}

export const createCodeArea = (attributes, text) =>
    h("textarea.code", {spellcheck: "false", autocapitalize: "none", ...attributes}, text);

// Returns an error that `createForm` shows at the control called `name`.
export const createFieldError = (name, message) => Object.assign(new Error(message), {field: name});

function markInvalid(control, message) {
    control.setAttribute("aria-invalid", "true");
    document.getElementById(`${control.id}-error`).textContent = message;
    const details = control.closest("details");
    if (details)
        details.open = true;
    control.focus();
}

// Calls `submit` with the controls by name, also on Ctrl+Enter, never concurrently. The form shows what it throws.
export function createForm(classes, submit, ...content) {
    const errorText = h("p.error.wide", {role: "alert"});
    const element = h(`form${classes}`, {autocomplete: "off"}, content);
    element.insertBefore(errorText, element.querySelector("footer"));
    let isBusy = false;
    element.onkeydown = event => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
            element.requestSubmit();
    };
    element.onsubmit = async event => {
        event.preventDefault();
        if (isBusy)
            return;
        isBusy = true;
        element.querySelectorAll(".error").forEach(child => child.textContent = "");
        element.querySelectorAll("[aria-invalid]").forEach(child => child.removeAttribute("aria-invalid"));
        try {
            await submit(element.elements);
        } catch (error) {
            const control = error.field && element.elements[error.field];
            if (control) {
                markInvalid(control, error.message);
            } else {
                errorText.textContent = error.message;
                errorText.scrollIntoView({block: "nearest"});
            }
        }
        isBusy = false;
    };
    return element;
}
