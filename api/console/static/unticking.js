// Unticking an action's items. The browser keeps them until the action is decided, through paging,
// other tabs and a new preview, and no form may approve the whole action meanwhile.
"use strict";

const UNTICKED = "unticked:";
const KEPT_MILLISECONDS = 30 * 86400 * 1000;

function untickedIn(action) {
  return JSON.parse(localStorage.getItem(UNTICKED + action))?.keys ?? [];
}

function keepUnticked(action, keys) {
  if (keys.length) localStorage.setItem(UNTICKED + action, JSON.stringify({ keys, at: Date.now() }));
  else localStorage.removeItem(UNTICKED + action);
}

function forgetOldUnticking() {
  for (const [name, kept] of Object.entries(localStorage)) {
    const isOld = name.startsWith(UNTICKED) && Date.now() - JSON.parse(kept).at > KEPT_MILLISECONDS;
    if (isOld) localStorage.removeItem(name);
  }
  for (const it of document.querySelectorAll("[data-decided]")) keepUnticked(it.dataset.decided, []);
}

// The actions that a form would let run as they are.
function actionsRunBy(form) {
  const whole = /^(approve|approve-up-to|override|execute|edit|way-\d+)-form$/;
  const own = document.getElementById("unticked")?.dataset.action;
  if (own && whole.test(form.id)) return [own];
  if (form.id === "approve-several-form") {
    return new FormData(form).getAll("chosen").map((it) => it.split(":")[0]);
  }
  return JSON.parse(form.querySelector("[data-releases]")?.dataset.releases ?? "[]");
}

document.addEventListener("sending", (event) => {
  const action = actionsRunBy(event.target).find((it) => untickedIn(it).length);
  if (!action) return;
  event.detail.refusal = `You unticked items of action ${action.slice(0, 8)}, and this would change `
    + "them too. On its page, leave them out or tick them again.";
});

function markUnticked() {
  for (const badge of document.querySelectorAll("[data-unticked-in]")) {
    const { length } = untickedIn(badge.dataset.untickedIn);
    Object.assign(badge, { textContent: `${length} unticked`, hidden: !length });
  }
}

function untickItems(tray) {
  const { action } = tray.dataset;

  function show() {
    const keys = untickedIn(action);
    for (const box of document.querySelectorAll("[data-key]")) {
      box.checked = !keys.includes(JSON.parse(box.dataset.key));
    }
    tray.hidden = !keys.length;
    tray.firstElementChild.textContent = `${keys.length} unticked. To approve, leave them out first`;
    for (const opener of document.querySelectorAll("main [data-opens]")) {
      const form = document.getElementById(`${opener.dataset.opens}-form`);
      if (form && actionsRunBy(form).length) opener.disabled = keys.length > 0;
    }
    document.querySelector("[name=exclude]").value = JSON.stringify(keys);
    const lines = keys.map((key) => element("li", { textContent: key }));
    document.querySelector("[data-unticked]").replaceChildren(...lines);
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.dataset.key) return;
    const key = JSON.parse(target.dataset.key);
    const others = untickedIn(action).filter((it) => it !== key);
    keepUnticked(action, target.checked ? others : [...others, key]);
    show();
  });
  tray.querySelector("[data-reticks]").addEventListener("click", () => {
    keepUnticked(action, []);
    show();
  });
  addEventListener("storage", show);
  addEventListener("pageshow", show);
  show();
}

forgetOldUnticking();
markUnticked();
addEventListener("storage", markUnticked);
addEventListener("pageshow", markUnticked);
document.addEventListener("refreshed", markUnticked);
for (const tray of document.querySelectorAll("#unticked")) untickItems(tray);
