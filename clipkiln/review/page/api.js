// Requests to the server. Each carries the token from the address that `clipkiln review` printed.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** Throws an Error, which has a `status` if the server answered. */
export async function request(path, body, { signal, method = body ? "POST" : "GET" } = {}) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Run clipkiln review again.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

export const ask = async (...given) => (await request(...given)).json();
