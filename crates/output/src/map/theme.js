// The light or dark theme. The user's choice is kept in the browser.
/* exported restoreTheme, switchTheme, prefersDark */

const THEME_KEY = "ibscope-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function restoreTheme() {
  try {
    const theme = localStorage.getItem(THEME_KEY);
    if (theme) document.documentElement.dataset.theme = theme;
  } catch {
    // The browser forbids storage, so the page follows the system's theme.
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark.matches;
  dataset.theme = isDark ? "light" : "dark";
  try {
    localStorage.setItem(THEME_KEY, dataset.theme);
  } catch {
    // The browser forbids storage, so the choice lasts until the page is closed.
  }
}
