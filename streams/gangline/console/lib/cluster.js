// The overview, unpacked once for each answer into sorted racks, nodes and counts.

import { use } from "./data.js";
import { naturally } from "./format.js";
import { DEVICE_STATES } from "./states.js";

const unpacked = new WeakMap();

export function useCluster() {
  const slot = use("console/overview");
  if (slot.data && !unpacked.has(slot.data)) unpacked.set(slot.data, unpack(slot.data));
  return { error: slot.error, data: slot.data && unpacked.get(slot.data) };
}

function unpack(overview) {
  const devices = Object.fromEntries(Object.keys(DEVICE_STATES).map((letter) => [letter, 0]));
  const states = new Map();
  const reasons = new Map(Object.entries(overview.reasons));
  const byName = (a, b) => naturally(a.name, b.name);
  const racks = Object.entries(overview.racks).map(([rack, rows]) => {
    const nodes = rows.map(([name, state, letters, jobs]) => {
      for (const letter of letters) devices[letter] += 1;
      states.set(state, (states.get(state) ?? 0) + 1);
      return { name, state, letters, jobs, rack, reason: reasons.get(name) };
    });
    return { name: rack, nodes: nodes.sort(byName) };
  });
  racks.sort(byName);
  return { ...overview, racks, nodes: racks.flatMap((rack) => rack.nodes), devices, states };
}

/** By part of its name, its rack or the name of a job on it, or by a job's id. */
export function matcher(cluster, search) {
  const wanted = (search ?? "").trim().toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  return (node) =>
    !wanted ||
    has(node.name) ||
    has(node.rack) ||
    node.jobs.some((job) => job === wanted || has(cluster.names[job] ?? ""));
}
