// The controls. The scrubber holds the current frame.

const stage = new Stage(element("stage"));
const timeline = new Timeline(element("signal"), element("errors"));
const scrubber = element("scrubber");
const say = (id, text) => (element(id).textContent = text);
const seconds = (frames) => `${(frames / scene.fps).toFixed(2)} s`;
let playing = null; // while playing: the frame reached, with its fraction, and when

function draw() {
  const frame = scrubber.valueAsNumber;
  const [truth, predicted] = [truePeople(frame), predictedPeople(frame)];
  const shown = (id, people) => (element(id).checked ? people : []);
  stage.draw(shown("show-truth", truth), shown("show-predicted", predicted));
  timeline.draw(frame, Number(element("span").value));

  const count = scene.first + frame < scene.context
    ? `No prediction in the first ${seconds(scene.context)}`
    : `${predicted.length} predicted`;
  say("status", scene.truthSource === null ? count : `${count}; ${truth.length} true`);
  say("time", `${((scene.first + frame + 0.5) / scene.fps).toFixed(3)} s, frame ${scene.first + frame}`);
  ["absolute", "relative"].forEach((id, kind) => {
    const error = scene.errors[2 * frame + kind];
    say(id, Number.isFinite(error) ? `${error.toFixed(0)} mm` : "–");
  });
}

function seek(frame) {
  scrubber.value = frame;
  if (playing) playing.frame = frame;
  draw();
}

function togglePlaying() {
  const run = (playing = playing ? null : { frame: scrubber.valueAsNumber });
  say("play", run ? "Pause" : "Play");
  requestAnimationFrame(function advance(now) {
    if (!run || playing !== run) return;
    const elapsed = (now - (run.at ?? now)) / 1000;
    run.frame = (run.frame + elapsed * scene.fps * element("speed").value) % scene.frames;
    run.at = now;
    if (Math.floor(run.frame) !== scrubber.valueAsNumber) {
      scrubber.value = Math.floor(run.frame);
      draw();
    }
    requestAnimationFrame(advance);
  });
}

/** Call `action(event, dx, dy)` when the pointer goes down on `canvas`, and as it is dragged. */
function onDrag(canvas, action) {
  let before;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    action((before = event), 0, 0);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    action(event, event.clientX - before.clientX, event.clientY - before.clientY);
    before = event;
  });
}

onDrag(stage.canvas, (_, dx, dy) => {
  stage.turn(dx / 150, dy / 150);
  draw();
});
for (const canvas of [timeline.signalCanvas, timeline.errorCanvas]) {
  onDrag(canvas, (event) => seek(timeline.frameAt(canvas, event.offsetX)));
}
stage.canvas.addEventListener("pointermove", (event) => {
  say("joint", stage.jointAt(event.offsetX, event.offsetY));
});
stage.canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  stage.zoom(Math.exp(-event.deltaY / 600));
  draw();
}, { passive: false });
stage.canvas.addEventListener("keydown", (event) => {
  const turn = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!turn) return;
  event.preventDefault();
  stage.turn(turn[0] / 10, turn[1] / 10);
  draw();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== " " || event.target.matches("button, select, [type=checkbox]")) return;
  event.preventDefault();
  togglePlaying();
});
element("reset").addEventListener("click", () => {
  stage.camera = { ...HOME };
  draw();
});
element("play").addEventListener("click", togglePlaying);
scrubber.addEventListener("input", () => seek(scrubber.valueAsNumber));
for (const id of ["show-truth", "show-predicted", "span"]) element(id).addEventListener("change", draw);

document.title = `${scene.title} – SoundMHPE`;
say("title", scene.title);
say("signal-name", scene.signalName);
const stretch = `${seconds(scene.first)} to ${seconds(scene.first + scene.frames)} of ${seconds(scene.total)}`;
say("about", `${stretch}. ${scene.truthSource === null ? "No true poses" : `Truth: ${scene.truthSource}`}.`);
element("simulated").hidden = !scene.simulated;
for (const part of document.querySelectorAll(".needs-truth")) part.hidden = scene.truthSource === null;
scrubber.max = scene.frames - 1;
seek(clamp(scene.context - scene.first, 0, scene.frames - 1));
new ResizeObserver(draw).observe(document.querySelector("main"));
