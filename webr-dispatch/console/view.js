// One view of a page: its address, element and polling. Polling stops with the view, and pauses in a hidden tab.

import {h, patchChildren} from "./dom.js";
import {renderNotice} from "./widgets.js";

export class PageView {
    constructor(id, query) {
        this.id = id;
        this.query = query;
        this.hasEnded = false;
        this.hasUnsavedChanges = () => false;
        this.polls = [];
        this.errors = new Map();
        this.errorPanel = h("div.stack", {role: "alert"});
        this.element = h("div.stack", this.errorPanel);
    }

    show(...children) {
        this.element.append(...children.filter(Boolean));
    }

    // Removes what `show` added.
    clear() {
        this.element.replaceChildren(this.errorPanel);
    }

    // Shows the error of `source` above the page, or clears it if `error` is null.
    setError(source, error) {
        this.errors.set(source, error && error.message);
        patchChildren(this.errorPanel,
            [...new Set(this.errors.values())].map(text => text && renderNotice("bad", text)));
    }

    // Runs `load` now, and `intervalMs` after each run unless it returns false or another delay. Runs never overlap.
    poll(intervalMs, load) {
        let timer, running = Promise.resolve();
        const runOnce = async () => {
            clearTimeout(timer);
            if (this.hasEnded || document.hidden)
                return;
            let delayMs = intervalMs;
            try {
                const result = await load();
                delayMs = result === undefined ? intervalMs : result;
                this.setError(load, null);
            } catch (error) {
                this.setError(load, error);
            }
            if (delayMs !== false)
                timer = setTimeout(run, delayMs);
        };
        const run = () => running = running.then(runOnce);
        this.polls.push(run);
        return run();
    }

    refresh() {
        return Promise.all(this.polls.map(run => run()));
    }

    end() {
        this.hasEnded = true;
    }
}

// Waits `delayMs`, and then until the tab is visible.
export async function sleepUntilVisible(delayMs) {
    await new Promise(resolve => setTimeout(resolve, delayMs));
    if (document.hidden)
        await new Promise(resolve => document.addEventListener("visibilitychange", resolve, {once: true}));
}
