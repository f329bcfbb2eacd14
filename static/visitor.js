// All tabs share one session. A page that was made for another client than the session's is loaded again.

const client = document.body.dataset.client;
const tabs = new BroadcastChannel("fleetgate-visitor");

async function check() {
  if (client === undefined) return;
  const reply = await fetch("/visitor", { redirect: "manual" }).catch(() => undefined);
  if (reply?.type === "opaqueredirect" || (reply?.ok && (await reply.text()) !== client)) location.reload();
}

// Signing in or out ends on a page, which tells the others. They ask the gateway, since that page may be mistaken.
tabs.postMessage(client);
tabs.addEventListener("message", ({ data }) => data !== client && check());
document.addEventListener("visibilitychange", () => !document.hidden && check());
