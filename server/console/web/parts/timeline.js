// A session's history, live. Only the blocks near the view are in the page; each
// of the others is an empty box of the height that it had, or is likely to have.
import { Component, html, useEffect, useLayoutEffect, useMemo, useRef, useState } from '../core/ui.js';
import { sessionPath } from '../core/api.js';
import { History, kinds } from '../core/history.js';
import { follow } from '../core/stream.js';
import { Empty, Failure } from './basics.js';
import { Entry } from './entry.js';

const likelyHeight = 36;

class Block extends Component {
  componentDidMount() {
    // The height is zero while another view hides the timeline.
    this.unwatch = this.props.watch(this.base, (near, height) => this.setState({ near, height: (this.drawn && height) || this.state.height }));
  }

  componentWillUnmount() { this.unwatch(); }

  shouldComponentUpdate({ version, last }, { near }) {
    return version !== this.props.version || last !== this.props.last || near !== this.state.near;
  }

  render({ block, last }, { near, height }) {
    this.drawn = near || last;
    if (!this.drawn) return html`<div style=${{ height: `${height ?? block.entries.length * likelyHeight}px` }} />`;
    return html`<div>${block.entries.map((entry) => html`<${Entry} key=${entry.seq} entry=${entry} />`)}</div>`;
  }
}

/** Returns a function that tells a block when it comes near the view, or leaves. */
function useNearness(scroller) {
  const own = useMemo(() => ({ callbacks: new Map() }), []);
  useEffect(() => () => own.observer?.disconnect(), []);
  return (element, callback) => {
    own.observer ??= new IntersectionObserver((changes) => {
      for (const change of changes) own.callbacks.get(change.target)?.(change.isIntersecting, change.boundingClientRect.height);
    }, { root: scroller.current, rootMargin: '100% 0px' });
    own.callbacks.set(element, callback);
    own.observer.observe(element);
    return () => { own.callbacks.delete(element); own.observer.unobserve(element); };
  };
}

function useHistory(id) {
  const [state, setState] = useState(() => ({ history: new History(), resets: 0 }));
  useEffect(() => {
    let { history, resets } = state, timer;
    const show = (more) => setState((old) => ({ ...old, history, resets, ...more }));
    const stop = follow(`${sessionPath(id)}/events`, {
      kinds,
      onStatus: (status) => show({ status }),
      onReset() { history = new History(); resets++; },
      onEvents(events) {
        for (const event of events) history.add(event);
        timer ??= setTimeout(() => { timer = undefined; show(); }, events.length > 100 ? 200 : 30); // seldom while catching up
      },
    });
    return () => { stop(); clearTimeout(timer); };
  }, [id]);
  return state;
}

export function Timeline({ id }) {
  const { history: { blocks }, resets, status } = useHistory(id);
  const scroller = useRef(), content = useRef(), pinned = useRef(true), lastTop = useRef(0);
  const [away, setAway] = useState(false);
  const watch = useNearness(scroller);
  const toEnd = () => { scroller.current.scrollTop = scroller.current.scrollHeight; };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => pinned.current && toEnd());
    observer.observe(content.current);
    observer.observe(scroller.current);
    return () => observer.disconnect();
  }, []);

  // Growth alone leaves it pinned to the end; only scrolling up lets go.
  function scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    pinned.current = scrollHeight - scrollTop - clientHeight < 24 || (pinned.current && scrollTop >= lastTop.current);
    lastTop.current = scrollTop;
    setAway(!pinned.current);
  }

  const drawn = useMemo(() => blocks.map((block, i) => html`<${Block}
    key="${resets} ${i}" block=${block} version=${block.version} last=${i === blocks.length - 1} watch=${watch} />`),
  [blocks, blocks.reduce((sum, block) => sum + block.version, 0)]);

  return html`<div class="timeline card">
    <div class="scroller" ref=${scroller} onScroll=${scrolled} tabindex="0" role="region" aria-label="Timeline">
      <div ref=${content}>
        ${resets > 0 && html`<p class="loading">Some events were dropped, or lost with a node, so this is the history that is still kept.</p>`}
        ${drawn}
        ${!blocks.length && (status === 'live' ? html`<${Empty} title="Nothing yet">What the agent does will appear here.<//>` : html`<p class="loading" role="status">Loading…</p>`)}
        <${Failure} error=${status instanceof Error && status} />
      </div>
    </div>
    ${away && html`<button class="latest" onClick=${() => { pinned.current = true; toEnd(); }}>Jump to latest</button>`}
  </div>`;
}
