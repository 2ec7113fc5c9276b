/*! Includes preact: Copyright (c) 2015-present Jason Miller, under the MIT License. */

import { type ComponentChildren, render } from "preact";
import { readPayload } from "./data/payload";
import { Recording } from "./data/recording";
import { ComparisonPage } from "./diff/ComparisonPage";
import { Comparison } from "./diff/comparison";
import { RouterContext, useLocation } from "./state/route";
import { RecordingPage } from "./views/RecordingPage";
import { PlacePage } from "./windows/PlacePage";

function Routed({ children }: { children: ComponentChildren }) {
  return <RouterContext.Provider value={useLocation()}>{children}</RouterContext.Provider>;
}

async function page() {
  const data = await readPayload(document.getElementById("payload")?.textContent ?? "");
  if (data.kind === "comparison") return <ComparisonPage comparison={new Comparison(data)} />;
  if (data.windows) return <PlacePage recording={new Recording(data)} />;
  return <RecordingPage recording={new Recording(data)} />;
}

const app = document.getElementById("app") as HTMLElement;
app.replaceChildren();
page().then(
  (content) => render(<Routed>{content}</Routed>, app),
  () => render(<p class="empty">The data in this report is damaged. Write it again.</p>, app),
);
