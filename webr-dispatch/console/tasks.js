// Shows the progress of a replay or a discard, on whichever page is open.

import {encodePath, getJson, isTransient} from "./api.js";
import {h, patchChildren} from "./dom.js";
import {formatCount, formatNumber} from "./format.js";
import {showToast, toasts} from "./toasts.js";
import {sleepUntilVisible} from "./view.js";

// Resolves to the finished task. `verb` labels its progress, such as "Queued".
export async function waitForTask(task, verb) {
    const element = h("div.notice.accent");
    toasts.append(element);
    try {
        while (!task.finished) {
            patchChildren(element, h("label", `${verb} ${formatNumber(task.done)} of ${formatNumber(task.total)}`,
                h("progress", {max: task.total || 1, value: task.done})));
            await sleepUntilVisible(300);
            task = await getJson(encodePath`tasks/${task.id}`)
                .catch(error => isTransient(error) ? task : Promise.reject(error));
        }
    } finally {
        element.remove();
    }
    if (task.error)
        throw new Error(`${verb} ${formatNumber(task.done)} of ${formatNumber(task.total)}: ${task.error}`);
    return task;
}

// Waits for `task`, then shows its count of `noun`. `task` is undefined after a cancelled dialog.
export async function reportTask(task, verb, noun) {
    if (!task)
        return;
    const {done, already_queued: alreadyQueued} = await waitForTask(task, verb);
    const suffix = alreadyQueued ? `, ${formatNumber(alreadyQueued)} of them earlier` : "";
    showToast(`${verb} ${formatCount(done, noun)}${suffix}.`);
}
