// The scene that page.py packed. Frames here count from the first one shown.

const element = (id) => document.getElementById(id);
const scene = JSON.parse(element("data").textContent);
const LOST = -32768;

function unpack(text, Type) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Type(bytes.buffer);
}

const types = {
  truth: Int16Array, poses: Int16Array, firstRows: Uint32Array, tracks: Uint32Array,
  confidences: Float32Array, errors: Float32Array, signal: Uint8Array,
};
for (const [name, Type] of Object.entries(types)) scene[name] = unpack(scene[name], Type);

const sequence = (first, end) => Array.from({ length: end - first }, (_, i) => first + i);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** One person's joints in metres from the scene's centre; null where lost. */
function joints(values, row) {
  return scene.joints.map((_, joint) => {
    const at = 3 * (row * scene.joints.length + joint);
    return values[at] === LOST ? null : [0, 1, 2].map((axis) => values[at + axis] / 1000);
  });
}

function truePeople(frame) {
  return sequence(frame * scene.people, (frame + 1) * scene.people)
    .map((row) => ({ joints: joints(scene.truth, row) }))
    .filter((person) => person.joints.some(Boolean));
}

function predictedPeople(frame) {
  return sequence(scene.firstRows[frame], scene.firstRows[frame + 1]).map((row) => ({
    joints: joints(scene.poses, row), track: scene.tracks[row], confidence: scene.confidences[row],
  }));
}

/** A cleared context that draws in CSS pixels, sharp on any screen, with its width and height. */
function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [wide, high] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== high) [canvas.width, canvas.height] = [wide, high];
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = "12px system-ui, sans-serif";
  pen.lineCap = pen.lineJoin = "round";
  return [pen, width, height];
}

function strokeLines(pen, lines, colour, thickness) {
  pen.beginPath();
  for (const [from, to] of lines) {
    pen.moveTo(from[0], from[1]);
    pen.lineTo(to[0], to[1]);
  }
  pen.strokeStyle = colour;
  pen.lineWidth = thickness;
  pen.stroke();
}
