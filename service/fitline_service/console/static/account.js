// Who is signed in, and asking for a token when one is needed.

import { callJson, onStaleToken, token } from "./api.js";
import { tell } from "./elements.js";

const dialog = document.querySelector("#sign-in");
const ROLES = { admin: "Admin", reader: "Read only" };
const CHANGED = "The server's token has changed. Sign in with the new one.";

/** `role` is "admin", "reader" or null. `refusal` says why this tab may not even look. */
export let access = { role: null, refusal: null };

async function accessWith(bearer) {
  // No token has other characters, and a header could not carry them.
  return /^[ -~]*$/.test(bearer ?? "") ? callJson("GET", "console/access", { bearer }) : { role: null };
}

/** Asks what the stored token allows, and forgets it if the server does not know it. */
export async function checkAccess() {
  access = await accessWith(token.get());
  if (token.get() && !access.role) {
    token.set(null);
    access = await accessWith(null);
  }
  document.querySelector("#role").textContent = ROLES[access.role] ?? "";
  Object.assign(document.querySelector("#account"), { hidden: false, textContent: access.role ? "Sign out" : "Sign in" });
}

/** Resolves to whether the user gave a good token. */
export function signIn(reason, needsAdmin = false) {
  const form = dialog.querySelector("form");
  const error = form.querySelector(".error");
  form.reset();
  error.replaceChildren();
  form.querySelector("[data-reason]").textContent = reason;
  form.querySelector("[data-close]").onclick = () => dialog.close("");
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = form.elements.token.value.trim();
    try {
      const { role } = await accessWith(given);
      if (!role) throw new Error("That is not this server's token.");
      if (needsAdmin && role !== "admin") throw new Error("That is the read token. This needs the admin token.");
      token.set(given);
      await checkAccess();
      dialog.close("yes");
    } catch (problem) {
      tell(error, problem);
    }
  };
  return answerOf(dialog).finally(() => form.reset());
}

/** Asks the server each time, since its token may have changed. If it does not answer, the request itself will say so. */
export async function beAdmin(reason) {
  const wasAdmin = access.role === "admin";
  await checkAccess().catch(() => {});
  return access.role === "admin" || signIn(wasAdmin ? CHANGED : reason, true);
}

let renewing = null; // Several requests may be refused at once, and one dialog serves them all.
onStaleToken(() => (renewing ??= checkAccess().then(() => access.role || signIn(CHANGED)).finally(() => (renewing = null))));

/** Opens a dialog, and resolves to whether it closed with a yes. */
export function answerOf(asking) {
  asking.returnValue = "";
  asking.showModal();
  return new Promise((resolve) => (asking.onclose = () => resolve(asking.returnValue === "yes")));
}
