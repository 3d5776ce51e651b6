#!/bin/sh
# Do the pods leave a dead node? It is tried on a fork, so the first cluster stays as it was.
#   kubeling run --nodes 2 --clock virtual -- sh node_failure.sh
set -eu

nodes_of_ready_pods() {
  kubectl get pods --output 'jsonpath={range .items[*]}{.spec.nodeName} {.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}' |
    awk '$2 == "True" { print $1 }' | sort | xargs
}

kubectl apply --filename web.json
kubeling sim settle
parent=$KUBECONFIG

KUBECONFIG=$(kubeling sim fork)
kubeling sim fail-node node-1
kubeling sim advance 7m
test "$(nodes_of_ready_pods)" = "node-2 node-2 node-2 node-2"
kubeling sim end-fork

KUBECONFIG=$parent
test "$(nodes_of_ready_pods)" = "node-1 node-1 node-2 node-2"
echo "The pods have left the dead node."
