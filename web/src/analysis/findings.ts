/** Adds a slice up by the rules of analysis/findings.py, which decide what a finding is. */

import type { Rule, Value } from "../data/document";
import { type Column, runningSum } from "../data/payload";
import type { Slice } from "./slice";
import { sum } from "./weights";

export interface Finding {
  code: string;
  fn: number;
  weight: number;
  rank: number;
  arguments: Record<string, Value>;
  /** An index in the subjects of its rule. */
  subject?: number;
  /** The deopt site that it is about. */
  site?: number;
}

export function findings(slice: Slice): Finding[] {
  const weights = runningSum(slice.series.stackSteps).map((stack) => slice.stacks.weights[stack]);
  return [...slice.series.rules.map((rule) => apply(rule, weights, slice)), worstDeopt(slice)]
    .filter((each) => each !== null)
    .sort((a, b) => b.rank - a.rank);
}

function sums(column: Column, weights: Float64Array, size: number): Float64Array {
  const found = new Float64Array(size);
  for (let i = 0; i < column.length; i++) if (column[i] >= 0) found[column[i]] += weights[i];
  return found;
}

/** The index of the first of the greatest. */
const heaviest = (amounts: Float64Array) =>
  amounts.reduce((best, each, index) => (each > amounts[best] ? index : best), 0);

function apply(rule: Rule, weights: Float64Array, slice: Slice): Finding | null {
  if (rule.leastNs && !slice.series.isCpuTime) return null;
  const bySubject = sums(rule.ofStack, weights, rule.subjects.length);
  const subject = heaviest(bySubject.map((each, index) => each / rule.handicaps[index]));
  const weight = bySubject[subject];
  if (!weight || weight < Math.max(rule.leastShare * slice.busy, rule.leastNs)) return null;

  const found: Record<string, Value> = {};
  const itsOwn = weights.map((each, stack) => (rule.ofStack[stack] === subject ? each : 0));
  for (const [name, { ofStack, values, leastShare }] of Object.entries(rule.details)) {
    const parts = sums(ofStack, itsOwn, values.length);
    const index = heaviest(parts);
    const value = values[index];
    if (!parts[index] || value === null || parts[index] < leastShare * weight) continue;
    [found[name], found[`${name}_weight`]] = [value, parts[index]];
  }
  const inAll = sums(countingFor(rule, subject), weights, rule.subjects.length)[subject];
  const rank = rule.leads ? Number.MAX_VALUE : inAll;
  const fn = rule.subjects[subject];
  return { code: rule.code, fn, subject, weight: inAll, rank, arguments: found };
}

/** The column in which a subject has the stacks that its finding counts. */
export const countingFor = (rule: Rule, subject: number) =>
  rule.inAll.includes(subject) ? rule.inAll : rule.ofStack;

function worstDeopt(slice: Slice): Finding | null {
  const notable = slice.sites.filter(({ site }) => site.notable);
  if (!notable.length) return null;
  const [{ id, site, count, cost }] = notable;
  const all = sum(notable.map((each) => each.cost ?? 0));
  if (all < Math.max(site.finding.leastShare * slice.busy, site.finding.leastNs)) return null;
  const weight = cost ?? 0;
  const found: Record<string, Value> = { ...site.finding.arguments, count };
  if (all > weight) Object.assign(found, { sites: notable.length, sites_weight: all });
  return { code: site.finding.code, fn: site.fn, weight, rank: weight, arguments: found, site: id };
}
