// Runs in the notebook's page, and carries messages between the player's sandbox and the kernel.

export default {
  initialize({ model }) {
    const [gradwalk, waiting, players] = [model.get("channel"), new Map(), new Set()];
    function forward({ data, source }) {
      if (data?.gradwalk !== gradwalk || !data.request) return;
      const ticket = Math.random();
      waiting.set(ticket, source);
      players.add(source);
      model.send({ ticket, request: data.request });
    }
    addEventListener("message", forward);
    model.on("msg:custom", ({ ticket, reply }) => {
      waiting.get(ticket)?.postMessage({ gradwalk, reply }, "*");
      waiting.delete(ticket);
    });
    return () => {
      removeEventListener("message", forward);
      for (const player of players) player.postMessage({ gradwalk, isGone: true }, "*");
    };
  },
};
