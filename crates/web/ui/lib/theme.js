// Light or dark: the system's choice, until the user makes another. This module runs before the
// first paint.

const KEY = "tentpeg.theme";

const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export const otherTheme = () =>
  (localStorage.getItem(KEY) ?? system()) === "dark" ? "light" : "dark";

/** Going back to the system's theme follows the system again. */
export function toggleTheme() {
  const theme = otherTheme();
  if (theme === system()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, theme);
  apply();
}

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "system";
}

apply();
