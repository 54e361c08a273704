// Choosing several actions in the queue.
"use strict";

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function chooseActions(tray) {
  const boxes = () => [...document.querySelectorAll("[data-like]")];
  const chosen = () => boxes().filter((box) => box.checked);

  function show() {
    const blocked = chosen().filter((box) => box.dataset.status === "blocked").length;
    const partial = chosen().filter((box) => untickedIn(box.value.split(":")[0]).length).length;
    tray.hidden = !chosen().length;
    tray.firstElementChild.textContent = `${chosen().length} chosen`
      + (blocked ? `, ${blocked} blocked` : "")
      + (partial ? `, ${partial} with unticked items: open it to leave them out` : "");
    tray.querySelector("[data-opens=approve-several]").disabled = blocked + partial > 0;
  }

  document.addEventListener("change", show);
  document.addEventListener("refreshed", show);
  addEventListener("storage", show);
  addEventListener("pageshow", show);
  document.addEventListener("click", (event) => {
    const like = event.target.closest("[data-chooses]")?.dataset.chooses;
    if (like === undefined) return;
    for (const box of boxes()) box.checked = box.dataset.like === like;
    show();
  });
  // Copy each chosen action's particulars, and the state that they show, into the form.
  document.addEventListener("opening", (event) => {
    const [list, title] = ["[data-chosen]", "h2"].map((it) => event.target.querySelector(it));
    if (!list) return;
    const { length } = chosen();
    const these = length === 1 ? "this action" : `these ${length} actions`;
    title.textContent = `${title.textContent.split(" ")[0]} ${these}?`;
    list.replaceChildren(...chosen().map((box) => {
      const { content } = box.closest("li").querySelector("template");
      const line = document.importNode(content.firstElementChild, true);
      line.append(element("input", { type: "hidden", name: "chosen", value: box.value }));
      return line;
    }));
  });
}

for (const tray of document.querySelectorAll("#chosen")) chooseActions(tray);
