// What a tab remembers: its token, and the namespace that its lists show.

const TOKEN = "tentpeg.token";
const NAMESPACE = "tentpeg.namespace";

/** @returns {{ secret: string, name: string } | null} */
export function token() {
  return JSON.parse(sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN) ?? "null");
}

/** @param {string} secret @param {string} name @param {boolean} outlastsTab */
export function signIn(secret, name, outlastsTab) {
  signOut();
  (outlastsTab ? localStorage : sessionStorage).setItem(TOKEN, JSON.stringify({ secret, name }));
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  sessionStorage.removeItem(NAMESPACE);
}

/** `*` is all that the token may read. */
export function namespace() {
  return sessionStorage.getItem(NAMESPACE) ?? "*";
}

/** @param {string} name */
export function chooseNamespace(name) {
  sessionStorage.setItem(NAMESPACE, name);
}
