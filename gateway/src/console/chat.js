// Sends each turn of the chat, and shows what the gateway says of it. Every piece of HTML comes from there, escaped.
"use strict";

/** @type {HTMLFormElement} */
const form = document.querySelector("#chat");
/** @type {HTMLElement} */
const conversation = document.querySelector("#conversation");
const message = form.querySelector("textarea");
const [stopButton, sendButton] = form.querySelectorAll("button");

/** The gateway leaves out more. This only keeps the form within its limit. */
const MAX_HISTORY_LENGTH = 60_000;

/** @type {[string, string][]} */
const exchanges = [];

/** @param {string} className @param {string} text */
function say(className, text) {
  conversation.append(Object.assign(document.createElement("div"), { className, textContent: text }));
}

/** @param {string} path @param {Record<string, string>} fields @param {AbortSignal} [signal] */
async function post(path, fields, signal) {
  const body = new URLSearchParams({ csrf: form.csrf.value, ...fields });
  const response = await fetch(path, { method: "POST", body, signal });
  if (response.redirected) throw new Error("Your session has ended. Load the page again.");
  if (response.ok) return response;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector(".notice")?.textContent ?? "The host cannot answer just now.");
}

/** @param {Response} response */
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** @param {string} task @param {AbortSignal} signal */
async function takeTurn(task, signal) {
  const fields = { agent: form.agent.value, task, history: JSON.stringify(exchanges) };
  // A delegate's calls go inside the call that delegated to it.
  /** @type {Element[]} */
  const open = [conversation];
  for await (const { kind, html } of eventsOf(await post("/console/chat", fields, signal))) {
    if (!kind) continue;
    for (const question of conversation.querySelectorAll(".question")) question.remove();
    if (kind === "result") {
      open.pop().querySelector(".badge").outerHTML = html;
      continue;
    }
    const within = kind === "call" || kind === "question" ? open.at(-1) : conversation;
    within.insertAdjacentHTML("beforeend", html);
    form.scrollIntoView({ block: "nearest" });
    if (kind === "call") open.push(within.lastElementChild);
    if (kind === "answer" || kind === "failure") return kind === "answer" ? within.lastElementChild.textContent : null;
  }
  throw new Error("The connection was lost. The ledger shows what was done.");
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const task = message.value;
  if (sendButton.hidden || !task.trim()) return;
  const turn = new AbortController();
  stopButton.onclick = () => turn.abort(new Error("You stopped it. The ledger shows what was done."));
  [sendButton.hidden, stopButton.hidden, message.value] = [true, false, ""];
  say("said mine", task);
  const answer = await takeTurn(task, turn.signal).catch((error) => say("notice error", (turn.signal.reason ?? error).message));
  if (answer) exchanges.push([task, answer]);
  else message.value ||= task;
  while (JSON.stringify(exchanges).length > MAX_HISTORY_LENGTH) exchanges.shift();
  for (const question of conversation.querySelectorAll(".question")) question.remove();
  for (const badge of conversation.querySelectorAll(".badge:not(.good, .error)")) badge.textContent = "stopped";
  [sendButton.hidden, stopButton.hidden] = [false, true];
});

conversation.addEventListener("submit", async (event) => {
  event.preventDefault();
  const question = /** @type {HTMLFormElement} */ (event.target);
  const fields = { ticket: question.ticket.value, decision: event.submitter.getAttribute("value") };
  await post("/console/chat/approval", fields).then(
    () => question.remove(),
    (error) => say("notice error", error.message),
  );
});

message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
