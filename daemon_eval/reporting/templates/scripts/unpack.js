// The texts are stored as JSON, compressed by zlib and written in base64.

async function unpacked(packed) {
  // A large report's texts take a moment, so the first screen is drawn before them.
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(
    new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")),
  ).json();
}
