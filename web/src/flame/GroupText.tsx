/** The tooltip of a box that stands for several frames. */

import { counted, label } from "../ui/format";
import type { Look } from "./draw";
import type { Box } from "./layout";
import { mainPath, rowsOf } from "./runs";

const LISTED = 8;

interface Props {
  box: Box;
  look: Look;
  /** What a run leads to. */
  goal: string;
}

export function GroupText({ box: { kind, branches }, look, goal }: Props) {
  const isRun = kind === "run";
  const listed = isRun ? mainPath(branches) : branches;
  return (
    <>
      <b>
        {isRun
          ? `${counted(rowsOf(branches), "row")} of frames that lead to ${goal}`
          : `${counted(branches.length, "frame")} too narrow to draw`}
      </b>
      {listed.slice(0, LISTED).map((branch, index) => (
        <p key={index} class="function">
          <span class="muted">{look.figure(branch)}</span>{" "}
          <bdi>{label(look.functions[branch.fn])}</bdi>
        </p>
      ))}
      {listed.length > LISTED && <p>…</p>}
      {branches.some(({ facts }) => facts.unsure) && <p class="caution">Some are unsure.</p>}
      <p class="muted">Click to open them.</p>
    </>
  );
}
