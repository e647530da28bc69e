// The part of axios that the snippets use, on Node's own fetch. HubSpot's runtime supplies the real one.
exports.post = async (url, body, { headers, timeout }) => {
  const answer = await fetch(url, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
    redirect: "manual",
    signal: AbortSignal.timeout(timeout),
  });
  const response = { status: answer.status, data: await answer.text() };
  try {
    response.data = JSON.parse(response.data);
  } catch {}
  if (!answer.ok) throw Object.assign(new Error(`Status ${answer.status}`), { response, config: { headers } });
  return response;
};
