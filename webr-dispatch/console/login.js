// The script that is inlined in the login page. With a session, it loads the rest of the console.

const form = document.getElementById("login");
const errorText = document.getElementById("login-error");

function loadStyle(name) {
    return new Promise((onload, onerror) => document.head.append(
        Object.assign(document.createElement("link"), {rel: "stylesheet", href: `console/${name}`, onload, onerror})));
}

async function loadConsole() {
    const response = await fetch("console/pass", {headers: {Authorization: `Bearer ${localStorage.webrToken}`}});
    if (response.status === 401) {
        localStorage.removeItem("webrToken");
        throw new Error("Your session has ended. Log in again.");
    }
    const [main] = await Promise.all([import("./console/main.js"), loadStyle("layout.css"), loadStyle("widgets.css")]);
    await main.start();
}

async function logIn() {
    const body = JSON.stringify({Username: form.user.value.trim(), Password: form.password.value});
    const reply = await (await fetch("login", {method: "POST", body})).json();
    if (!reply.Success)
        throw new Error(`Not logged in: ${reply.ErrorText}.`);
    localStorage.webrToken = reply.Response.SessionToken;
    await loadConsole();
}

function showLoginForm(error) {
    form.hidden = false;
    if (error)
        errorText.textContent = error.name === "Error" ? error.message : "webr-dispatch does not answer.";
    (form.user.value ? form.password : form.user).select();
}

form.onsubmit = event => {
    event.preventDefault();
    logIn().catch(showLoginForm);
};
form.querySelector("img").src = document.querySelector("link[rel=icon]").href;
document.documentElement.dataset.theme = localStorage.webrTheme || "system";
if (localStorage.webrToken)
    loadConsole().catch(showLoginForm);
else
    showLoginForm();
