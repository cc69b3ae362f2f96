// Formats and parses the console's URL fragments, and renders links to them.

import {encodePath, formatQuery} from "./api.js";
import {h} from "./dom.js";

// formatAddress("events", id, {state: "dead"}); `id` may be null.
export const formatAddress = (page, id, query = {}) =>
    (id ? encodePath`#/${page}/${id}` : `#/${page}`) + formatQuery(query);

export function parseAddress(hash) {
    const [, page, id = "", query] = /^#?\/?([^/?]*)(?:\/([^?]*))?\??(.*)$/.exec(hash);
    return {page, id: new URLSearchParams(`id=${id}`).get("id"), query: Object.fromEntries(new URLSearchParams(query))};
}

// The editor returns to the current page when it closes.
export const formatEditorAddress = (kind, id) => formatAddress(kind, id, {back: location.hash || "#/"});

export const renderEventLink = (id, text) => h("a.name", {href: formatAddress("events", id)}, text);
