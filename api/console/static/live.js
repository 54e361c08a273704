// Polls for new events, and then refreshes the page's live parts.
"use strict";

const PULSE_MILLISECONDS = 2000;

async function pulse(main) {
  const headers = { Accept: "application/json" };
  const reply = await fetch(`/pulse?${main.dataset.about ?? ""}`, { headers });
  if (reply.status === 401 && !isDeciding()) {
    location.assign(`/sign-in?${new URLSearchParams({ next: here() })}`);
  }
  if (!reply.ok) throw new Error(reply.statusText);
  const { mark, waiting, freezes } = await reply.json();
  const count = { textContent: waiting.toLocaleString("en"), hidden: !waiting };
  Object.assign(document.getElementById("waiting"), count);
  await followFreezes(freezes);
  if (!main.dataset.mark || String(mark) === main.dataset.mark || isDeciding()) return;
  // A preview is never swapped under its reader, who could then approve what they have not seen.
  if ("holdsStill" in main.dataset) document.getElementById("moved-on").hidden = false;
  else replaceLiveParts(main, await fetchPage(location.href));
}

function here() {
  return location.pathname + location.search;
}

async function followFreezes(mark) {
  if (mark === document.getElementById("freezes").dataset.mark || isDeciding()) return;
  const fresh = await fetchPage(`/freezes?${new URLSearchParams({ back: here() })}`);
  if (isDeciding() || !fresh.getElementById("freezes")) return;
  for (const id of ["switch", "freezes"]) {
    document.getElementById(id).replaceWith(fresh.getElementById(id));
  }
  document.dispatchEvent(new Event("refreshed"));
}

// A part that takes long to work out is a link, which is replaced by what it leads to.
async function loadPart(link) {
  const part = (await fetchPage(link.href)).getElementById(link.dataset.loads);
  if (part) link.parentElement.replaceWith(part);
}

function isDeciding() {
  return document.querySelector("dialog[open]") !== null;
}

function fetchPage(address) {
  // Unlike DOMParser, this needs no exception in the Content Security Policy.
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "document" });
    request.onload = () => (request.status === 200 ? resolve(request.response) : reject());
    request.onerror = reject;
    request.open("GET", address);
    request.setRequestHeader("X-Refresh", "yes");
    request.send();
  });
}

function replaceLiveParts(main, fresh) {
  const mark = fresh.getElementById("main")?.dataset.mark;
  if (!mark || isDeciding()) return;
  const focused = document.activeElement.id;
  // A box's value holds its state, so an action that has moved on is no longer chosen.
  const chosen = new Set([...main.querySelectorAll("[data-like]:checked")].map((it) => it.value));
  for (const part of document.querySelectorAll("[data-live]")) {
    part.replaceWith(fresh.getElementById(part.id) ?? part);
  }
  for (const box of main.querySelectorAll("[data-like]")) box.checked = chosen.has(box.value);
  document.getElementById(focused)?.focus({ preventScroll: true });
  main.dataset.mark = mark;
  document.dispatchEvent(new Event("refreshed"));
}

async function keepLive(main) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PULSE_MILLISECONDS));
    if (document.hidden) continue;
    document.getElementById("offline").hidden = await pulse(main).then(() => true, () => false);
  }
}

for (const main of document.querySelectorAll("#main")) keepLive(main);
for (const link of document.querySelectorAll("[data-loads]")) loadPart(link).catch(() => {});
