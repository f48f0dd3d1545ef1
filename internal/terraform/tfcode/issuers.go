package tfcode

var tokenAttributes = map[string][]string{
	"google_client_config":                 {"access_token"},
	"google_service_account_access_token":  {"access_token"},
	"google_service_account_id_token":      {"id_token"},
	"aws_eks_cluster_auth":                 {"token"},
	"aws_ecr_authorization_token":          {"password", "authorization_token"},
	"aws_ecrpublic_authorization_token":    {"password", "authorization_token"},
	"aws_codeartifact_authorization_token": {"authorization_token"},
	"digitalocean_kubernetes_cluster":      {"kube_config.token", "kube_config.raw_config"},
	"yandex_client_config":                 {"iam_token"},
}

// TokenAttributes returns the attributes in which a type of data source gives a new short-lived token on each
// read, as dotted paths without list indexes.
func TokenAttributes(dataSource string) []string { return tokenAttributes[dataSource] }

// ReadsOutputs reports whether a type of data source gives another root's outputs.
func ReadsOutputs(dataSource string) bool {
	return dataSource == "terraform_remote_state" || dataSource == "tfe_outputs"
}
