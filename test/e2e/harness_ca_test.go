//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// A ca is a data folder of our CA.
type ca struct {
	dir  string
	port int // set by serve
}

// newCA runs "ca init".
func newCA(t testing.TB) *ca {
	t.Helper()
	c := &ca{dir: scratch(t, "ca")}
	c.run(t, "init", "--key-type", "rsa-2048", "--hostname", "localhost").want(t, 0)
	return c
}

// serve starts "ca serve" and waits until it answers.
func (c *ca) serve(t testing.TB) {
	t.Helper()
	c.port = freePort(t)
	listen := fmt.Sprintf("127.0.0.1:%d", c.port)
	server := start(t, command(t, built(t, "ca"), "serve", "--dir", c.dir, "--listen", listen))
	server.await(t, "the CA to answer", func() bool { return c.status() == "running" })
}

// run runs an operator's command on this CA.
func (c *ca) run(t testing.TB, args ...string) result {
	t.Helper()
	return run(t, command(t, built(t, "ca"), slices.Concat(args, []string{"--dir", c.dir})...))
}

// token runs "ca token create" and returns the token.
func (c *ca) token(t testing.TB, name string, flags ...string) string {
	t.Helper()
	minted := c.run(t, slices.Concat([]string{"token", "create", name}, flags)...).want(t, 0)
	return strings.TrimSpace(minted.stdout)
}

func (c *ca) url() string { return fmt.Sprintf("https://localhost:%d", c.port) }

// status returns what the CA says of itself, or nothing if it does not answer.
func (c *ca) status() string {
	client := http.Client{
		Timeout: 10 * time.Second,
		// Only a sign of life: the agents verify the certificate.
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true},
	}
	resp, err := client.Get(c.url() + "/status/v1/simple/ca")
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // a cut answer is not "running" either
	return string(body)
}
