// Keys for moving through a list, choosing, and opening a dialog. None decides by itself.
"use strict";

document.addEventListener("keydown", (event) => {
  const dialog = document.querySelector("dialog[open]");
  if (dialog && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    dialog.querySelector("footer > :last-child").click();
  }
  const isTyping = dialog || event.target.closest("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const row = event.target.closest("main li, main tr");
  const titles = [...document.querySelectorAll("main a.title:not(dialog a)")];
  const step = { j: 1, k: -1 }[event.key];
  if (step) titles[titles.indexOf(row?.querySelector("a.title")) + step]?.focus();
  const box = row?.querySelector("[type=checkbox]");
  if (event.key === "x") box?.click();
  if (event.key === "s") (row?.querySelector("[data-chooses]") ?? box)?.click();
  const opener = [...document.querySelectorAll("[data-opens][aria-keyshortcuts]")]
    .find((it) => it.ariaKeyShortcuts === event.key);
  if (!opener) return;
  event.preventDefault();
  if (opener.closest("[hidden]")) box?.click(); // With none chosen, it is for the one in focus.
  if (!opener.closest("[hidden]")) opener.click();
});
