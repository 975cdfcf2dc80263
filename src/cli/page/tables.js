// The two long lists: arrays that stay in memory, and steps.

const trafficOf = ({bytes, readers, writer}) => bytes * (1 + readers.length) * writer.step.runs;

function reasonGroup({reason, arrays, traffic}, largest, isOpen, select) {
  const rows = html('ul.unfused');
  const row = (array) =>
    html(
      'li',
      {},
      html('code.clip', {}, array.shape),
      html('span.size', {}, formatBytes(array.bytes)),
      html(
        'span.muted',
        {},
        'from ',
        nodeLink(array.writer, select),
        ' ',
        readerLinks(array, select),
      ),
    );
  return html(
    'details',
    {open: isOpen ? '' : undefined},
    html(
      'summary',
      {},
      html('span.reason', {}, reason),
      html('span.muted', {}, plural(arrays.length, 'array')),
      meter(traffic / largest),
      html('b', {}, formatBytes(traffic)),
    ),
    rows,
    paginate(rows, descending(arrays, trafficOf), 5, row),
  );
}

function drawUnfused(model, select) {
  const remarked = model.steps.flatMap((node) => node.outputs).filter((array) => array.remark);
  const groups = descending(
    [...groupBy(remarked, (array) => array.remark)].map(([reason, arrays]) => ({
      reason,
      arrays,
      traffic: sum(arrays, trafficOf),
    })),
    (group) => group.traffic,
  );
  show(
    'unfused',
    groups.map((group, index) => reasonGroup(group, groups[0].traffic, index === 0, select)),
    groups.length === 0 && html('p.empty', {}, 'No intermediate passes through memory.'),
  );
}

function stepColumns(model) {
  const figure = (title, measure, format) => ({
    title,
    measure,
    cell: (node) => format(measure(node)),
  });
  const titles = {measured: 'Time', predicted: 'Predicted', estimated: 'Estimate'};
  const timing = timingOf(model.steps[0]?.step ?? {});
  return [
    {
      title: 'Step',
      isText: true,
      measure: () => 0,
      cell: (node) => html('button.link', {}, node.name),
    },
    {
      title: 'Operations',
      isText: true,
      measure: (node) => node.listing?.length ?? 0,
      cell: (node) =>
        html('span.clip', {title: node.source}, kindLabel(node.kind), node.operations),
    },
    figure('Runs', ({step}) => step.runs, formatWhole),
    figure(
      'Blocks',
      ({step}) => step.blocks ?? 0,
      (blocks) => (blocks ? formatWhole(blocks) : '–'),
    ),
    figure('Bytes', ({step}) => step.estimated_bytes, formatBytes),
    figure('Work', ({step}) => step.operations, formatCount),
    figure('Recomputed', ({step}) => step.recomputed_operations, formatCount),
    figure(titles[timing], (node) => node.time, formatTime),
    figure('Share of run', (node) => node.total / model.total || 0, formatShare),
  ];
}

// The first column's order is that in which the steps are issued.
function drawSteps(model, select, sortedBy = 'Share of run') {
  const columns = stepColumns(model);
  const wanted = byId('filter').value.trim().toLowerCase();
  const matches = ({name, kind, operations, source, step}) =>
    [name, kind, operations, source, step.kernel].join(' ').toLowerCase().includes(wanted);
  const order = columns.find(({title}) => title === sortedBy) ?? columns.at(-1);
  const nodes = descending(model.steps.filter(matches), order.measure);
  const body = html('tbody');
  const heading = (column) =>
    html(
      column.isText ? 'th.text' : 'th',
      {'aria-sort': column === order ? 'descending' : undefined},
      html('button', {click: () => drawSteps(model, select, column.title)}, column.title),
    );
  const row = (node) =>
    html(
      'tr',
      {click: () => select(node)},
      columns.map((column) => html(column.isText ? 'td.text' : 'td', {}, column.cell(node))),
    );
  byId('filter').oninput = () => drawSteps(model, select, sortedBy);
  show(
    'steps',
    html(
      '.scroller',
      {},
      html('table', {}, html('thead', {}, html('tr', {}, columns.map(heading))), body),
    ),
    nodes.length === 0 && html('p.empty', {}, 'No steps.'),
    paginate(body, nodes, 12, row),
  );
}
