//go:build e2e

package e2e

import (
	"compress/gzip"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/autosignca/autosign-ca/internal/api"
)

func TestPostgresStoresOfEarlierReleasesOpenWhole(t *testing.T) {
	t.Parallel()
	dumps, err := filepath.Glob("../released/testdata/*/postgres.sql.gz")
	if err != nil || len(dumps) == 0 {
		t.Fatalf("there are no samples: %v", err)
	}
	pg := sharedPostgres(t)
	for _, dump := range dumps {
		sample := func(name string) string { return readFile(t, filepath.Join(filepath.Dir(dump), name)) }
		url := pg.url(pg.anyDatabase(t))
		load := command(t, pg.bin+"/psql", "-Xq", "-v", "ON_ERROR_STOP=1", url)
		load.Stdin, err = gzip.NewReader(strings.NewReader(readFile(t, dump)))
		must(t, err)
		run(t, load).want(t, 0)

		c := &ca{dir: scratch(t, "released")}
		writeFile(t, filepath.Join(c.dir, "ca.yaml"), sample("ca.yaml")+"store: {postgres: '"+url+"'}\n", 0o600)
		writeFile(t, filepath.Join(c.dir, "signing.key"), sample("signing.key"), 0o600)
		var nodes []api.Node
		var tokens []api.Token
		must(t, json.Unmarshal([]byte(sample("nodes.json")), &nodes))
		must(t, json.Unmarshal([]byte(sample("tokens.json")), &tokens))
		for _, n := range nodes {
			c.run(t, "show", n.Name).want(t, 0, n.Fingerprint)
			c.run(t, "audit", n.Name).want(t, 0, n.Name, string(n.Serial))
		}
		for _, token := range tokens {
			c.run(t, "token", "list").want(t, 0, token.ID)
		}
		c.run(t, "token", "list", "--state", "spent").want(t, 0, "1 of 1")
		c.run(t, "crl").want(t, 0, "BEGIN X509 CRL")
	}
}
