//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A hookServer is a Puppet Server with its own CA, and autosign-validator as
// its policy executable.
type hookServer struct {
	*puppetServer
	config string // the hook's file, which it reads afresh for each request
	minter *ca    // never serves: "ca token create" needs a folder
	inUse  sync.Mutex
}

var startHook = shared(func(t testing.TB) *hookServer {
	h := &hookServer{puppetServer: newPuppetServer(t), minter: newCA(t)}
	h.config = h.path("autosign.conf")
	// A copy, since the puppet account may not be able to reach the checkout.
	hook := h.path("autosign-validator")
	writeFile(t, hook, readFile(t, built(t, "autosign-validator")), 0o700)
	h.start(t, serverOptions{autosign: hook, env: []string{"AUTOSIGN_CONFIG=" + h.config}})
	return h
})

// sharedHook lends the hook server to one test at a time, with a new secret and
// an empty journal. The test may rewrite the configuration.
func sharedHook(t testing.TB) *hookServer {
	t.Helper()
	h := startHook(t)
	h.inUse.Lock()
	t.Cleanup(h.inUse.Unlock)

	journalDir := scratch(t, "journal")
	h.account.own(t, journalDir)
	writeFile(t, h.config, fmt.Sprintf(`jwt_token:
  secret: %s
  journalfile: %s/autosign.journal
`, rand.Text()+rand.Text(), journalDir), 0o600)
	h.account.own(t, h.config)
	return h
}

func (h *hookServer) agent(t testing.TB, name string) *agent {
	t.Helper()
	return newAgent(t, name, h.port, h.port)
}

// token mints with the hook's secret.
func (h *hookServer) token(t testing.TB, name string, flags ...string) string {
	t.Helper()
	return h.minter.token(t, name, slices.Concat(flags, []string{"--config", h.config})...)
}

// cli runs "puppetserver ca ARGS" against this server.
func (h *hookServer) cli(t testing.TB, args ...string) result {
	t.Helper()
	return puppetserverCA(t, h.port, h.ssldir, "localhost", args...)
}

// wantRefused enrols a, and fails unless the hook refuses it for reason. A hook
// that is merely broken leaves an agent unsigned too, so the reason is looked
// for in the server's log, which gets the hook's standard error.
func (h *hookServer) wantRefused(t testing.TB, a *agent, reason string) {
	t.Helper()
	before := len(h.output.String())
	a.wantUnsigned(t)
	if logged := h.output.String()[before:]; !strings.Contains(logged, reason) {
		t.Fatalf("%s is unsigned, but Puppet Server did not log %s:\n%s", a.name, reason, logged)
	}
}
