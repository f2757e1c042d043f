// The page in a browser's tab: requests go over HTTP, and the state is kept in the URL.

import { mount } from "./app.js";

/** @import { Place, Transport } from "./types.js" */

const tokenInUrl = () => new URLSearchParams(location.hash.slice(1)).get("token") ?? "";

/** @type {Transport} */
async function post(name, body) {
  const headers = { authorization: `Bearer ${tokenInUrl()}`, "content-type": "application/json" };
  try {
    return await fetch(`api/${name}`, { method: "POST", headers, body });
  } catch {
    throw new Error(
      `The viewer has stopped. Run arrowseg view again with --port ${location.port}, and open the address that it prints. That page offers what is unsaved here.`,
    );
  }
}

/** @type {Place} */
const url = {
  read: () => location.hash.slice(1),
  write(text, isStep) {
    const hash = `#token=${encodeURIComponent(tokenInUrl())}${text && `&${text}`}`;
    if (hash === location.hash) return;
    if (isStep) history.pushState(null, "", hash);
    else history.replaceState(null, "", hash);
  },
  watch: (listener) => addEventListener("popstate", listener),
};

// A viewer that was started again on the same port has a new token, and pasting its address loads nothing.
const firstToken = tokenInUrl();
addEventListener("hashchange", () => tokenInUrl() !== firstToken && location.reload());

mount(document.body, post, url, { takesKeyboard: true });
