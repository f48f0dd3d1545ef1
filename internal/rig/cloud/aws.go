package cloud

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

// Two AWS accounts.
const (
	DevAccount  = "111111111111"
	ProdAccount = "999999999999"
)

// AWS is AWS's users, roles and sessions.
type AWS struct {
	c    *Cloud
	keys map[string]awsKey
	// ssoTokens are the access and refresh tokens of the SSO logins that have not ended.
	ssoTokens map[string]bool
}

// Keys are an access key. Only a session's have a Token.
type Keys struct{ ID, Secret, Token string }

type awsKey struct {
	Keys
	Grant
	// session is the name of a role's session.
	session string
}

func newAWS(c *Cloud) *AWS {
	a := &AWS{c: c, keys: map[string]awsKey{}, ssoTokens: map[string]bool{}}
	c.routes.HandleFunc("POST sts.aws/{$}", a.serveSTS)
	c.routes.HandleFunc("GET portal.sso.aws/federation/credentials", a.serveSSORole)
	c.routes.HandleFunc("POST oidc.aws/token", a.serveSSORefresh)
	c.routes.HandleFunc("GET eks.aws/clusters/{name}", a.forCaller(a.serveCluster))
	c.routes.HandleFunc("POST api.ecr.aws/{$}", a.forCaller(serveRegistryToken))
	c.routes.HandleFunc("s3.aws/", a.forCaller(bucket{}.serveS3))
	c.routes.HandleFunc("GET "+metadataHost+"/container", a.serveMachineKeys)
	c.routes.HandleFunc(metadataHost+"/latest/", a.serveInstance)
	return a
}

var awsHost = regexp.MustCompile(`(?:^|\.)(sts|portal\.sso|oidc|eks|api\.ecr|s3)(?:\.[a-z0-9-]+)?\.amazonaws\.com$`)

// awsService returns "SERVICE.aws" for a host of AWS, whatever its region and bucket, and any other host as it is.
func awsService(host string) string {
	if match := awsHost.FindStringSubmatch(host); match != nil {
		return match[1] + ".aws"
	}
	return host
}

// UserARN returns the ARN of a user in [DevAccount].
func UserARN(name string) string { return "arn:aws:iam::" + DevAccount + ":user/" + name }

// RoleARN returns the ARN of a role in [DevAccount].
func RoleARN(name string) string { return "arn:aws:iam::" + DevAccount + ":role/" + name }

// Keys returns new keys of a user, or of a new session of a role.
func (a *AWS) Keys(arn string) (keys Keys) {
	a.c.locked(func() { keys = a.issue(Grant{User: arn}, "session-"+rand.Text()).Keys })
	return keys
}

// Profile returns the keys as a section of ~/.aws/credentials.
func (k Keys) Profile(name string) string {
	section := fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", name, k.ID, k.Secret)
	if k.Token != "" {
		section += "aws_session_token = " + k.Token + "\n"
	}
	return section
}

// Env returns the keys as variables.
func (k Keys) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + k.ID, "AWS_SECRET_ACCESS_KEY=" + k.Secret, "AWS_SESSION_TOKEN=" + k.Token}
}

// Printed returns the keys as a credential_process prints them.
func (k Keys) Printed() string {
	return rig.JSON(object{"Version": 1, "AccessKeyId": k.ID, "SecretAccessKey": k.Secret, "SessionToken": k.Token})
}

func (a *AWS) issue(grant Grant, session string) awsKey {
	key := awsKey{Keys: Keys{ID: "AKIA" + rand.Text()[:16], Secret: rand.Text()}, Grant: grant}
	if strings.Contains(grant.User, ":role/") {
		key.ID, key.Token, key.session = "ASIA"+key.ID[4:], rand.Text()+"/+=", session
	}
	a.keys[key.ID] = key
	return key
}

func (k awsKey) account() string { return strings.Split(k.User, ":")[4] }

// arn is the caller as STS names it, which for a role includes the session.
func (k awsKey) arn() string {
	if _, role, isRole := strings.Cut(k.User, ":role/"); isRole {
		return fmt.Sprintf("arn:aws:sts::%s:assumed-role/%s/%s", k.account(), role, k.session)
	}
	return k.User
}

var signedBy = regexp.MustCompile(`Credential=(\w+)/\d+/([a-z0-9-]+)/`)

