// The list of jobs.

import { jobAddress } from "../lib/addresses.js";
import { containing, list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { namespace } from "../lib/session.js";
import { icon } from "../parts/icons.js";
import { card, empty, heading, link, when } from "../parts/layout.js";
import { breakdown } from "../parts/meters.js";
import { jobStatus, tally } from "../parts/status.js";
import { pager, searchBox, table } from "../parts/table.js";

/** @param {Visit} visit @returns {Page} */
export function jobsPage({ query }) {
  return {
    title: "Jobs",
    subject: "jobs",
    topics: ["Job", "Allocation", "Evaluation"],
    async load() {
      const filter = containing("ID", query.get("q"));
      /** @type {Listing<Api.JobStub>} */
      const jobs = await list("jobs", {
        namespace: namespace(),
        filter,
        next_token: query.get("page"),
      });
      const none = filter
        ? empty("job", "No job matches")
        : empty(
            "job",
            "No jobs yet",
            h("p", {}, "Run one here, or with ", h("code", {}, "tentpeg job run FILE"), "."),
          );
      return () => [
        heading("Jobs", {
          actions: h("a.button.primary", { href: "/ui/run" }, icon("plus"), "Run a job"),
        }),
        card(
          namespace() === "*" ? "All jobs" : `In ${namespace()}`,
          { aside: searchBox(query, "Find by name") },
          jobs.entries.length > 0 ? jobsTable(jobs.entries) : none,
          pager(jobs),
        ),
      ];
    },
  };
}

/** @param {Api.JobStub[]} jobs */
function jobsTable(jobs) {
  return table(jobs, (job) => `${job.Namespace} ${job.ID}`, [
    ["Job", (job) => link(jobAddress(job.ID, job.Namespace), job.ID), "name"],
    ["Status", (job) => jobStatus(job, job.JobSummary)],
    namespace() === "*" && ["Namespace", (job) => job.Namespace],
    [
      "Type",
      (job) => (job.Periodic ? "periodic" : job.ParameterizedJob ? "parameterized" : job.Type),
      "brief",
    ],
    ["Allocations", (job) => breakdown(tally(Object.values(job.JobSummary.Summary ?? {}))), "bars"],
    ["Submitted", (job) => when(job.SubmitTime), "figure"],
  ]);
}
