"use strict";

const KEY = "fitline-token"; // Shared with the console.
const form = document.getElementById("sign-in");

async function open() {
  const token = sessionStorage.getItem(KEY);
  const response = await fetch("openapi.json", { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  form.hidden = response.ok;
  form.querySelector("[role=alert]").textContent = token && !response.ok ? "That is not this server's token." : "";
  if (!response.ok) return;
  const explorer = SwaggerUIBundle({
    spec: await response.json(),
    dom_id: "#explorer",
    validatorUrl: null,
    tryItOutEnabled: true,
    onComplete: () => token && explorer.preauthorizeApiKey("token", token),
  });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(KEY, form.elements.token.value.trim());
  open();
});
open();
