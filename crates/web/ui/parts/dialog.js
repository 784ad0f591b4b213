// Asks before a change is made, and says when it has been.

import { ApiError } from "../lib/api.js";
import { byId, h, render } from "../lib/dom.js";
import { icon } from "./icons.js";
import { button, prose } from "./layout.js";
import { explain } from "./problems.js";

const TOAST_TIME = 6000;
let toastTimer = 0;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} body Names the consequence. It may hold fields, which `act` is given.
 * @property {string} verb The label of the button, as in "Stop job".
 * @property {boolean} [isHarmful]
 * @property {(fields: FormData) => Promise<string>} act Returns the words for its success.
 */

/**
 * The dialog is outside the page, so no update touches it. The focus starts on "Cancel".
 * @param {Question} question
 */
export function confirm({ title, body, verb, isHarmful, act }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const close = () => dialog.close();
  let isBusy = false;

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    draw("");
    try {
      toast(await act(new FormData(/** @type {HTMLFormElement} */ (event.target))));
      close();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      isBusy = false;
      const words = explain(error, "do this");
      if (dialog.open) draw(words);
      else toast(`${verb} failed. ${words}`);
    }
  }

  /** @param {string} failure */
  function draw(failure) {
    render(
      dialog,
      h(
        "form",
        { onsubmit },
        h("h2", { id: "question" }, title),
        h("div.consequence", { id: "consequence" }, body),
        h(
          "div",
          { role: "alert" },
          failure && h("div.callout.bad", {}, icon("bad"), h("p", {}, prose(failure))),
        ),
        h(
          "div.actions",
          {},
          button(isBusy ? "Close" : "Cancel", close, "cancel"),
          h(
            "button.button",
            {
              type: "submit",
              class: isHarmful ? "harmful" : "primary",
              "aria-disabled": String(isBusy),
            },
            verb,
          ),
        ),
      ),
    );
  }

  dialog.setAttribute("aria-labelledby", "question");
  dialog.setAttribute("aria-describedby", "consequence");
  dialog.onclose = () => {
    removeEventListener("popstate", close);
    dialog.remove();
  };
  addEventListener("popstate", close);
  draw("");
  dialog.querySelector(".cancel")?.setAttribute("autofocus", "");
  dialog.showModal();
}

/** @param {string} name @param {Child} label */
export const checkbox = (name, label) =>
  h("label.check", {}, h("input", { type: "checkbox", name }), h("span", {}, label));

/** @param {string} text */
export function toast(text) {
  render(byId("toast"), h("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(byId("toast"), null), TOAST_TIME);
}
