// Runs the module that this worker is named after. Requests that arrive while it loads wait for it.
const loaded = import(`./wasm/${self.name}.js`).then(async (module) => (await module.default(), module));

onmessage = async ({ data: [id, request, blobs, paths] }) => {
  try {
    (await loaded).answer(id, request, blobs, paths);
  } catch (error) {
    const cure = error instanceof WebAssembly.RuntimeError
      ? "the input may be too large for a browser, so try the `zarrplan` command"
      : "check the connection and reload the page";
    postMessage([id, "failed", `the ${self.name} stopped (${error.message}); ${cure}`]);
  }
};
