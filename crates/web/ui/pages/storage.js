// Storage: pending releases, pools by profile and node, volumes with their holders, and operations.

import { allocAddress, volumeAddress } from "../lib/addresses.js";
import { attempt, containing, list, orNull } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, capitalized, count, sum } from "../lib/format.js";
import { namespace } from "../lib/session.js";
import {
  allocLink,
  card,
  empty,
  heading,
  link,
  muted,
  nodeLink,
  nothing,
  padded,
  sentence,
} from "../parts/layout.js";
import { bar, fullness, legendKey } from "../parts/meters.js";
import { part } from "../parts/problems.js";
import { badge, row } from "../parts/status.js";
import { operationsTable, sizeOf } from "../parts/storage.js";
import { pager, picker, searchBox, table } from "../parts/table.js";

const OPERATIONS_PER_PAGE = 10;
const MAX_HOLDERS = 3;

/** @param {Visit} visit @returns {Page} */
export function storagePage({ query }) {
  const type = query.get("type") === "host" ? "host" : "csi";
  /** @param {string} parameter */
  const paged = (parameter) => ({ namespace: namespace(), next_token: query.get(parameter) });
  return {
    title: "Storage",
    subject: "storage",
    topics: ["CSIVolume", "HostVolume"],
    period: 5000,
    async load() {
      const filter = containing("Name", query.get("q"));
      /** @type {[Attempt<Listing<Api.Pool>>, Attempt<Listing<Api.VolumeStub>>, Attempt<Listing<Api.Release>>, Attempt<Listing<Api.Operation>>]} */
      const [pools, volumes, releases, operations] = await Promise.all([
        attempt(list("storage/pools", { all: true, next_token: query.get("pools") })),
        attempt(list("volumes", { ...paged("page"), type, claims: true, filter })),
        attempt(list("storage/releases", paged("releases"))),
        attempt(
          list("storage/operations", {
            ...paged("operations"),
            reverse: true,
            per_page: OPERATIONS_PER_PAGE,
          }),
        ),
      ]);
      // They lead the page when there are any.
      const hasReleases = (orNull(releases)?.entries.length ?? 0) > 0;
      return () => [
        heading("Storage"),
        hasReleases && releasesCard(releases),
        poolsCard(pools),
        volumesCard(volumes, type, query),
        !hasReleases && releasesCard(releases),
        card(
          "Operations",
          { about: "Work for the plugins, newest first" },
          part(operations, "operations", (page) => [
            page.entries.length > 0 ? operationsTable(page.entries) : nothing("No operations."),
            pager(page, "operations"),
          ]),
        ),
      ];
    },
  };
}

/** @param {Attempt<Listing<Api.Pool>>} pools */
function poolsCard(pools) {
  const aside = h(
    "div.legend",
    {},
    legendKey("busy", "In volumes"),
    legendKey("striped", "Reserved"),
    legendKey("free", "Free"),
  );
  return card(
    "Pools",
    { aside, about: "Space by profile and node" },
    part(pools, "pools", (page) => {
      const profiles = [...new Set(page.entries.map((pool) => pool.Profile))].sort();
      const groups = profiles.map((name) =>
        profile(
          name,
          page.entries.filter((pool) => pool.Profile === name),
        ),
      );
      return [
        groups.length > 0 ? padded(groups) : nothing("No node offers space for any profile."),
        pager(page, "pools"),
      ];
    }),
  );
}

/** @param {string} name @param {Api.Pool[]} pools */
function profile(name, pools) {
  const largest = Math.max(...pools.map((pool) => pool.TotalBytes), 1);
  const rows = pools
    .toSorted((a, b) => a.NodeName.localeCompare(b.NodeName))
    .map((pool) => poolRow(pool, largest));
  const used = sum(pools.map((pool) => pool.UsedBytes));
  return h(
    "div.profile",
    { key: name },
    h("h3", {}, name, muted(` · ${bytes(used)} in volumes, in ${count(pools.length, "pool")}`)),
    h("ul", {}, rows),
  );
}

