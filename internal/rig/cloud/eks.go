package cloud

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// EKSCluster is the name of the one EKS cluster. A token that was signed for another name is refused.
const EKSCluster = "shop"

func (a *AWS) serveCluster(w http.ResponseWriter, r *http.Request, caller awsKey) {
	answer(w, http.StatusOK, object{"cluster": object{
		"name": r.PathValue("name"), "status": "ACTIVE", "endpoint": a.c.Cluster.Server, "createdAt": 1.7e9,
		"arn":                  fmt.Sprintf("arn:aws:eks:%s:%s:cluster/%s", caller.Region, caller.account(), EKSCluster),
		"certificateAuthority": object{"data": a.c.clusterCA()},
	}})
}

// eksToken is a token whose signature is right.
type eksToken struct {
	awsKey
	signedAt time.Time
}

// review names a token's user as EKS does.
func (a *AWS) review(token string) (rig.ClusterUser, bool) {
	signed, ok := a.verify(token)
	if !ok || time.Since(signed.signedAt) > cmp.Or(a.c.lifetime, 15*time.Minute) {
		return rig.ClusterUser{}, false
	}
	return rig.ClusterUser{Name: signed.arn(), Extra: map[string][]string{
		"arn": {signed.arn()}, "canonicalArn": {signed.User}, "sessionName": {signed.session}, "accessKeyId": {signed.ID},
	}}, true
}

// verify does what EKS has STS do: it checks a presigned GetCallerIdentity, with the cluster's name as a signed header.
func (a *AWS) verify(token string) (eksToken, bool) {
	encoded, isEKS := strings.CutPrefix(token, "k8s-aws-v1.")
	address, _ := base64.RawURLEncoding.DecodeString(encoded) // a damaged one fails the checks below
	request, err := url.Parse(string(address))
	if !isEKS || err != nil || request.Scheme != "https" || awsService(request.Host) != "sts.aws" {
		return eksToken{}, false
	}
	query := request.Query()
	id, scope, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	key, known := a.keys[id]
	signedAt, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	if !known || err != nil || key.Token != query.Get("X-Amz-Security-Token") {
		return eksToken{}, false
	}
	_, key.Region, _ = strings.Cut(strings.TrimSuffix(scope, "/sts/aws4_request"), "/")
	valid := query.Get("Action") == "GetCallerIdentity" && query.Get("X-Amz-Signature") == signature(request, key, scope)
	return eksToken{key, signedAt}, valid
}

// signature is Signature Version 4 of a presigned GET.
func signature(request *url.URL, key awsKey, scope string) string {
	query := request.Query()
	query.Del("X-Amz-Signature")
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	canonical := strings.Join([]string{
		http.MethodGet, "/", strings.ReplaceAll(query.Encode(), "+", "%20"),
		"host:" + request.Host, "x-k8s-aws-id:" + EKSCluster, "", "host;x-k8s-aws-id", digest(""),
	}, "\n")
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", query.Get("X-Amz-Date"), scope, digest(canonical)}, "\n")
	sum := []byte("AWS4" + key.Secret)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(part))
		sum = mac.Sum(nil)
	}
	return hex.EncodeToString(sum)
}
