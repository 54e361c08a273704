// Choosing several actions in the queue, and unticking items on an action's page.
"use strict";

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function chooseActions(tray) {
  const boxes = () => [...document.querySelectorAll("[data-like]")];
  const chosen = () => boxes().filter((box) => box.checked);

  function show() {
    const blocked = chosen().filter((box) => box.dataset.status === "blocked").length;
    tray.hidden = !chosen().length;
    tray.firstElementChild.textContent =
      `${chosen().length} chosen` + (blocked ? `, ${blocked} blocked` : "");
    tray.querySelector("[data-opens=approve-several]").disabled = blocked > 0;
  }

  document.addEventListener("change", show);
  document.addEventListener("refreshed", show);
  document.addEventListener("click", (event) => {
    const like = event.target.closest("[data-chooses]")?.dataset.chooses;
    if (like === undefined) return;
    for (const box of boxes()) box.checked = box.dataset.like === like;
    show();
  });
  // Copy each chosen action's current digest and summary into the form.
  document.addEventListener("opening", (event) => {
    event.target.querySelector("[data-chosen]")?.replaceChildren(...chosen().map((box) => {
      const line = element("li", { textContent: box.closest("li").querySelector(".title").text });
      line.append(element("small", { textContent: box.dataset.glimpse }));
      line.append(element("input", { type: "hidden", name: "chosen", value: box.value }));
      return line;
    }));
  });
  show();
}

function untickItems(tray) {
  // Stored per browser tab and per digest, so that unticked items survive paging.
  const { preview } = document.getElementById("changes").dataset;
  const keys = new Set(JSON.parse(sessionStorage.getItem(preview) ?? "[]"));

  function show() {
    sessionStorage.setItem(preview, JSON.stringify([...keys]));
    for (const box of document.querySelectorAll("[data-key]")) {
      box.checked = !keys.has(JSON.parse(box.dataset.key));
    }
    tray.hidden = !keys.size;
    tray.firstElementChild.textContent = `${keys.size} unticked`;
    // These buttons would act on the unticked items too.
    const whole = ["=approve", "=override", "=execute", "^=way-"].map((it) => `[data-opens${it}]`);
    for (const button of document.querySelectorAll(whole)) button.disabled = keys.size > 0;
    document.querySelector("[name=exclude]").value = JSON.stringify([...keys]);
    const lines = [...keys].map((key) => element("li", { textContent: key }));
    document.querySelector("[data-unticked]").replaceChildren(...lines);
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.dataset.key) return;
    keys[target.checked ? "delete" : "add"](JSON.parse(target.dataset.key));
    show();
  });
  tray.querySelector("[data-reticks]").addEventListener("click", () => {
    keys.clear();
    show();
  });
  show();
}

for (const tray of document.querySelectorAll("#chosen")) chooseActions(tray);
for (const tray of document.querySelectorAll("#unticked")) untickItems(tray);
