//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A postgres is a private PostgreSQL on loopback. Its superuser, postgres, needs no password.
type postgres struct {
	bin  string
	port int
}

// sharedPostgres returns the server in which each user makes a database of its own.
var sharedPostgres = shared(func(t testing.TB) *postgres {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		t.Fatal("initdb is missing: install the Debian package postgresql")
	}
	p := &postgres{bin: filepath.Dir(installed[len(installed)-1]), port: freePort(t)}
	owner, dir := serviceAccount(t, "nobody"), scratch(t, "postgres") // it refuses to run as root
	owner.own(t, dir)
	run(t, owner.command(t, p.bin+"/initdb", "-D", dir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")).want(t, 0)

	server := start(t, owner.command(t, p.bin+"/postgres", "-D", dir, "-h", "127.0.0.1", "-p", strconv.Itoa(p.port), "-k", "", "-F"))
	// On SIGTERM it would wait for its clients.
	t.Cleanup(func() { _ = server.cmd.Process.Signal(syscall.SIGINT) })
	server.await(t, "PostgreSQL to start", func() bool { return strings.Contains(server.output.String(), "ready to accept connections") })
	return p
})

// database creates a database, and returns its URL.
func (p *postgres) database(t testing.TB, name string) string {
	t.Helper()
	p.sql(t, "postgres", "create database "+name)
	return p.url(name)
}

// sql runs one statement, and returns its rows.
func (p *postgres) sql(t testing.TB, database, statement string) string {
	t.Helper()
	return run(t, command(t, p.bin+"/psql", "-XqAt", "-c", statement, p.url(database))).want(t, 0).stdout
}

func (p *postgres) url(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", p.port, database)
}
