import { session, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field } from "../parts/dialog.js";

export function signInPage() {
  function onsubmit(event) {
    event.preventDefault();
    const given = new FormData(event.target).get("token").trim();
    const code = /#code=(.+)/.exec(given)?.[1];
    signIn(code ? { code } : { token: given });
  }
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "console/icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", "Sign in to Gangline"),
      h(
        "p.muted",
        "Run ",
        h("code", "gangline console"),
        " and open the link that it prints, or paste a token here.",
      ),
      field("Token", { name: "token", type: "password", required: true, autofocus: true }),
      session.problem && h("p.problems", { role: "alert" }, session.problem),
      h("button.primary", "Sign in"),
    ),
  );
}
