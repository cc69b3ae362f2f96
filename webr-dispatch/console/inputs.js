// The control for each field type, and conversion between its text and a registration's value.

import {h} from "./dom.js";
import {createCodeArea, createField, createFieldError} from "./form.js";
import {formatJson, isJson, joinObject} from "./json.js";
import {createSelect} from "./widgets.js";

const splitTrimmed = (text, separator) => text.split(separator).map(part => part.trim()).filter(Boolean);

export function readHeaders(text, {key}) {
    return Object.fromEntries(splitTrimmed(text, "\n").map((line, index) => {
        const [, name, value] = /^([^:]+):(.*)$/.exec(line) || [];
        if (!name)
            throw createFieldError(key, `header ${index + 1} has no colon; write Name: value`);
        return [name.trim(), value.trim()];
    }));
}

export const formatHeaders = headers => Object.entries(headers).map(pair => pair.join(": ")).join("\n");

const createTextInput = (attributes, value) =>
    h("input", {...attributes, value, spellcheck: "false", autocapitalize: "none"});
const createTextArea = (attributes, text, {rows = 2}) =>
    createCodeArea({...attributes, rows: Math.min(24, Math.max(rows, text.split("\n").length))}, text);

// The first option is the default, and is omitted from the entry.
const createOptionSelect = (attributes, text, names) =>
    createSelect({...attributes, disabled: attributes.readonly}, names, text);

// `format` converts a value to text, and `parse` converts non-blank text to a value.
const TYPES = {
    text: {createControl: createTextInput, parse: text => text.trim()},
    number: {createControl: createTextInput, parse: text => /^\s*\d{1,15}\s*$/.test(text) ? Number(text) : text},
    password: {createControl: (attributes, text) =>
        createTextInput({...attributes, type: "password", autocomplete: "new-password"}, text)},
    list: {createControl: createTextInput, format: value => value.join(", "), parse: text => splitTrimmed(text, ",")},
    lines: {createControl: createTextArea, format: value => value.join("\n"), parse: text => splitTrimmed(text, "\n")},
    code: {createControl: createTextArea, isWide: true},
    json: {createControl: createTextArea, isWide: true},
    headers: {createControl: createTextArea, isWide: true, parse: readHeaders, format: formatHeaders},
    choice: {createControl: (attributes, text, field) =>
        createOptionSelect(attributes, text, field.options.map((name, index) => [index ? name : "", name]))},
    switch: {createControl: (attributes, text) => createOptionSelect(attributes, text, [["", "Yes"], ["false", "No"]])},
};

// Below, an entry's `members` are its keys with their values still as JSON.

export function getFieldText(field, members) {
    const [key, inner] = field.key.split(".");
    if (field.type === "json")
        return formatJson(members[key] || "");
    const outer = JSON.parse(members[key] || "null"), value = inner && outer ? outer[inner] : outer;
    return value == null ? "" : (TYPES[field.type].format || String)(value);
}

export function createInput(field, members, {isReadOnly, suggestions}) {
    const type = TYPES[field.type], list = suggestions && `names-${field.key}`;
    const attributes = {name: field.key, readonly: isReadOnly, list, "aria-required": field.required && "true",
                        placeholder: !isReadOnly && field.example};
    const control = type.createControl(attributes, getFieldText(field, members), field);
    control.dataset.initial = control.value;
    const label = [field.label, field.required && !isReadOnly && h("span.hint", " required")];
    const element = createField(label, control, !isReadOnly && field.hint, type.isWide ? ".wide" : "");
    if (list)
        element.append(h("datalist", {id: list}, suggestions.map(value => h("option", {value}))));
    return element;
}

function encodeFieldValue(field, text) {
    if (!text.trim() && field.required)
        throw createFieldError(field.key, "this is required");
    if (!text.trim())
        return "null";
    if (field.type !== "json")
        return JSON.stringify((TYPES[field.type].parse || String)(text, field));
    if (!isJson(text))
        throw createFieldError(field.key, "this is not JSON; names and strings need double quotes");
    return text;
}

// Returns a JSON object with every key for a new entry, otherwise the changed keys, with null for a removal.
export function encodeChanges(fields, controls, members, isNew) {
    const changes = {};
    for (const field of fields) {
        const {value, dataset} = controls[field.key], [key, inner] = field.key.split(".");
        if (isNew ? !value && !field.required : value === dataset.initial)
            continue;
        const json = encodeFieldValue(field, value);
        if (inner) {
            const section = {...JSON.parse(changes[key] || members[key] || "{}"), [inner]: JSON.parse(json)};
            const entries = Object.entries(section).filter(([, member]) => member !== null);
            changes[key] = JSON.stringify(entries.length ? Object.fromEntries(entries) : null);
        } else {
            changes[key] = json;
        }
    }
    return joinObject(changes);
}
