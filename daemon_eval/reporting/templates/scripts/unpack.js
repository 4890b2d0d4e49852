// The texts are stored as JSON, compressed by zlib and written in base64.

/** Return the listing of the part that has this id. */
async function unpacked(id) {
  if (document.readyState === "loading") {
    await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
  }
  // A large report's texts take a moment, so the first screen is drawn before them.
  for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
  const binary = atob(document.getElementById(`packed-${id}`).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(
    new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")),
  ).json();
}
