package report

// Code names a kind of finding. Codes are stable; docs/findings.md explains each.
type Code string

// The finding codes.
const (
	GardenCacheStale          Code = "garden.cache-stale"
	GardenConfigChanged       Code = "garden.config-changed"
	GardenCacheUnreadable     Code = "garden.cache-unreadable"
	GardenProcessStale        Code = "garden.process-stale"
	GardenProcessPinned       Code = "garden.process-pinned"
	GardenOutputExpired       Code = "garden.output-expired"
	GardenProviderMissing     Code = "garden.provider-missing"
	GardenKubeconfigInSources Code = "garden.kubeconfig-in-sources"

	ProjectUnreadable Code = "project.unreadable"
	ProjectUnresolved Code = "project.unresolved"

	CredentialExpiring      Code = "credential.expiring"
	CredentialExpired       Code = "credential.expired"
	CredentialRejected      Code = "credential.rejected"
	CredentialMissing       Code = "credential.missing"
	CredentialForbidden     Code = "credential.forbidden"
	CredentialLoginNeeded   Code = "credential.login-needed"
	CredentialRenewalFailed Code = "credential.renewal-failed"

	KubeconfigStale          Code = "kubeconfig.stale"
	KubeconfigMissing        Code = "kubeconfig.missing"
	KubeconfigUnreadable     Code = "kubeconfig.unreadable"
	KubeconfigShadowed       Code = "kubeconfig.shadowed"
	KubeconfigDangling       Code = "kubeconfig.dangling"
	KubeconfigBadServer      Code = "kubeconfig.bad-server"
	KubeconfigPluginMissing  Code = "kubeconfig.plugin-missing"
	KubeconfigPluginObsolete Code = "kubeconfig.plugin-obsolete"
	KubeconfigLocked         Code = "kubeconfig.locked"
	KubeconfigPinnedMount    Code = "kubeconfig.pinned-mount"

	ClusterUnreachable Code = "cluster.unreachable"
	ClusterCAMismatch  Code = "cluster.ca-mismatch"

	ClockSkew Code = "clock.skew"

	StateUnreadable Code = "state.unreadable"
	StateErrored    Code = "state.errored"

	TerraformClientCertNotIssued Code = "terraform.client-cert-not-issued"
	TerraformPendingReplacement  Code = "terraform.pending-replacement"
	TerraformContextUserMismatch Code = "terraform.context-user-mismatch"
	TerraformConfigPathMissing   Code = "terraform.config-path-missing"
	TerraformBadHost             Code = "terraform.bad-host"
	TerraformAnonymousBinding    Code = "terraform.anonymous-binding"
	TerraformTokenInTrigger      Code = "terraform.token-in-trigger"
	TerraformTokenAtDestroy      Code = "terraform.token-at-destroy"
	TerraformDeferredProvider    Code = "terraform.deferred-provider"
	TerraformTokenOnlyChange     Code = "terraform.token-only-change"
	TerraformPlanFailed          Code = "terraform.plan-failed"

	ServiceStorage Code = "service.storage"
)

// Codes lists every finding code.
var Codes = []Code{
	GardenCacheStale, GardenConfigChanged, GardenCacheUnreadable, GardenProcessStale,
	GardenProcessPinned, GardenOutputExpired, GardenProviderMissing, GardenKubeconfigInSources,
	ProjectUnreadable, ProjectUnresolved, CredentialExpiring, CredentialExpired,
	CredentialRejected, CredentialMissing, CredentialForbidden, CredentialLoginNeeded,
	CredentialRenewalFailed, KubeconfigStale, KubeconfigMissing, KubeconfigUnreadable,
	KubeconfigShadowed, KubeconfigDangling, KubeconfigBadServer, KubeconfigPluginMissing,
	KubeconfigPluginObsolete, KubeconfigLocked, KubeconfigPinnedMount, ClusterUnreachable,
	ClusterCAMismatch, ClockSkew, StateUnreadable, StateErrored,
	TerraformClientCertNotIssued, TerraformPendingReplacement, TerraformContextUserMismatch, TerraformConfigPathMissing,
	TerraformBadHost, TerraformAnonymousBinding, TerraformTokenInTrigger, TerraformTokenAtDestroy,
	TerraformDeferredProvider, TerraformTokenOnlyChange, TerraformPlanFailed, ServiceStorage,
}
