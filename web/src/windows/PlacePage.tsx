/** The report of a place, or of the one window that the address names. */

import { useEffect, useState } from "preact/hooks";
import type { RecordingData } from "../data/document";
import { readPayload } from "../data/payload";
import { Recording } from "../data/recording";
import { useRouter } from "../state/route";
import { RecordingPage } from "../views/RecordingPage";

export function PlacePage({ recording }: { recording: Recording }) {
  const { open } = useRouter().route;
  const payload = recording.data.windows?.listed.find(({ id }) => id === open)?.payload;
  const [opened, setOpened] = useState<{ id: string; recording: Recording } | null>(null);
  useEffect(() => {
    if (!payload) return;
    readPayload(payload).then((data) =>
      setOpened({ id: open, recording: new Recording(data as RecordingData) }),
    );
  }, [payload]);
  if (!payload) return <RecordingPage key="all" recording={recording} />;
  if (opened?.id !== open) return <p class="empty">Opening the window…</p>;
  return <RecordingPage key={open} recording={opened.recording} />;
}
