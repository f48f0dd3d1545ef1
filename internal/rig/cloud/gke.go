package cloud

import (
	"encoding/base64"
	"net/http"
	"strings"
)

// gke keeps the clusters that have been created, by their paths. Like GKE, it issues no client certificate.
type gke struct {
	c        *Cloud
	clusters map[string]object
}

func addGKE(g *Google) {
	k := &gke{c: g.c, clusters: map[string]object{}}
	const location = " container.googleapis.com/v1/projects/{project}/locations/{location}"
	g.c.routes.HandleFunc("POST"+location+"/clusters", g.forCaller(k.serveCreate))
	g.c.routes.HandleFunc("GET"+location+"/clusters/{name}", g.forCaller(k.serveCluster))
	g.c.routes.HandleFunc("GET"+location+"/operations/{name}", g.forCaller(serveOperation))
}

func (k *gke) serveCreate(w http.ResponseWriter, r *http.Request, caller Grant) {
	var asked struct{ Cluster object }
	if !decode(w, r, &asked) {
		return
	}
	cluster := asked.Cluster
	name, _ := cluster["name"].(string)
	cluster["status"], cluster["location"] = "RUNNING", r.PathValue("location")
	cluster["endpoint"] = strings.TrimPrefix(k.c.Cluster.Server, "https://")
	cluster["masterAuth"] = object{"clusterCaCertificate": k.c.clusterCA()}
	k.clusters[r.URL.Path+"/"+name] = cluster
	serveOperation(w, r, caller)
}

func (c *Cloud) clusterCA() string {
	return base64.StdEncoding.EncodeToString([]byte(c.Cluster.CA.PEM))
}

func (k *gke) serveCluster(w http.ResponseWriter, r *http.Request, _ Grant) {
	cluster, ok := k.clusters[r.URL.Path]
	if !ok {
		refuseCall(w, http.StatusNotFound, "Not found: "+r.URL.Path)
		return
	}
	answer(w, http.StatusOK, cluster)
}

func serveOperation(w http.ResponseWriter, _ *http.Request, _ Grant) {
	answer(w, http.StatusOK, object{"name": "operation", "status": "DONE"})
}
