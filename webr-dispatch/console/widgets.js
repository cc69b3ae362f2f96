// UI components shared by all pages.

import {h} from "./dom.js";
import {capitalize} from "./format.js";
import {highlightJson} from "./json.js";
import {showToast} from "./toasts.js";

const TONES = {
    good: ["delivered", "flowing", "streaming", "active", "caught up", "matches", "running"],
    warn: ["retrying", "failed", "paused", "validating", "refused", "no match", "unknown", "removed",
           "calls refused"],
    bad: ["dead", "holding", "no worker", "disconnected", "gap", "set aside", "left out", "invalid", "stalled",
          "blocked", "needs reload", "lost", "damaged", "silent"],
    accent: ["waiting", "replaying"],
};

export function renderBadge(state) {
    const text = state.replaceAll("_", " ");
    return h(`span.badge.${Object.keys(TONES).find(tone => TONES[tone].includes(text)) || "plain"}`, capitalize(text));
}

export const renderNotice = (tone, ...content) => h(`div.notice.${tone}`, content);
export const renderLinkButton = (href, text) => h("a.button", {href}, text);

export const renderHeading = (title, summary, ...controls) =>
    h("header.space-between", h("div", h("h1", title), h("p.muted", summary)), h("div.row", controls));

export const renderCard = (title, aside, ...content) =>
    h("section.card", {"data-key": title}, h("header.space-between", h("h2", title), h("div.row", aside)), content);

export const renderEmpty = (title, text, ...content) => h("div.empty", h("h2", title), h("p.muted", text), content);

export const renderProperties = pairs =>
    h("dl.properties", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));

// `content` has `body`, or `body_base64` for bytes that are not UTF-8.
export const renderPayload = content => h("pre.payload", {tabindex: 0, role: "region", "aria-label": "Body"},
    content.body_base64 ? `Not text. In base64:\n${content.body_base64}` : highlightJson(content.body || ""));

// Runs `action` on a click, never concurrently, and shows its error. `classes` is "", ".primary" or ".danger".
export function createButton(text, action, classes = "") {
    const onclick = async ({currentTarget, detail: clickCount}) => {
        // The second click of a double click may hit a button that the first has changed or moved.
        if (clickCount > 1 || currentTarget.hasAttribute("aria-busy"))
            return;
        currentTarget.setAttribute("aria-busy", "true");
        try {
            await action();
        } catch (error) {
            showToast(error.message, "bad");
        }
        currentTarget.removeAttribute("aria-busy");
    };
    return h(`button${classes}`, {type: "button", onclick}, text);
}

// Browsers offer the clipboard only to HTTPS and to localhost.
export const createCopyButton = text => navigator.clipboard &&
    createButton("Copy", () => navigator.clipboard.writeText(text).then(() => showToast("Copied.")));

export const renderSnippet = text => h("div.snippet", h("pre", text), createCopyButton(text));

// `options` are values, or pairs of a value and its text.
export const createSelect = (attributes, options, selectedValue) => h("select", attributes, options
    .map(option => Array.isArray(option) ? option : [option, option])
    .map(([value, text]) => h("option", {value, selected: value === selectedValue}, text)));

// A column is [title, classes, renderCell], where the classes are those of widgets.css, such as ".number.optional".
export function renderTable(columns, items, getKey) {
    const renderTitle = (title, classes) => /buttons|untitled/.test(classes) ? h("span.visually-hidden", title) : title;
    return h("table",
        h("thead", h("tr", columns.map(([title, classes]) => h(`th${classes}`, renderTitle(title, classes))))),
        h("tbody", items.map(item => h("tr", {"data-key": getKey(item)},
            columns.map(([title, classes, renderCell]) =>
                h(`td${classes}`, {"data-label": title}, renderCell(item)))))));
}
