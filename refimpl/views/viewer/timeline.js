// The signal and the errors over time, on one axis, with a cursor at the current frame.

const MARGIN = { left: 44, right: 24, top: 8, bottom: 20 };
const SHADES = [[10, 8, 35], [95, 25, 120], [205, 65, 90], [250, 160, 70], [252, 250, 190]];

/** The smallest of 1, 2 and 5 times a power of ten that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

/** A pixel for each frame and band, with the lowest band at the bottom. */
function signalImage() {
  const bands = scene.signal.length / scene.frames;
  const image = new ImageData(scene.frames, bands);
  const palette = new Uint32Array(Uint8Array.from(sequence(0, 256).flatMap((level) => {
    const place = (level / 256) * (SHADES.length - 1);
    const [below, above] = SHADES.slice(Math.floor(place));
    return [...below.map((value, i) => value + (above[i] - value) * (place % 1)), 255];
  })).buffer);
  const pixels = new Uint32Array(image.data.buffer);
  scene.signal.forEach((level, i) => {
    pixels[(bands - 1 - (i % bands)) * scene.frames + Math.floor(i / bands)] = palette[level];
  });
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [scene.frames, bands];
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

class Timeline {
  image = signalImage();
  first = 0;
  count = scene.frames;

  constructor(signalCanvas, errorCanvas) {
    [this.signalCanvas, this.errorCanvas] = [signalCanvas, errorCanvas];
    const known = scene.errors.filter(Number.isFinite).sort();
    const nearlyAll = known.length ? known[Math.floor(0.995 * (known.length - 1))] : 0;
    this.errorStep = roundStep(Math.max(nearlyAll, 1) / 5);
    this.errorSteps = Math.floor(nearlyAll / this.errorStep) + 1;
  }

  frameAt(canvas, x) {
    const share = (x - MARGIN.left) / (canvas.clientWidth - MARGIN.left - MARGIN.right);
    return this.first + clamp(Math.floor(share * this.count), 0, this.count - 1);
  }

  /** Show `seconds` at a time, turning the page when `frame` leaves it. */
  draw(frame, seconds) {
    this.count = Math.min(Math.round(seconds * scene.fps), scene.frames);
    this.first = frame - (frame % this.count);
    const { image } = this;
    this.plot(this.signalCanvas, frame, "white", (pen, width, height) => {
      pen.imageSmoothingEnabled = this.count > width;
      pen.imageSmoothingQuality = "high";
      pen.drawImage(image, this.first, 0, this.count, image.height, 0, 0, width, height);
      pen.fillText("high", -6, 10);
      pen.fillText("low", -6, height);
    });
    if (scene.truthSource === null) return;
    this.plot(this.errorCanvas, frame, "#1f2530", (...area) => this.drawErrors(...area));
  }

  plot(canvas, frame, cursorColour, drawContent) {
    const [pen, outerWidth, outerHeight] = surface(canvas);
    const width = outerWidth - MARGIN.left - MARGIN.right;
    const height = outerHeight - MARGIN.top - MARGIN.bottom;
    if (width < 1 || height < 1) return;
    pen.translate(MARGIN.left, MARGIN.top);
    pen.fillStyle = "#596273";
    pen.textAlign = "right";
    drawContent(pen, width, height);

    pen.textAlign = "center";
    const [start, length] = [scene.first + this.first, this.count].map((n) => n / scene.fps);
    const step = roundStep((length * 70) / width);
    for (let tick = Math.ceil(start / step); tick * step <= start + length; tick++) {
      const x = ((tick * step - start) / length) * width;
      pen.fillText(`${Number((tick * step).toFixed(3))} s`, x, height + 15);
    }
    const cursor = ((frame - this.first + 0.5) / this.count) * width;
    strokeLines(pen, [[[cursor, 0], [cursor, height]]], cursorColour, 1.5);
  }

  drawErrors(pen, width, height) {
    const y = (error) => height * Math.max(1 - error / (this.errorStep * this.errorSteps), 0);
    for (const line of sequence(0, this.errorSteps + 1)) {
      const level = y(line * this.errorStep);
      strokeLines(pen, [[[0, level], [width, level]]], "#e6e9ed", 1);
      pen.fillText(Number((line * this.errorStep).toFixed(1)), -6, level + 4);
    }
    const group = Math.ceil(this.count / width); // frames that are averaged into one point
    ["--absolute", "--relative"].forEach((colour, kind) => {
      const lines = [];
      let before = null;
      for (let offset = 0; offset < this.count; offset += group) {
        const known = sequence(this.first + offset, this.first + offset + group)
          .map((frame) => scene.errors[2 * frame + kind])
          .filter(Number.isFinite);
        const mean = known.reduce((sum, error) => sum + error, 0) / known.length;
        const point = known.length ? [((offset + group / 2) / this.count) * width, y(mean)] : null;
        if (point) lines.push([before ?? point, point]);
        before = point;
      }
      strokeLines(pen, lines, getComputedStyle(document.body).getPropertyValue(colour), 1.5);
    });
  }
}
