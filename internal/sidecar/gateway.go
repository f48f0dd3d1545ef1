package sidecar

import (
	"context"
	"errors"
	"maps"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/credential/renew"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/kube/gateway"
	"github.com/unwilt/unwilt/internal/kube/routes"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/diagnose"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// This file is the gateway as a part of the service.

func (s *service) newGateway() *gateway.Gateway {
	source := lease.Source{
		Project: s.project, Memory: s.recorder.current, StandIn: s.standIn, Repair: s.repairForGateway,
		Plugins: &lease.Plugins{Run: s.runPlugin, Inputs: s.pluginInputs},
		Record: func(facts ...action.Fact) {
			s.recorder.facts(facts...)
			s.activity.raise()
		},
	}
	return gateway.New(s.ctx, source, s.record, s.project.Now)
}

// serveGateway only ends it: the routes come and go with the passes.
func (s *service) serveGateway(ctx context.Context) error {
	<-ctx.Done()
	s.gateway.Close()
	return nil
}

// syncGateway has the gateway follow a pass. A port that is taken shows in the next.
func (s *service) syncGateway(pass Pass) {
	var table routes.Table
	if g := pass.Snapshot.Gateway; g != nil {
		table = g.Table
	}
	before := s.blockedPorts()
	s.gateway.Sync(table)
	if !maps.Equal(s.blockedPorts(), before) {
		s.activity.raise()
	}
}

func (s *service) gatewayClients() []snapshot.Client {
	var clients []snapshot.Client
	for _, request := range s.gateway.InUse() {
		clients = append(clients, snapshot.Client{Files: request.Files, Context: request.Context})
	}
	return clients
}

func (s *service) blockedPorts() map[string]snapshot.Blockage {
	blocked := map[string]snapshot.Blockage{}
	for _, b := range s.gateway.Blockages() {
		blocked[b.Address] = snapshot.Blockage{Since: b.Since, Cause: textfile.Cause(errors.Unwrap(b.Err)).Error()}
	}
	return blocked
}

func (s *service) repairForGateway(ctx context.Context, request lease.Request) error {
	if s.Observe {
		return errObserving
	}
	return s.repairFor(ctx, request, diagnose.Ask{Background: true})
}

func (s *service) runPlugin(
	ctx context.Context, plugin *kube.Plugin, cluster *kube.Cluster,
) (credential.Credential, memory.PluginRun, error) {
	latest := s.latest.Load().Snapshot
	job := renew.Job{Project: s.project, Snapshot: latest}
	given, run, err := job.RunPlugin(ctx, plugin, cluster, latest.Config.Timeout())
	if err != nil {
		err = errors.New(latest.Filter.Hide(err.Error()))
	}
	return given, run, err
}

func (s *service) pluginInputs(plugin *kube.Plugin) secret.Fingerprint {
	session := s.latest.Load().Snapshot.PluginCaller(s.project.Environ, plugin).Session()
	return snapshot.PluginConfig(plugin) + login.Stamp(session.Files)
}
