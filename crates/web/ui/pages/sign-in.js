// Takes an ACL token, and shows the one in use.

import { go } from "../lib/addresses.js";
import { ApiError, attempt, get, meansNoAcls, orNull, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, shortId } from "../lib/format.js";
import { signIn, signOut, token } from "../lib/session.js";
import { checkbox, toast } from "../parts/dialog.js";
import { button, callout, card, facts, heading, mono, when } from "../parts/layout.js";

/** @param {Visit} visit @returns {Page} */
export function signInPage({ query, redraw }) {
  let failure = "";

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const secret = String(fields.get("secret")).trim();
    try {
      const { Name, AccessorID } = await identify(secret);
      signIn(secret, Name || `Token ${shortId(AccessorID)}`, fields.has("remember"));
      const next = query.get("next");
      go(next?.startsWith("/ui/") ? next : "/ui/");
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const isUnknown = [403, 404].includes(error.status) && !/expired|refused/.test(error.message);
      failure = isUnknown ? "The cluster does not know this token." : error.message;
      redraw();
    }
  }

  return {
    title: "Sign in",
    subject: "your token",
    period: 30_000,
    async load() {
      /** @type {Attempt<Api.Token>} */
      const own = await attempt(get("acl/token/self"));
      return () =>
        h(
          "div.narrow.stack",
          {},
          heading("Sign in"),
          token() && tokenCard(orNull(own)),
          meansNoAcls(own)
            ? callout(
                "busy",
                "Access control is off",
                h(
                  "p",
                  {},
                  "This cluster asks for no token, so whoever can reach it may do anything.",
                ),
              )
            : card(token() ? "Use another token" : "ACL token", {}, form(onsubmit, failure)),
        );
    },
  };
}

/** @param {string} secret @returns {Promise<Api.Token>} */
async function identify(secret) {
  if (!/^[!-~]+$/.test(secret)) throw new ApiError(400, "A secret has no spaces or accents.");
  return (await request("acl/token/self", {}, { secret })).json();
}

/** @param {(event: SubmitEvent) => unknown} onsubmit @param {string} failure */
function form(onsubmit, failure) {
  return h(
    "form.padded",
    { onsubmit },
    h(
      "label.field",
      {},
      "Secret ID",
      h("input", { type: "password", name: "secret", required: true, autocomplete: "off" }),
    ),
    checkbox("remember", "Stay signed in on this device. Otherwise only this tab keeps the token."),
    h("div", { role: "alert" }, failure && callout("bad", failure)),
    h("div.actions", {}, h("button.button.primary", { type: "submit" }, "Sign in")),
  );
}

/** @param {Api.Token | null} own */
function tokenCard(own) {
  const leave = () => {
    signOut();
    toast("Signed out.");
    go("/ui/sign-in", { replace: true });
  };
  return card(
    "Your token",
    { aside: button("Sign out", leave), about: !own && "The cluster no longer accepts it." },
    own &&
      facts([
        ["Name", own.Name],
        ["Type", own.Type],
        ["Accessor", mono(own.AccessorID)],
        ["Policies", own.Policies?.join(", ")],
        ["Roles", own.Roles?.map((role) => role.Name).join(", ")],
        ["Expires", when(own.ExpirationTime, clock)],
      ]),
  );
}
