// Processes JSON as text, so that numbers keep their digits and members their order.

import {h} from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT_DEPTH = 40, MAX_HIGHLIGHTED_TOKENS = 20000;

const isOpeningBracket = token => token === "{" || token === "[";
const isClosingBracket = token => token === "}" || token === "]";

export function isJson(text) {
    try {
        JSON.parse(text);
        return true;
    } catch {
        return false;
    }
}

// Returns the tokens of `json`, with indentation whitespace between them.
function indentTokens(json) {
    const parts = [];
    let depth = 0, previous = "";
    for (const token of json.match(TOKEN)) {
        depth += isOpeningBracket(previous) - isClosingBracket(token);
        if (previous === "," || isOpeningBracket(previous) !== isClosingBracket(token))
            parts.push("\n" + "  ".repeat(Math.min(depth, MAX_INDENT_DEPTH)));
        else if (previous === ":")
            parts.push(" ");
        parts.push(previous = token);
    }
    return parts;
}

// Returns `text` unchanged if it is not JSON.
export const formatJson = text => isJson(text) ? indentTokens(text).join("") : text;

export function highlightJson(text) {
    const parts = isJson(text) ? indentTokens(text) : null;
    if (!parts || parts.length > MAX_HIGHLIGHTED_TOKENS)
        return parts ? parts.join("") : text;
    return parts.map((part, index) => {
        if (part[0] === "\"")
            return h(parts[index + 1] === ":" ? "span.json-key" : "span.json-text", part);
        return /^[-\w]/.test(part) ? h("span.json-value", part) : part;
    });
}

// Returns the members of an object by name, with each value as JSON text.
export function splitObject(json) {
    const members = {};
    let depth = 0, tokens = [];
    for (const token of json.match(TOKEN).slice(1)) {
        if (depth === 0 && tokens.length && (token === "," || token === "}")) {
            members[JSON.parse(tokens[0])] = tokens.slice(2).join("");
            tokens = [];
        } else {
            depth += isOpeningBracket(token) - isClosingBracket(token);
            tokens.push(token);
        }
    }
    return members;
}

export const joinObject = members =>
    `{${Object.entries(members).map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
