// Plans a job file, and then runs exactly what was planned.

import { go, jobAddress } from "../lib/addresses.js";
import { ApiError, attempt, get, orNull, path, put } from "../lib/api.js";
import { h, valueOf } from "../lib/dom.js";
import { count } from "../lib/format.js";
import * as session from "../lib/session.js";
import { confirm } from "../parts/dialog.js";
import { diffView, placementFailures } from "../parts/diff.js";
import { button, callout, card, empty, heading, link, padded } from "../parts/layout.js";
import { explain } from "../parts/problems.js";

const EXAMPLE = `job "hello" {
  group "app" {
    task "greet" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo Hello; sleep 3600"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
`;

const FATES = {
  Place: "created",
  Canary: "started as a canary",
  DestructiveUpdate: "stopped and replaced",
  InPlaceUpdate: "updated in place",
  Migrate: "moved",
  Stop: "stopped",
  Preemptions: "of other jobs evicted",
  Ignore: "left alone",
};

/** @typedef {{ source: string, variables: string, namespace: string }} Fields */
/** @typedef {Fields & { original?: Api.Job }} Draft With the job that it was opened from. */
/** @typedef {{ job: Api.Job, plan: Api.Plan, draft: Draft }} Planned */

/** The draft of a new job outlasts a look at other pages. @type {Draft | undefined} */
let newJob;

/** @param {Visit} visit @returns {Page} */
export function editorPage(visit) {
  const title = visit.id ? `Edit ${visit.id}` : "Run a job";
  /** @type {(() => Child) | undefined} */
  let view;
  return {
    title,
    subject: "this job",
    async load() {
      // Asking for something keeps the state of the connection true.
      await get("regions");
      return (view ??= editor(title, await loadDraft(visit), visit));
    },
  };
}

/** @param {Visit} visit @returns {Promise<Draft>} */
async function loadDraft({ id, namespace }) {
  if (!id) {
    const chosen = session.namespace() === "*" ? "default" : session.namespace();
    return (newJob ??= { source: EXAMPLE, variables: "", namespace: chosen });
  }
  /** @type {Api.Job} */
  const job = await get(path`job/${id}`, { namespace });
  /** @type {Api.Submission | null} */
  const submission = orNull(
    await attempt(get(path`job/${id}/submission`, { namespace, version: job.Version })),
  );
  // The values of `-var` flags have no exact form in a file, and the job as it is stored has them.
  if (!submission?.Source || Object.keys(submission.VariableFlags ?? {}).length > 0) {
    return {
      source: JSON.stringify({ ...job, Stop: false }, withoutNulls, 2),
      variables: "",
      namespace,
      original: job,
    };
  }
  return { source: submission.Source, variables: submission.Variables, namespace, original: job };
}

/** @param {string} _key @param {unknown} value */
const withoutNulls = (_key, value) => value ?? undefined;

/** @param {string} source */
const isJson = (source) => source.trimStart().startsWith("{");

/** @param {Draft} draft @returns {Promise<Api.Job>} */
async function parse({ source, variables, namespace }) {
  if (!isJson(source))
    return put("jobs/parse", { namespace }, { JobHCL: source, Variables: variables });
  try {
    const parsed = JSON.parse(source);
    return parsed.Job ?? parsed;
  } catch (error) {
    throw new ApiError(400, String(error));
  }
}

/** @param {Draft} draft @returns {Promise<Planned>} */
async function makePlan(draft) {
  const parsed = await parse(draft);
  if (!parsed.ID) throw new ApiError(400, "The job has no ID.");
  const job = { ...parsed, Namespace: parsed.Namespace || draft.namespace };
  return {
    job,
    draft,
    plan: await put(
      path`job/${job.ID}/plan`,
      { namespace: job.Namespace },
      { Job: job, Diff: true },
    ),
  };
}

