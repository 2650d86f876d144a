// Calling the server. The token lives in this tab's sessionStorage and travels as a header. With no
// cookie to borrow, another site cannot make a request in the user's name.

const KEY = "fitline-token";

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => (value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY)),
};

/** An RFC 9457 problem document. Status 0 is a server that did not answer. */
export class Problem extends Error {
  constructor({ status = 0, detail, errors = [], remedies = [] }) {
    super(detail);
    Object.assign(this, { status, errors, remedies });
  }
}

const uploads = new Set();
addEventListener("beforeunload", (event) => uploads.size && event.preventDefault()); // Leaving would lose the file.

let renewToken = async () => false;

/** `renew` is called when the server no longer knows the stored token, and resolves to whether there is a new one. */
export const onStaleToken = (renew) => (renewToken = renew);

/**
 * Resolves to the finished XMLHttpRequest, whose response is a Blob. Unlike fetch, it reports an upload's progress.
 * `body` is FormData, or else a value to send as JSON.
 */
export async function call(method, url, how = {}) {
  const bearer = token.get();
  try {
    return await attempt(method, url, { bearer, ...how });
  } catch (error) {
    if (error.status !== 401 || !bearer || !(await renewToken())) throw error;
    return attempt(method, url, { ...how, bearer: token.get() });
  }
}

function attempt(method, url, { body, accept, onUpload, signal, bearer }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "blob";
    if (bearer) request.setRequestHeader("Authorization", `Bearer ${bearer}`);
    if (accept) request.setRequestHeader("Accept", accept);
    if (body && !(body instanceof FormData)) {
      request.setRequestHeader("Content-Type", "application/json");
      body = JSON.stringify(body);
    }
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    const abort = () => request.abort();
    signal?.addEventListener("abort", abort);
    if (body instanceof FormData) uploads.add(request);
    request.onloadend = () => {
      uploads.delete(request);
      signal?.removeEventListener("abort", abort);
    };
    request.onabort = () => reject(new DOMException("Stopped.", "AbortError"));
    request.onerror = () => reject(new Problem({ detail: "The server did not answer. Check that it is running." }));
    request.onload = async () => (request.status < 400 ? resolve(request) : reject(await problemOf(request)));
    request.send(body);
  });
}

export const callText = async (...how) => (await call(...how)).response.text();
export const callJson = async (...how) => JSON.parse(await callText(...how));

async function problemOf({ status, statusText, response }) {
  if (response.type === "application/problem+json") return new Problem(JSON.parse(await response.text()));
  return new Problem({ status, detail: `The server answered ${status} ${statusText}.` }); // From a proxy.
}
