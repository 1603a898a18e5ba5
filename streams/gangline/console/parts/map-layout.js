// Where each rack and node goes on the map: as large as will fit, with devices while there is room.

const DEVICE_SIZES = [24, 22, 20, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6];
const NODE_SIZES = [16, 13, 11, 9, 8, 7, 6, 5, 4];
const DEVICES_IN_A_ROW = 8;
export const LABEL_HEIGHT = 17;

export function layOut(racks, width, height) {
  const most = racks.reduce(
    (high, rack) => rack.nodes.reduce((n, node) => Math.max(n, node.letters.length), high),
    1,
  );
  const scales = [
    ...DEVICE_SIZES.map((pitch) => {
      const across = Math.min(most, DEVICES_IN_A_ROW);
      const gap = pitch >= 12 ? 3 : 2;
      return {
        pitch,
        across,
        devices: true,
        gapX: Math.round(0.6 * pitch),
        gapY: gap - 1,
        w: across * pitch,
        h: Math.ceil(most / across) * pitch,
      };
    }),
    ...NODE_SIZES.map((pitch) => ({ pitch, devices: false, gapX: 0, gapY: 0, w: pitch, h: pitch })),
  ];
  const fitting = scales.filter((each) => flow(racks, each, width).height <= height);
  // A slightly smaller map is better than one with a rack or two alone on its last row.
  const near = fitting.filter(
    (each) => each.devices && each.pitch >= Math.max(0.7 * fitting[0].pitch, 10),
  );
  const scale = near.find((each) => flow(racks, each, width).isTidy) ?? fitting[0] ?? scales.at(-1);
  const { blocks, height: used } = flow(racks, scale, width);
  const spots = blocks.flatMap(({ rack, x, y, columns }) =>
    rack.nodes.map((node, index) => ({
      node,
      x: x + (index % columns) * (scale.w + scale.gapX),
      y: y + labelHeight(scale) + Math.floor(index / columns) * (scale.h + scale.gapY),
    })),
  );
  return { ...scale, blocks, spots, height: used, labelled: labelHeight(scale) > 0 };
}

const labelHeight = ({ devices, pitch }) => (devices || pitch >= 8 ? LABEL_HEIGHT : 0);

function flow(racks, scale, width) {
  const [stepX, stepY] = [scale.w + scale.gapX, scale.h + scale.gapY];
  const margin = scale.devices ? Math.max(scale.pitch - 2, 10) : Math.min(scale.pitch, 12) - 1;
  const fitting = Math.max(1, Math.floor((width + scale.gapX) / stepX));
  let [x, y, bottom] = [0, 0, 0];
  const blocks = racks.map((rack) => {
    const count = rack.nodes.length;
    // Racks stand upright, unless there are too few to fill the width.
    const upright = scale.devices ? Math.ceil(count / 16) : 8 * Math.ceil(Math.sqrt(count) / 12);
    const spread = Math.floor(fitting / racks.length / 1.25);
    const columns = Math.max(
      1,
      Math.min(count, fitting, Math.max(upright, racks.length < 3 ? spread : 0)),
    );
    const w = columns * stepX - scale.gapX;
    if (x > 0 && x + w > width) [x, y] = [0, bottom + margin];
    const block = { rack, x, y, w, columns };
    x += w + margin + (columns > 1 ? 2 * scale.gapX : 0);
    bottom = Math.max(bottom, y + labelHeight(scale) + Math.ceil(count / columns) * stepY);
    return block;
  });
  return { blocks, height: bottom, isTidy: y === 0 || x > 0.6 * width };
}
