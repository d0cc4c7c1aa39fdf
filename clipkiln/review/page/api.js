// Requests to the server. Each carries the token from the address that `clipkiln review` printed.

const token = new URLSearchParams(location.search).get("token") ?? "";

export async function request(path, { body, signal } = {}) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const method = body ? "POST" : "GET";
  const response = await fetch(`api/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Run clipkiln review again.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}
