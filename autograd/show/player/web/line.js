// The line to Python, through the page that holds this one. One request is out at a time.

const KNOCK = 700, PATIENCE = 2500; // milliseconds

const wire = { channel: null, isOpen: false, queue: [], isBusy: false, timer: null, hooks: null };

export const tellHost = (message) => parent.postMessage({ gradwalk: wire.channel, ...message }, "*");

function sendNext() {
  clearTimeout(wire.timer);
  wire.isBusy = wire.queue.length > 0;
  if (!wire.isBusy) return;
  tellHost({ request: { ...wire.hooks.context(), ...wire.queue.shift() } });
  wire.timer = setTimeout(wire.hooks.onSlow, PATIENCE);
}

// While Python is busy, a later place in a drag replaces an earlier one.
export function ask(request) {
  if (!wire.isOpen) return;
  const last = wire.queue.at(-1);
  if (last?.quick && request.quick) Object.assign(last.set, request.set);
  else wire.queue.push(request);
  if (!wire.isBusy) sendNext();
}

export const isIdle = () => !wire.isBusy;

// Knocks until Python answers. If it never does, as in an exported notebook, the page stays plain.
export function connect(channel, hooks) {
  clearTimeout(wire.timer);
  Object.assign(wire, { channel, hooks, isOpen: false, isBusy: false, queue: [] });
  if (!channel || window === top) return;
  tellHost({ request: { knock: true } });
  wire.timer = setTimeout(() => connect(channel, hooks), KNOCK);
}

export async function receive({ gradwalk, reply, isGone }) {
  if (gradwalk !== wire.channel) return;
  if (isGone) return wire.hooks.onGone();
  if (!wire.isOpen) {
    wire.isOpen = true;
    ask({});
  } else if (reply.patch) {
    sendNext(); // so that Python works while the page draws
    wire.hooks.onReply(reply);
  } else if (reply.leaves) {
    await wire.hooks.onReply(reply);
    if (gradwalk === wire.channel) sendNext();
  }
}
