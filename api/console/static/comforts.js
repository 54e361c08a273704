// Times in the reader's zone, the layout for a phone, and the choice of light or dark.
"use strict";

const UNITS = [["day", 129600, 86400], ["hour", 5400, 3600], ["minute", 45, 60]];

function relative(moment) {
  const seconds = (moment - Date.now()) / 1000;
  const [unit, , length] = UNITS.find(([, least]) => Math.abs(seconds) >= least) ?? [];
  if (!unit) return seconds > 5 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / length), unit);
}

function absolute(moment) {
  const timeZone = document.documentElement.dataset.zone; // The one in which filters are read.
  const day = { month: "short", day: "numeric" };
  const isNear = Math.abs(moment - Date.now()) < 60 * 86400 * 1000;
  const rest = isNear ? { hour: "2-digit", minute: "2-digit", second: "2-digit" } : { year: "numeric" };
  return moment.toLocaleString("en", { ...day, ...rest, hourCycle: "h23", timeZone });
}

function showTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = ("relative" in time.dataset ? relative : absolute)(new Date(time.dateTime));
  }
}

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `sl_zone=${ownZone}; path=/; max-age=${365 * 86400}; samesite=lax`;
showTimes();
setInterval(showTimes, 20000);
document.addEventListener("refreshed", showTimes);

// Start folded on a phone, to keep the first screen free.
for (const part of document.querySelectorAll("[data-folds]")) part.open = innerWidth > 760;
for (const table of document.querySelectorAll("[data-records-on-a-phone]")) {
  if (innerWidth <= 760) table.classList.add("records");
}

document.querySelector("[data-theme-switch]")?.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Going back to the system's own choice follows the system again.
  const seconds = dataset.theme === system ? 0 : 365 * 86400;
  document.cookie = `sl_theme=${dataset.theme}; path=/; max-age=${seconds}; samesite=lax`;
});
