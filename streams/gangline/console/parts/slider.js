// The time slider, with a mark wherever attempts were interrupted.

import { present, use } from "../lib/data.js";
import { h, redraw } from "../lib/dom.js";
import { duration, moment, share, tick } from "../lib/format.js";
import { place, travel } from "../lib/place.js";
import { field, openForm } from "./dialog.js";
import { icon } from "./icons.js";
import { select } from "./widgets.js";

const SPANS = [
  [900, "15 min"],
  [3600, "1 hour"],
  [21600, "6 hours"],
  [86400, "1 day"],
  [604800, "1 week"],
  ["", "All time"],
];
const NOTCHES = 1000;
const KEY_NOTCHES = 10;

let span = "86400";
// The track stands still while the past is shown, so that it does not slide under the thumb.
let track = { start: 0, end: 0 };

/** The series that the slider and the charts share. It reaches back to whatever time is shown. */
export function useSeries() {
  if (
    place.at !== null &&
    span &&
    place.at < Math.min(track.start || Infinity, present() - Number(span))
  )
    span = "";
  const options = { name: "series", every: 5000, maxAge: track.indexed < 1 ? 0 : 30000 };
  return use("console/series", { at: null, span }, options);
}

export function nudge(direction) {
  moveTo((place.at ?? track.end) + (direction * KEY_NOTCHES * (track.end - track.start)) / NOTCHES);
}

function moveTo(time) {
  travel(time >= track.end ? null : Math.max(time, track.start));
}

export function slider() {
  const { data } = useSeries();
  if (
    data &&
    (place.at === null ||
      data.span !== track.span ||
      !track.end ||
      place.at > track.end ||
      track.indexed < 1)
  ) {
    track = { ...data, end: data.indexed < 1 ? data.end : present() };
  }
  const { start, end, interruptions = [] } = track;
  const [past, length] = [place.at !== null, end - start];
  const most = Math.max(...interruptions, 1);
  const mark = (count, index) =>
    count > 0 &&
    h("i", {
      style: {
        left: share(index + 0.5, interruptions.length),
        height: `${5 + (7 * count) / most}px`,
      },
    });
  return h(
    "footer.slider",
    { "aria-label": "Time" },
    h(
      "button.when",
      { onclick: openMoment, title: "Go to an exact time" },
      icon("clock"),
      past ? moment(place.at) : "Now",
    ),
    h("span.end", end > 0 && tick(start, length)),
    h(
      "div.track",
      h("div.marks", { "aria-hidden": true }, interruptions.map(mark)),
      h("input", {
        type: "range",
        max: NOTCHES,
        disabled: !end,
        "aria-label": "Time shown",
        "aria-valuetext": past
          ? `${moment(place.at)}, ${duration(present() - place.at)} ago`
          : "now",
        value:
          past && end
            ? Math.min(Math.round((NOTCHES * (place.at - start)) / length), NOTCHES - 1)
            : NOTCHES,
        oninput: ({ target }) =>
          moveTo(
            target.valueAsNumber === NOTCHES ? end : start + (length * target.value) / NOTCHES,
          ),
      }),
    ),
    data?.indexed < 1 && h("span.end", `Indexing ${Math.round(100 * data.indexed)}%`),
    select("Time range", SPANS, span, (value) => {
      span = value;
      if (span && place.at < present() - Number(span)) travel(null);
      redraw();
    }),
    h(
      "button.live",
      { class: past && "primary", disabled: !past, onclick: () => travel(null) },
      "Back to live",
    ),
  );
}

function openMoment() {
  const shown = new Date(1000 * (place.at ?? present()));
  const local = new Date(shown - 60000 * shown.getTimezoneOffset()).toISOString().slice(0, 19);
  let typed = local;
  openForm({
    title: "Go to a time",
    verb: "Go",
    body: () =>
      field("In your time zone", {
        type: "datetime-local",
        step: 1,
        required: true,
        min: "2000-01-01T00:00",
        value: typed,
        oninput: ({ target }) => (typed = target.value),
      }),
    act() {
      const time = new Date(typed) / 1000;
      travel(time < present() ? time : null);
      return time < present() ? `Showing ${moment(time)}` : "That time has not come yet";
    },
  });
}
