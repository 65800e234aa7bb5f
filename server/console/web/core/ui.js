// The one place that names the view library.
import { h } from '../lib/preact.js';
import htm from '../lib/htm.js';

export { Component, createContext, render } from '../lib/preact.js';
export { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from '../lib/hooks.js';
export const html = htm.bind(h);
