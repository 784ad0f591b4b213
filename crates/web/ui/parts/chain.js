// The chain of what an allocation holds. Links are taken from the top down, and let go from the
// bottom up.

import { volumeAddress } from "../lib/addresses.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "./icons.js";
import { callout, link, reasonList, sentence } from "./layout.js";
import { badge, chip } from "./status.js";

/** A title, an icon, and what the link is for. @type {Record<string, [string, import("./icons.js").IconName, string]>} */
const KINDS = {
  claim: ["Claim", "key", "The server's leave to use the volume"],
  attachment: ["Attachment", "plug", "The volume's tie to this node"],
  stage: ["Volume", "volume", "Its device or file system, staged on the node"],
  publish: ["Mount", "mount", "The allocation's own mount of it"],
  directory: ["Directory", "folder", "Where the task runs"],
  network: ["Network", "network", "Its network namespace and ports"],
  disk: ["Disk", "volume", "The data of the allocation before it"],
  files: ["Files", "file", "The task's templates and artifacts"],
  image: ["Image", "job", "The task's root file system"],
  cgroup: ["Cgroup", "cgroup", "Holds every process of the task"],
  process: ["Process", "process", "The task itself"],
};

/** @type {Record<Api.Link["State"], Tone>} */
const TONES = { held: "good", acquiring: "busy", releasing: "busy", absent: "idle" };

/** @param {Api.Link} step */
const kindOf = (step) => KINDS[step.Kind] ?? [step.Kind, "info", ""];

/** @param {Api.Link} step @returns {Tone} */
const toneOf = (step) => (step.Stuck ? "bad" : step.Wait ? "warn" : TONES[step.State]);

/** @param {Api.Chain} chain @param {Api.Alloc} alloc */
export function chainView(chain, alloc) {
  const tasks = [...new Set(chain.Links.map((step) => step.Task))];
  const sections = tasks.map((task) => {
    const steps = chain.Links.filter((step) => step.Task === task);
    return h(
      "div.chain-section",
      { key: task },
      h("h3", {}, task ? ["Task ", h("span", {}, task)] : "Shared by its tasks"),
      h(
        "ol",
        {},
        steps.map((step) => linkView(step, alloc)),
      ),
    );
  });
  return [
    verdict(chain, alloc),
    sections.length > 0 && h("div.chain", {}, sections),
    chain.NodeError &&
      callout("warn", "The node's half of the chain is missing", reasonList([chain.NodeError])),
  ];
}

/** One line that says where the allocation stands. @param {Api.Chain} chain @param {Api.Alloc} alloc */
function verdict({ Links, Reasons, NodeError }, alloc) {
  const held = Links.filter((step) => step.State === "held").length;
  const waiting = Links.find((step) => step.Stuck) ?? Links.find((step) => step.Wait);
  /** @param {string} reason */
  const isToldBelow = (reason) => Links.some((step) => step.Wait && reason.endsWith(step.Wait));
  const reasons = reasonList(
    Reasons.filter((reason) => reason !== "wanted" && !isToldBelow(reason)),
  );
  if (waiting) {
    const owner = waiting.Task || waiting.Name;
    const place = `the ${kindOf(waiting)[0].toLowerCase()}${owner && ` of ${owner}`}`;
    const title = `${waiting.Stuck ? "Stuck" : "Waiting"} at ${place}`;
    const progress = NodeError ? "" : `, with ${held} of ${count(Links.length, "link")} held`;
    return callout(toneOf(waiting), title + progress, reasons);
  }
  if (NodeError) return reasons.length > 0 && callout("idle", "What the server knows", reasons);
  if (Links.every((step) => step.State === "absent"))
    return callout("idle", "It holds nothing", reasons);
  const tone = alloc.ClientStatus === "running" ? "good" : "idle";
  return callout(tone, `It holds ${count(held, "link")}, and waits for nothing`, reasons);
}

/** @param {Api.Link} step @param {Api.Alloc} alloc */
function linkView(step, alloc) {
  const [title, shape, purpose] = kindOf(step);
  const tone = toneOf(step);
  const word = step.Stuck
    ? "stuck"
    : step.State !== "absent"
      ? step.State
      : step.Wait
        ? "waiting"
        : "not held";
  const props = {
    key: `${step.Kind} ${step.Name}`,
    class: `${tone} ${step.State}`,
    "aria-current": step.Wait !== "" && "step",
  };
  return h(
    "li.link",
    props,
    h("div.ring", {}, icon(shape)),
    h(
      "div.link-text",
      {},
      h(
        "div.link-title",
        {},
        h("strong", { title: purpose }, title),
        step.Name && chip(step.Name),
        badge(word, tone),
      ),
      detail(step, alloc) || h("p.muted", {}, purpose),
      step.Wait && h("div.wait", {}, h("p", {}, sentence(step.Wait)), lastWords(step, alloc)),
    ),
  );
}

/** A waiting task's latest event often has the particulars. @param {Api.Link} step @param {Api.Alloc} alloc */
function lastWords({ Task, Wait }, { TaskStates }) {
  const message = TaskStates?.[Task]?.Events?.at(-1)?.DisplayMessage;
  return message && !Wait.includes(message) && h("p.muted", {}, "Last event: ", message);
}

/** A claim leads to its volume, which the links after it need not name again. @param {Api.Link} step @param {Api.Alloc} alloc */
function detail({ Kind, Name, Detail }, { Job, TaskGroup, Namespace }) {
  if (!Detail || ["attachment", "stage", "publish"].includes(Kind)) return null;
  if (Kind !== "claim") return h("p.mono.muted", {}, Detail);
  const request = Job.TaskGroups.find((group) => group.Name === TaskGroup)?.Volumes?.[Name];
  const address = volumeAddress(request?.Type === "host" ? "host" : "csi", Detail, Namespace);
  return h("p.muted", {}, "On the volume ", link(address, Detail));
}
