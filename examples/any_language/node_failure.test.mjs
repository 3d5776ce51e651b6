// Do the pods leave a dead node? It is tried on a fork, so the first cluster stays as it was.
//   kubeling run --nodes 2 --clock virtual -- node --test node_failure.test.mjs
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { json } from "node:stream/consumers";
import { test } from "node:test";

// Node reads no YAML, so kubectl reads the kubeconfig.
const view = ["config", "view", "--raw", "--minify", "--flatten", "--output=json"];
const { clusters, users } = JSON.parse(execFileSync("kubectl", view));
const [{ cluster }, { user }] = [clusters[0], users[0]];
const tls = {
  ca: atob(cluster["certificate-authority-data"]),
  cert: atob(user["client-certificate-data"]),
  key: atob(user["client-key-data"]),
};

async function call(url, body) {
  const sent = request(url, { ...tls, method: body ? "POST" : "GET" });
  sent.setHeader("Content-Type", "application/json").end(JSON.stringify(body));
  const [response] = await once(sent, "response");
  const reply = await json(response);
  assert.ok(response.statusCode < 300, reply.message);
  return reply;
}

async function sim(server, operation, args = {}) {
  return (await call(`${server}/kubeling/sim/${operation}`, args)).result;
}

async function nodesOfReadyPods(server) {
  const { items } = await call(`${server}/api/v1/namespaces/default/pods`);
  const isReady = (pod) => pod.status.conditions.some((c) => c.type === "Ready" && c.status === "True");
  return items.filter(isReady).map((pod) => pod.spec.nodeName).sort();
}

test("the pods leave a dead node", async () => {
  const web = JSON.parse(readFileSync("web.json"));
  await call(`${cluster.server}/apis/apps/v1/namespaces/default/deployments`, web);

  const fork = await sim(cluster.server, "fork"); // it takes the same credentials
  await sim(fork.server, "fail-node", { name: "node-1" });
  await sim(fork.server, "advance", { minutes: 7 });
  assert.deepEqual(await nodesOfReadyPods(fork.server), ["node-2", "node-2", "node-2", "node-2"]);
  await sim(cluster.server, "end-fork", { name: fork.name });

  assert.deepEqual(await nodesOfReadyPods(cluster.server), ["node-1", "node-1", "node-2", "node-2"]);
});
