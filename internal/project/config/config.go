// Package config reads unwilt.yaml. The file is optional, and holds the names of environment variables,
// never secrets. Paths in it are relative to the project and may start with ~.
package config

import (
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// FileName is the file's name in the project folder.
const FileName = "unwilt.yaml"

// Config is the content of unwilt.yaml. Its zero value is the default.
type Config struct {
	Terraform []Root `yaml:"terraform"`
	// Kubeconfigs are further files to watch; the current context of each is in use.
	Kubeconfigs []string `yaml:"kubeconfigs"`
	// Contexts are further contexts that are in use.
	Contexts  []string  `yaml:"contexts"`
	Renew     []Renewal `yaml:"renew"`
	Garden    Garden    `yaml:"garden"`
	Webhooks  []Webhook `yaml:"webhooks"`
	Hooks     Hooks     `yaml:"hooks"`
	Dashboard Dashboard `yaml:"dashboard"`
	Ignore    []Ignore  `yaml:"ignore"`
	// Gateway has the live kubeconfig lead through the service.
	Gateway       bool          `yaml:"gateway"`
	RenderedFiles RenderedFiles `yaml:"renderedFiles"`
	// Guard says which of Garden's applies `unwilt guard` stops.
	Guard Guard `yaml:"guard"`
	// Env has the output, as NAME or ROOT#NAME, of each variable that `unwilt env` and `run` set.
	Env map[string]string `yaml:"env"`
	// Show names outputs whose values may be shown although they look secret, as NAME or ROOT#NAME.
	Show []string `yaml:"show"`
	// Notify is a program and its first arguments. It is run with a line of text when something needs the person.
	Notify []string `yaml:"notify"`
	// PullInterval is how often remote state is read; the default is a minute.
	PullInterval time.Duration `yaml:"pullInterval"`
	// CommandTimeout bounds each run of Terraform or of a renewal command; the default is two minutes.
	CommandTimeout time.Duration `yaml:"commandTimeout"`
}

// RenderedFiles says what happens to the files that Terraform writes.
type RenderedFiles string

// The choices. Empty means RenewRendered.
const (
	RenewRendered RenderedFiles = "renew"
	LeaveRendered RenderedFiles = "leave"
)

// Guard is how much `unwilt guard` stops.
type Guard string

// The choices. Empty means GuardOn.
const (
	GuardOn      Guard = "on"      // replacements, deletions and actions; on shared state, updates too
	GuardDestroy Guard = "destroy" // the same, but no updates
	GuardOff     Guard = "off"
)

// Root adds a Terraform root, or says how to run one that was found.
type Root struct {
	Root      string `yaml:"root"`
	Workspace string `yaml:"workspace"`
	// VarFiles are relative to the root, as on Terraform's command line.
	VarFiles []string `yaml:"varFiles"`
	// EnvFile is looked for in the root, then in the project.
	EnvFile string `yaml:"envFile"`
	Binary  string `yaml:"binary"`
}

// Renewal says how to renew one kubeconfig user or one Terraform output.
type Renewal struct {
	User string `yaml:"user"`
	// File narrows User to one kubeconfig.
	File    string   `yaml:"file"`
	Output  string   `yaml:"output"`
	Command []string `yaml:"command"`
	OAuth2  *OAuth2  `yaml:"oauth2"`
	Google  *Google  `yaml:"google"`
	// Every renews it at this age at the latest, for a token that does not say when it ends.
	Every time.Duration `yaml:"every"`
	// Login is the command to suggest when the login behind this renewal has run out.
	Login string `yaml:"login"`
	// Plugin says whether the user's exec plugin is run unasked. By default only those that never prompt are.
	Plugin PluginPolicy `yaml:"plugin"`
}

// PluginPolicy overrides what unwilt knows of an exec plugin.
type PluginPolicy string

// The policies.
const (
	CheckPlugin PluginPolicy = "check"
	NeverPlugin PluginPolicy = "never"
)

// Flow is an OAuth 2.0 grant.
type Flow string

// The supported flows.
const (
	DeviceFlow            Flow = "device"
	ClientCredentialsFlow Flow = "clientCredentials"
)

// OAuth2 describes a client at an issuer.
type OAuth2 struct {
	Issuer string `yaml:"issuer"`
	// TokenURL replaces discovery for client credentials.
	TokenURL        string `yaml:"tokenURL"`
	ClientID        string `yaml:"clientID"`
	ClientSecretEnv string `yaml:"clientSecretEnv"`
	// Flow defaults to client credentials when there is a client secret, else to device login.
	Flow     Flow     `yaml:"flow"`
	Scopes   []string `yaml:"scopes"`
	Audience string   `yaml:"audience"`
	CAFile   string   `yaml:"caFile"`
	// UseAccessToken takes the access token even when the issuer also gives an ID token.
	UseAccessToken bool `yaml:"useAccessToken"`
}

// Google describes where Google credentials come from.
type Google struct {
	// CredentialsFile defaults to $GOOGLE_APPLICATION_CREDENTIALS, else gcloud's application default credentials.
	CredentialsFile string `yaml:"credentialsFile"`
	// MetadataServer asks the machine's metadata server instead.
	MetadataServer bool     `yaml:"metadataServer"`
	Scopes         []string `yaml:"scopes"`
}

// Garden names a running Garden that cannot be found by its process, as in another container.
type Garden struct {
	URL    string `yaml:"url"`
	KeyEnv string `yaml:"keyEnv"`
}

// Webhook is a receiver of events.
type Webhook struct {
	URL       string `yaml:"url"`
	SecretEnv string `yaml:"secretEnv"`
	// Events are event types, or patterns such as "credential.*". None means all.
	Events []string `yaml:"events"`
}

// Hooks turns on POST /hooks/refresh.
type Hooks struct {
	SecretEnv string `yaml:"secretEnv"`
}

// Dashboard guards the HTTP server.
type Dashboard struct {
	// Hosts are further names to answer to, such as "*.app.github.dev".
	Hosts []string `yaml:"hosts"`
	// TokenEnv names the variable with the token that is required off loopback; the default is UNWILT_TOKEN.
	TokenEnv string `yaml:"tokenEnv"`
}

// Ignore silences the findings of one code, everywhere or under a path or glob.
type Ignore struct {
	Code report.Code `yaml:"code"`
	Path string      `yaml:"path"`
}
