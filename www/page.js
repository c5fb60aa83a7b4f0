// Starts the page, and says so if it cannot start or has stopped.
import start from "./wasm/page.js";

function stopped(cause) {
  const notice = document.getElementById("stopped");
  notice.textContent = `The page stopped (${cause}). Reload it: your settings are in the address.`;
  notice.hidden = false;
}

addEventListener("error", ({ error }) => error instanceof WebAssembly.RuntimeError && stopped(error.message));
start().catch((error) => stopped(error.message));
