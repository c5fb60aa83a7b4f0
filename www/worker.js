// Runs the module that this worker is named after. Requests that arrive while it loads wait for it.
let loaded;

async function load(compiled) {
  const module = await import(`./wasm/${self.name}.js`);
  await module.default({ module_or_path: compiled });
  return module;
}

onmessage = async ({ data }) => {
  // The first message is the compiled module, where the page has it already.
  if (!loaded) return void (loaded = load(data ?? undefined));
  const [id, request, blobs, paths] = data;
  try {
    (await loaded).answer(id, request, blobs, paths);
  } catch (error) {
    const cure = error instanceof WebAssembly.RuntimeError
      ? "the input may be too large for a browser, so try the `zarrplan` command"
      : "check the connection and reload the page";
    postMessage([id, "failed", `the page's worker stopped (${error.message}); ${cure}`]);
  }
};