/** @param {Api.Pool} pool @param {number} largest The size that gets the full width. */
function poolRow(pool, largest) {
  const { UsedBytes, ReservedBytes, FreeBytes, TotalBytes, Trouble } = pool;
  // A pool in trouble offers nothing, which does not make it full.
  const tone = Trouble && FreeBytes === 0 ? "idle" : fullness(UsedBytes, TotalBytes);
  return h(
    "li",
    { key: `${pool.NodeID} ${pool.PluginID}` },
    h("span", {}, nodeLink(pool), " ", muted(pool.PluginID)),
    h(
      "div.pool-bar",
      { vars: { share: TotalBytes / largest } },
      bar(
        [
          [tone, UsedBytes],
          ["striped", ReservedBytes],
        ],
        TotalBytes,
      ),
    ),
    h("span.pool-figures", {}, poolFigures(pool)),
    Trouble && h("p.pool-trouble", {}, badge("trouble", "warn"), " ", sentence(Trouble)),
  );
}

/** The API counts what is reserved as free, and the bar does not. @param {Api.Pool} pool */
function poolFigures({ UsedBytes, ReservedBytes, FreeBytes, TotalBytes }) {
  if (FreeBytes === 0) {
    return [h("strong", {}, "None on offer"), muted(`, ${bytes(UsedBytes)} in volumes`)];
  }
  return [
    h("strong", {}, `${bytes(FreeBytes - ReservedBytes)} free`),
    muted(` of ${bytes(TotalBytes)}`, ReservedBytes > 0 && `, ${bytes(ReservedBytes)} reserved`),
  ];
}

/** @param {Attempt<Listing<Api.VolumeStub>>} volumes @param {string} type @param {URLSearchParams} query */
function volumesCard(volumes, type, query) {
  const aside = [
    searchBox(query, "Find by name"),
    picker("type", "Kind of volume", type, [
      ["csi", "CSI and pools"],
      ["host", "Host"],
    ]),
  ];
  return card(
    "Volumes",
    { aside },
    part(volumes, "volumes", (page) => [
      page.entries.length === 0
        ? empty("volume", query.has("q") ? "No volume matches" : "No volumes of this kind")
        : table(page.entries, (volume) => `${volume.Namespace} ${volume.ID}`, [
            [
              "Volume",
              (volume) =>
                link(
                  volumeAddress(type, volume.ID, volume.Namespace),
                  type === "host" ? volume.Name : volume.ID,
                ),
              "name",
            ],
            ["State", (volume) => badge(volume.State)],
            namespace() === "*" && ["Namespace", (volume) => volume.Namespace],
            [
              "From",
              (volume) =>
                volume.Profile ? `profile ${volume.Profile}` : `plugin ${volume.PluginID}`,
            ],
            ["Size", (volume) => sizeOf(volume) > 0 && bytes(sizeOf(volume)), "figure"],
            ["Held by", (volume) => holders(volume.Claims ?? []), "words"],
          ]),
      pager(page),
    ]),
  );
}

/** @param {Api.Claim[]} claims */
function holders(claims) {
  if (claims.length === 0) return muted("Nobody");
  const shown = claims
    .slice(0, MAX_HOLDERS)
    .map((claim) =>
      h(
        "div",
        {},
        row(
          link(allocAddress(claim.AllocID), claim.Name),
          muted(`on ${claim.NodeName}`),
          claim.Phase === "mounted" ? claim.WaitingFor && badge("waiting") : badge(claim.Phase),
        ),
      ),
    );
  return h(
    "div",
    {},
    shown,
    claims.length > MAX_HOLDERS && muted(`and ${claims.length - MAX_HOLDERS} more`),
  );
}

/** @param {Attempt<Listing<Api.Release>>} releases */
function releasesCard(releases) {
  return card(
    "Pending releases",
    {},
    part(releases, "releases", (page) => [
      page.entries.length === 0
        ? nothing("No volume waits to be unmounted or detached.")
        : table(
            page.entries,
            (release) =>
              `${release.Namespace} ${release.VolumeID} ${release.NodeID} ${release.AllocID}`,
            [
              [
                "Volume",
                (release) =>
                  link(
                    volumeAddress(release.VolumeType, release.VolumeID, release.Namespace),
                    release.VolumeID,
                  ),
                "name",
              ],
              ["Step", (release) => capitalized(release.Step)],
              [
                "State",
                (release) => (release.Stuck ? badge("stuck", "bad") : badge("under way", "busy")),
              ],
              ["Node", nodeLink],
              ["Allocation", (release) => release.AllocID && allocLink(release.AllocID), "brief"],
              ["Why", (release) => sentence(release.WaitingFor), "words"],
            ],
          ),
      pager(page, "releases"),
    ]),
  );
}
