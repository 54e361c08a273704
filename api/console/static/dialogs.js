// Opens dialogs, and sends their forms so that a refusal leaves what was typed in place.
"use strict";

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  if (!opener) return;
  const dialog = document.getElementById(opener.dataset.opens);
  dialog.querySelector(".refusal").hidden = true;
  dialog.dispatchEvent(new Event("opening", { bubbles: true }));
  dialog.showModal();
  dialog.querySelector("[data-focused]")?.focus();
});

// Stay open while sending, since closing would not cancel the request.
document.addEventListener("cancel", (event) => {
  if (event.target.querySelector("[aria-busy]")) event.preventDefault();
}, true);

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-sent-by-script]") || event.submitter?.formMethod === "dialog") return;
  event.preventDefault();
  const check = new CustomEvent("sending", { bubbles: true, detail: {} });
  form.dispatchEvent(check);
  if (check.detail.refusal) return refuse(form, check.detail.refusal);
  const body = new URLSearchParams(new FormData(form));
  const stopFollowing = followRollback(form.querySelector("progress"));
  setBusy(form, true);
  let detail = "The ledger did not answer. Reload the page to see whether it was done.";
  try {
    const headers = { Accept: "application/json" };
    const answer = await (await fetch(form.action, { method: "POST", body, headers })).json();
    if (answer.location) return location.assign(answer.location);
    detail = answer.detail;
  } catch {
    // Keep the default message.
  }
  stopFollowing();
  setBusy(form, false);
  refuse(form, detail);
});

function refuse(form, detail) {
  Object.assign(form.querySelector(".refusal"), { textContent: detail, hidden: false });
  form.querySelector("[autofocus]").focus();
}

// The back button can bring a page back as it was left: mid-send, and out of date.
addEventListener("pageshow", (event) => {
  if (event.persisted && document.querySelector("[aria-busy]")) location.reload();
});

function setBusy(form, isBusy) {
  form.ariaBusy = isBusy ? "true" : null;
  for (const button of form.querySelectorAll("button")) button.disabled = isBusy;
}

function followRollback(bar) {
  if (!bar) return () => {};
  bar.parentElement.hidden = false;
  const timer = setInterval(async () => {
    const reply = await fetch(`/pulse?${bar.dataset.about}`).catch(() => null);
    if (!reply?.ok || reply.redirected) return;
    bar.value = (await reply.json()).undone - bar.dataset.from;
    bar.previousElementSibling.textContent = `${bar.value} of ${bar.max} undone`;
  }, 500);
  return () => {
    clearInterval(timer);
    bar.parentElement.hidden = true;
  };
}
