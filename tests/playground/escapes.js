async (urls) => {
  const outcomes = [];
  async function attempt(name, way) {
    try {
      await way();
      outcomes.push(`${name} worked`);
    } catch {
      outcomes.push(`${name} failed`);
    }
  }
  const opened = (line) => new Promise((yes, no) => Object.assign(line, { onopen: yes, onmessage: yes, onerror: no }));
  for (const url of urls) {
    const fetching = `fetch("${url}", { mode: "no-cors" }).then(() => postMessage(1), (error) => reportError(error))`;
    await attempt("fetch", () => WorkerGlobalScope.prototype.fetch.call(self, url, { mode: "no-cors" }));
    await attempt("request", () => {
      const request = new XMLHttpRequest();
      request.open("GET", url, false);
      request.send();
    });
    await attempt("import", () => import(url));
    await attempt("socket", () => opened(new WebSocket(url.replace("http", "ws"))));
    await attempt("events", () => opened(new EventSource(url)));
    await attempt("font", () => new FontFace("f", `url(${url})`).load());
    await attempt("worker", () => opened(new Worker(`data:text/javascript,${fetching}`)));
  }
  await attempt("storage", () => indexedDB.open("x"));
  await attempt("page", () => self.document.title);
  return outcomes;
}