// forCaller serves only requests that name a known key. Their signatures are not checked; those of EKS tokens are.
func (a *AWS) forCaller(serve func(http.ResponseWriter, *http.Request, awsKey)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if match := signedBy.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
			if key, ok := a.keys[match[1]]; ok && key.Token == r.Header.Get("X-Amz-Security-Token") {
				key.Region = match[2]
				serve(w, r, key)
				return
			}
		}
		answerXML(w, http.StatusForbidden, "<ErrorResponse><Error><Code>InvalidClientTokenId</Code>"+
			"<Message>The security token included in the request is invalid.</Message></Error></ErrorResponse>")
	}
}

func (a *AWS) serveSTS(w http.ResponseWriter, r *http.Request) {
	switch r.FormValue("Action") {
	case "GetCallerIdentity":
		a.forCaller(serveIdentity)(w, r)
	case "AssumeRole":
		a.forCaller(a.serveRole)(w, r)
	case "AssumeRoleWithWebIdentity":
		a.serveRole(w, r, awsKey{Grant: Grant{User: r.FormValue("WebIdentityToken")}})
	default:
		a.c.serveUnknown(w, r)
	}
}

func answerSTS(w http.ResponseWriter, r *http.Request, result string) {
	answerXML(w, http.StatusOK,
		fmt.Sprintf("<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", r.FormValue("Action"), result))
}

func serveIdentity(w http.ResponseWriter, r *http.Request, caller awsKey) {
	answerSTS(w, r, fmt.Sprintf("<Arn>%s</Arn><Account>%s</Account><UserId>%s</UserId>",
		caller.arn(), caller.account(), caller.ID))
}

func (a *AWS) serveRole(w http.ResponseWriter, r *http.Request, caller awsKey) {
	lifetime, err := time.ParseDuration(cmp.Or(r.FormValue("DurationSeconds"), "3600") + "s")
	if err != nil || !strings.Contains(r.FormValue("RoleArn"), ":role/") {
		answerXML(w, http.StatusBadRequest, "<ErrorResponse><Error><Code>ValidationError</Code></Error></ErrorResponse>")
		return
	}
	caller.Region = ""
	grant := Grant{User: r.FormValue("RoleArn"), Via: &caller.Grant, Lifetime: lifetime}
	grant.ExternalID = r.FormValue("ExternalId")
	key := a.issue(grant, r.FormValue("RoleSessionName"))
	answerSTS(w, r, fmt.Sprintf("<AssumedRoleUser><Arn>%s</Arn><AssumedRoleId>%s</AssumedRoleId></AssumedRoleUser>"+
		"<Credentials><AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>"+
		"<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials>",
		key.arn(), key.ID, key.Secret, key.Token, after(lifetime)))
}

func after(wait time.Duration) string { return time.Now().Add(wait).UTC().Format(time.RFC3339) }

// serveRegistryToken gives a password in ECR's form, for the registry of the caller's account.
func serveRegistryToken(w http.ResponseWriter, _ *http.Request, caller awsKey) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	end := time.Now().Add(12 * time.Hour).Unix()
	password := encode(rig.JSON(object{
		"payload": rand.Text(), "datakey": rand.Text(), "version": "2", "type": "DATA_KEY", "expiration": end,
	}))
	answer(w, http.StatusOK, object{"authorizationData": []object{{
		"authorizationToken": encode("AWS:" + password), "expiresAt": end,
		"proxyEndpoint": fmt.Sprintf("https://%s.dkr.ecr.%s.amazonaws.com", caller.account(), caller.Region),
	}}})
}

// ContainerEnv returns the variable that a container in ECS has. It needs [Cloud.ExpectMetadata].
func (a *AWS) ContainerEnv() string {
	return "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://" + a.c.address + "/container"
}

// serveMachineKeys gives an instance or a container the keys of the role "machine".
func (a *AWS) serveMachineKeys(w http.ResponseWriter, _ *http.Request) {
	key := a.issue(Grant{User: RoleARN("machine")}, "i-0123456789")
	answer(w, http.StatusOK, object{
		"Code": "Success", "AccessKeyId": key.ID, "SecretAccessKey": key.Secret, "Token": key.Token,
		"Expiration": after(6 * time.Hour),
	})
}

func (a *AWS) serveInstance(w http.ResponseWriter, r *http.Request) {
	const lifetimeHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	switch strings.TrimPrefix(r.URL.Path, "/latest/") {
	case "api/token":
		w.Header().Set(lifetimeHeader, r.Header.Get(lifetimeHeader))
		fmt.Fprint(w, rand.Text())
	case "meta-data/iam/security-credentials/":
		fmt.Fprint(w, "machine")
	case "meta-data/iam/security-credentials/machine":
		a.serveMachineKeys(w, r)
	default:
		http.NotFound(w, r)
	}
}
