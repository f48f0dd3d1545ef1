// Package eks signs a token for an EKS cluster with the credentials that Terraform's AWS provider would use. AWS's
// library reads the process's own environment, so Mint runs in a process of its own, which has the caller's.
package eks

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Command is unwilt's hidden command that prints a token, and Variable has its Order, as JSON. It prints nothing where
// Mint gives ErrNeedsMetadata.
const (
	Command  = "mint-eks"
	Variable = "UNWILT_EKS_ORDER"
)

// Order is a cluster, and the provider's settings. Those that are empty are left to the environment.
type Order struct {
	Cluster, Region, Profile           string
	ConfigFiles, CredentialsFiles      []string
	AccessKey, SecretKey, SessionToken string
	// Roles are assumed in turn.
	Roles []Role
	// Verify asks AWS whether the credentials work. Signing alone takes no network, and succeeds with dead ones too.
	Verify bool
}

// Role is an assume_role block.
type Role struct {
	ARN, SessionName, ExternalID string
	Duration                     time.Duration
}

// ErrNeedsMetadata says that only a metadata server could give credentials. None is asked.
var ErrNeedsMetadata = errors.New("the credentials would come from a metadata server")

// Mint returns a token.
func Mint(ctx context.Context, o Order) (string, error) {
	settings, err := o.load(ctx)
	if err != nil {
		return "", err
	}
	client := sts.NewFromConfig(settings)
	if o.Verify {
		if _, err := client.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}); err != nil {
			return "", err
		}
	}
	// The signature covers the cluster's name. EKS wants X-Amz-Expires, though it goes by 15 minutes whatever that says.
	presigner := sts.NewPresignClient(client, sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(
		smithyhttp.SetHeaderValue("x-k8s-aws-id", o.Cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))))
	request, err := presigner.PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), nil
}

// load returns settings whose credentials have been retrieved.
func (o Order) load(ctx context.Context) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(o.Region), config.WithSharedConfigProfile(o.Profile),
		config.WithSharedConfigFiles(o.ConfigFiles), config.WithSharedCredentialsFiles(o.CredentialsFiles),
		config.WithEC2IMDSClientEnableState(imds.ClientDisabled),
	}
	if o.AccessKey+o.SecretKey+o.SessionToken != "" {
		keys := credentials.NewStaticCredentialsProvider(o.AccessKey, o.SecretKey, o.SessionToken)
		options = append(options, config.WithCredentialsProvider(keys))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return settings, err
	}
	for _, role := range o.Roles {
		assumed := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(settings), role.ARN, role.apply)
		settings.Credentials = aws.NewCredentialsCache(assumed)
	}
	if _, err = settings.Credentials.Retrieve(ctx); err != nil && strings.Contains(err.Error(), "EC2 IMDS") {
		err = ErrNeedsMetadata
	}
	return settings, err
}

func (r Role) apply(options *stscreds.AssumeRoleOptions) {
	options.RoleSessionName, options.Duration = r.SessionName, r.Duration
	if r.ExternalID != "" {
		options.ExternalID = &r.ExternalID
	}
}
