// Follows the sweeps of `ibscope serve`, and says when the page is out of date.
/* exported Follower, readData */

/** The time limit for the whole page, which is large for a large fabric. */
const DOWNLOAD_SECONDS = 60;
/** Figures are out of date after two intervals and this time. */
const GRACE_SECONDS = 15;

/** @param {Document} page @returns {Data} */
function readData(page) {
  return JSON.parse(page.getElementById("data")?.textContent ?? "");
}

/** All times are from the browser's clock, in milliseconds. So the server's clock may differ. */
class Follower {
  /** When the figures on the page were requested, and when their sweep ended. */
  requested = Date.now() - performance.now();
  swept = this.requested;
  /** Why the last poll or the last download failed. */
  pollError = "";
  downloadError = "";
  isPolling = false;
  isDownloading = false;

  /**
   * @param {number} interval the seconds between sweeps
   * @param {(data: Data) => void} showData
   * @param {(seconds: number, problem: string) => void} showAge `problem` is empty while the figures are current
   */
  constructor(interval, showData, showAge) {
    this.interval = interval;
    this.showData = showData;
    this.showAge = showAge;
  }

  start() {
    setInterval(() => this.poll(), POLL_SECONDS * 1000);
    setInterval(() => this.report(), 1000);
    // A browser slows or stops the timers of a tab in the background.
    document.addEventListener("visibilitychange", () => this.poll());
    this.poll();
  }

  report() {
    const age = Math.max(Date.now() - this.swept, 0) / 1000;
    const isOld = age > 2 * this.interval + GRACE_SECONDS;
    this.showAge(age, this.pollError || this.downloadError || (isOld ? "no newer sweep has arrived yet" : ""));
  }

  async poll() {
    this.report();
    if (this.isPolling) return;
    this.isPolling = true;
    try {
      const asked = Date.now();
      const age = Number((await ask("healthz")).headers.get("sweep-age")) * 1000;
      this.pollError = "";
      // The last sweep ended between `asked - age` and `now - age`.
      if (Date.now() - age < this.requested) this.swept = asked - age;
      else if (!document.hidden) this.download(asked - age);
    } catch (error) {
      this.pollError = /** @type {Error} */ (error).message;
    }
    this.isPolling = false;
    this.report();
  }

  /** @param {number} swept when the server's last sweep ended */
  async download(swept) {
    if (this.isDownloading) return;
    this.isDownloading = true;
    try {
      const requested = Date.now();
      const page = new DOMParser().parseFromString((await ask("", DOWNLOAD_SECONDS)).text, "text/html");
      const data = readData(page);
      // After an upgrade of the server, the data needs the new script.
      if (page.getElementById("script")?.textContent !== byId("script").textContent) return location.reload();
      this.showData(data);
      Object.assign(this, { requested, swept, interval: data.refresh, downloadError: "" });
    } catch (error) {
      this.downloadError = /** @type {Error} */ (error).message;
    }
    this.isDownloading = false;
    this.report();
  }
}