/** @param {string} title @param {Draft} draft @param {Visit} visit */
function editor(title, draft, { redraw }) {
  /** @type {Attempt<Planned> | "planning" | null} */
  let outcome = null;
  let turn = 0;

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const mine = ++turn;
    outcome = "planning";
    redraw();
    const result = await makePlan({ ...draft }).catch((error) => {
      if (error instanceof ApiError) return error;
      throw error;
    });
    if (mine === turn) outcome = result;
    redraw();
  }

  /** An edit voids the plan, even one that is on its way. @param {keyof Fields} name */
  const bound = (name) => ({
    name,
    value: draft[name],
    spellcheck: "false",
    autocapitalize: "off",
    oninput(/** @type {Event} */ event) {
      draft[name] = valueOf(event);
      turn += 1;
      outcome = null;
      redraw();
    },
  });

  return () => [
    heading(title, {
      trail: [link("/ui/jobs", "Jobs")],
      about: "A plan changes nothing. It shows what running the file would do.",
    }),
    h(
      "div.columns.even",
      {},
      card(
        "Job file",
        { about: "HCL or JSON" },
        h(
          "form.padded",
          { onsubmit },
          h("textarea.source", { "aria-label": "Job file", wrap: "off", ...bound("source") }),
          h(
            "label.field",
            {},
            "Variables, as in a variables file",
            h("textarea", { rows: 2, ...bound("variables") }),
          ),
          h(
            "div.form-end",
            {},
            h(
              "label.field",
              {},
              "Namespace, unless the file names one",
              h("input", { required: true, ...bound("namespace") }),
            ),
            h("button.button.primary", { type: "submit" }, "Plan"),
          ),
        ),
      ),
      h("div", { "aria-live": "polite" }, planCard(outcome)),
    ),
  ];
}

/** @param {Attempt<Planned> | "planning" | null} outcome */
function planCard(outcome) {
  if (outcome === null)
    return card(
      "Plan",
      {},
      empty("job", "No plan yet", h("p", {}, "Plan the file to see what would change.")),
    );
  if (outcome === "planning") return card("Plan", {}, empty("busy", "Planning…"));
  if (outcome instanceof ApiError) {
    return card(
      "Plan",
      {},
      padded(
        callout(
          "bad",
          "The job cannot be planned",
          h("pre", {}, explain(outcome, "plan this job")),
        ),
      ),
    );
  }
  const { plan, job } = outcome;
  const failures = placementFailures(plan.FailedTGAllocs);
  const about = `${plan.JobModifyIndex === 0 ? "A new job" : "A change to the job"} ${job.ID} in ${job.Namespace}`;
  return card(
    "Plan",
    { about, aside: button("Run", () => run(outcome), "primary") },
    padded(
      overtaken(outcome),
      callout(failures.length > 0 ? "busy" : "good", "What would happen", consequences(plan)),
      failures.length > 0 && callout("warn", "Some of it would wait", failures),
      plan.Warnings && callout("warn", "Warnings", h("pre", {}, plan.Warnings)),
    ),
    plan.Diff &&
      h(
        "details",
        { open: plan.Diff.Type !== "Added" },
        h("summary", {}, "Field by field"),
        diffView(plan.Diff),
      ),
  );
}

/** The plan's index guards only against what changes after the plan. @param {Planned} planned */
function overtaken({ job, plan, draft: { original } }) {
  const isSameJob = original?.ID === job.ID && original.Namespace === job.Namespace;
  return (
    isSameJob &&
    original.JobModifyIndex !== plan.JobModifyIndex &&
    callout(
      "warn",
      "The job has changed since you opened it",
      h("p", {}, `This file began as version ${original.Version}, and would undo what came later.`),
    )
  );
}

/** @param {Api.Plan} plan */
function consequences({ Annotations }) {
  const lines = Object.entries(Annotations.DesiredTGUpdates ?? {}).flatMap(([group, updates]) =>
    Object.entries(FATES)
      .filter(([fate]) => updates[fate] > 0)
      .map(([fate, words]) => `Group ${group}: ${count(updates[fate], "allocation")} ${words}`),
  );
  return lines.length > 0
    ? h(
        "ul",
        {},
        lines.map((line) => h("li", {}, line)),
      )
    : h("p", {}, "No allocation changes now.");
}

/** @param {Planned} planned */
function run(planned) {
  const { job, plan, draft } = planned;
  const Submission = {
    Source: draft.source,
    Variables: draft.variables,
    Format: isJson(draft.source) ? "json" : "hcl2",
  };
  confirm({
    title: `Run ${job.ID} in ${job.Namespace}?`,
    body: [
      overtaken(planned),
      consequences(plan),
      placementFailures(plan.FailedTGAllocs),
      h("p", {}, "It is refused if the job has changed since the plan."),
    ],
    verb: "Run job",
    async act() {
      await put(
        "jobs",
        { namespace: job.Namespace },
        { Job: job, Submission, EnforceIndex: true, JobModifyIndex: plan.JobModifyIndex },
      );
      newJob = undefined;
      go(jobAddress(job.ID, job.Namespace));
      return `Submitted ${job.ID}.`;
    },
  });
}
