// Light or dark: the system's choice, until the user makes one.

import { redraw } from "./dom.js";

const KEY = "gangline.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (prefersDark.matches ? "dark" : "light");

export const theme = () => localStorage.getItem(KEY) ?? system();

/** Switching back to what the system has makes it follow the system again. */
export function switchTheme() {
  const other = theme() === "dark" ? "light" : "dark";
  if (other === system()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, other);
  apply();
}

function apply() {
  document.documentElement.dataset.theme = theme();
  redraw();
}

prefersDark.addEventListener("change", apply);
addEventListener("storage", apply);
apply();
