// The network's map: for each centre, the sensors coloured by the share of their reports it hears.

const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const SHADES = 40;
const STAR = "m0,-9l2.4,5.9l6.2,0.3l-4.8,4.2l1.6,6l-5.4,-3.3l-5.4,3.3l1.6,-6l-4.8,-4.2l6.2,-0.3z";
const HEARD = "Heard (share of reports no longer in flight)";

function shade(share) {
  if (!known(share)) return "#ccc";
  const place = (Math.round(share * SHADES) / SHADES) * (VIRIDIS.length - 1);
  const below = Math.min(Math.floor(place), VIRIDIS.length - 2);
  return `rgb(${VIRIDIS[below].map((from, n) => Math.round(from + (place - below) * (VIRIDIS[below + 1][n] - from)))})`;
}

function mapCharts(data, map, point) {
  const trials = data.cell("trials_run", data.firstRows.get(point)) ?? data.cell("trials", data.firstRows.get(point));
  return map.centres.map((centre) => ({
    draw: mapFigure, map, centre,
    centres: [centre, ...map.centres.filter((other) => other !== centre)].map(({ name, sites }) => (
      { name: data.centreName(name), colour: data.colour(name), sites, swatch: STAR }
    )),
    title: `What ${centre.name} hears${known(centre.overall) ? `: ${percent(centre.overall)} of reports no longer in flight` : ""}`,
    notes: [
      "Dots are sensors.",
      map.centres.length > 1 && `The large star is ${centre.name}.`,
      map.routes.length && "Lines are routes.",
      centre.shares.includes(null) && "Grey ones have no report that settled.",
      map.ids.length < map.sensors && `${map.ids.length} of ${map.sensors} are shown, chosen at random.`,
      (!map.whole || map.trials !== trials) && "From a shorter run than the other figures.",
    ].filter(Boolean),
  }));
}

function mapFigure(chart, width) {
  const { map, centre, centres } = chart;
  return framed(chart, width, centres, (top, spots) => {
    const everything = [...map.places, ...map.centres.flatMap((each) => each.sites)];
    const ranges = [0, 1].map((axis) => extent(everything.map((place) => place[axis])));
    const [across, up] = ranges.map(([low, high]) => (high - low) * 1.12);
    const plot = { left: 64, right: width - 14, top };
    const room = plot.right - plot.left;
    // A metre is as long on both axes.
    const metres = Math.max(across / room, up / Math.min(room, 360)) || 0.01;
    plot.bottom = top + Math.max(90, up / metres);
    const scale = ([low, high], start, end) => {
      const half = (Math.abs(end - start) * metres) / 2;
      return linearScale([(low + high) / 2 - half, (low + high) / 2 + half], start, end, Math.max(3, Math.floor(Math.abs(end - start) / 55)), 0);
    };
    const [x, y] = [scale(ranges[0], plot.left, plot.right), scale(ranges[1], plot.bottom, top)];
    const at = ([east, north]) => [x.at(east), y.at(north)];
    const position = ([east, north]) => `at x ${shown(east, 5)} m, y ${shown(north, 5)} m`;
    const size = Math.max(1.5, Math.min(9, 200 / Math.sqrt(map.places.length)));
    const dots = [...grouped(map.places.keys(), (n) => shade(centre.shares[n]))].map(([fill, sensors]) => {
      const d = sensors.map((n) => `${trace([at(map.places[n])])}h0.01`).join("");
      return stroke(d, fill, { class: "sensors", "stroke-width": size, "stroke-linecap": "round" });
    });
    // Pale dots need an edge, but in a crowd the edges would hide them.
    const edges = size < 5 ? [] : [stroke(dots.map((each) => each.getAttribute("d")).join(""), SOFT, { "stroke-width": size + 1.2, "stroke-linecap": "round" })];
    map.places.forEach((place, n) => {
      const heard = known(centre.shares[n]) ? `${centre.name} hears ${percent(centre.shares[n])} of its reports` : "no report settled";
      // In a crowd, only the nearest is named.
      const series = map.places.length > 200 ? map : undefined;
      spots.push({ x: at(place)[0], y: at(place)[1], series, tip: `${map.ids[n]}, ${position(place)}: ${heard}` });
    });
    // Centres may share a site, so the small stars lie on top.
    const stars = centres.flatMap(({ name, colour, sites }, n) => sites.map((site) => {
      spots.push({ x: at(site)[0], y: at(site)[1], tip: `${name}, ${position(site)}` });
      const transform = `translate(${at(site)}) scale(${n ? 0.75 : 1.35})`;
      return svg("path", { class: "site", d: `M0,0${STAR}`, transform, fill: colour, stroke: "#fff" });
    }));
    const routes = stroke(map.routes.map((route) => trace([at(route), at(route.slice(2))])).join(""), "#b9c0ca");
    const axes = drawAxes("x (m)", ["y (m)"], plot, x, y);
    const bar = colourBar(plot, axes.bottom + 6);
    return { nodes: [...axes.nodes, routes, ...edges, ...dots, ...stars, ...bar.nodes], bottom: bar.bottom };
  });
}

function colourBar({ left, right }, top) {
  const step = (right - left) / SHADES;
  const cells = Array.from({ length: SHADES }, (_, n) =>
    svg("rect", { x: left + n * step, y: top, width: step + 0.5, height: 8, fill: shade((n + 0.5) / SHADES) }),
  );
  const x = linearScale([0, 1], left, right, 5, 0);
  const axes = drawAxes(HEARD, [], { left, right, top, bottom: top + 8 }, x, { ticks: [] });
  return { nodes: [...cells, ...axes.nodes], bottom: axes.bottom };
}
