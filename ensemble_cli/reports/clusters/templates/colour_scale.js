// The continuous colour scale of the map, for numbers and dates.
const RAMP = [[242, 194, 48], [143, 194, 83], [53, 168, 132], [37, 133, 142], [56, 88, 140], [70, 32, 110]];
const LONG_TAIL_RATIO = 20; // of the range to the typical deviation; a normal sample has about 10
const MILLISECONDS_PER_DAY = 864e5;
const formatNumber = (value, digits = Number.isInteger(value) ? 17 : 7) => value.toLocaleString("en", { maximumSignificantDigits: digits, useGrouping: Math.abs(value) >= 1e4 });
const sortNumbers = (values) => values.filter((value) => value !== null).sort((a, b) => a - b);

// Format days since 1970, with the time of day unless that is midnight.
function formatDate(days) {
  const text = new Date(1000 * Math.round((days * MILLISECONDS_PER_DAY) / 1000)).toISOString();
  return text.slice(0, 19).replace("T00:00:00", "").replace("T", " ");
}

// Format with four significant digits, or with as many as tell the values apart.
function formatDistinctNumbers(values) {
  for (let digits = 4; ; digits++) {
    const texts = values.map((value) => formatNumber(value, digits));
    if (new Set(texts).size === new Set(values).size || digits === 17) return texts;
  }
}

// Return a scale from the least to the greatest of the sorted `values`. Long tails are compressed by asinh around
// the median, or a few outliers would use up the colours.
function fitColourScale(values, isLinear) {
  const [minimum, median, maximum] = [values[0], values[values.length >> 1], values.at(-1)];
  const deviations = sortNumbers(values.map((value) => Math.abs(value - median) || null));
  const unit = deviations[deviations.length >> 1];
  const isCompressed = !isLinear && maximum - minimum > LONG_TAIL_RATIO * unit;
  const transform = isCompressed ? (value) => Math.asinh((value - median) / unit) : (value) => value / 2;
  const [start, end] = [minimum, maximum].map(transform);
  const middle = isCompressed ? median + unit * Math.sinh((start + end) / 2) : null;
  const toFraction = (value) => (transform(value) - start) / (end - start) || 0;
  return { minimum, median, maximum, middle, toFraction };
}

function interpolateRamp(fraction) {
  const position = fraction * (RAMP.length - 1);
  const index = Math.min(Math.floor(position), RAMP.length - 2);
  const channels = RAMP[index].map((value, channel) => Math.round(value + (position - index) * (RAMP[index + 1][channel] - value)));
  return `rgb(${channels.join(" ")})`;
}
