// Erases an event's content, and lists the copies that remain.

import {encodePath, isAdmin, sendRequest} from "./api.js";
import {showDialog} from "./dialog.js";
import {h} from "./dom.js";
import {capitalize} from "./format.js";
import {createButton} from "./widgets.js";

const renderCopies = (title, items) => items.length > 0 && [h("h3", title),
    h("ul", items.map(({subscriber, detail}) =>
        h("li", subscriber ? `${subscriber}: ${detail}` : capitalize(detail))))];

export const createEraseButton = (view, event) => isAdmin() && createButton("Erase", async () => {
    const reply = await showDialog({
        title: "Erase this event?",
        content: h("p", "Its body, its headers and the text of its attempts are removed from the history, and it " +
            "cannot be replayed from there. This cannot be undone."),
        confirmLabel: "Erase it",
        isDestructive: true,
        action: async () => JSON.parse(await sendRequest("DELETE", encodePath`api/v1/history/${event.id}`)),
    });
    if (!reply)
        return;
    await view.refresh();
    await showDialog({title: "Erased from the history", confirmLabel: "Done",
                      content: [renderCopies("Copies that remain", reply.copies),
                                renderCopies("Not verified", reply.unverified)]});
}, ".danger");
