// Hooks that keep what a page shows up to date.
import { createContext, useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from './ui.js';
import { get } from './api.js';
import { follow } from './stream.js';

/** Holds the caller, the tenant, and what useChanges returns. */
export const Live = createContext({});
export const useLive = () => useContext(Live);

const roles = ['viewer', 'operator', 'admin'];
export const useMay = (role) => roles.indexOf(useLive().me.role) >= roles.indexOf(role);

const retryDelay = 2000;
const refreshGap = 400; // a busy fleet changes faster than anyone reads

/**
 * Loads afresh when the keys change. When `stale` changes, it loads again and
 * keeps the old data meanwhile. One request at most is under way.
 */
export function useResource(load, keys, stale) {
  const [, redraw] = useState();
  const own = useMemo(() => ({}), keys);
  own.load = load;

  async function refresh() {
    own.wanted = true;
    if (own.busy) return;
    own.busy = true;
    while (own.wanted && !own.over) {
      own.wanted = false;
      try {
        Object.assign(own, { data: await own.load(), error: undefined });
      } catch (error) {
        Object.assign(own, { error, wanted: error.passing });
      }
      redraw({});
      await new Promise((resolve) => setTimeout(resolve, own.error ? retryDelay : refreshGap));
    }
    own.busy = false;
  }

  useLayoutEffect(() => () => { own.over = true; }, [own]);
  useLayoutEffect(() => { refresh(); }, [own, stale]);
  return { data: own.data, error: own.error, refresh };
}

/** A list of the API, a page at a time. */
export function usePages(path, query, stale) {
  const key = JSON.stringify([path, query]);
  const [place, setPlace] = useState({});
  const trail = place.key === key ? place.trail : [];
  const page = useResource(() => get(path, { ...query, after: trail.at(-1) }), [key, trail.at(-1)], stale);
  return {
    ...page,
    number: trail.length + 1,
    back: trail.length > 0 && (() => setPlace({ key, trail: trail.slice(0, -1) })),
    on: page.data?.next && (() => setPlace({ key, trail: [...trail, page.data.next] })),
  };
}

/** Runs what a person asked for, and keeps its failure to show. */
export function useAction() {
  const [state, setState] = useState({});
  async function run(action) {
    setState({ busy: true });
    try {
      await action();
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return { ...state, run };
}

/**
 * Returns a function that gives the same idempotency key until its input changes,
 * so that sending again after a lost answer does nothing twice.
 */
export function useRequestKey() {
  const last = useRef({});
  return (input) => {
    const text = JSON.stringify(input);
    // crypto.randomUUID is missing from pages without TLS.
    if (last.current.text !== text) last.current = { text, key: crypto.getRandomValues(new Uint32Array(4)).join('-') };
    return last.current.key;
  };
}

/** The value, once typing has paused. */
export function useSettled(value) {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => settle(value), 150);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

const remembered = 500;
const idleRefresh = 10_000; // for clocks, and for deletions, which have no event

/**
 * Follows the tenant. `tick` changes when anything may have, `asked` when the
 * inbox may have, and `resolved` has the latest approvals that left it.
 */
export function useChanges() {
  const [state, setState] = useState({ tick: 0, asked: 0, status: 'connecting', resolved: new Map() });
  useEffect(() => {
    const change = (inbox, more) => setState((old) => ({ ...old, tick: old.tick + 1, asked: old.asked + inbox, ...more }));
    const { resolved } = state;
    const timer = setInterval(() => document.hidden || change(1), idleRefresh);
    const stop = follow('v1/events', {
      after: 'latest',
      kinds: 'session.state,approval,turn.queued,turn.finished,process.exited,automode',
      // Everything is loaded again once the stream is open, so nothing falls between the two.
      onStatus: (status) => change(1, { status }),
      onEvents(events) {
        for (const { kind, data } of events) {
          if (kind === 'approval.resolved') resolved.set(data.id, data);
          if (resolved.size > remembered) resolved.delete(resolved.keys().next().value);
        }
        change(Number(events.some(({ kind }) => kind.startsWith('approval.'))));
      },
    });
    return () => { stop(); clearInterval(timer); };
  }, []);
  return state;
}
