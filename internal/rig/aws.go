package rig

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// AWS is the AWS CLI.
const AWS Tool = "aws"

// EKSUser is the fields of a kubeconfig user as `aws eks update-kubeconfig` writes them.
const EKSUser = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws, " +
	"args: [--region, eu-west-1, eks, get-token, --cluster-name, demo, --output, json]}"

const awsKeyPrefix = "MADEUP"

// AWSProfiles puts the real AWS CLI on the sandbox's PATH, with made-up keys for each profile. Signing takes no
// network. A [Cluster] takes a profile's tokens for the user "aws-PROFILE", and checks neither signature nor date.
func (s *Sandbox) AWSProfiles(profiles ...string) {
	s.t.Helper()
	check(s.t, os.Symlink(Need(s.t, AWS), filepath.Join(s.Bin, string(AWS))))
	var keys strings.Builder
	for _, name := range profiles {
		fmt.Fprintf(&keys, "[%s]\naws_access_key_id = %s%[1]s\naws_secret_access_key = made-up\n", name, awsKeyPrefix)
	}
	s.Write("~/.aws/credentials", keys.String())
	s.Env["AWS_EC2_METADATA_DISABLED"] = "true"
}

// awsUser returns the user whose profile signed an EKS token, or "".
func awsUser(token string) string {
	encoded, isEKS := strings.CutPrefix(token, "k8s-aws-v1.")
	address, _ := base64.RawURLEncoding.DecodeString(encoded) // a damaged one names no key
	signed, err := url.Parse(string(address))
	if !isEKS || err != nil {
		return ""
	}
	key, _, _ := strings.Cut(signed.Query().Get("X-Amz-Credential"), "/")
	if profile, known := strings.CutPrefix(key, awsKeyPrefix); known {
		return "aws-" + profile
	}
	return ""
}
