// Numbers and times in words. Times are in seconds, and are shown in the browser's time zone.

const NUMBER = new Intl.NumberFormat(undefined, { maximumFractionDigits: 2 });
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DATE = { month: "short", day: "numeric" };
const formatter = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (seconds) => format.format(seconds * 1000);
};

export const number = (value) => NUMBER.format(value);
export const percent = (part) =>
  part === null || Number.isNaN(part) ? "–" : `${(100 * part).toFixed(1)}%`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clock = formatter({ ...TIME, second: "2-digit" });
export const minute = formatter(TIME);
export const day = formatter({ weekday: "short", ...DATE });
export const dated = formatter({ ...DATE, ...TIME });
export const moment = formatter({ ...DATE, ...TIME, second: "2-digit" });
export const naturally = new Intl.Collator(undefined, { numeric: true }).compare;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** As much of a time as tells it apart from others that are within `span` of it. */
export function tick(time, span) {
  return span < 1200 ? clock(time) : span < 86400 ? minute(time) : dated(time);
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
    [1, "s"],
  ];
  const first = units.findIndex(([size]) => whole >= size);
  if (first < 0 || first === 3) return `${whole}s`;
  const [[large, largeName], [small, smallName]] = units.slice(first);
  const rest = Math.floor((whole % large) / small);
  return `${Math.floor(whole / large)}${largeName}${rest ? ` ${rest}${smallName}` : ""}`;
}

/** For spans in which tenths of a second matter. */
export const briefly = (seconds) => (seconds < 10 ? `${seconds.toFixed(1)}s` : duration(seconds));

export function memory(mib) {
  if (mib >= 2 ** 20) return `${number(mib / 2 ** 20)} TiB`;
  return mib >= 1024 ? `${number(mib / 1024)} GiB` : `${number(mib)} MiB`;
}

export const share = (part, whole) =>
  `${whole > 0 ? Math.max(0, Math.min(100, (100 * part) / whole)) : 0}%`;
