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
  attachment: ["Attachment", "plug", "The volume, attached to this node"],
  stage: ["Volume", "volume", "The volume, staged on this node"],
  publish: ["Mount", "mount", "The volume, mounted for this allocation"],
  directory: ["Directory", "folder", "The allocation's own directory"],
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
    chain.NodeError &&
      callout("warn", "The node's half of the chain is missing", reasonList([chain.NodeError])),
    sections.length > 0 && h("div.chain", {}, sections),
  ];
}

/** One line that says where the allocation stands. @param {Api.Chain} chain @param {Api.Alloc} alloc */
function verdict({ Links, Reasons, NodeError }, alloc) {
  const held = Links.filter((step) => step.State === "held").length;
  const waiting = Links.find((step) => step.Stuck) ?? Links.find((step) => step.Wait);
  const reasons = reasonList(Reasons.filter((reason) => reason !== "wanted"));
  if (waiting) {
    const owner = waiting.Task || waiting.Name;
    const place = `the ${kindOf(waiting)[0].toLowerCase()}${owner && ` of ${owner}`}`;
    const title = `${waiting.Stuck ? "Stuck" : "Waiting"} at ${place}`;
    return callout(
      toneOf(waiting),
      title,
      h("p", {}, `It holds ${held} of ${count(Links.length, "link")}.`),
      reasons,
    );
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
  const word = step.Stuck ? "stuck" : step.State === "absent" ? "not held" : step.State;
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
      step.Detail ? h("p.mono.muted", {}, detail(step, alloc)) : h("p.muted", {}, purpose),
      step.Wait && h("p.wait", {}, sentence(step.Wait)),
    ),
  );
}

/** A claim leads to its volume. @param {Api.Link} step @param {Api.Alloc} alloc */
function detail({ Kind, Name, Detail }, { Job, TaskGroup, Namespace }) {
  if (Kind !== "claim") return Detail;
  const request = Job.TaskGroups.find((group) => group.Name === TaskGroup)?.Volumes?.[Name];
  return link(volumeAddress(request?.Type === "host" ? "host" : "csi", Detail, Namespace), Detail);
}
