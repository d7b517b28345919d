// Requests to `ibscope serve`. Each one has a time limit.
/* exported POLL_SECONDS, ask */

/** How often the server is asked whether it has a new sweep. */
const POLL_SECONDS = 2;

/**
 * Gets `path`. If that fails, the error's message says why, in words for the page.
 * @param {string} path @param {number} [seconds] the time limit
 */
async function ask(path, seconds = 5) {
  let reply, text;
  try {
    // The page's own address may hold a user and a password, which fetch refuses.
    reply = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(seconds * 1000) });
    text = await reply.text();
  } catch (error) {
    const isLate = error instanceof DOMException;
    throw new Error(`the server cannot be reached${isLate ? ` (no answer in ${seconds} s)` : ""}`, { cause: error });
  }
  if (reply.ok) return { text, headers: reply.headers };
  // ibscope gives its reasons as plain text. Any other reply is from a proxy.
  const reason = reply.headers.get("content-type")?.startsWith("text/plain") && text.trim();
  throw new Error(reason || `the server cannot be reached (HTTP status ${reply.status})`);
}
