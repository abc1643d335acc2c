// The skeletons in perspective, seen by a camera that circles the scene's centre with z up.

const HOME = { azimuth: 1.2, elevation: 0.3, zoom: 1 };
const TRUE_COLOUR = "#b4bac2";
const TRACK_COLOURS = ["#d1440c", "#1769c4", "#0f8a4f", "#9b3bb8", "#a87b00", "#0b8f99"];
const SQUARE = 0.5; // metres

class Stage {
  camera = { ...HOME };
  radius = Math.max(Math.hypot(...scene.size) / 2, 1);
  drawn = []; // the joints on screen, for `jointAt`

  constructor(canvas) {
    this.canvas = canvas;
  }

  turn(sideways, upwards) {
    this.camera.azimuth -= sideways;
    this.camera.elevation = clamp(this.camera.elevation + upwards, -0.2, Math.PI / 2);
  }

  zoom(factor) {
    this.camera.zoom = clamp(this.camera.zoom * factor, 0.3, 6);
  }

  /** From metres to [x, y] on the canvas; null for what is lost or behind the camera. */
  projection(width, height) {
    const { azimuth, elevation, zoom } = this.camera;
    const distance = 4 * this.radius;
    const scale = (zoom * Math.min(width, height)) / (2.1 * this.radius);
    return (point) => {
      if (!point) return null;
      const [x, y, z] = point;
      const right = x * Math.cos(azimuth) + y * Math.sin(azimuth);
      const away = y * Math.cos(azimuth) - x * Math.sin(azimuth);
      const up = away * Math.sin(elevation) + z * Math.cos(elevation);
      const depth = distance + away * Math.cos(elevation) - z * Math.sin(elevation);
      const size = (scale * distance) / depth;
      return depth > 0.1 ? [width / 2 + right * size, height / 2 - up * size] : null;
    };
  }

  draw(truth, predicted) {
    const [pen, width, height] = surface(this.canvas);
    const project = this.projection(width, height);
    this.drawn = [];
    this.drawFloor(pen, project);
    for (const person of truth) this.drawPerson(pen, project, person, TRUE_COLOUR, 7);
    for (const person of predicted) {
      const colour = TRACK_COLOURS[(person.track - 1) % TRACK_COLOURS.length];
      const head = this.drawPerson(pen, project, person, colour, 2.5)[scene.head];
      pen.fillStyle = colour;
      pen.textAlign = "center";
      const label = `${person.track} (${person.confidence.toFixed(2)})`;
      if (head) pen.fillText(label, head[0], head[1] - 16);
    }
  }

  drawFloor(pen, project) {
    const z = -scene.size[2] / 2;
    const [xs, ys] = [0, 1].map((axis) => {
      const reach = Math.min(scene.size[axis] / 2, 30); // as far as coordinates go
      const centre = scene.centre[axis];
      const squares = [Math.floor((centre - reach) / SQUARE), Math.ceil((centre + reach) / SQUARE)];
      return sequence(squares[0], squares[1] + 1).map((square) => square * SQUARE - centre);
    });
    const lines = [
      ...xs.map((x) => [[x, ys[0], z], [x, ys.at(-1), z]]),
      ...ys.map((y) => [[xs[0], y, z], [xs.at(-1), y, z]]),
    ];
    const visible = lines.map((ends) => ends.map(project)).filter((ends) => ends.every(Boolean));
    strokeLines(pen, visible, "#dfe3e8", 1);
    pen.fillStyle = "#596273";
    pen.textAlign = "center";
    const names = { "+x": [xs.at(-1) + 0.15, 0, z], "+y": [0, ys.at(-1) + 0.15, z] };
    for (const [name, place] of Object.entries(names)) {
      const at = project(place);
      if (at) pen.fillText(name, ...at);
    }
  }

  drawPerson(pen, project, person, colour, thickness) {
    const points = person.joints.map(project);
    const bones = scene.bones.map((ends) => ends.map((joint) => points[joint]));
    strokeLines(pen, bones.filter((ends) => ends.every(Boolean)), colour, thickness);
    pen.fillStyle = colour;
    points.forEach((at, joint) => {
      if (!at) return;
      pen.beginPath();
      pen.arc(...at, thickness / 2 + (joint === scene.head ? 5 : 1.5), 0, 2 * Math.PI);
      pen.fill();
      this.drawn.push({ at, joint, person });
    });
    return points;
  }

  /** The joint under the pointer, in words. */
  jointAt(x, y) {
    const gap = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
    const [nearest] = this.drawn.filter((dot) => gap(dot) < 10).sort((a, b) => gap(a) - gap(b));
    if (!nearest) return "";
    const { joint, person } = nearest;
    const place = person.joints[joint].map((value, axis) => (value + scene.centre[axis]).toFixed(2));
    const whose = person.track ? `Track ${person.track}` : "True";
    return `${whose}: ${scene.joints[joint]} at ${place.join(", ")} m`;
  }
}
