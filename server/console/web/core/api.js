// Calls the HTTP API. The token goes in a header and never in a cookie, so no
// other site's request can carry it. Paths are relative, for any mount point.

const storageKey = `drover ${location.pathname}`;
const credential = () => JSON.parse(localStorage.getItem(storageKey) ?? '{}');

let signedOut = () => {};

/** Calls back, with the reason, when the credential has gone. */
export function whenSignedOut(callback) {
  signedOut = callback;
  addEventListener('storage', (event) => event.key === storageKey && callback());
}

/** An error of the API. Its status is 0 if there was no answer. */
export class Problem extends Error {
  constructor({ status = 0, code = '', detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }

  get passing() { return this.status === 0 || this.status === 429 || this.status >= 500; }
}

export async function request(method, path, { query = {}, body, signal, token } = {}) {
  const secret = token ?? credential().token;
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined && value !== ''));
  const response = await fetch(`${path}?${search}`, {
    method, signal, body: body && JSON.stringify(body), headers: secret ? { Authorization: `Bearer ${secret}` } : {},
  }).catch(() => { throw new Problem({ detail: 'the server cannot be reached' }); });
  if (response.ok) return response;
  const said = await response.json().catch(() => ({}));
  const problem = new Problem({ detail: `the server answered ${response.status}`, ...said, status: response.status });
  if (problem.status === 401 && secret && secret === credential().token) forget(problem.message);
  throw problem;
}

const json = (response) => (response.status === 204 ? null : response.json());
export const get = (path, query) => request('GET', path, { query }).then(json);
export const post = (path, body) => request('POST', path, { body }).then(json);
export const sessionPath = (id) => `v1/sessions/${encodeURIComponent(id)}`;

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Problem({ status: 401, detail: 'that is not a token' });
  await request('GET', 'v1/me', { token });
  localStorage.setItem(storageKey, JSON.stringify({ token }));
}

export async function redeem(code) {
  const { id, token } = await request('POST', 'console/sign-in', { token: code }).then(json);
  localStorage.setItem(storageKey, JSON.stringify({ token, id }));
}

/** Revokes a token that came from a link. One that was typed in may have other uses. */
export async function signOut() {
  const { id } = credential();
  if (id) await request('DELETE', `v1/tokens/${id}`).catch(() => {}); // it also expires by itself
  forget();
}

function forget(why) {
  localStorage.removeItem(storageKey);
  signedOut(why);
}

export function download(name, blob) {
  const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
