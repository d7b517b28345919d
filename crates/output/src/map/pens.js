// How each mode draws a link. A link's state shows in its width and dashes as well as its colour.
/* exported MODES */

/**
 * Pens with a higher `rank` are drawn on top. Rank 0 is the background.
 * @typedef {{label: string, colour: string, width: number, dash: number[], rank: number}} Pen
 * @typedef {{pens: Pen[], pen: (link: Link) => Pen}} Mode
 */

/** @type {(label: string, colour: string, width: number, rank: number, dash?: number[]) => Pen} */
const pen = (label, colour, width, rank, dash = []) => ({ label, colour, width, dash, rank });

const HEALTH = [
  pen("No fault found", "line", 1, 0),
  pen("Warning", "warning", 2.5, 3, [7, 4]),
  pen("Error", "error", 3.5, 4),
  pen("Lost", "error", 3, 4, [0.1, 6]),
  pen("Not read", "line", 1, 0, [2, 4]),
  pen("Not fully checked", "step1", 1, 0, [6, 4]),
];

/**
 * @param {(link: Link) => number | null} measure
 * @param {number[]} limits @param {string[]} labels @returns {Mode}
 */
function graded(measure, limits, labels) {
  const steps = labels.map((label, step) => pen(label, step ? `step${step}` : "line", [0.7, 1.3, 2.2, 3.2, 4.6][step], step));
  const unknown = pen("Not measured", "line", 1, 0, [2, 4]);
  return {
    pens: [...steps, unknown],
    pen(link) {
      const value = measure(link);
      return value === null ? unknown : steps[limits.filter((limit) => value >= limit).length];
    },
  };
}

/** @type {Record<string, Mode>} */
const MODES = {
  health: {
    pens: HEALTH,
    pen({ findings, isLost, isSkipped, isChecked }) {
      const severity = findings[0]?.severity;
      return HEALTH[isLost ? 3 : severity === "error" ? 2 : severity === "warning" ? 1 : isSkipped ? 4 : isChecked ? 0 : 5];
    },
  },
  utilisation: graded((link) => link.utilisation, [0.05, 0.25, 0.5, 0.8], ["Under 5%", "5–25%", "25–50%", "50–80%", "Over 80%"]),
  errors: graded((link) => link.errorRate, [Number.MIN_VALUE, 0.1, 1, 10], ["None", "Under 0.1/s", "0.1–1/s", "1–10/s", "Over 10/s"]),
};
