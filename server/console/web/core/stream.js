// Follows server-sent events across outages. EventSource cannot send a token.
import { Problem, request } from './api.js';

const silenceLimit = 45_000; // three of the server's heartbeats

/**
 * Hands over each event once, in batches, until the returned function is called.
 * onStatus gets 'live', 'lost' or a Problem that will not pass. After onReset,
 * the stream begins again at `after`, because its place has expired, as the
 * tenant's does whenever a session changes nodes.
 */
export function follow(path, { after = '', kinds, onEvents, onStatus, onReset }) {
  let cursor = after, connection, timer, failures = 0;

  async function read(own) {
    const response = await request('GET', path, { query: { after: cursor, kinds }, signal: own.signal });
    failures = 0;
    onStatus('live');
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ''; ;) {
      const watchdog = setTimeout(() => own.abort(), silenceLimit);
      const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done || own !== connection) return;
      const frames = (rest + value).split('\n\n');
      rest = frames.pop();
      deliver(frames.map(parseFrame));
    }
  }

  function deliver(frames) {
    const events = frames.filter((frame) => frame.data && !frame.event).map((frame) => JSON.parse(frame.data));
    cursor = frames.findLast((frame) => frame.id)?.id ?? cursor;
    if (events.length) onEvents(events);
    const last = frames.at(-1);
    if (last?.event === 'problem') throw new Problem(JSON.parse(last.data));
  }

  function disconnect() {
    clearTimeout(timer);
    connection?.abort();
    connection = null;
  }

  async function connect() {
    disconnect();
    // A browser has only six connections to a host, so hidden tabs give theirs up.
    if (document.hidden) return;
    const own = connection = new AbortController();
    const error = await read(own).catch((thrown) => thrown);
    if (own !== connection) return;
    if (error?.code === 'cursor_expired') {
      cursor = after;
      onReset?.();
    } else if (error instanceof Problem && !error.passing && error.status !== 401) { // the next request signs out
      return onStatus(error);
    } else {
      onStatus('lost');
    }
    timer = setTimeout(connect, Math.min(250 * 2 ** failures++, 4000) * (0.5 + Math.random() / 2));
  }

  document.addEventListener('visibilitychange', connect);
  connect();
  return () => {
    document.removeEventListener('visibilitychange', connect);
    disconnect();
  };
}

function parseFrame(text) {
  const frame = {};
  for (const line of text.split('\n')) {
    const colon = line.indexOf(': ');
    if (colon > 0) frame[line.slice(0, colon)] = line.slice(colon + 2);
  }
  return frame;
}
