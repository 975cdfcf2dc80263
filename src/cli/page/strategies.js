// The comparison: a small bar chart for each figure, and the facts that qualify them all.

const chosenTiming = (data) => timingOf(data.strategies.find(({name}) => name === data.chosen));

const METRICS = [
  {
    title: (data) => `Run time, ${chosenTiming(data)}`,
    format: formatTime,
    key: (data) => `${chosenTiming(data)}_ms`,
  },
  {title: () => 'Bytes moved', key: () => 'estimated_bytes', format: formatBytes},
  {title: () => 'Launches', key: () => 'launches', format: formatWhole},
  {title: () => 'Temporary memory', key: () => 'temp_bytes', format: formatBytes},
  {
    title: (data) => `Compile time, to ${data.has_machine_code ? 'machine code' : 'PTX'}`,
    key: () => 'compile_ms',
    format: formatTime,
  },
  {title: () => 'Recomputed work', key: () => 'recomputed_operations', format: formatCount},
  {title: () => 'Distinct kernels', key: () => 'kernels', format: formatWhole},
  {title: () => 'Peak memory', key: () => 'peak_bytes', format: formatBytes},
];

// How a figure stands against the first strategy's, where less is better.
function comparisonBadge(value, baseline, baselineName) {
  const factor = Math.max(value / baseline, baseline / value);
  if (!Number.isFinite(factor) || factor < 1.05) return null;
  const amount = factor < 9.95 ? factor.toFixed(1) : formatWhole(Math.round(factor));
  return html(
    value < baseline ? 'span.badge.good' : 'span.badge.bad',
    {title: `${value < baseline ? 'Lower' : 'Higher'} than with ${baselineName}`},
    `${value < baseline ? '↓' : '↑'} ${amount}×`,
  );
}

function metricCard(data, metric, current) {
  const key = metric.key(data);
  const [first] = data.strategies;
  const largest = most(data.strategies, (strategy) => strategy[key] ?? 0);
  const text = (strategy) => (key in strategy ? metric.format(strategy[key]) : '–');
  const row = (strategy) =>
    html(
      strategy === current ? '.bar-row.current' : '.bar-row',
      {},
      html('span', {}, strategy.name),
      meter(strategy[key] / largest),
      html('span', {}, text(strategy)),
    );
  return html(
    '.card.metric',
    {},
    html('h3', {}, metric.title(data)),
    html('.figure', {}, text(current), comparisonBadge(current[key], first[key], first.name)),
    data.strategies.map(row),
  );
}

const drawStrategies = (data, current) =>
  show(
    'strategies',
    METRICS.map((metric) => metricCard(data, metric, current)),
  );

function agreementFact(data) {
  const named = (verdict) =>
    data.strategies
      .filter(({results}) => results === verdict)
      .map(({name}) => name)
      .join(', ');
  if (named('differ'))
    return html('span.fact.bad', {}, `Results of ${named('differ')} differ from ${data.chosen}`);
  if (named('agree'))
    return html('span.fact.good', {}, `Results of ${named('agree')} agree with ${data.chosen}`);
  return html('span.fact', {title: data.why_not_run}, 'Results not compared');
}

function drawFacts(data, device) {
  const name = data.file === '-' ? data.module : data.file;
  document.title = `${name}: fusion report`;
  show('name', name);
  const guesses = data.predicted_for ? 'predictions' : 'estimates';
  show(
    'facts',
    html('span.fact', {}, `${data.gpu ?? data.predicted_for ?? device.model}, sm_${data.architecture}`),
    data.gpu
      ? html('span.fact.good', {}, 'Times measured on the GPU')
      : html('span.fact.caution', {}, `Times are ${guesses}, not GPU measurements`),
    agreementFact(data),
    html('span.aside', {}, `Arrows compare with the strategy “${data.strategies[0].name}”`),
  );
  show(
    'warnings',
    data.strategies
      .filter(({error}) => error)
      .map(({name, error}) =>
        html('p.warning', {}, html('b', {}, name), ` was left out: ${error}`),
      ),
  );
  show(
    'footer',
    `Module ${data.module}, by xla-gpu ${data.version}. Bytes and operations are the cost model's, `,
    `and the roofs are the data sheet's for the ${device.model}. A loop whose trips depend on the `,
    'data counts one trip in the charts at the top.',
    data.why_not_run && ` Results were not compared: ${data.why_not_run}.`,
  );
}
