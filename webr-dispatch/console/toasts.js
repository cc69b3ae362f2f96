// Temporary notifications in a corner, which persist across page changes.

import {h} from "./dom.js";

export const toasts = h("div.toasts", {role: "status"});

export function showToast(text, tone = "good") {
    const element = h(`div.notice.${tone}`, text);
    toasts.append(element);
    setTimeout(() => element.remove(), tone === "good" ? 5000 : 12000);
}
