// Requests to the admin listener, with the session's token. Paths are relative, so a proxy may add a prefix.

// Exceeds the longest server-side wait. Without it, a dropped connection would stall polling indefinitely.
const REQUEST_TIMEOUT_MS = 20000;

export const session = {user: "", role: "viewer", version: ""};
export const isAdmin = () => session.role === "admin";

// A template tag: encodePath`history/${id}` URL-encodes the interpolated values.
export const encodePath = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// Returns a query string such as "?a=1" with the truthy `parameters`, or "".
export function formatQuery(parameters) {
    const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
    return query && `?${query}`;
}

function getErrorMessage(status, text) {
    try {
        const reply = JSON.parse(text);
        return reply.ErrorText || reply.error.message;
    } catch {
        return `the answer was ${status}`;
    }
}

// Whether the same request may succeed later: there was no response, or a 5xx.
export const isTransient = error => error.status === 0 || error.status >= 500;

// Returns the response text, or throws an Error with a message for the user and a `status`, 0 for no response.
// The message is displayed verbatim, because it may start with a case-sensitive name.
// With a `version`, the request fails with 412 unless the registration still has it.
export async function sendRequest(method, url, body, version) {
    const headers = {Authorization: `Bearer ${localStorage.webrToken}`, "Content-Type": "application/json",
                     ...version && {"If-Match": `"${version}"`}};
    let response, text;
    try {
        response = await fetch(url, {method, headers, body, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS)});
        text = await response.text();
    } catch {
        const consequence = method === "GET" ? "" : "; the request may or may not have taken effect";
        throw Object.assign(new Error(`webr-dispatch does not answer${consequence}`), {status: 0});
    }
    if (response.status === 401)
        location.reload();
    if (!response.ok)
        throw Object.assign(new Error(getErrorMessage(response.status, text)), {status: response.status});
    return text;
}

export const getJson = async (route, parameters = {}) =>
    JSON.parse(await sendRequest("GET", `api/v1/${route}${formatQuery(parameters)}`));
export const postJson = async (route, body = {}) =>
    JSON.parse(await sendRequest("POST", `api/v1/${route}`, JSON.stringify(body)));

// A search that times out returns a short page, so this fetches pages until it has `limit` items or all of them.
export async function getList(route, parameters, limit, shouldContinue = () => true) {
    const items = [];
    let page = {};
    do {
        page = await getJson(route, {...parameters, cursor: page.next, limit: Math.min(limit - items.length, 1000)});
        items.push(...page.items);
    } while (page.next && items.length < limit && shouldContinue(items));
    return {...page, items};
}

export async function logOut() {
    await sendRequest("POST", "logout");
    localStorage.removeItem("webrToken");
    sessionStorage.clear();
    location.reload();
}
