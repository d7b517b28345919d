// Starts the page that is served while there is no sweep to show. It becomes the map when there is one.

function waitForSweep() {
  ask("healthz").then(() => location.reload(), (error) => {
    const reason = /** @type {HTMLElement} */ (document.getElementById("reason"));
    const text = `The map cannot be shown yet: ${error.message}.`;
    if (reason.textContent !== text) reason.textContent = text;
    setTimeout(waitForSweep, POLL_SECONDS * 1000);
  });
}

restoreTheme();
waitForSweep();
