// Do the pods leave a dead node? It is tried on a fork, so the first cluster stays as it was.
//
//	kubeling run --nodes 2 --clock virtual -- go test -count=1 node_failure_test.go
//
// It needs only the standard library. With client-go, rest.HTTPClientFor(config) replaces connect.
package example

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"testing"
)

func TestPodsLeaveADeadNode(t *testing.T) {
	parent := connect(t)
	web, err := os.ReadFile("web.json")
	check(t, err)
	parent.call("POST", "/apis/apps/v1/namespaces/default/deployments", json.RawMessage(web), nil)

	var made struct{ Result struct{ Name, Server string } }
	parent.call("POST", "/kubeling/sim/fork", args{}, &made)
	fork := cluster{t, parent.client, made.Result.Server} // it takes the same credentials
	defer parent.sim("end-fork", args{"name": made.Result.Name})

	fork.sim("fail-node", args{"name": "node-1"})
	fork.sim("advance", args{"minutes": 7})
	fork.wantReadyPods(map[string]int{"node-2": 4})
	parent.wantReadyPods(map[string]int{"node-1": 2, "node-2": 2})
}

type args map[string]any

type cluster struct {
	t      *testing.T
	client *http.Client
	server string
}

func (c cluster) sim(operation string, arguments args) {
	c.call("POST", "/kubeling/sim/"+operation, arguments, nil)
}

func (c cluster) call(method, path string, body, reply any) {
	sent, err := json.Marshal(body)
	check(c.t, err)
	request, err := http.NewRequest(method, c.server+path, bytes.NewReader(sent))
	check(c.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	check(c.t, err)
	defer response.Body.Close()
	received, err := io.ReadAll(response.Body)
	check(c.t, err)
	if response.StatusCode >= 300 {
		c.t.Fatalf("%s %s: %s", method, path, received)
	}
	check(c.t, json.Unmarshal(received, &reply))
}

func (c cluster) wantReadyPods(wanted map[string]int) {
	var pods struct {
		Items []struct {
			Spec   struct{ NodeName string }
			Status struct {
				Conditions []struct{ Type, Status string }
			}
		}
	}
	c.call("GET", "/api/v1/namespaces/default/pods", nil, &pods)
	found := map[string]int{}
	for _, pod := range pods.Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == "Ready" && condition.Status == "True" {
				found[pod.Spec.NodeName]++
			}
		}
	}
	if !reflect.DeepEqual(found, wanted) {
		c.t.Errorf("the ready pods by node are %v, not %v", found, wanted)
	}
}

// connect has kubectl read the kubeconfig, since the standard library reads no YAML.
func connect(t *testing.T) cluster {
	view := exec.Command("kubectl", "config", "view", "--raw", "--minify", "--flatten", "-o", "json")
	text, err := view.Output()
	check(t, err)
	var config struct {
		Clusters []struct {
			Cluster struct {
				Server    string
				Authority []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct {
			User struct {
				Certificate []byte `json:"client-certificate-data"`
				Key         []byte `json:"client-key-data"`
			}
		}
	}
	check(t, json.Unmarshal(text, &config))
	found, user := config.Clusters[0].Cluster, config.Users[0].User

	identity, err := tls.X509KeyPair(user.Certificate, user.Key)
	check(t, err)
	settings := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{identity}}
	settings.RootCAs.AppendCertsFromPEM(found.Authority)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: settings}}
	return cluster{t, client, found.Server}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
