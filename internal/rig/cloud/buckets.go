package cloud

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httputil"
)

// bucket is as much of GCS or S3 as Terraform's backends need for the default workspace. It lists nothing.
type bucket map[string][]byte

func addGCS(g *Google) {
	b, routes := bucket{}, g.c.routes
	const host = " storage.googleapis.com"
	routes.HandleFunc("GET"+host+"/storage/v1/b/{bucket}/o",
		g.forCaller(func(w http.ResponseWriter, _ *http.Request, _ Grant) { answer(w, http.StatusOK, object{}) }))
	routes.HandleFunc("POST"+host+"/upload/storage/v1/b/{bucket}/o", g.forCaller(b.serveGCSUpload))
	routes.HandleFunc(host[1:]+"/storage/v1/b/{bucket}/o/{name...}", g.forCaller(b.serveGCSObject))
	routes.HandleFunc(host[1:]+"/", g.forCaller(b.serveGCSContent))
}

func (b bucket) serveGCSUpload(w http.ResponseWriter, r *http.Request, _ Grant) {
	_, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // with no boundary, the first part fails
	parts := multipart.NewReader(r.Body, parameters["boundary"])
	var content []byte
	for range 2 { // the object's description comes first
		part, err := parts.NextPart()
		if err == nil {
			content, err = io.ReadAll(part)
		}
		if err != nil {
			refuseCall(w, http.StatusBadRequest, err.Error())
			return
		}
	}
	name := r.URL.Query().Get("name")
	b["/"+r.PathValue("bucket")+"/"+name] = content
	answer(w, http.StatusOK, object{"name": name, "generation": "1"})
}

func (b bucket) serveGCSObject(w http.ResponseWriter, r *http.Request, _ Grant) {
	path := "/" + r.PathValue("bucket") + "/" + r.PathValue("name")
	if _, ok := b[path]; !ok {
		refuseCall(w, http.StatusNotFound, "No such object: "+path)
		return
	}
	if r.Method == http.MethodDelete {
		delete(b, path)
	}
	answer(w, http.StatusOK, object{"name": r.PathValue("name"), "generation": "1"})
}

func (b bucket) serveGCSContent(w http.ResponseWriter, r *http.Request, _ Grant) {
	b.serveContent(w, r)
}

func (b bucket) serveContent(w http.ResponseWriter, r *http.Request) {
	content, ok := b[r.URL.Path]
	if !ok {
		answerXML(w, http.StatusNotFound, "<Error><Code>NoSuchKey</Code></Error>")
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	_, _ = w.Write(content) // the caller may have gone
}

func (b bucket) serveS3(w http.ResponseWriter, r *http.Request, _ awsKey) {
	switch {
	case r.URL.Path == "/":
		answerXML(w, http.StatusOK, "<ListBucketResult></ListBucketResult>")
	case r.Method == http.MethodPut:
		body := io.Reader(r.Body)
		if r.Header.Get("Content-Encoding") == "aws-chunked" {
			body = httputil.NewChunkedReader(body)
		}
		content, err := io.ReadAll(body)
		if err != nil {
			answerXML(w, http.StatusBadRequest, "<Error><Code>IncompleteBody</Code></Error>")
			return
		}
		b[r.URL.Path] = content
	default:
		b.serveContent(w, r)
	}
}

func answerXML(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}
