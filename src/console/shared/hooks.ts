import { useEffect, useState } from 'preact/hooks';
import { type Problem, toProblem } from '../model/gateway.js';

/** The time on the page's own clock, renewed every `ms`. */
export function useClock(ms: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((tick) => tick + 1), ms);
    return () => clearInterval(timer);
  }, [ms]);
  return performance.now();
}

/** Runs what a button does, and keeps whether that is under way and how it last failed. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; problem?: Problem }>({ busy: false });
  async function perform(work: () => Promise<unknown>): Promise<void> {
    if (state.busy) return;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, problem: toProblem(error) });
    }
  }
  return { ...state, perform };
}

/** True for a moment after each call of the function, to confirm that a button did its work. */
export function useConfirmation(): [boolean, () => void] {
  const [shown, setShown] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setShown(false), 2000);
    return () => clearTimeout(timer);
  }, [shown]);
  return [shown, () => setShown(true)];
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · mcp-rest`;
  }, [title]);
}
