//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAgentEnrolsOnANoisyToken(t *testing.T) {
	t.Parallel()
	site := sharedSite(t)
	agent := site.agent(t, "noisy.example.test")
	token := site.ca.token(t, agent.name, "--fact", "pp_role=web")

	// The agent requests no role, so the one in its catalog came from the token.
	agent.request(t, noisy(token), nil).wantSigned(t)
	agent.wantRole(t, "web")
}

func TestAgentUsesTheSSLDirThatEnrollWrites(t *testing.T) {
	t.Parallel()
	site := sharedSite(t)
	// An agent fetches whatever its ssldir lacks, so this one knows of no CA.
	agent := newAgent(t, "enroll.example.test", site.compiler.port, site.compiler.port)
	tokenFile := filepath.Join(agent.confdir, "token")
	writeFile(t, tokenFile, site.ca.token(t, agent.name, "--fact", "pp_role=db")+"\n", 0o600)

	run(t, command(t, built(t, "ca"), "enroll", "--server", site.ca.url(),
		"--certname", agent.name, "--ssldir", agent.ssldir, "--token-file", tokenFile)).want(t, 0)

	agent.wantRole(t, "db")
}

func TestAgentWithoutATokenWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	ca := newCA(t)
	ca.serve(t)
	agent := newAgent(t, "manual.example.test", ca.port, ca.port)

	// The agent submits again on each poll. See two, so that a repeat is covered.
	waiting := start(t, agent.command(t, "ssl", "bootstrap", "--waitforcert", "1"))
	waiting.await(t, "the agent to ask twice", func() bool {
		return strings.Count(waiting.output.String(), notSignedYet) >= 2
	})
	ca.run(t, "list").want(t, 0, agent.name)

	ca.run(t, "sign", agent.name).want(t, 0)
	waiting.wait(t).want(t, 0)
	run(t, agent.command(t, "ssl", "verify")).want(t, 0, "Verified client certificate 'CN="+agent.name+"'")
}
