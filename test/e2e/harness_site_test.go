//go:build e2e

package e2e

import "testing"

// A site is our CA, serving, and a compile server that trusts it.
type site struct {
	ca       *ca
	compiler *puppetServer
}

// sharedSite returns the site that tests use at the same time.
var sharedSite = shared(func(t testing.TB) *site {
	s := &site{ca: newCA(t), compiler: newPuppetServer(t)}
	s.ca.serve(t)
	s.ca.run(t, "generate", "localhost", "--ssldir", s.compiler.ssldir).want(t, 0)
	s.compiler.start(t, serverOptions{externalCA: true})
	return s
})

func (s *site) agent(t testing.TB, name string) *agent {
	t.Helper()
	return newAgent(t, name, s.compiler.port, s.ca.port)
}
