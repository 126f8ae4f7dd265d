// The rights that docs/kubernetes.md lists. Every Lull in these tests has them and no more.
const rule = (group, resources, verbs) => ({
  apiGroups: [group],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
});

const GATEWAY = [
  rule('', 'pods services configmaps', 'list watch'),
  rule('apps', 'deployments statefulsets replicasets', 'list watch'),
  rule('apps', 'deployments/scale statefulsets/scale', 'get update'),
  rule('discovery.k8s.io', 'endpointslices', 'list watch update'),
  rule('', 'events', 'create patch'),
  // In Lull's own namespace.
  rule('coordination.k8s.io', 'leases', 'list watch create patch delete'),
  rule('', 'configmaps', 'get list watch create patch'),
  { ...rule('', 'secrets', 'get'), resourceNames: ['lull-peer-key'] },
];

const CONTROLLER = [
  ...GATEWAY,
  rule('', 'secrets', 'list watch'),
  rule('', 'configmaps', 'delete'),
  rule('', 'pods services', 'patch'),
  rule('', 'pods/log', 'get'),
  rule('', 'serviceaccounts', 'get'),
  rule('', 'serviceaccounts/token', 'create'),
  rule('discovery.k8s.io', 'endpointslices', 'create delete'),
  rule('batch', 'jobs', 'list watch create delete'),
  rule('metrics.k8s.io', 'pods', 'list'),
  // In Lull's own namespace.
  rule('coordination.k8s.io', 'leases', 'update'),
  rule('', 'pods/status', 'patch'),
  rule('', 'secrets', 'create'),
];

export const RIGHTS = { gateway: GATEWAY, controller: CONTROLLER, all: CONTROLLER };
export { rule };

/** Whether these rules allow a request to the API server, in any namespace. Discovery needs no right. */
export function allows(rules, { method, path, query }) {
  const [, group = '', rest] = /^\/(?:api|apis\/([^/]+))\/[^/]+(?:\/namespaces\/[^/]+)?(.*)$/.exec(path);
  const [, plural, name, part] = rest.split('/');
  if (!plural) return true;
  const reading = query.watch ? 'watch' : name ? 'get' : 'list';
  const verb = { GET: reading, POST: 'create', PUT: 'update' }[method] ?? method.toLowerCase();
  return rules.some(
    ({ apiGroups, resources, verbs, resourceNames = [name] }) =>
      apiGroups.includes(group) &&
      resources.includes(part ? `${plural}/${part}` : plural) &&
      verbs.includes(verb) &&
      resourceNames.includes(name),
  );
}
